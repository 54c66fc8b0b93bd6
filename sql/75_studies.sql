-- Search: studies and their trials, and choosing among candidates with a model.

-- @if greenplum
SET LOCAL client_min_messages = error;
-- @end

-- A study has a name and an anchor of its own, or is the record of a call of tune, and belongs to the version it made.
CREATE TABLE pgfit_models.studies (
    id bigserial PRIMARY KEY,
    name text UNIQUE,
    model_id bigint,
    version int,
    strategy text NOT NULL,
    direction text NOT NULL,
    metric text,
    space jsonb NOT NULL,
    options jsonb NOT NULL,
    last_trial int NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    FOREIGN KEY (model_id, version) REFERENCES pgfit_models.versions ON DELETE CASCADE
) @replicated@;

CREATE TABLE pgfit_models.trials (
    study_id bigint REFERENCES pgfit_models.studies ON DELETE CASCADE,
    trial int,
    state text NOT NULL,
    origin text NOT NULL,
    config jsonb NOT NULL,
    value float8,
    error text,
    epochs int,
    steps bigint,
    seconds float8,
    started_at timestamptz NOT NULL,
    PRIMARY KEY (study_id, trial)
) @replicated@;

CREATE VIEW pgfit_models.owned_studies AS
SELECT s.*, c.relowner AS owner
FROM pgfit_models.studies s
-- @if greenplum
JOIN pg_class c ON c.relname = ('study_' || s.id)::name
JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname = 'pgfit_models';
-- @else
JOIN pg_class c ON c.oid = to_regclass('pgfit_models.study_' || s.id);
-- @end

CREATE VIEW pgfit_models.visible_studies AS
SELECT id, name AS study, NULL::text AS model, owner FROM pgfit_models.owned_studies WHERE pg_has_role(owner, 'USAGE')
UNION ALL
SELECT s.id, m.name || '@' || s.version, m.name, m.owner
FROM pgfit_models.studies s JOIN pgfit_models.usable_models m ON m.id = s.model_id WHERE m.readable;

SELECT pgfit_models.make_private(relation), pg_extension_config_dump(relation, '')
FROM unnest('{pgfit_models.studies, pgfit_models.studies_id_seq, pgfit_models.trials}'::regclass[]) AS relation;
SELECT pgfit_models.make_private('pgfit_models.owned_studies'), pgfit_models.make_private('pgfit_models.visible_studies');

CREATE VIEW @extschema@.trials WITH (security_barrier) AS
SELECT v.study, v.model, s.version, t.trial, t.state, t.origin, t.config, t.value, t.error, t.epochs, t.steps,
    t.seconds, t.started_at
FROM pgfit_models.visible_studies v JOIN pgfit_models.studies s USING (id) JOIN pgfit_models.trials t ON t.study_id = id;
COMMENT ON VIEW @extschema@.trials IS 'Every trial of your studies, and of the tuned models that you own or may read.';

CREATE VIEW @extschema@.studies WITH (security_barrier) AS
SELECT v.study, v.model, s.version, pg_get_userbyid(v.owner) AS owner, s.strategy, s.direction, s.metric, s.space,
    s.options, coalesce(t.trials, 0) AS trials, coalesce(t.failed, 0) AS failed, coalesce(t.running, 0) AS running,
    best.trial AS best_trial, best.config AS best_config, best.value AS best_value, baseline.value AS baseline_value,
    coalesce(t.seconds, 0) AS seconds, s.created_at
FROM pgfit_models.visible_studies v JOIN pgfit_models.studies s USING (id)
LEFT JOIN (
    SELECT study_id, count(*) AS trials, count(*) FILTER (WHERE state = 'failed') AS failed,
        count(*) FILTER (WHERE state = 'running') AS running, sum(seconds) AS seconds,
        max(trial) FILTER (WHERE origin = 'baseline') AS baseline_trial,
        min(ARRAY[value, trial]) FILTER (WHERE value IS NOT NULL) AS lowest,
        min(ARRAY[-value, trial]) FILTER (WHERE value IS NOT NULL) AS highest
    FROM pgfit_models.trials GROUP BY study_id) t ON t.study_id = id
LEFT JOIN pgfit_models.trials best
    ON best.study_id = id AND best.trial = (CASE direction WHEN 'minimize' THEN lowest[2] ELSE highest[2] END)::int
LEFT JOIN pgfit_models.trials baseline ON baseline.study_id = id AND baseline.trial = baseline_trial;
COMMENT ON VIEW @extschema@.studies IS
    'Your studies, and those of the tuned models that you own or may read, each with its best trial.';

