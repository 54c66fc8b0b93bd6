-- What holds for all the tables that are registered for pg_dump, but for that of the jobs. This file comes after them.

-- @if not greenplum
-- Stored parts are trusted when they are loaded. Grants alone do not keep them so: pg_write_all_data ignores grants.
CREATE FUNCTION pgfit_models.refuse_others() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege USING MESSAGE = format('only a superuser can change the %s of pgfit', TG_TABLE_NAME),
            HINT = 'Models and studies are changed through the functions of schema @extschema@.';
    END IF;
    RETURN NULL;
END
$$;
REVOKE ALL ON FUNCTION pgfit_models.refuse_others() FROM PUBLIC;

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT c.oid FROM pg_extension JOIN pg_class c ON c.oid = ANY (extconfig) WHERE extname = 'pgfit' AND relkind = 'r'
    LOOP
        EXECUTE format('CREATE TRIGGER refuse_others BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
                       'FOR EACH STATEMENT EXECUTE FUNCTION pgfit_models.refuse_others()', relation);
    END LOOP;
END
$$;

-- pg_restore --jobs loads an extension's tables in any order, so the foreign keys must not check new rows. They are
-- there to cascade: pgfit adds a row only while it holds a lock on the model or study.
DO $$
DECLARE
    own record;
BEGIN
    FOR own IN
        SELECT tgrelid::regclass AS relation, tgname FROM pg_extension JOIN pg_trigger ON tgrelid = ANY (extconfig)
        WHERE extname = 'pgfit' AND tgfoid = 'pg_catalog."RI_FKey_check_ins"'::regproc
    LOOP
        EXECUTE format('ALTER TABLE %s DISABLE TRIGGER %I', own.relation, own.tgname);
    END LOOP;
END
$$;
-- @end
