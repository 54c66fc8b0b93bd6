-- @if greenplum
-- What only Greenplum needs: the way to the segments, the aggregate that merges weights, and the catalog for segments.

-- Requests and replies are pickles, so only the extension's owner may call these. In the private schema they are out
-- of reach of GRANT ... ON ALL FUNCTIONS IN SCHEMA @extschema@.
CREATE FUNCTION pgfit_models._held() RETURNS bytea LANGUAGE plpython3u AS $$
    return GD["pgfit @version@"].release()
$$;

CREATE FUNCTION pgfit_models._relay_segment(content int, request bytea, after_rows boolean) RETURNS bytea
LANGUAGE plpython3u AS $$
    @relay@
    return relay.segment('@extschema@', content, request, after_rows)
$$;

CREATE FUNCTION pgfit_models._segment(content int, request bytea, after_rows boolean) RETURNS bytea LANGUAGE sql AS $$
    SELECT coalesce(pgfit_models._relay_segment(content, request, after_rows), @extschema@._raise()::pg_catalog.bytea)
$$;

CREATE FUNCTION pgfit_models._relay_merge(total bytea, part bytea) RETURNS bytea LANGUAGE plpython3u AS $$
    return GD["pgfit @version@"].merge('@extschema@', total, part)
$$;

CREATE FUNCTION pgfit_models._merge_step(total bytea, part bytea) RETURNS bytea LANGUAGE plpgsql STRICT AS $$
BEGIN
    RETURN coalesce(pgfit_models._relay_merge(total, part), @extschema@._raise()::pg_catalog.bytea);
END
$$;

CREATE AGGREGATE pgfit_models._merge(bytea) (SFUNC = pgfit_models._merge_step, STYPE = bytea);

-- Ends the calling backend's own children.
CREATE FUNCTION @extschema@._dismiss() RETURNS void LANGUAGE plpython3u AS $$
    if "pgfit @version@" in GD:
        GD["pgfit @version@"].dismiss()
$$;

CREATE FUNCTION @extschema@._abandoned(statement float8) RETURNS boolean LANGUAGE plpython3u AS $$
    @relay@
    return relay.abandoned(statement)
$$;

-- A segment that has finished its part of a round never hears of a cancel, or of the coordinator process's death.
CREATE OR REPLACE FUNCTION @extschema@._call(function text, arguments json DEFAULT '{}', payload bytea DEFAULT NULL)
RETURNS json LANGUAGE plpgsql AS $$
BEGIN
    -- A cancel that finds Greenplum between two subtransactions can keep the handler below from running.
    IF @extschema@._abandoned(pg_catalog.date_part('epoch', pg_catalog.statement_timestamp())) THEN
        PERFORM @extschema@._dismiss();
        PERFORM @extschema@._dismiss() FROM gp_dist_random('pg_catalog.gp_id');
    END IF;
    RETURN coalesce(@extschema@._relay(function, arguments, payload), @extschema@._raise())::pg_catalog.json;
EXCEPTION WHEN query_canceled OR external_routine_exception THEN
    -- Greenplum turns a cancel into a Python exception too, which may be waiting for the first attempt.
    FOR attempt IN 1..2 LOOP
        BEGIN
            PERFORM @extschema@._dismiss();
            PERFORM @extschema@._dismiss() FROM gp_dist_random('pg_catalog.gp_id');
            EXIT;
        EXCEPTION WHEN OTHERS THEN
        END;
    END LOOP;
    RAISE;
END
$$;

-- Does what ON DELETE CASCADE declares. A table comes after those that it refers to, having been made later.
CREATE FUNCTION pgfit_models.cascade() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key record;
BEGIN
    FOR key IN
        SELECT conrelid::regclass AS child, confrelid::regclass AS parent,
            string_agg(format('child.%I = parent.%I', own.attname, other.attname), ' AND ') AS matches,
            string_agg(format('child.%I IS NOT NULL', own.attname), ' AND ') AS refers
        FROM (SELECT c.*, generate_subscripts(conkey, 1) AS i
              FROM pg_constraint c JOIN pg_namespace n ON n.oid = connamespace
              WHERE nspname = 'pgfit_models' AND contype = 'f' AND confdeltype = 'c') c
        JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = conkey[i]
        JOIN pg_attribute other ON other.attrelid = confrelid AND other.attnum = confkey[i]
        GROUP BY conrelid, confrelid, conname ORDER BY conrelid
    LOOP
        EXECUTE format('DELETE FROM %s child WHERE %s AND NOT EXISTS (SELECT 1 FROM %s parent WHERE %s)',
                       key.child, key.refers, key.parent, key.matches);
    END LOOP;
END
$$;

-- Besides PUBLIC, ALTER DEFAULT PRIVILEGES may have given the private functions to any role.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        SELECT DISTINCT p.oid::regprocedure AS function, a.grantee
        FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace,
            aclexplode(coalesce(proacl, acldefault('f', proowner))) a
        WHERE nspname = 'pgfit_models' AND a.grantee <> proowner
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %s', granted.function,
                       CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(granted.grantee)) END);
    END LOOP;
END
$$;
-- @end
