-- Tuning a network. Its trials are kept as a study.

CREATE FUNCTION @extschema@.tune(
    model text, source text, target text, space jsonb DEFAULT NULL, strategy text DEFAULT NULL, trials int DEFAULT NULL,
    features text[] DEFAULT NULL, exclude_columns text[] DEFAULT NULL, task text DEFAULT NULL,
    validation text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS TABLE (model text, version int, task text, training_rows bigint, metrics jsonb, seconds float8)
LANGUAGE sql ROWS 1 AS $$
    SELECT * FROM pg_catalog.json_to_record(@extschema@._call('tune', pg_catalog.json_build_object(
        'model', model, 'source', source, 'target', target, 'space', space, 'strategy', strategy, 'trials', trials,
        'features', features, 'exclude_columns', exclude_columns, 'task', task, 'validation', validation,
        'options', options)))
    AS (model pg_catalog.text, version int, task pg_catalog.text, training_rows bigint, metrics pg_catalog.jsonb,
        seconds double precision)
$$;
COMMENT ON FUNCTION @extschema@.tune(text, text, text, jsonb, text, int, text[], text[], text, text, jsonb) IS
    'Trains networks of many shapes and settings, and stores the best on the validation rows as a new version.';
