-- A script as one would write it for Apache MADlib, whose model then gets a name of pgfit's.
-- "pgfit demo" loads the table, whose data are Kristen Gorman's and the Palmer Station's (CC0). Then:
--     pgfit psql -f madlib.sql

DROP TABLE IF EXISTS birds, birds_packed, birds_packed_summary, birds_architectures, birds_model, birds_model_summary,
    birds_evaluated, birds_predicted;

CREATE TABLE birds AS
SELECT id, species, ARRAY[bill_length_mm - 44, bill_depth_mm - 17, (flipper_length_mm - 200) / 3.0]::real[] AS sizes
FROM penguins WHERE bill_length_mm IS NOT NULL;

SELECT madlib.training_preprocessor_dl('birds', 'birds_packed', 'species', 'sizes');

SELECT madlib.load_keras_model('birds_architectures', $$
    {"class_name": "Sequential", "keras_version": "2.1.6", "backend": "tensorflow", "config": [
        {"class_name": "Dense",
         "config": {"name": "dense_1", "units": 10, "activation": "relu", "batch_input_shape": [null, 3]}},
        {"class_name": "Dense", "config": {"name": "dense_2", "units": 3, "activation": "softmax"}}]}
$$::json);

SELECT madlib.madlib_keras_fit('birds_packed', 'birds_model', 'birds_architectures', 1,
    $$ loss='categorical_crossentropy', optimizer='Adam(lr=0.02)', metrics=['accuracy'] $$,
    $$ batch_size=16, epochs=2 $$, 5);

SELECT madlib.madlib_keras_evaluate('birds_model', 'birds_packed', 'birds_evaluated');
SELECT * FROM birds_evaluated;

SELECT madlib.madlib_keras_predict('birds_model', 'birds', 'id', 'sizes', 'birds_predicted', 'response');
SELECT * FROM birds_predicted ORDER BY id LIMIT 5;

SELECT madlib.import_madlib_model('birds', 'birds_model');
SELECT id, species, madlib.predict('birds', b) FROM birds b ORDER BY id LIMIT 5;
