-- Scoring one row at a time. Nothing here writes, so it works in a read-only transaction and on a standby.

CREATE FUNCTION @extschema@._relay_score(text, text, text, boolean, text) RETURNS text LANGUAGE plpython3u STABLE AS $$
    @relay@
    return relay.score('@extschema@', *args)
$$;

-- @if greenplum
-- A function on a segment can read replicated tables, but no view of them. This stands in for _usable_versions.
-- The caller names its own role, so that must be one which the session could take. Any other gets NULL, as does a
-- model that the role may not score, and the coordinator process then looks into it.
CREATE FUNCTION @extschema@._digest(reference text, role name) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := regexp_matches(reference, '^(.*)@([0-9]{1,9})$');
    found record;
    anchor record;
BEGIN
    SELECT m.id, v.digest INTO found FROM pgfit_models.models m JOIN pgfit_models.versions v ON v.model_id = m.id
    WHERE m.name = coalesce(parts[1], reference) AND v.version = coalesce(parts[2]::int, m.deployed_version);
    SELECT c.oid, relowner INTO anchor FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = 'pgfit_models' AND relname = ('model_' || found.id)::name;
    RETURN CASE
        WHEN NOT pg_has_role(session_user, role, 'MEMBER') THEN NULL
        WHEN pg_has_role(role, anchor.relowner, 'USAGE') OR has_table_privilege(role, anchor.oid, 'SELECT') THEN found.digest
        WHEN has_table_privilege(role, anchor.oid, 'REFERENCES') THEN 'score ' || found.digest
    END;
END
$$;
-- @end

-- The caller's right and the deployed version are looked up for every row. The coordinator keeps loaded versions by
-- digest; given none, it finds out what is wrong. The settings fix how `to_json` writes the input.
CREATE FUNCTION @extschema@._score(result text, reference text, input anyelement, label text) RETURNS text
-- @if greenplum
-- PL/pgSQL in Greenplum 6 takes no row of a subquery.
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex SET quote_all_identifiers = off AS $$
    SELECT coalesce(
        @extschema@._relay_score(reference, result, to_json(input)::text,
                                 pg_typeof(input) NOT IN ('json'::regtype, 'jsonb'::regtype), label),
        @extschema@._raise())
$$;
-- @else
LANGUAGE plpgsql STABLE SET jit = off
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex SET quote_all_identifiers = off AS $$
BEGIN
    RETURN coalesce(
        @extschema@._relay_score(reference, result, to_json(input)::text,
                                 pg_typeof(input) NOT IN ('json'::regtype, 'jsonb'::regtype), label),
        @extschema@._raise());
END
$$;
-- @end

-- `anyelement` takes rows, arrays and jsonb, but not a bare literal, so each function has a twin that takes text.

CREATE FUNCTION @extschema@.predict(model text, input anyelement) RETURNS text
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('prediction', model, input, NULL)
$$;
COMMENT ON FUNCTION @extschema@.predict(text, anyelement) IS
    'The predicted class or number for a row, a JSON object or an array.';

CREATE FUNCTION @extschema@.predict(model text, input text) RETURNS text
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('prediction', model, input, NULL)
$$;
COMMENT ON FUNCTION @extschema@.predict(text, text) IS
    'The predicted class or number for a row, a JSON object or an array.';

CREATE FUNCTION @extschema@.predict_value(model text, input anyelement) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('value', model, input, NULL)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_value(text, anyelement) IS
    'The number that a regression model predicts, or the expected value of classes that are numbers.';

CREATE FUNCTION @extschema@.predict_value(model text, input text) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('value', model, input, NULL)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_value(text, text) IS
    'The number that a regression model predicts, or the expected value of classes that are numbers.';

CREATE FUNCTION @extschema@.predict_proba(model text, input anyelement) RETURNS jsonb
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probabilities', model, input, NULL)::pg_catalog.jsonb
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, anyelement) IS
    'The probability of every class, as an object.';

CREATE FUNCTION @extschema@.predict_proba(model text, input text) RETURNS jsonb
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probabilities', model, input, NULL)::pg_catalog.jsonb
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, text) IS
    'The probability of every class, as an object.';

CREATE FUNCTION @extschema@.predict_proba(model text, input anyelement, label text) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probability', model, input, label)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, anyelement, text) IS
    'The probability of one class.';

CREATE FUNCTION @extschema@.predict_proba(model text, input text, label text) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probability', model, input, label)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, text, text) IS
    'The probability of one class.';

CREATE FUNCTION @extschema@.predict_proba(model text, input anyelement, label boolean) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probability', model, input, label::pg_catalog.text)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, anyelement, boolean) IS
    'The probability of one class.';

CREATE FUNCTION @extschema@.predict_proba(model text, input text, label boolean) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probability', model, input, label::pg_catalog.text)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, text, boolean) IS
    'The probability of one class.';

CREATE FUNCTION @extschema@.predict_proba(model text, input anyelement, label bigint) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probability', model, input, label::pg_catalog.text)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, anyelement, bigint) IS
    'The probability of one class.';

CREATE FUNCTION @extschema@.predict_proba(model text, input text, label bigint) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('probability', model, input, label::pg_catalog.text)::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_proba(text, text, bigint) IS
    'The probability of one class.';
