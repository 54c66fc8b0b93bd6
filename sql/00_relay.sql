-- The way from SQL to the coordinator. Names that begin with an underscore are private and may change.

-- Whoever can create in the schema could plant an overload that pgfit's calls would prefer to its own function.
DO $$
DECLARE
    planter pg_catalog.text := (
        SELECT pg_catalog.min(rolname::pg_catalog.text) FROM pg_catalog.pg_roles r, pg_catalog.pg_namespace n
        WHERE nspname OPERATOR(pg_catalog.=) '@extschema@' AND NOT rolsuper
          -- @if no_extension
          AND NOT pg_catalog.pg_has_role(r.oid, current_user, 'MEMBER')
          -- @end
          AND (nspowner OPERATOR(pg_catalog.=) r.oid OR pg_catalog.has_schema_privilege(r.oid, n.oid, 'CREATE')));
BEGIN
    IF planter IS NOT NULL THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "@extschema@" is open to a role that is no superuser',
            DETAIL = pg_catalog.concat('Role "', planter, '" can create objects there that would capture pgfit''s calls.'),
            HINT = 'Rename or drop the schema, or choose a new one with "pgfit install --schema".';
    END IF;
END
$$;

DO $$
DECLARE
    taken name := (
        SELECT min(proname::text) FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
        WHERE pg_catalog.quote_ident(n.nspname) = '@extschema@'
          AND proname ~ ('^(fit|predict(_value|_proba|_table)?|evaluate|deploy|version|madlib_keras_.*|.*_preprocessor_dl'
                         '|(load|delete)_(keras_model|custom_function)|convert_array_to_bytea|gpu_configuration)$'));
BEGIN
    IF taken IS NOT NULL THEN
        RAISE duplicate_function USING
            MESSAGE = pg_catalog.format('schema "@extschema@" already has a function named "%s"', taken),
            DETAIL = 'Apache MADlib may be installed in this database.',
            HINT = 'To run pgfit beside it, install it with "pgfit install --schema pgfit".';
    END IF;
END
$$;

GRANT USAGE ON SCHEMA @extschema@ TO PUBLIC;

CREATE FUNCTION @extschema@._start() RETURNS void
LANGUAGE plpython3u SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    import _json, importlib.util, os
    # Anyone can call this, even from a source query. A second relay would take the first one's queries away.
    if "pgfit @version@" in GD:
        return
    path = os.environ.get("PGFIT_LAUNCH_FILE")
    try:
        if not path:
            -- @if greenplum6
            import subprocess
            pg_config = os.path.join(os.path.dirname(os.readlink("/proc/self/exe")), "pg_config")
            sharedir = subprocess.run([pg_config, "--sharedir"], capture_output=True, text=True).stdout.strip()
            -- @else
            sharedir = plpy.execute("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'")[0]["setting"]
            -- @end
            path = sharedir + "/extension/pgfit.json"
        with open(path, encoding="utf-8") as file:
            # The module json would load re, which a connection that only scores is otherwise spared.
            no_options = type("Options", (), {"__getattr__": lambda *_: None})()
            launch = _json.make_scanner(no_options)(file.read().strip(), 0)[0]
        spec = importlib.util.spec_from_file_location("pgfit_relay", launch["relay"])
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except OSError as error:
        -- @if greenplum6
        raise plpy.spiexceptions.UndefinedFile(f'could not load pgfit: {error}. Run "pgfit doctor".')
        -- @else
        plpy.error("could not load pgfit", sqlstate="58P01", detail=f"{error}.", hint='Run "pgfit doctor".')
        -- @end
    -- @if greenplum
    role = plpy.execute("SELECT current_setting('gp_role') AS role")[0]["role"]
    GD["pgfit @version@"] = module.Relay(plpy, launch["python"], "@version@", role)
    -- @else
    GD["pgfit @version@"] = module.Relay(plpy, launch["python"], "@version@")
    -- @end
$$;

-- An exception that leaves PL/Python shows a traceback. So after a failure the relay returns NULL, and this raises.
CREATE FUNCTION @extschema@._take_error(OUT code text, OUT message text, OUT detail text, OUT hint text)
LANGUAGE plpython3u AS $$
    @relay@
    error = relay.take_error() or {}
    return [error.get(field) or None for field in ("sqlstate", "message", "detail", "hint")]
$$;

