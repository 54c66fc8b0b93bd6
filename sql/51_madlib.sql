-- Apache MADlib's deep learning functions, with MADlib's signatures.

CREATE FUNCTION @extschema@.version() RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT 'MADlib version: 2.1.0, deep learning functions provided by pgfit @version@'::pg_catalog.text
$$;
COMMENT ON FUNCTION @extschema@.version() IS 'The release of MADlib whose functions pgfit provides, and pgfit''s own.';

CREATE FUNCTION @extschema@.training_preprocessor_dl(
    source_table varchar, output_table varchar, dependent_varname varchar, independent_varname varchar,
    buffer_size integer DEFAULT NULL, normalizing_const real DEFAULT 1.0, num_classes integer[] DEFAULT NULL,
    distribution_rules text DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('training_preprocessor_dl', pg_catalog.json_build_object(
        'source_table', source_table, 'output_table', output_table, 'dependent_varname', dependent_varname,
        'independent_varname', independent_varname, 'buffer_size', buffer_size,
        'normalizing_const', @extschema@._unrounded(normalizing_const), 'num_classes', num_classes,
        'distribution_rules', distribution_rules))
$$;
COMMENT ON FUNCTION @extschema@.training_preprocessor_dl(varchar, varchar, varchar, varchar, integer, real, integer[],
    text) IS
    'Shuffles a table and packs it into buffers for madlib_keras_fit.';

CREATE FUNCTION @extschema@.validation_preprocessor_dl(
    source_table varchar, output_table varchar, dependent_varname varchar, independent_varname varchar,
    training_preprocessor_table varchar, buffer_size integer DEFAULT NULL, distribution_rules text DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('validation_preprocessor_dl', pg_catalog.json_build_object(
        'source_table', source_table, 'output_table', output_table, 'dependent_varname', dependent_varname,
        'independent_varname', independent_varname, 'training_preprocessor_table', training_preprocessor_table,
        'buffer_size', buffer_size, 'distribution_rules', distribution_rules))
$$;
COMMENT ON FUNCTION @extschema@.validation_preprocessor_dl(varchar, varchar, varchar, varchar, varchar, integer, text)
    IS
    'Packs a table with the classes and the constant of a packed training table.';

CREATE FUNCTION @extschema@.load_keras_model(
    keras_model_arch_table varchar, model_arch json, model_weights bytea DEFAULT NULL, name text DEFAULT NULL,
    description text DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('load_keras_model', pg_catalog.json_build_object(
        'keras_model_arch_table', keras_model_arch_table, 'model_arch', model_arch::pg_catalog.text, 'name', name,
        'description', description), model_weights)
$$;
COMMENT ON FUNCTION @extschema@.load_keras_model(varchar, json, bytea, text, text) IS
    'Adds a Keras architecture, and perhaps its weights, to a table of architectures.';

CREATE FUNCTION @extschema@.delete_keras_model(
    keras_model_arch_table varchar, model_id integer)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('delete_keras_model', pg_catalog.json_build_object(
        'keras_model_arch_table', keras_model_arch_table, 'model_id', model_id))
$$;
COMMENT ON FUNCTION @extschema@.delete_keras_model(varchar, integer) IS
    'Removes an architecture, and its table with the last one.';

CREATE FUNCTION @extschema@.load_custom_function(
    object_table varchar, object bytea, name text, description text DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('load_custom_function', pg_catalog.json_build_object(
        'object_table', object_table, 'name', name, 'description', description), object)
$$;
COMMENT ON FUNCTION @extschema@.load_custom_function(varchar, bytea, text, text) IS
    'Stores a dill pickle of a loss or metric. For superusers.';

CREATE FUNCTION @extschema@.delete_custom_function(
    object_table varchar, id integer)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('delete_custom_function', pg_catalog.json_build_object(
        'object_table', object_table, 'id', id))
$$;
COMMENT ON FUNCTION @extschema@.delete_custom_function(varchar, integer) IS
    'Removes a custom function, and its table with the last one. For superusers.';

CREATE FUNCTION @extschema@.delete_custom_function(
    object_table varchar, name text)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('delete_custom_function', pg_catalog.json_build_object(
        'object_table', object_table, 'name', name))
$$;
COMMENT ON FUNCTION @extschema@.delete_custom_function(varchar, text) IS
    'Removes a custom function, and its table with the last one. For superusers.';

CREATE FUNCTION @extschema@.load_top_k_accuracy_function(
    object_table varchar, k integer)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('load_top_k_accuracy_function', pg_catalog.json_build_object(
        'object_table', object_table, 'k', k))
$$;
COMMENT ON FUNCTION @extschema@.load_top_k_accuracy_function(varchar, integer) IS
    'Stores the metric top_<k>_accuracy. For superusers.';

CREATE FUNCTION @extschema@.madlib_keras_fit(
    source_table varchar, model varchar, model_arch_table varchar, model_id integer, compile_params varchar,
    fit_params varchar, num_iterations integer, use_gpus boolean DEFAULT false, validation_table varchar DEFAULT NULL,
    metrics_compute_frequency integer DEFAULT NULL, warm_start boolean DEFAULT NULL, name varchar DEFAULT NULL,
    description varchar DEFAULT NULL, object_table varchar DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_fit', pg_catalog.json_build_object(
        'source_table', source_table, 'model', model, 'model_arch_table', model_arch_table, 'model_id', model_id,
        'compile_params', compile_params, 'fit_params', fit_params, 'num_iterations', num_iterations,
        'use_gpus', use_gpus, 'validation_table', validation_table,
        'metrics_compute_frequency', metrics_compute_frequency, 'warm_start', warm_start, 'name', name,
        'description', description, 'object_table', object_table))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_fit(varchar, varchar, varchar, integer, varchar, varchar, integer,
    boolean, varchar, integer, boolean, varchar, varchar, varchar) IS
    'Trains an architecture on a packed table, and writes a model table and its summary.';

CREATE FUNCTION @extschema@.load_model_selection_table(
    model_arch_table varchar, model_selection_table varchar, model_id_list integer[], compile_params_list varchar[],
    fit_params_list varchar[], object_table varchar DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('load_model_selection_table', pg_catalog.json_build_object(
        'model_arch_table', model_arch_table, 'model_selection_table', model_selection_table,
        'model_id_list', model_id_list, 'compile_params_list', compile_params_list,
        'fit_params_list', fit_params_list, 'object_table', object_table))
$$;
COMMENT ON FUNCTION @extschema@.load_model_selection_table(varchar, varchar, integer[], varchar[], varchar[], varchar)
    IS
    'Writes a selection table of every combination of some architectures, compile_params and fit_params.';

CREATE FUNCTION @extschema@.generate_model_configs(
    model_arch_table varchar, model_selection_table varchar, model_id_list integer[], compile_params_grid varchar,
    fit_params_grid varchar, search_type varchar DEFAULT 'grid', num_configs integer DEFAULT NULL,
    random_state integer DEFAULT NULL, object_table varchar DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('generate_model_configs', pg_catalog.json_build_object(
        'model_arch_table', model_arch_table, 'model_selection_table', model_selection_table,
        'model_id_list', model_id_list, 'compile_params_grid', compile_params_grid,
        'fit_params_grid', fit_params_grid, 'search_type', search_type, 'num_configs', num_configs,
        'random_state', random_state, 'object_table', object_table))
$$;
COMMENT ON FUNCTION @extschema@.generate_model_configs(varchar, varchar, integer[], varchar, varchar, varchar, integer,
    integer, varchar) IS
    'Adds the points of a grid, or random draws from it, to a selection table.';

CREATE FUNCTION @extschema@.madlib_keras_fit_multiple_model(
    source_table varchar, model_output_table varchar, model_selection_table varchar, num_iterations integer,
    use_gpus boolean DEFAULT false, validation_table varchar DEFAULT NULL,
    metrics_compute_frequency integer DEFAULT NULL, warm_start boolean DEFAULT NULL, name varchar DEFAULT NULL,
    description varchar DEFAULT NULL, use_caching boolean DEFAULT false)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_fit_multiple_model', pg_catalog.json_build_object(
        'source_table', source_table, 'model_output_table', model_output_table,
        'model_selection_table', model_selection_table, 'num_iterations', num_iterations, 'use_gpus', use_gpus,
        'validation_table', validation_table, 'metrics_compute_frequency', metrics_compute_frequency,
        'warm_start', warm_start, 'name', name, 'description', description))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_fit_multiple_model(varchar, varchar, varchar, integer, boolean, varchar,
    integer, boolean, varchar, varchar, boolean) IS
    'Trains every configuration of a selection table on a packed table, and writes the models and their histories.';

CREATE FUNCTION @extschema@.hyperband_schedule(
    schedule_table varchar, r integer, eta integer DEFAULT 3, skip_last integer DEFAULT 0)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('hyperband_schedule', pg_catalog.json_build_object(
        'schedule_table', schedule_table, 'r', r, 'eta', eta, 'skip_last', skip_last))
$$;
COMMENT ON FUNCTION @extschema@.hyperband_schedule(varchar, integer, integer, integer) IS
    'Writes the configurations and iterations of each of Hyperband''s rounds.';

CREATE FUNCTION @extschema@.madlib_keras_automl(
    source_table varchar, model_output_table varchar, model_arch_table varchar, model_selection_table varchar,
    model_id_list integer[], compile_params_grid varchar, fit_params_grid varchar,
    automl_method varchar DEFAULT 'hyperband', automl_params varchar DEFAULT NULL, random_state integer DEFAULT NULL,
    object_table varchar DEFAULT NULL, use_gpus boolean DEFAULT false, validation_table varchar DEFAULT NULL,
    metrics_compute_frequency integer DEFAULT NULL, name varchar DEFAULT NULL, description varchar DEFAULT NULL,
    use_caching boolean DEFAULT false)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_automl', pg_catalog.json_build_object(
        'source_table', source_table, 'model_output_table', model_output_table, 'model_arch_table', model_arch_table,
        'model_selection_table', model_selection_table, 'model_id_list', model_id_list,
        'compile_params_grid', compile_params_grid, 'fit_params_grid', fit_params_grid,
        'automl_method', automl_method, 'automl_params', automl_params, 'random_state', random_state,
        'object_table', object_table, 'use_gpus', use_gpus, 'validation_table', validation_table,
        'metrics_compute_frequency', metrics_compute_frequency, 'name', name, 'description', description))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_automl(varchar, varchar, varchar, varchar, integer[], varchar, varchar,
    varchar, varchar, integer, varchar, boolean, varchar, integer, varchar, varchar, boolean) IS
    'Searches grids by Hyperband or TPE, and writes every model tried and a selection table of the best.';

CREATE FUNCTION @extschema@.madlib_keras_evaluate(
    model_table varchar, test_table varchar, output_table varchar, use_gpus boolean DEFAULT false,
    mst_key integer DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_evaluate', pg_catalog.json_build_object(
        'model_table', model_table, 'test_table', test_table, 'output_table', output_table, 'use_gpus', use_gpus,
        'mst_key', mst_key))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_evaluate(varchar, varchar, varchar, boolean, integer) IS
    'Writes the loss and metric of a model table on a packed table.';

