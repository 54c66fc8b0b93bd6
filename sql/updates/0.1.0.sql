-- What has been made, altered or dropped since release 0.1.0. A new body of a routine or a view needs no step here.

DROP FUNCTION @extschema@.grant_model(text, text);
DROP FUNCTION @extschema@._wish(text);
-- @if greenplum
DROP FUNCTION pgfit_models.may_score(name, bigint);
-- @end

-- Anchors become views, with the same owners and grants. One that its owner has given a column, or has made another
-- object depend on, stays a table.
DO $$
DECLARE
    old record;
    granted record;
BEGIN
    FOR old IN
        SELECT 'pgfit_models.' || relname AS anchor, relowner, relacl
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = 'pgfit_models' AND relkind = 'r' AND relname ~ '^(model|study)_[0-9]+$'
          AND NOT EXISTS (SELECT 1 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    LOOP
        BEGIN
            EXECUTE format('DROP TABLE %s', old.anchor);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            CONTINUE;
        END;
        EXECUTE format('CREATE VIEW %s AS SELECT true AS anchor WHERE false', old.anchor);
        PERFORM pgfit_models.make_private(old.anchor::regclass);
        EXECUTE format('ALTER TABLE %s OWNER TO %I', old.anchor, pg_get_userbyid(old.relowner));
        FOR granted IN SELECT * FROM aclexplode(old.relacl) WHERE privilege_type = 'SELECT' AND grantee <> old.relowner LOOP
            EXECUTE format('GRANT SELECT ON %s TO %s%s', old.anchor,
                           CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(granted.grantee)) END,
                           CASE WHEN granted.is_grantable THEN ' WITH GRANT OPTION' END);
        END LOOP;
        -- What this script creates joins the extension, and pg_dump would leave it out.
        EXECUTE format('ALTER EXTENSION pgfit DROP VIEW %s', old.anchor);
    END LOOP;
END
$$;

-- @if not greenplum
CREATE FUNCTION @extschema@._share_limits() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    limits text := (
        SELECT string_agg(name || ':' || value, ' ' ORDER BY name) FROM @extschema@.settings
        WHERE name IN ('max_role_workers', 'max_workers', 'memory_mb', 'spool_mb', 'threads', 'worker_memory_mb'));
BEGIN
    EXECUTE format('ALTER DATABASE %I SET pgfit.server_limits = %s', current_database(),
                   coalesce(quote_literal(limits), 'DEFAULT'));
    RETURN NULL;
END
$$;
CREATE TRIGGER share_limits AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON @extschema@.settings
FOR EACH STATEMENT EXECUTE FUNCTION @extschema@._share_limits();
UPDATE @extschema@.settings SET value = value;
-- @end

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
-- @if not greenplum
CREATE TRIGGER refuse_others BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON pgfit_models.conversions
FOR EACH STATEMENT EXECUTE FUNCTION pgfit_models.refuse_others();
-- @end

ALTER TABLE pgfit_models.checkpoint_parts DROP CONSTRAINT checkpoint_parts_pkey;
ALTER TABLE pgfit_models.checkpoints DROP CONSTRAINT checkpoints_pkey CASCADE;
ALTER TABLE pgfit_models.checkpoints ADD run int DEFAULT 0, ADD finished boolean NOT NULL DEFAULT false;
ALTER TABLE pgfit_models.checkpoint_parts ADD run int DEFAULT 0;
ALTER TABLE pgfit_models.checkpoints ADD PRIMARY KEY (model_id, run, step);
ALTER TABLE pgfit_models.checkpoint_parts ADD PRIMARY KEY (model_id, run, step, name, piece);
ALTER TABLE pgfit_models.checkpoint_parts
    ADD FOREIGN KEY (model_id, run, step) REFERENCES pgfit_models.checkpoints ON DELETE CASCADE;
UPDATE pgfit_models.checkpoints c SET finished = true FROM pgfit_models.versions v
WHERE v.model_id = c.model_id AND v.created_at > c.created_at AND v.stop_reason <> 'checkpoint';
-- @if not greenplum
DO $$
BEGIN
    EXECUTE (SELECT format('ALTER TABLE pgfit_models.checkpoint_parts DISABLE TRIGGER %I', tgname) FROM pg_trigger
             WHERE tgrelid = 'pgfit_models.checkpoint_parts'::regclass AND tgfoid = 'pg_catalog."RI_FKey_check_ins"'::regproc);
END
$$;
-- @end

-- @include 92_jobs.sql
