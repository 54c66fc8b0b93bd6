-- Training, evaluating and managing models. Each body hands its arguments to the Python function of the same name.

CREATE FUNCTION @extschema@.fit(
    model text, source text, target text, features text[] DEFAULT NULL, exclude_columns text[] DEFAULT NULL,
    task text DEFAULT NULL, architecture text DEFAULT NULL, compile_params text DEFAULT NULL,
    fit_params text DEFAULT NULL, validation text DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS TABLE (model text, version int, task text, training_rows bigint, metrics jsonb, seconds float8)
LANGUAGE sql ROWS 1 AS $$
    SELECT * FROM pg_catalog.json_to_record(@extschema@._call('fit', pg_catalog.json_build_object(
        'model', model, 'source', source, 'target', target, 'features', features, 'exclude_columns', exclude_columns,
        'task', task, 'architecture', architecture, 'compile_params', compile_params, 'fit_params', fit_params,
        'validation', validation, 'options', options)))
    AS (model pg_catalog.text, version int, task pg_catalog.text, training_rows bigint, metrics pg_catalog.jsonb,
        seconds double precision)
$$;
COMMENT ON FUNCTION @extschema@.fit(text, text, text, text[], text[], text, text, text, text, text, jsonb) IS
    'Trains a network to predict the target column of a table, view or (query), and stores it as a new version.';

CREATE FUNCTION @extschema@.evaluate(model text, source text) RETURNS TABLE (metric text, value float8)
LANGUAGE sql ROWS 10 AS $$
    SELECT key, value::double precision FROM pg_catalog.json_each_text(
        @extschema@._call('evaluate', pg_catalog.json_build_object('model', model, 'source', source)))
$$;
COMMENT ON FUNCTION @extschema@.evaluate(text, text) IS
    'Scores the rows of source with a model and compares the results with its target column.';

CREATE FUNCTION @extschema@.predict_table(
    model text, source text, output text, keep text[] DEFAULT NULL, options jsonb DEFAULT NULL) RETURNS bigint
LANGUAGE sql AS $$
    SELECT @extschema@._call('predict_table', pg_catalog.json_build_object(
        'model', model, 'source', source, 'output', output, 'keep', keep, 'options', options))::pg_catalog.text::bigint
$$;
COMMENT ON FUNCTION @extschema@.predict_table(text, text, text, text[], jsonb) IS
    'Scores every row of source into the table output, and returns the number of rows.';

CREATE FUNCTION @extschema@._do(function text, arguments json, payload bytea DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM @extschema@._call(function, arguments, payload);
END
$$;

CREATE FUNCTION @extschema@.deploy(model text, version int) RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('deploy', pg_catalog.json_build_object('model', model, 'version', version))
$$;
COMMENT ON FUNCTION @extschema@.deploy(text, int) IS
    'Makes a version the one that the model''s bare name means.';

CREATE FUNCTION @extschema@.drop_version(model text, version int) RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('drop_version', pg_catalog.json_build_object('model', model, 'version', version))
$$;
COMMENT ON FUNCTION @extschema@.drop_version(text, int) IS
    'Deletes a version that is not deployed.';

CREATE FUNCTION @extschema@.drop_model(model text, if_exists boolean DEFAULT false) RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('drop_model', pg_catalog.json_build_object('model', model, 'if_exists', if_exists))
$$;
COMMENT ON FUNCTION @extschema@.drop_model(text, boolean) IS
    'Deletes a model and all its versions.';

CREATE FUNCTION @extschema@.rename_model(model text, new_name text) RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('rename_model', pg_catalog.json_build_object('model', model, 'new_name', new_name))
$$;
COMMENT ON FUNCTION @extschema@.rename_model(text, text) IS
    'Renames a model, keeping its versions and grants.';

CREATE FUNCTION @extschema@.grant_model(model text, role text, privilege text DEFAULT NULL) RETURNS void
LANGUAGE sql AS $$
    SELECT @extschema@._do(
        'grant_model', pg_catalog.json_build_object('model', model, 'role', role, 'privilege', privilege))
$$;
COMMENT ON FUNCTION @extschema@.grant_model(text, text, text) IS
    'Lets a role, or public, score with a model. The privilege "read" also shows it what the model has learned.';

CREATE FUNCTION @extschema@.revoke_model(model text, role text) RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('revoke_model', pg_catalog.json_build_object('model', model, 'role', role))
$$;
COMMENT ON FUNCTION @extschema@.revoke_model(text, text) IS
    'Takes back what grant_model gave.';

CREATE FUNCTION @extschema@.set_model_owner(model text, role text) RETURNS void LANGUAGE sql AS $$
    SELECT @extschema@._do('set_model_owner', pg_catalog.json_build_object('model', model, 'role', role))
$$;
COMMENT ON FUNCTION @extschema@.set_model_owner(text, text) IS
    'Gives a model to a role that you are a member of.';