CREATE FUNCTION @extschema@.madlib_keras_predict(
    model_table varchar, test_table varchar, id_col varchar, independent_varname varchar, output_table varchar,
    pred_type varchar DEFAULT 'prob', use_gpus boolean DEFAULT false, mst_key integer DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_predict', pg_catalog.json_build_object(
        'model_table', model_table, 'test_table', test_table, 'id_col', id_col,
        'independent_varname', independent_varname, 'output_table', output_table, 'pred_type', pred_type,
        'use_gpus', use_gpus, 'mst_key', mst_key))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict(varchar, varchar, varchar, varchar, varchar, varchar, boolean,
    integer) IS
    'Scores a table with a model table, keeping every class, or the best one.';

CREATE FUNCTION @extschema@.madlib_keras_predict(
    model_table varchar, test_table varchar, id_col varchar, independent_varname varchar, output_table varchar,
    pred_type integer, use_gpus boolean DEFAULT false, mst_key integer DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_predict', pg_catalog.json_build_object(
        'model_table', model_table, 'test_table', test_table, 'id_col', id_col,
        'independent_varname', independent_varname, 'output_table', output_table, 'top', pred_type,
        'use_gpus', use_gpus, 'mst_key', mst_key))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict(varchar, varchar, varchar, varchar, varchar, integer, boolean,
    integer) IS
    'Scores a table with a model table, keeping the best pred_type classes.';

