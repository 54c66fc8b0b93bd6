-- @if no_extension
-- What replaces PL/Python and a superuser's rights. Any other function in such a language has become one that refuses.

CREATE VIEW pgfit_models.installation AS SELECT '@extschema@'::name AS schema, '@version@'::text AS version;

-- Calls. A client asks `_request` what a statement wants, computes that on its own host, and runs the statement with
-- the answer in a parameter, after a digest of the call.
CREATE OR REPLACE FUNCTION @extschema@._call(function text, arguments json DEFAULT '{}', payload bytea DEFAULT NULL)
RETURNS json LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number int := coalesce(nullif(current_setting('pgfit.calls', true), '')::int, 0);
    answer text := nullif(current_setting('pgfit.answer_' || number, true), '');
BEGIN
    IF function IN ('deploy', 'drop_model', 'drop_version', 'grant_model', 'rename_model', 'revoke_model', 'set_model_owner') THEN
        INSERT INTO pgfit_models.changes VALUES (function, arguments);
        PERFORM set_config('pgfit.changed', current_setting('pgfit.disclosing', true), true);
        RETURN NULL;
    ELSIF left(answer, 64) = encode(sha256(convert_to(function || arguments::text, 'UTF8')), 'hex') THEN
        PERFORM set_config('pgfit.calls', (number + 1)::text, true);
        RETURN substr(answer, 65);
    ELSIF answer IS NOT NULL OR current_setting('pgfit.changed', true) = 'on' THEN
        RAISE feature_not_supported USING MESSAGE = format('without the extension, %s needs a statement of its own', function),
            HINT = 'Call it by itself, with constant arguments.';
    END IF;
    PERFORM @extschema@._disclose(function, arguments, payload);
    RAISE feature_not_supported USING MESSAGE = format('%s cannot run in this server, which has no pgfit extension', function),
        CONSTRAINT = 'pgfit_client',
        HINT = CASE WHEN function IN ('export_model', 'import_model') THEN 'Use "pgfit export" and "pgfit import".'
            WHEN function = 'predict_rows' THEN 'Use the Python client, or @extschema@.submit(''predict_table'', ...).'
            ELSE format('Use @extschema@.submit(%L, ...) with "pgfit worker" running, or the Python client.', function) END;
END
$$;

CREATE OR REPLACE PROCEDURE @extschema@._relay_committing(function text, arguments json) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @extschema@._call(function, arguments);
END
$$;

CREATE OR REPLACE FUNCTION @extschema@._raise() RETURNS text LANGUAGE sql AS $$ SELECT NULL::pg_catalog.text $$;

CREATE OR REPLACE FUNCTION @extschema@._relay_score(text, text, text, boolean, text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = 'single rows cannot be scored in this server, which has no pgfit extension',
        HINT = 'Score a table with @extschema@.submit(''predict_table'', ...) or the Python client, '
               'or export the model and use pgfit.load_model.';
END
$$;

CREATE OR REPLACE FUNCTION @extschema@._progress() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT (progress || jsonb_build_object('pid', pid))::text FROM @extschema@._own_jobs
    JOIN @extschema@._worker_locks ON on_job AND number = job WHERE progress IS NOT NULL
$$;

-- Rows leave in the form of `array_send`, for a client whose encoding is UTF8.
CREATE OR REPLACE FUNCTION @extschema@._bytes(float8[]) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.array_send(pg_catalog.array_replace($1, NULL, 'NaN'))
$$;

CREATE FUNCTION @extschema@._utf8(text) RETURNS bytea LANGUAGE sql STABLE STRICT AS $$ SELECT pg_catalog.textsend($1) $$;

CREATE OR REPLACE FUNCTION @extschema@._float(bigint) RETURNS float8
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN $1 < 0 THEN -1 ELSE 1 END * CASE
        WHEN exponent < 2047 THEN (fraction + (least(exponent, 1) << 52)) * 2::float8 ^ (greatest(exponent, 1) - 1075)
        WHEN fraction = 0 THEN 'Infinity' ELSE 'NaN' END
    FROM (SELECT $1 >> 52 & 2047 AS exponent, $1 & (1::bigint << 52) - 1 AS fraction) AS parts
$$;

-- Owners. Only a superuser can give a view to any role. So every anchor stays with the catalog's owner, and the
-- privilege TRUNCATE, which means nothing on a view, stands for owning it.
CREATE FUNCTION pgfit_models.owner_of(anchor text) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT min(grantee) FROM aclexplode(relacl)
                     WHERE privilege_type = 'TRUNCATE' AND grantee NOT IN (0, relowner)), relowner)
    FROM pg_class WHERE oid = to_regclass('pgfit_models.' || anchor)
$$;

