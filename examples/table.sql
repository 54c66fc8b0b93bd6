-- Predicts a penguin's weight from a table of text, numbers and NULLs, and checks the model on a later year.
-- "pgfit demo" loads the table, whose data are Kristen Gorman's and the Palmer Station's (CC0). Then:
--     pgfit psql -f table.sql

CREATE OR REPLACE TEMP VIEW latest_penguins AS SELECT * FROM penguins WHERE year = 2009;

SELECT version, task, training_rows, jsonb_pretty(metrics) AS metrics
FROM madlib.fit('penguin mass', '(SELECT * FROM penguins WHERE year < 2009)', 'body_mass_g',
    exclude_columns => ARRAY['id', 'year']);

SELECT * FROM madlib.evaluate('penguin mass', 'latest_penguins');
SELECT * FROM madlib.explain('penguin mass', 'latest_penguins');

SELECT madlib.predict_table('penguin mass', 'latest_penguins', 'penguin_masses',
    keep => ARRAY['id', 'species', 'body_mass_g'], options => '{"if_exists": "replace"}');

-- The birds that are the lightest for their build.
SELECT * FROM penguin_masses ORDER BY body_mass_g - prediction LIMIT 5;
