-- Prior-fitted networks. `fit` makes their models, and all else that takes a model takes those.

CREATE FUNCTION @extschema@.predict_quantile(model text, input anyelement, q float8) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('quantile', model, input, @extschema@._float_text(q))::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_quantile(text, anyelement, float8) IS
    'The value below which a regression model expects the target with the chance q.';

CREATE FUNCTION @extschema@.predict_quantile(model text, input text, q float8) RETURNS float8
LANGUAGE sql STABLE STRICT COST 10000 AS $$
    SELECT @extschema@._score('quantile', model, input, @extschema@._float_text(q))::pg_catalog.float8
$$;
COMMENT ON FUNCTION @extschema@.predict_quantile(text, text, float8) IS
    'The value below which a regression model expects the target with the chance q.';

-- @if not greenplum6
CREATE PROCEDURE @extschema@.pretrain(model text, config jsonb, options jsonb DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    CALL @extschema@._relay_committing('pretrain', pg_catalog.json_build_object(
        'model', model, 'config', config, 'options', options));
    PERFORM @extschema@._raise();
END
$$;
COMMENT ON PROCEDURE @extschema@.pretrain(text, jsonb, jsonb) IS
    'Trains a prior-fitted network on synthetic tasks, committing at every checkpoint, for fit''s option "pretrained".';
-- @end