CREATE OR REPLACE VIEW pgfit_models.owned_models AS
SELECT m.*, c.oid AS anchor, pgfit_models.owner_of('model_' || m.id) AS owner
FROM pgfit_models.models m JOIN pg_class c ON c.oid = to_regclass('pgfit_models.model_' || m.id);

CREATE OR REPLACE VIEW pgfit_models.owned_studies WITH (security_barrier) AS
SELECT s.*, owner FROM pgfit_models.studies s, pgfit_models.owner_of('study_' || s.id) AS owner
WHERE pg_has_role(owner, 'USAGE');

-- A row that is inserted here is a change to make with the catalog's owner's rights. A function with those rights cannot
-- tell who called it, so the first trigger, which has the caller's, tells the second.
CREATE VIEW pgfit_models.changes AS SELECT NULL::text AS action, NULL::json AS arguments, NULL::name AS caller WHERE false;

CREATE FUNCTION pgfit_models.name_caller() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.caller := current_user;
    RETURN NEW;
END
$$;

CREATE FUNCTION pgfit_models.make_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    anchor text := 'pgfit_models.' || substring(NEW.arguments ->> 'anchor' FROM '^(?:model|study)_[0-9]+$');
BEGIN
    IF TG_RELID <> 'pgfit_models.changes'::regclass THEN
        RAISE insufficient_privilege;
    ELSIF NEW.action = 'create_anchor' THEN
        IF pg_has_role(NEW.caller, NEW.arguments ->> 'owner', 'USAGE') IS NOT TRUE THEN
            RAISE insufficient_privilege;
        END IF;
        EXECUTE format('CREATE VIEW %s AS SELECT true AS anchor WHERE false', anchor);
        PERFORM pgfit_models.make_private(anchor::regclass);
        EXECUTE format('GRANT TRUNCATE ON %s TO %I', anchor, NEW.arguments ->> 'owner');
    ELSE
        PERFORM @extschema@._manage(NEW.action, NEW.arguments, NEW.caller);
    END IF;
    RETURN NEW;
END
$$;

CREATE TRIGGER "1 name caller" INSTEAD OF INSERT ON pgfit_models.changes
FOR EACH ROW EXECUTE FUNCTION pgfit_models.name_caller();
CREATE TRIGGER "2 make change" INSTEAD OF INSERT ON pgfit_models.changes
FOR EACH ROW EXECUTE FUNCTION pgfit_models.make_change();

CREATE OR REPLACE FUNCTION pgfit_models.create_anchor(name text, owner name) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pgfit_models.changes VALUES ('create_anchor', json_build_object('anchor', $1, 'owner', $2))
$$;

-- Rights. What the extension does as its owner, a role does here as itself, held to its own rows by row security. That
-- covers every table with a column model_id. This runs after each installation and upgrade.
CREATE FUNCTION pgfit_models.secure() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    own record;
    of_model text := 'pg_has_role(pgfit_models.owner_of(''model_'' || model_id), ''USAGE'')';
BEGIN
    FOR own IN
        SELECT c.oid::regclass AS relation, relkind, CASE
            WHEN relname = 'models' THEN 'pg_has_role(pgfit_models.owner_of(''model_'' || id), ''USAGE'') IS NOT FALSE'
            WHEN relname = 'studies' THEN format('CASE WHEN model_id IS NOT NULL THEN name IS NULL AND %s '
                'ELSE pg_has_role(pgfit_models.owner_of(''study_'' || id), ''USAGE'') IS NOT FALSE END', of_model)
            WHEN relname = 'trials' THEN 'study_id IN (SELECT id FROM pgfit_models.studies)'
            WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = 'model_id') THEN of_model END AS rule
        FROM pg_class c WHERE relnamespace = 'pgfit_models'::regnamespace AND relkind IN ('r', 'v', 'S')
            AND relname !~ '^(model|study)_[0-9]+$'
    LOOP
        PERFORM pgfit_models.make_private(own.relation);
        CONTINUE WHEN own.relkind <> 'r' OR own.rule IS NULL;
        EXECUTE format('ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY; DROP POLICY IF EXISTS own_rows ON %1$s; '
            'CREATE POLICY own_rows ON %1$s USING (%2$s); GRANT SELECT, INSERT, UPDATE, DELETE ON %1$s TO PUBLIC',
            own.relation, own.rule);
    END LOOP;
    GRANT SELECT ON pgfit_models.installation, pgfit_models.owned_models, pgfit_models.owned_studies TO PUBLIC;
    GRANT INSERT ON pgfit_models.changes TO PUBLIC;
    GRANT USAGE ON pgfit_models.models_id_seq, pgfit_models.studies_id_seq TO PUBLIC;
    GRANT EXECUTE ON FUNCTION pgfit_models.create_anchor, pgfit_models.owner_of TO PUBLIC;
    GRANT EXECUTE ON ALL ROUTINES IN SCHEMA @extschema@ TO PUBLIC;
END
$$;
-- @end
