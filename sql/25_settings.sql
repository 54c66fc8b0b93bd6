-- Limits, paths and addresses, which only a superuser sets, and the parameters that any session may set.

-- @if not no_extension
CREATE TABLE @extschema@.settings (
    name text PRIMARY KEY,
    value text NOT NULL
) @replicated@;
COMMENT ON TABLE @extschema@.settings IS 'Limits and paths of pgfit. Only a superuser can change them.';

CREATE FUNCTION @extschema@._check_setting() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pattern text;
BEGIN
    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a superuser can change the settings of pgfit';
    ELSIF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    pattern := CASE NEW.name
        WHEN 'idle_seconds' THEN '^[1-9][0-9]{0,5}$'
        WHEN 'max_role_workers' THEN '^[1-9][0-9]{0,3}$'
        WHEN 'max_segments' THEN '^[1-9][0-9]{0,3}$'
        WHEN 'max_workers' THEN '^[1-9][0-9]{0,3}$'
        WHEN 'memory_mb' THEN '^[1-9][0-9]{2,7}$'
        WHEN 'ray_address' THEN '^(ray://)?([A-Za-z0-9._-]+|[[][0-9A-Fa-f:]+[]]):[0-9]{1,5}$'
        WHEN 'ray_threads' THEN '^[1-9][0-9]{0,3}$'
        WHEN 'ray_wait_seconds' THEN '^[1-9][0-9]{0,5}$'
        WHEN 'threads' THEN '^[1-9][0-9]{0,3}$'
        WHEN 'shared_mb' THEN '^[0-9]{1,8}$'
        WHEN 'spool_directory' THEN '^/'
        WHEN 'spool_mb' THEN '^[1-9][0-9]{0,8}$'
        WHEN 'wait_seconds' THEN '^[0-9]{1,6}$'
        WHEN 'worker_memory_mb' THEN '^[1-9][0-9]{2,7}$'
    END;
    IF pattern IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('unknown setting "%s"', NEW.name),
            HINT = 'The settings are idle_seconds, max_role_workers, max_segments, max_workers, memory_mb, '
                   'ray_address, ray_threads, ray_wait_seconds, shared_mb, spool_directory, spool_mb, threads, '
                   'wait_seconds and worker_memory_mb.';
    ELSIF NEW.value !~ pattern THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid value for setting "%s": "%s"', NEW.name, NEW.value),
            HINT = format('It must match %s.', pattern);
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER check_setting BEFORE INSERT OR UPDATE OR DELETE ON @extschema@.settings
FOR EACH ROW EXECUTE PROCEDURE @extschema@._check_setting();

-- @if not greenplum
-- A limit of the server binds all its databases. The others read this one's in pg_db_role_setting, a shared catalog
-- in which only a superuser can write a parameter of this kind. Greenplum has no triggers for statements.
CREATE FUNCTION @extschema@._share_limits() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    limits text := (
        SELECT string_agg(name || ':' || value, ' ' ORDER BY name) FROM @extschema@.settings
        WHERE name IN ('max_role_workers', 'max_workers', 'memory_mb', 'shared_mb', 'spool_mb', 'threads',
                       'worker_memory_mb'));
BEGIN
    EXECUTE format('ALTER DATABASE %I SET pgfit.server_limits = %s', current_database(),
                   coalesce(quote_literal(limits), 'DEFAULT'));
    RETURN NULL;
END
$$;
CREATE TRIGGER share_limits AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON @extschema@.settings
FOR EACH STATEMENT EXECUTE FUNCTION @extschema@._share_limits();
-- @end

DO $$
BEGIN
    PERFORM pgfit_models.make_private('@extschema@.settings'::pg_catalog.regclass);
    PERFORM pg_catalog.pg_extension_config_dump('@extschema@.settings', '');
END
$$;
GRANT SELECT ON @extschema@.settings TO PUBLIC;
-- @end

-- The session's parameter pgfit.<name>, or NULL. Greenplum 6 has no current_setting(name, missing_ok).
CREATE FUNCTION @extschema@._session_setting(name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN nullif(current_setting('pgfit.' || name), '');
EXCEPTION WHEN undefined_object THEN
    RETURN NULL;
END
$$;
