-- The catalog. Its tables have a schema of their own, out of reach of GRANT ... ON ALL TABLES IN SCHEMA @extschema@.

-- @if greenplum
-- Greenplum warns of each foreign key that it will not enforce it. pgfit_models.cascade does.
SET LOCAL client_min_messages = error;
-- @end

-- @if greenplum6
-- Its pg_dump skips every table in a schema that belongs to an extension, and so would lose the anchors. This schema
-- therefore does not, and a restore creates it before the extension.
DO $$
DECLARE
    trusted boolean := (SELECT rolsuper FROM pg_namespace JOIN pg_roles r ON r.oid = nspowner WHERE nspname = 'pgfit_models');
BEGIN
    IF trusted IS NULL THEN
        CREATE SCHEMA pgfit_models;
        ALTER EXTENSION pgfit DROP SCHEMA pgfit_models;
    ELSIF NOT trusted THEN
        RAISE duplicate_schema USING MESSAGE = 'schema "pgfit_models" belongs to a role that is no superuser',
            HINT = 'Rename or drop it: pgfit keeps its catalog there.';
    END IF;
END
$$;
-- @else
CREATE SCHEMA pgfit_models;
-- @end
COMMENT ON SCHEMA pgfit_models IS
    'pgfit''s private tables, and for each model or study an empty view that stands for its owner and grants.';
GRANT USAGE ON SCHEMA pgfit_models TO PUBLIC;

CREATE TABLE pgfit_models.models (
    id bigserial PRIMARY KEY,
    name text NOT NULL UNIQUE,
    deployed_version int,
    last_version int NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
) @replicated@;

CREATE TABLE pgfit_models.versions (
    model_id bigint REFERENCES pgfit_models.models ON DELETE CASCADE,
    version int,
    kind text NOT NULL,
    format int NOT NULL,
    digest text NOT NULL,
    scorer text NOT NULL,
    task text NOT NULL,
    source text NOT NULL,
    target text NOT NULL,
    features text[] NOT NULL,
    classes text[],
    training_rows bigint,
    validation_rows bigint,
    metrics jsonb NOT NULL,
    epochs int,
    best_epoch int,
    stop_reason text,
    compile_params text,
    fit_params text,
    options jsonb,
    seconds float8,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (model_id, version)
) @replicated@;

CREATE TABLE pgfit_models.parts (
    model_id bigint,
    version int,
    name text,
    piece int,
    data bytea NOT NULL,
    PRIMARY KEY (model_id, version, name, piece),
    FOREIGN KEY (model_id, version) REFERENCES pgfit_models.versions ON DELETE CASCADE
) @replicated@;

CREATE TABLE pgfit_models.epochs (
    model_id bigint,
    version int,
    epoch int,
    step bigint NOT NULL,
    loss float8 NOT NULL,
    validation_loss float8,
    metrics jsonb NOT NULL,
    seconds float8 NOT NULL,
    PRIMARY KEY (model_id, version, epoch),
    FOREIGN KEY (model_id, version) REFERENCES pgfit_models.versions ON DELETE CASCADE
) @replicated@;

-- A model exists as long as its anchor does.
CREATE VIEW pgfit_models.owned_models AS
SELECT m.*, c.oid AS anchor, c.relowner AS owner
FROM pgfit_models.models m
-- @if greenplum
JOIN pg_class c ON c.relname = ('model_' || m.id)::name
JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname = 'pgfit_models';
-- @else
JOIN pg_class c ON c.oid = to_regclass('pgfit_models.model_' || m.id);
-- @end

-- On an anchor, REFERENCES stands for the privilege 'score', and SELECT for 'read'.
CREATE VIEW pgfit_models.usable_models AS
SELECT *, pg_has_role(owner, 'USAGE') OR has_table_privilege(anchor, 'SELECT') AS readable
FROM pgfit_models.owned_models WHERE pg_has_role(owner, 'USAGE') OR has_table_privilege(anchor, 'SELECT, REFERENCES');

