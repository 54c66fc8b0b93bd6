-- Understanding a model, and acting on that. Only set_threshold writes.

CREATE FUNCTION @extschema@.explain(model text, source text)
RETURNS TABLE (feature text, importance float8, stddev float8) LANGUAGE sql ROWS 30 AS $$
    SELECT * FROM pg_catalog.json_to_recordset(
        @extschema@._call('explain', pg_catalog.json_build_object('model', model, 'source', source)))
    AS (feature pg_catalog.text, importance double precision, stddev double precision)
$$;
COMMENT ON FUNCTION @extschema@.explain(text, text) IS
    'How much the log loss or RMSE on source rises when each column is shuffled, most first.';

CREATE FUNCTION @extschema@.confusion_matrix(model text, source text)
RETURNS TABLE (actual text, predicted text, count bigint) LANGUAGE sql ROWS 30 AS $$
    SELECT * FROM pg_catalog.json_to_recordset(
        @extschema@._call('confusion_matrix', pg_catalog.json_build_object('model', model, 'source', source)))
    AS (actual pg_catalog.text, predicted pg_catalog.text, count bigint)
$$;
COMMENT ON FUNCTION @extschema@.confusion_matrix(text, text) IS
    'Counts the rows of source by their actual and predicted class.';

CREATE FUNCTION @extschema@.drift(model text, source text)
RETURNS TABLE (feature text, drifted boolean, distance float8, null_share float8, trained_null_share float8,
               unseen_share float8, importance float8) LANGUAGE sql ROWS 30 AS $$
    SELECT * FROM pg_catalog.json_to_recordset(
        @extschema@._call('drift', pg_catalog.json_build_object('model', model, 'source', source)))
    AS (feature pg_catalog.text, drifted boolean, distance double precision, null_share double precision,
        trained_null_share double precision, unseen_share double precision, importance double precision)
$$;
COMMENT ON FUNCTION @extschema@.drift(text, text) IS
    'Compares each feature of source, and the prediction, with the rows that the model was fitted on.';

CREATE FUNCTION @extschema@.thresholds(model text, source text)
RETURNS TABLE (threshold float8, flagged bigint, "precision" float8, recall float8, f1 float8, lift float8)
LANGUAGE sql ROWS 200 AS $$
    SELECT * FROM pg_catalog.json_to_recordset(
        @extschema@._call('thresholds', pg_catalog.json_build_object('model', model, 'source', source)))
    AS (threshold double precision, flagged bigint, "precision" double precision, recall double precision,
        f1 double precision, lift double precision)
$$;
COMMENT ON FUNCTION @extschema@.thresholds(text, text) IS
    'How many rows of source a model of two classes flags at each threshold, and how well.';

CREATE FUNCTION @extschema@.set_threshold(model text, threshold float8) RETURNS int LANGUAGE sql AS $$
    SELECT @extschema@._call('set_threshold', pg_catalog.json_build_object(
        'model', model, 'threshold', @extschema@._unrounded(threshold)))::pg_catalog.text::int
$$;
COMMENT ON FUNCTION @extschema@.set_threshold(text, float8) IS
    'Adds and deploys a version that shares the weights but has this threshold, and returns its number.';

CREATE FUNCTION @extschema@.report(model text, source text DEFAULT NULL) RETURNS text LANGUAGE sql AS $$
    SELECT pg_catalog.json_extract_path_text(
        @extschema@._call('report', pg_catalog.json_build_object('model', model, 'source', source)), 'page')
$$;
COMMENT ON FUNCTION @extschema@.report(text, text) IS
    'One self-contained HTML page about a version, measured on source or else on its validation rows.';

-- As with `predict`, each row-wise function has a twin that takes a bare literal. They are not STRICT, because a NULL
-- label or layer means the default.

CREATE FUNCTION @extschema@.explain_row(model text, input anyelement, label text DEFAULT NULL)
RETURNS TABLE (feature text, contribution float8) LANGUAGE sql STABLE COST 1000000 ROWS 30 AS $$
    SELECT key, value::double precision FROM pg_catalog.json_each_text(
        CASE WHEN model IS NOT NULL AND pg_catalog.to_json(input) IS NOT NULL
             THEN @extschema@._score('contributions', model, input, label)::pg_catalog.json END)
$$;
COMMENT ON FUNCTION @extschema@.explain_row(text, anyelement, text) IS
    'Each column''s share in the difference between one row''s prediction and the average prediction.';

CREATE FUNCTION @extschema@.explain_row(model text, input text, label text DEFAULT NULL)
RETURNS TABLE (feature text, contribution float8) LANGUAGE sql STABLE COST 1000000 ROWS 30 AS $$
    SELECT key, value::double precision FROM pg_catalog.json_each_text(
        CASE WHEN model IS NOT NULL AND input IS NOT NULL
             THEN @extschema@._score('contributions', model, input, label)::pg_catalog.json END)
$$;
COMMENT ON FUNCTION @extschema@.explain_row(text, text, text) IS
    'Each column''s share in the difference between one row''s prediction and the average prediction.';

CREATE FUNCTION @extschema@.embed(model text, input anyelement, layer text DEFAULT NULL) RETURNS real[]
LANGUAGE sql STABLE COST 10000 AS $$
    SELECT CASE WHEN model IS NOT NULL AND pg_catalog.to_json(input) IS NOT NULL
                THEN @extschema@._score('embedding', model, input, layer)::real[] END
$$;
COMMENT ON FUNCTION @extschema@.embed(text, anyelement, text) IS
    'The output of a layer, by default the last hidden one, for a row, a JSON object or an array.';

CREATE FUNCTION @extschema@.embed(model text, input text, layer text DEFAULT NULL) RETURNS real[]
LANGUAGE sql STABLE COST 10000 AS $$
    SELECT CASE WHEN model IS NOT NULL AND input IS NOT NULL
                THEN @extschema@._score('embedding', model, input, layer)::real[] END
$$;
COMMENT ON FUNCTION @extschema@.embed(text, text, text) IS
    'The output of a layer, by default the last hidden one, for a row, a JSON object or an array.';