CREATE FUNCTION @extschema@._raise() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    e record;
BEGIN
    SELECT * INTO e FROM @extschema@._take_error();
    IF e.code IS NULL THEN
        RETURN NULL;
    ELSIF e.detail IS NULL AND e.hint IS NULL THEN
        RAISE USING ERRCODE = e.code, MESSAGE = e.message;
    ELSIF e.detail IS NULL THEN
        RAISE USING ERRCODE = e.code, MESSAGE = e.message, HINT = e.hint;
    ELSIF e.hint IS NULL THEN
        RAISE USING ERRCODE = e.code, MESSAGE = e.message, DETAIL = e.detail;
    END IF;
    RAISE USING ERRCODE = e.code, MESSAGE = e.message, DETAIL = e.detail, HINT = e.hint;
END
$$;

CREATE FUNCTION @extschema@._relay(function text, arguments json, payload bytea) RETURNS text
LANGUAGE plpython3u AS $$
    @relay@
    return relay.call('@extschema@', function, arguments, payload)
$$;

-- @if not greenplum
-- Under `_request`, ends the statement with an error that holds the call which it was about to make. Else it is NULL.
CREATE FUNCTION @extschema@._disclose(function text, arguments json, payload bytea) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('pgfit.disclosing', true) = 'on' THEN
        RAISE SQLSTATE 'PF002' USING TABLE = function, DETAIL = arguments::text,
            HINT = coalesce('x' || encode(payload, 'base64'), 'none');
    END IF;
    RETURN NULL;
END
$$;
-- @end

-- Calls the Python function of that name with the arguments in a JSON object, and returns its result as JSON.
-- It keeps the caller's search path, through which the names of the caller's tables resolve.
CREATE FUNCTION @extschema@._call(function text, arguments json DEFAULT '{}', payload bytea DEFAULT NULL) RETURNS json
LANGUAGE sql AS $$
    SELECT coalesce(
        -- @if not greenplum
        @extschema@._disclose(function, arguments, payload),
        -- @end
        @extschema@._relay(function, arguments, payload), @extschema@._raise())::pg_catalog.json
$$;

CREATE FUNCTION @extschema@._ping() RETURNS text LANGUAGE sql AS $$
    SELECT pg_catalog.json_extract_path_text(@extschema@._call('ping'), 'version')
$$;

-- These two run a query that the coordinator has just handed to the relay. Called by anyone else, they do nothing.
CREATE FUNCTION @extschema@._run_as_caller() RETURNS void
LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    @relay@
    relay.run_pending("caller")
$$;

CREATE FUNCTION @extschema@._run_as_owner() RETURNS void
LANGUAGE plpython3u SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
    @relay@
    relay.run_pending("owner")
$$;

-- `generate_series` for a series that is nearly always of one number. The planner would expect a thousand.
CREATE FUNCTION @extschema@._series(int, int) RETURNS SETOF int
LANGUAGE internal IMMUTABLE STRICT ROWS 1 AS 'generate_series_int4';

-- One statement scores a table: it feeds every row to the coordinator, then reads the scores back by position.
-- These run for every row, and PL/Python is quicker with arguments that have no name, and with integers than floats.
CREATE FUNCTION @extschema@._feed(bytea) RETURNS bigint LANGUAGE plpython3u AS $$
    return GD["pgfit @version@"].feed(args[0])
$$;

CREATE FUNCTION @extschema@._scored(bigint) RETURNS bigint LANGUAGE plpython3u AS $$
    return GD["pgfit @version@"].scored(args[0])
$$;

CREATE FUNCTION @extschema@._scored_row(bigint, int) RETURNS bigint[] LANGUAGE plpython3u AS $$
    return GD["pgfit @version@"].scored_row(*args)
$$;

-- Or it exchanges a batch of rows for the scores of an earlier batch.
CREATE FUNCTION @extschema@._exchange(bytea) RETURNS bigint[] LANGUAGE plpython3u AS $$
    return GD["pgfit @version@"].exchange(args[0])
$$;

-- @if not greenplum
-- The batches come from two cursors over one query. This function is stable, so that they share its caller's snapshot.
CREATE FUNCTION @extschema@._open_twice(query text, ahead refcursor, behind refcursor) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    OPEN ahead SCROLL FOR EXECUTE query;
    OPEN behind SCROLL FOR EXECUTE query;
END
$$;

CREATE FUNCTION @extschema@._next_rows(row_type anyelement, scan text, row_count int, rewind boolean)
RETURNS SETOF anyelement LANGUAGE plpgsql AS $$
BEGIN
    IF rewind THEN
        EXECUTE pg_catalog.format('MOVE ABSOLUTE 0 IN %I', scan);
    END IF;
    -- FETCH 0 would give the last row again.
    IF pg_catalog.int4gt(row_count, 0) THEN
        RETURN QUERY EXECUTE pg_catalog.format('FETCH %s FROM %I', row_count, scan);
    END IF;
END
$$;
-- @end
