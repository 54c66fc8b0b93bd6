-- Stored parts are trusted when they are loaded. Grants alone do not keep them so: pg_write_all_data ignores grants.

-- @if not greenplum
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
-- @end