-- Takes back what ALTER DEFAULT PRIVILEGES gave away.
CREATE FUNCTION pgfit_models.make_private(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee oid;
BEGIN
    FOR grantee IN
        SELECT DISTINCT a.grantee FROM pg_class c, aclexplode(relacl) a WHERE c.oid = relation AND a.grantee <> relowner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation,
                       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END);
    END LOOP;
END
$$;

-- An anchor is a view, because the owner of a table could add a column and store rows in it.
CREATE FUNCTION pgfit_models.create_anchor(name text, owner name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    anchor text := 'pgfit_models.' || quote_ident(name);
BEGIN
    EXECUTE format('CREATE VIEW %s AS SELECT true AS anchor WHERE false', anchor);
    PERFORM pgfit_models.make_private(anchor::regclass);
    EXECUTE format('ALTER TABLE %s OWNER TO %I', anchor, owner);
END
$$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA pgfit_models FROM PUBLIC;

DO $$
DECLARE
    relation record;
BEGIN
    FOR relation IN
        SELECT c.oid, relkind FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'S', 'v') AND nspname = 'pgfit_models'
    LOOP
        PERFORM pgfit_models.make_private(relation.oid);
        IF relation.relkind <> 'v' THEN
            PERFORM pg_extension_config_dump(relation.oid, '');
        END IF;
    END LOOP;
END
$$;

-- A connection keeps what it has loaded under this digest. That of a role which may only score is another, so the role
-- never reaches what was loaded with the right to read.
CREATE VIEW @extschema@._usable_versions WITH (security_barrier) AS
SELECT m.name AS model, m.deployed_version, v.model_id, v.version,
    CASE WHEN m.readable THEN v.digest ELSE 'score ' || v.digest END AS digest, v.kind, v.format, v.scorer, m.readable
FROM pgfit_models.usable_models m JOIN pgfit_models.versions v ON v.model_id = m.id;

CREATE VIEW @extschema@._usable_parts WITH (security_barrier) AS
SELECT p.* FROM pgfit_models.usable_models m JOIN pgfit_models.parts p ON p.model_id = m.id WHERE m.readable;

CREATE VIEW @extschema@.models WITH (security_barrier) AS
SELECT m.name AS model, pg_get_userbyid(m.owner) AS owner, m.deployed_version,
    (SELECT count(*) FROM pgfit_models.versions WHERE model_id = m.id) AS versions,
    v.task, v.target, v.metrics, m.created_at
FROM pgfit_models.usable_models m
LEFT JOIN pgfit_models.versions v ON v.model_id = m.id AND v.version = m.deployed_version;
COMMENT ON VIEW @extschema@.models IS 'The models that you own or may score, each with its deployed version.';

-- A source and the arguments can quote the rows' values.
CREATE VIEW @extschema@.model_versions WITH (security_barrier) AS
SELECT m.name AS model, v.version, v.version IS NOT DISTINCT FROM m.deployed_version AS deployed,
    v.task, CASE WHEN m.readable THEN v.source END AS source, v.target, v.features, v.classes,
    v.training_rows, v.validation_rows, v.metrics, v.epochs, v.best_epoch, v.stop_reason, v.scorer,
    CASE WHEN m.readable THEN v.compile_params END AS compile_params,
    CASE WHEN m.readable THEN v.fit_params END AS fit_params, CASE WHEN m.readable THEN v.options END AS options,
    v.seconds, v.created_by, v.created_at
FROM pgfit_models.usable_models m JOIN pgfit_models.versions v ON v.model_id = m.id;
COMMENT ON VIEW @extschema@.model_versions IS 'Every version of the models that you own or may score.';

CREATE VIEW @extschema@.training_log WITH (security_barrier) AS
SELECT m.name AS model, e.version, e.epoch, e.step, e.loss, e.validation_loss, e.metrics, e.seconds
FROM pgfit_models.usable_models m JOIN pgfit_models.epochs e ON e.model_id = m.id WHERE m.readable;
COMMENT ON VIEW @extschema@.training_log IS 'The loss and metrics after each epoch, of the models that you own or may read.';

GRANT SELECT ON @extschema@._usable_versions, @extschema@._usable_parts, @extschema@.models,
    @extschema@.model_versions, @extschema@.training_log TO PUBLIC;
