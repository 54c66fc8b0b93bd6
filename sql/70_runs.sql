-- Long runs: checkpoints, live progress, and the procedure that commits as it goes.

-- `score` is lowest for the best. `facts` are the arguments that a version made of the checkpoint shows.
-- A run is `finished` once it has stored its version.
CREATE TABLE pgfit_models.checkpoints (
    model_id bigint REFERENCES pgfit_models.models ON DELETE CASCADE,
    step bigint,
    epoch int NOT NULL,
    seconds float8 NOT NULL,
    loss float8,
    validation_loss float8,
    metrics jsonb NOT NULL,
    score float8,
    kind text NOT NULL,
    format int NOT NULL,
    bytes bigint NOT NULL,
    facts jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    run int DEFAULT 0,
    finished boolean NOT NULL DEFAULT false,
    PRIMARY KEY (model_id, run, step)
) @replicated@;

CREATE TABLE pgfit_models.checkpoint_parts (
    model_id bigint,
    step bigint,
    name text,
    piece int,
    data bytea NOT NULL,
    run int DEFAULT 0,
    PRIMARY KEY (model_id, run, step, name, piece),
    FOREIGN KEY (model_id, run, step) REFERENCES pgfit_models.checkpoints ON DELETE CASCADE
) @replicated@;
-- Weights do not compress, and trying takes longer than writing them.
ALTER TABLE pgfit_models.checkpoint_parts ALTER data SET STORAGE EXTERNAL;

SELECT pgfit_models.make_private(relation), pg_extension_config_dump(relation, '')
FROM unnest('{pgfit_models.checkpoints, pgfit_models.checkpoint_parts}'::regclass[]) AS relation;

CREATE VIEW @extschema@.checkpoints WITH (security_barrier) AS
SELECT m.name AS model, c.step, c.epoch, c.loss, c.validation_loss, c.metrics,
    row_number() OVER (PARTITION BY c.model_id ORDER BY c.score, c.step) = 1 AS best, c.seconds, c.bytes, c.created_at
FROM pgfit_models.owned_models m JOIN pgfit_models.checkpoints c ON c.model_id = m.id
WHERE pg_has_role(m.owner, 'USAGE')
    AND c.run = (SELECT run FROM pgfit_models.checkpoints WHERE model_id = m.id ORDER BY created_at DESC LIMIT 1);
COMMENT ON VIEW @extschema@.checkpoints IS 'The checkpoints that are kept of the latest run of each model that you own.';

-- A run keeps its file locked while it lives. The server's working folder is its data directory.
CREATE FUNCTION @extschema@._progress() RETURNS SETOF text
LANGUAGE plpython3u SET search_path = pg_catalog, pg_temp AS $$
    import fcntl, glob, json
    visible = plpy.prepare(
        "SELECT 1 FROM pg_roles r, pg_database d WHERE r.oid = $1::oid AND pg_has_role(r.oid, 'USAGE') "
        "AND d.oid = $2::oid AND datname = current_database()", ["int8", "int8"])
    runs = []
    for path in glob.glob("pg_stat_tmp/pgfit_*.run"):
        try:
            with open(path, "rb", buffering=0) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    runs.append(json.loads(file.read(4096)))
        except (OSError, ValueError):
            pass
    return [json.dumps(run) for run in runs if plpy.execute(visible, [run["role"], run["database"]])]
$$;

CREATE VIEW @extschema@.progress AS
SELECT pid, model, pg_get_userbyid(role::oid) AS role, command, phase, epoch, step, max_steps, rows_per_second, loss,
    validation_loss, CASE WHEN seconds_left < 1e9 THEN round(seconds_left) * interval '1 second' END AS time_left,
    to_timestamp(started) AS started_at
FROM @extschema@._progress() AS run, json_to_record(run::json) AS (
    pid int, model text, role bigint, command text, phase text, epoch int, step bigint, max_steps bigint,
    rows_per_second float8, loss float8, validation_loss float8, seconds_left float8, started float8);
COMMENT ON VIEW @extschema@.progress IS
    'Your calls of fit, train, tune and pretrain that are running now, and any that waits for a worker.';

GRANT SELECT ON @extschema@.checkpoints, @extschema@.progress TO PUBLIC;

CREATE FUNCTION @extschema@.evaluate_checkpoints(model text, source text, every int DEFAULT NULL)
RETURNS TABLE (step bigint, epoch int, metrics jsonb, seconds float8) LANGUAGE sql ROWS 10 AS $$
    SELECT * FROM pg_catalog.json_to_recordset(@extschema@._call(
        'evaluate_checkpoints', pg_catalog.json_build_object('model', model, 'source', source, 'every', every)))
    AS (step bigint, epoch int, metrics pg_catalog.jsonb, seconds double precision)
$$;
COMMENT ON FUNCTION @extschema@.evaluate_checkpoints(text, text, int) IS
    'Measures each kept checkpoint of a model, or every so many back from the last, on the rows of source.';

CREATE FUNCTION @extschema@.promote_checkpoint(model text, step bigint) RETURNS int LANGUAGE sql AS $$
    SELECT @extschema@._call(
        'promote_checkpoint', pg_catalog.json_build_object('model', model, 'step', step))::pg_catalog.text::int
$$;
COMMENT ON FUNCTION @extschema@.promote_checkpoint(text, bigint) IS
    'Stores and deploys the checkpoint of that step as a new version, and returns the version''s number.';

-- @if not greenplum6
-- Only a procedure that is reached through CALL alone, with no SET clause on the way, can commit.
CREATE PROCEDURE @extschema@._relay_committing(function text, arguments json) LANGUAGE plpython3u AS $$
    -- @if not greenplum
    plan = plpy.prepare("SELECT @extschema@._disclose($1, $2, NULL)", ["pg_catalog.text", "pg_catalog.json"])
    plpy.execute(plan, [function, arguments])
    -- @end
    @relay@
    relay.call('@extschema@', function, arguments, None)
$$;

CREATE PROCEDURE @extschema@.train(
    model text, source text, target text, features text[] DEFAULT NULL, exclude_columns text[] DEFAULT NULL,
    task text DEFAULT NULL, architecture text DEFAULT NULL, compile_params text DEFAULT NULL,
    fit_params text DEFAULT NULL, validation text DEFAULT NULL, options jsonb DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL @extschema@._relay_committing('train', pg_catalog.json_build_object(
        'model', model, 'source', source, 'target', target, 'features', features, 'exclude_columns', exclude_columns,
        'task', task, 'architecture', architecture, 'compile_params', compile_params, 'fit_params', fit_params,
        'validation', validation, 'options', options));
    PERFORM @extschema@._raise();
END
$$;
COMMENT ON PROCEDURE @extschema@.train(text, text, text, text[], text[], text, text, text, text, text, jsonb) IS
    'Does what fit does, committing at every checkpoint, so that an interrupted run can be resumed.';
-- @end
