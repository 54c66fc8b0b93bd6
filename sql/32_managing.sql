-- The changes that an owner makes to a model. They are in SQL, because an installation with no extension has them too.

-- Drops the anchor of a row that has just been deleted. The anchors in a dump of release 0.1.0 are tables.
CREATE FUNCTION @extschema@._drop_anchor(anchor text) RETURNS void
-- @if no_extension
SECURITY DEFINER
-- @end
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := (
        SELECT CASE relkind WHEN 'r' THEN 'TABLE' ELSE 'VIEW' END FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = 'pgfit_models' AND relname = anchor::name AND anchor ~ '^(model|study)_[0-9]+$');
BEGIN
    -- @if no_extension
    IF EXISTS (SELECT FROM pgfit_models.models WHERE 'model_' || id = anchor)
        OR EXISTS (SELECT FROM pgfit_models.studies WHERE 'study_' || id = anchor) THEN
        RETURN;
    END IF;
    -- @end
    IF kind IS NOT NULL THEN
        EXECUTE format('DROP %s pgfit_models.%I', kind, anchor);
    END IF;
END
$$;

-- Other versions may share the parts of this one, and name it in their part "base". The first of them takes those over.
CREATE FUNCTION @extschema@._delete_version(model bigint, number bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    base bytea := convert_to(number::text, 'UTF8');
    heir int := (SELECT min(version) FROM pgfit_models.parts WHERE model_id = model AND name = 'base' AND data = base);
BEGIN
    IF heir IS NOT NULL THEN
        UPDATE pgfit_models.parts SET version = heir
        WHERE model_id = model AND version = number AND name NOT IN ('encoding', 'profile');
        DELETE FROM pgfit_models.parts WHERE model_id = model AND version = heir AND name = 'base';
        UPDATE pgfit_models.parts SET data = convert_to(heir::text, 'UTF8')
        WHERE model_id = model AND name = 'base' AND data = base;
    END IF;
    PERFORM @extschema@._hand_over(model, number);
    DELETE FROM pgfit_models.versions WHERE model_id = model AND version = number;
END
$$;

-- The role that a text names, as it stands or as SQL would read it.
CREATE FUNCTION @extschema@._role(given text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    folded text := coalesce(replace(substring(btrim(given) FROM '^"(.+)"$'), '""', '"'), lower(btrim(given) COLLATE "C"));
    role text := (SELECT rolname FROM pg_roles WHERE rolname::text IN (given, folded) ORDER BY rolname::text <> given LIMIT 1);
BEGIN
    IF role IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('role "%s" does not exist', left(given, 80)),
            HINT = 'See the view pg_roles.';
    END IF;
    RETURN role;
END
$$;

-- Does what the public function `action` says, if the role `caller` owns the model. It needs the catalog's owner's rights.
CREATE FUNCTION @extschema@._manage(action text, arguments json, caller name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    model text := arguments ->> 'model';
    number int := arguments ->> 'version';
    new_name text := arguments ->> 'new_name';
    role text := arguments ->> 'role';
    privilege text := lower(btrim(coalesce(arguments ->> 'privilege', 'score')));
    absent text := (
        SELECT min(key) FROM json_each_text(arguments) WHERE value IS NULL AND key NOT IN ('if_exists', 'privilege'));
    owned record;
    anchor text;
    grantee text;
BEGIN
    IF absent IS NOT NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('argument "%s" must not be NULL', absent), HINT = 'Give a value.';
    END IF;
    -- Checked before locking, so that a stranger cannot hold the lock, and after, for what happened while waiting.
    FOR pass IN 1..2 LOOP
        SELECT * INTO owned FROM pgfit_models.owned_models WHERE name = model;
        IF owned.id IS NULL AND (arguments ->> 'if_exists')::boolean THEN
            RAISE NOTICE 'model "%" does not exist, skipping', model;
            RETURN;
        ELSIF owned.id IS NULL THEN
            RAISE undefined_object USING MESSAGE = format('model "%s" does not exist', left(model, 80)),
                HINT = 'The view @extschema@.models lists yours.';
        ELSIF NOT pg_has_role(caller, owned.owner, 'USAGE') THEN
            RAISE insufficient_privilege USING MESSAGE = format('must be owner of model "%s"', model),
                HINT = 'The view @extschema@.models shows the owner of each model that you may use.';
        END IF;
        PERFORM 1 FROM pgfit_models.models WHERE id = owned.id FOR UPDATE;
    END LOOP;
    IF number IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM pgfit_models.versions WHERE model_id = owned.id AND version = number) THEN
        RAISE undefined_object USING MESSAGE = format('model "%s" has no version %s', model, number),
            HINT = 'The view @extschema@.model_versions lists them.';
    END IF;
    anchor := 'pgfit_models.model_' || owned.id;
    IF lower(btrim(role)) = 'public' AND action <> 'set_model_owner' THEN
        grantee := 'PUBLIC';
    ELSIF role IS NOT NULL THEN
        role := @extschema@._role(role);
        grantee := quote_ident(role);
    END IF;

    CASE action
    WHEN 'deploy' THEN
        UPDATE pgfit_models.models SET deployed_version = number WHERE id = owned.id;
    WHEN 'drop_version' THEN
        IF number = owned.deployed_version THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('version %s of model "%s" is deployed', number, model),
                HINT = 'Deploy another version first, or drop them all with @extschema@.drop_model.';
        END IF;
        PERFORM @extschema@._check_unused(owned.id, number, caller);
        PERFORM @extschema@._delete_version(owned.id, number);
    WHEN 'drop_model' THEN
        PERFORM @extschema@._check_unused(owned.id, NULL, caller);
        PERFORM @extschema@._hand_over(owned.id, NULL);
        DELETE FROM pgfit_models.models WHERE id = owned.id;
        PERFORM @extschema@._drop_anchor('model_' || owned.id);
    WHEN 'rename_model' THEN
        IF new_name ~ '^[[:space:]]*$|@[0-9]{1,9}$' OR length(new_name) > 200 THEN
            RAISE invalid_name USING MESSAGE = format('invalid model name "%s"', left(new_name, 80)),
                HINT = 'Use 1 to 200 characters, with no @ and number at the end.';
        END IF;
        BEGIN
            UPDATE pgfit_models.models SET name = new_name WHERE id = owned.id;
        EXCEPTION WHEN unique_violation THEN
            RAISE duplicate_object USING MESSAGE = format('model "%s" already exists', new_name),
                HINT = 'Choose another name.';
        END;
    WHEN 'grant_model' THEN
        IF privilege = 'read' THEN
            EXECUTE format('GRANT SELECT ON %s TO %s', anchor, grantee);
        ELSIF privilege = 'score' THEN
            EXECUTE format('REVOKE SELECT ON %s FROM %s CASCADE', anchor, grantee);
            EXECUTE format('GRANT REFERENCES ON %s TO %s', anchor, grantee);
            -- @if no_extension
            RAISE WARNING 'without the extension, the privilege "score" only lists the model'
                USING HINT = 'A role scores on a host of its own, to which the weights must go. Grant it ''read''.';
            -- @end
        ELSE
            RAISE invalid_parameter_value USING
                MESSAGE = format('invalid value for argument "privilege": "%s"', left(privilege, 80)),
                HINT = 'Choose one of: "score", "read".';
        END IF;
    WHEN 'revoke_model' THEN
        EXECUTE format('REVOKE SELECT, REFERENCES ON %s FROM %s CASCADE', anchor, grantee);
    WHEN 'set_model_owner' THEN
        IF NOT pg_has_role(caller, role::name,
                           CASE WHEN current_setting('server_version_num')::int < 160000 THEN 'MEMBER' ELSE 'SET' END) THEN
            RAISE insufficient_privilege USING MESSAGE = format('must be able to SET ROLE "%s"', role),
                HINT = 'As with a table, only a member of the new owner, or a superuser, can give it a model.';
        END IF;
        -- @if no_extension
        EXECUTE format('REVOKE TRUNCATE ON %s FROM %s', anchor, owned.owner::regrole);
        EXECUTE format('GRANT TRUNCATE ON %s TO %s', anchor, grantee);
        -- @else
        EXECUTE format('ALTER TABLE %s OWNER TO %s', anchor, grantee);
        -- @end
    END CASE;
    -- @if greenplum
    IF action IN ('drop_version', 'drop_model') THEN
        PERFORM pgfit_models.cascade();
    END IF;
    -- @end
END
$$;
