-- A pretrained encoder's network is stored once, as the part "encoder/DIGEST" of one version. Every version and
-- checkpoint that reads through it lists the digest in its part "encoders".

-- Precedes the deletion of a version or, with no number, of a model. Another version gets the networks that it holds.
CREATE FUNCTION @extschema@._hand_over(model bigint, number bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held record;
    heir record;
BEGIN
    FOR held IN
        SELECT version, name FROM pgfit_models.parts
        WHERE model_id = model AND version = coalesce(number, version) AND name LIKE 'encoder/%' AND piece = 0
    LOOP
        SELECT model_id, version INTO heir FROM pgfit_models.parts p JOIN pgfit_models.versions v USING (model_id, version)
        WHERE name = 'encoders' AND position(convert_to(substr(held.name, 9), 'UTF8') IN data) > 0
            AND (model_id <> model OR version <> coalesce(number, version))
            -- @if not no_extension
            AND model_id IN (SELECT id FROM pgfit_models.owned_models)
            -- @end
        ORDER BY kind <> 'encoder', v.created_at DESC LIMIT 1;
        UPDATE pgfit_models.parts SET model_id = heir.model_id, version = heir.version
        WHERE model_id = model AND version = held.version AND name = held.name AND heir.model_id IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM pgfit_models.parts
                            WHERE model_id = heir.model_id AND version = heir.version AND name = held.name);
    END LOOP;
END
$$;

-- Refuses to drop the last encoder that has a network which another model reads through.
CREATE FUNCTION @extschema@._check_unused(model bigint, number bigint, caller name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    held record;
    users text;
BEGIN
    FOR held IN
        SELECT convert_to(substr(name, 9), 'UTF8') AS digest
        FROM pgfit_models.parts JOIN pgfit_models.versions USING (model_id, version)
        WHERE model_id = model AND version = coalesce(number, version) AND kind = 'encoder'
            AND name LIKE 'encoder/%' AND piece = 0
    LOOP
        CONTINUE WHEN EXISTS (
            SELECT 1 FROM pgfit_models.parts JOIN pgfit_models.versions USING (model_id, version)
            WHERE kind = 'encoder' AND name = 'encoders' AND data = held.digest
                AND (model_id <> model OR version <> coalesce(number, version)));
        SELECT string_agg(DISTINCT CASE
            WHEN pg_has_role(caller, owner, 'USAGE') OR has_table_privilege(caller, anchor, 'SELECT, REFERENCES')
            THEN format('"%s"', m.name) ELSE format('a model of role "%s"', pg_get_userbyid(owner)) END, ', ') INTO users
        FROM pgfit_models.owned_models m JOIN (
            SELECT model_id, data FROM pgfit_models.parts WHERE name = 'encoders'
            UNION ALL SELECT model_id, data FROM pgfit_models.checkpoint_parts WHERE name = 'encoders') uses ON model_id = m.id
        WHERE m.id <> model AND position(held.digest IN data) > 0;
        IF users IS NOT NULL THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('cannot drop encoder "%s", because other models read through it',
                                 (SELECT name FROM pgfit_models.models WHERE id = model)),
                DETAIL = format('It is used by %s.', left(users, 1000)),
                HINT = 'Drop those models first, or their versions that use it.';
        END IF;
    END LOOP;
END
$$;

-- @if no_extension
-- A role that may read a version may read its encoders, whichever version holds them.
CREATE VIEW @extschema@._usable_encoders WITH (security_barrier) AS
SELECT p.* FROM pgfit_models.parts p WHERE p.name LIKE 'encoder/%' AND EXISTS (
    SELECT FROM pgfit_models.usable_models m JOIN (
        SELECT model_id, data FROM pgfit_models.parts WHERE name = 'encoders'
        UNION ALL SELECT model_id, data FROM pgfit_models.checkpoint_parts WHERE name = 'encoders') uses ON model_id = m.id
    WHERE m.readable AND position(convert_to(substr(p.name, 9), 'UTF8') IN uses.data) > 0);
GRANT SELECT ON @extschema@._usable_encoders TO PUBLIC;
-- @end
