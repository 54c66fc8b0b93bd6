-- Scoring a source inside a query. Like the row-wise functions, this writes nothing.

-- `_relay` for a call that only reads. Being stable, it runs the coordinator's queries under its caller's snapshot.
-- On Greenplum, related features of a query need a temporary table.
CREATE FUNCTION @extschema@._relay_reading(function text, arguments json) RETURNS text LANGUAGE plpython3u
-- @if not greenplum
STABLE
-- @end
AS $$
    @relay@
    return relay.call('@extschema@', function, arguments, None)
$$;

-- The predictions come in batches, each with an array for every column that the model has. `rest` asks for the next.
-- A float comes as its bits, which are much quicker to write than its digits.
CREATE FUNCTION @extschema@._predict_rows(arguments json)
RETURNS TABLE (key text, prediction text, value float8, confidence float8, probability float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    function pg_catalog.text := 'predict_rows';
    answer pg_catalog.json;
    batch record;
    labels pg_catalog.text[];
BEGIN
    LOOP
        -- @if no_extension
        answer := @extschema@._call(function, arguments);
        -- @else
        answer := coalesce(@extschema@._relay_reading(function, arguments), @extschema@._raise());
        -- @end
        SELECT * INTO batch FROM pg_catalog.json_to_record(answer) AS own (
            keys pg_catalog.text, labels pg_catalog.text, prediction pg_catalog.text, value pg_catalog.text,
            confidence pg_catalog.text, probability pg_catalog.text, rest pg_catalog.text);
        labels := ARRAY(SELECT pg_catalog.json_array_elements_text(batch.labels::pg_catalog.json));
        RETURN QUERY
        SELECT own.key, CASE WHEN own.class IS NULL THEN @extschema@._float_text(@extschema@._float(own.value::bigint))
                             ELSE labels[own.class] END,
            @extschema@._float(own.value::bigint), @extschema@._float(own.confidence::bigint),
            @extschema@._float(own.probability::bigint)
        FROM ROWS FROM (pg_catalog.json_array_elements_text(batch.keys::pg_catalog.json),
                        pg_catalog.unnest(batch.prediction::int[]), pg_catalog.unnest(batch.value::bit(64)[]),
                        pg_catalog.unnest(batch.confidence::bit(64)[]), pg_catalog.unnest(batch.probability::bit(64)[]))
        AS own (key, class, value, confidence, probability);
        EXIT WHEN batch.rest IS NULL;
        function := 'next_predictions';
        arguments := pg_catalog.json_build_object('rest', batch.rest);
    END LOOP;
END
$$;

CREATE FUNCTION @extschema@.predict_rows(model text, source text, key text DEFAULT NULL)
RETURNS TABLE (key text, prediction text, value float8, confidence float8, probability float8)
-- @if greenplum
-- Beside a distributed table, it would else run in a backend that cannot reach the segments.
LANGUAGE sql EXECUTE ON INITPLAN AS $$
-- @else
LANGUAGE sql STABLE AS $$
-- @end
    SELECT * FROM @extschema@._predict_rows(pg_catalog.json_build_object('model', $1, 'source', $2, 'key', $3))
$$;
COMMENT ON FUNCTION @extschema@.predict_rows(text, text, text) IS
    'Scores every row of source in batches, and returns each row''s key and prediction. It writes nothing.';