CREATE FUNCTION @extschema@.madlib_keras_predict(
    model_table varchar, test_table varchar, id_col varchar, independent_varname varchar, output_table varchar,
    pred_type double precision, use_gpus boolean DEFAULT false, mst_key integer DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_predict', pg_catalog.json_build_object(
        'model_table', model_table, 'test_table', test_table, 'id_col', id_col,
        'independent_varname', independent_varname, 'output_table', output_table,
        'threshold', @extschema@._unrounded(pred_type),
        'use_gpus', use_gpus, 'mst_key', mst_key))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict(varchar, varchar, varchar, varchar, varchar, double precision,
    boolean, integer) IS
    'Scores a table with a model table, keeping the classes above the threshold pred_type.';

CREATE FUNCTION @extschema@.madlib_keras_predict_byom(
    model_arch_table varchar, model_id integer, test_table varchar, id_col varchar, independent_varname varchar,
    output_table varchar, pred_type varchar DEFAULT 'prob', use_gpus boolean DEFAULT NULL,
    class_values text[] DEFAULT NULL, normalizing_const double precision DEFAULT NULL,
    dependent_count integer DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_predict_byom', pg_catalog.json_build_object(
        'model_arch_table', model_arch_table, 'model_id', model_id, 'test_table', test_table, 'id_col', id_col,
        'independent_varname', independent_varname, 'output_table', output_table, 'pred_type', pred_type,
        'use_gpus', use_gpus, 'class_values', class_values,
        'normalizing_const', @extschema@._unrounded(normalizing_const), 'dependent_count', dependent_count))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict_byom(varchar, integer, varchar, varchar, varchar, varchar,
    varchar, boolean, text[], double precision, integer) IS
    'Scores a table with the weights in an architecture table, keeping every class, or the best one.';