GRANT SELECT ON @extschema@.trials, @extschema@.studies TO PUBLIC;

CREATE FUNCTION @extschema@.create_study(
    study text, space jsonb, strategy text DEFAULT NULL, direction text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('create_study', pg_catalog.json_build_object(
        'study', study, 'space', space, 'strategy', strategy, 'direction', direction, 'options', options))
$$;
COMMENT ON FUNCTION @extschema@.create_study(text, jsonb, text, text, jsonb) IS
    'Begins a search of a space of configurations, by the strategy grid, random, tpe or model.';

CREATE FUNCTION @extschema@.drop_study(study text, if_exists boolean DEFAULT false) RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('drop_study', pg_catalog.json_build_object('study', study, 'if_exists', if_exists))
$$;
COMMENT ON FUNCTION @extschema@.drop_study(text, boolean) IS 'Deletes a study and all its trials.';

CREATE FUNCTION @extschema@.ask(study text, n int DEFAULT NULL) RETURNS TABLE (trial int, config jsonb)
LANGUAGE sql ROWS 10 AS $$
    SELECT * FROM pg_catalog.json_to_recordset(@extschema@._call('ask', pg_catalog.json_build_object('study', study, 'n', n)))
    AS (trial int, config pg_catalog.jsonb)
$$;
COMMENT ON FUNCTION @extschema@.ask(text, int) IS
    'Starts n trials with configurations that nobody has been given, or fewer if the space has no more.';

CREATE FUNCTION @extschema@.tell(study text, trial int, value float8 DEFAULT NULL, error text DEFAULT NULL) RETURNS void
LANGUAGE sql AS $$
    SELECT @extschema@._do('tell', pg_catalog.json_build_object(
        'study', study, 'trial', trial, 'value', @extschema@._unrounded(value), 'error', error))
$$;
COMMENT ON FUNCTION @extschema@.tell(text, int, float8, text) IS
    'Records the value of a trial that ask started, or that it failed.';

CREATE FUNCTION @extschema@.add_trial(study text, config jsonb, value float8) RETURNS int LANGUAGE sql AS $$
    SELECT @extschema@._call('add_trial', pg_catalog.json_build_object(
        'study', study, 'config', config, 'value', @extschema@._unrounded(value)))::pg_catalog.text::int
$$;
COMMENT ON FUNCTION @extschema@.add_trial(text, jsonb, float8) IS
    'Records a configuration that was measured earlier, and returns the number of its trial.';

CREATE FUNCTION @extschema@.best_candidate(
    model text, candidates text, measure text, shape jsonb DEFAULT NULL, valid text DEFAULT NULL,
    top_k int DEFAULT NULL, direction text DEFAULT NULL)
RETURNS TABLE (config jsonb, value float8, predicted float8, measured int) LANGUAGE sql ROWS 1 AS $$
    SELECT * FROM pg_catalog.json_to_record(@extschema@._call('best_candidate', pg_catalog.json_build_object(
        'model', model, 'candidates', candidates, 'measure', measure, 'shape', shape, 'valid', valid, 'top_k', top_k,
        'direction', direction)))
    AS (config pg_catalog.jsonb, value double precision, predicted double precision, measured int)
$$;
COMMENT ON FUNCTION @extschema@.best_candidate(text, text, text, jsonb, text, int, text) IS
    'Measures the candidate rows that a model ranks highest for a shape, and returns the best as measured.';

-- @if not greenplum6
CREATE PROCEDURE @extschema@.optimize(study text, measure text, trials int, options jsonb DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL @extschema@._relay_committing('optimize', pg_catalog.json_build_object(
        'study', study, 'measure', measure, 'trials', trials, 'options', options));
    PERFORM @extschema@._raise();
END
$$;
COMMENT ON PROCEDURE @extschema@.optimize(text, text, int, jsonb) IS
    'Adds trials to a study, measuring each with a function of yours and committing after each batch.';

CREATE PROCEDURE @extschema@.best_candidates(
    model text, candidates text, shapes text, measure text, output text, valid text DEFAULT NULL,
    top_k int DEFAULT NULL, direction text DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL @extschema@._relay_committing('best_candidates', pg_catalog.json_build_object(
        'model', model, 'candidates', candidates, 'shapes', shapes, 'measure', measure, 'output', output,
        'valid', valid, 'top_k', top_k, 'direction', direction));
    PERFORM @extschema@._raise();
END
$$;
COMMENT ON PROCEDURE @extschema@.best_candidates(text, text, text, text, text, text, int, text) IS
    'Does what best_candidate does for each row of shapes that the table output lacks, committing each.';
-- @end
