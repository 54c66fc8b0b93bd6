-- Learning from related tables.

CREATE FUNCTION @extschema@.fit_future(
    model text, source text, events text, outcome text, horizon interval, options jsonb DEFAULT NULL)
RETURNS TABLE (model text, version int, task text, training_rows bigint, metrics jsonb, seconds float8)
LANGUAGE sql ROWS 1 AS $$
    SELECT * FROM pg_catalog.json_to_record(@extschema@._call('fit_future', pg_catalog.json_build_object(
        'model', model, 'source', source, 'events', events, 'outcome', outcome, 'options', options,
        'horizon', ARRAY[
            pg_catalog.date_part('year', horizon), pg_catalog.date_part('month', horizon),
            pg_catalog.date_part('day', horizon), pg_catalog.date_part('hour', horizon),
            pg_catalog.date_part('minute', horizon), pg_catalog.date_part('second', horizon)])))
    AS (model pg_catalog.text, version int, task pg_catalog.text, training_rows bigint, metrics pg_catalog.jsonb,
        seconds double precision)
$$;
COMMENT ON FUNCTION @extschema@.fit_future(text, text, text, text, interval, jsonb) IS
    'Learns from the past of each row of source what an aggregate of its events will be within the horizon.';

CREATE FUNCTION @extschema@.feature_query(model text, source text DEFAULT NULL) RETURNS text LANGUAGE sql AS $$
    SELECT pg_catalog.json_extract_path_text(
        @extschema@._call('feature_query', pg_catalog.json_build_object('model', model, 'source', source)), 'query')
$$;
COMMENT ON FUNCTION @extschema@.feature_query(text, text) IS
    'The SQL that computes a model''s related features, for source or else for the one that it was fitted on.';