CREATE FUNCTION @extschema@.madlib_keras_predict_byom(
    model_arch_table varchar, model_id integer, test_table varchar, id_col varchar, independent_varname varchar,
    output_table varchar, pred_type integer, use_gpus boolean DEFAULT NULL, class_values text[] DEFAULT NULL,
    normalizing_const double precision DEFAULT NULL, dependent_count integer DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_predict_byom', pg_catalog.json_build_object(
        'model_arch_table', model_arch_table, 'model_id', model_id, 'test_table', test_table, 'id_col', id_col,
        'independent_varname', independent_varname, 'output_table', output_table, 'top', pred_type,
        'use_gpus', use_gpus, 'class_values', class_values,
        'normalizing_const', @extschema@._unrounded(normalizing_const), 'dependent_count', dependent_count))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict_byom(varchar, integer, varchar, varchar, varchar, varchar,
    integer, boolean, text[], double precision, integer) IS
    'Scores a table with the weights in an architecture table, keeping the best pred_type classes.';

CREATE FUNCTION @extschema@.madlib_keras_predict_byom(
    model_arch_table varchar, model_id integer, test_table varchar, id_col varchar, independent_varname varchar,
    output_table varchar, pred_type double precision, use_gpus boolean DEFAULT NULL, class_values text[] DEFAULT NULL,
    normalizing_const double precision DEFAULT NULL, dependent_count integer DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('madlib_keras_predict_byom', pg_catalog.json_build_object(
        'model_arch_table', model_arch_table, 'model_id', model_id, 'test_table', test_table, 'id_col', id_col,
        'independent_varname', independent_varname, 'output_table', output_table,
        'threshold', @extschema@._unrounded(pred_type),
        'use_gpus', use_gpus, 'class_values', class_values,
        'normalizing_const', @extschema@._unrounded(normalizing_const), 'dependent_count', dependent_count))
$$;
COMMENT ON FUNCTION @extschema@.madlib_keras_predict_byom(varchar, integer, varchar, varchar, varchar, varchar, double
    precision, boolean, text[], double precision, integer) IS
    'Scores a table with the weights in an architecture table, keeping the classes above the threshold pred_type.';

CREATE FUNCTION @extschema@.import_madlib_model(model text, model_table text, mst_key int DEFAULT NULL) RETURNS int
LANGUAGE sql AS $$
    SELECT @extschema@._call('import_madlib_model', pg_catalog.json_build_object(
        'model', model, 'model_table', model_table, 'mst_key', mst_key))::pg_catalog.text::int
$$;
COMMENT ON FUNCTION @extschema@.import_madlib_model(text, text, int) IS
    'Stores a MADlib model table as a new version of a named model, and returns the version''s number.';

-- Called with no argument or with one, most of these functions explain themselves.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY[
        'training_preprocessor_dl', 'validation_preprocessor_dl', 'load_keras_model', 'delete_keras_model',
        'load_custom_function', 'delete_custom_function', 'load_top_k_accuracy_function', 'madlib_keras_fit',
        'madlib_keras_evaluate', 'madlib_keras_predict', 'madlib_keras_predict_byom', 'load_model_selection_table',
        'generate_model_configs', 'madlib_keras_fit_multiple_model', 'hyperband_schedule', 'madlib_keras_automl']
    LOOP
        EXECUTE format($create$
            CREATE FUNCTION @extschema@.%1$I(message varchar DEFAULT NULL) RETURNS varchar LANGUAGE sql AS $body$
                SELECT pg_catalog.json_extract_path_text(@extschema@._call(
                    'help', pg_catalog.json_build_object('function', %1$L::pg_catalog.text, 'message', message)), 'text')
            $body$;
            COMMENT ON FUNCTION @extschema@.%1$I(varchar) IS 'Help. For the arguments and the output, give ''usage''.'
        $create$, name);
    END LOOP;
END
$$;

-- What a warm start needs beyond the model table. `digest` is of the weights, the architecture and the optimizer.
CREATE TABLE pgfit_models.optimizer_states (
    model_table text,
    mst_key int,
    segment int,
    digest text NOT NULL,
    state bytea NOT NULL,
    PRIMARY KEY (model_table, mst_key, segment)
);
CREATE FUNCTION pgfit_models.is_gone(name text) RETURNS boolean LANGUAGE sql STABLE AS $$
    -- @if greenplum6
    SELECT pg_catalog.to_regclass(pg_catalog.textout(name)) IS NULL
    -- @else
    SELECT pg_catalog.to_regclass(name) IS NULL
    -- @end
$$;
SELECT pgfit_models.make_private('pgfit_models.optimizer_states');
SELECT pg_extension_config_dump('pgfit_models.optimizer_states', '');

-- A model's ONNX form, which is NULL if it does not convert. `digest` is of the architecture and the weights. `id` is
-- random, so that two transactions that convert the same model do not wait for each other.
CREATE TABLE pgfit_models.conversions (
    digest text,
    id text,
    model_table text NOT NULL,
    model_key int NOT NULL,
    outputs text NOT NULL,
    onnx bytea,
    PRIMARY KEY (digest, id)
);
SELECT pgfit_models.make_private('pgfit_models.conversions');
SELECT pg_extension_config_dump('pgfit_models.conversions', '');
