-- Conversions whose results must not depend on the session's settings.

-- The array as it is stored. `byteasend` returns a copy of whatever value of variable length it is given.
CREATE FUNCTION @extschema@._bytes(float8[]) RETURNS bytea LANGUAGE internal IMMUTABLE STRICT AS 'byteasend';

-- @if not no_extension
-- In a UTF8 database that is a copy too, at a fifth of the cost of `convert_to`.
DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() = 'UTF8' THEN
        CREATE FUNCTION @extschema@._utf8(text) RETURNS bytea LANGUAGE internal IMMUTABLE STRICT AS 'byteasend';
    ELSE
        CREATE FUNCTION @extschema@._utf8(text) RETURNS bytea
        LANGUAGE sql STABLE STRICT AS 'SELECT pg_catalog.convert_to($1, ''UTF8'')';
    END IF;
END
$$;
-- @end

-- The float8 that has these bits. `int8up` returns its argument.
CREATE FUNCTION @extschema@._float(bigint) RETURNS float8 LANGUAGE internal IMMUTABLE STRICT AS 'int8up';

CREATE FUNCTION @extschema@._money_unit() RETURNS money
LANGUAGE sql IMMUTABLE SET lc_monetary = 'C' AS $$ SELECT 1::pg_catalog.money $$;

-- One unit of the currency that the connection began with, whatever the session has set since.
CREATE FUNCTION @extschema@._default_money_unit() RETURNS money LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C' AS $$
BEGIN
    PERFORM set_config('lc_monetary', NULL, true);
    RETURN 1::money;
END
$$;

CREATE FUNCTION @extschema@._text(value anyelement) RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex SET quote_all_identifiers = off AS $$
BEGIN
    RETURN value::text;
END
$$;

CREATE FUNCTION @extschema@._json(value anyelement) RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex SET quote_all_identifiers = off AS $$
BEGIN
    RETURN to_json(value)::text;
END
$$;

-- A float as text, as the default setting writes it. A call of a function with settings takes longer than the cast.
-- @if greenplum6
CREATE FUNCTION @extschema@._float_text(value anyelement) RETURNS text LANGUAGE sql STABLE SET extra_float_digits = 0 AS $$
    SELECT value::pg_catalog.text
$$;
-- @else
CREATE FUNCTION @extschema@._float_text(value anyelement) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN pg_catalog.int4gt(pg_catalog.current_setting('extra_float_digits')::int, 0)
                THEN value::pg_catalog.text ELSE @extschema@._text(value) END
$$;
-- @end

-- A number as JSON, with all its digits whatever the session's extra_float_digits.
CREATE FUNCTION @extschema@._unrounded(value float8) RETURNS json
LANGUAGE sql STABLE STRICT SET extra_float_digits = 3 AS $$
    SELECT pg_catalog.to_json(value)
$$;

-- The nearest float8. A cast refuses what is too large or too small for one.
CREATE FUNCTION @extschema@._double(value numeric) RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN pg_catalog.numeric_lt(pg_catalog.abs(value), 1e-323) THEN 0
                WHEN pg_catalog.numeric_le(pg_catalog.abs(value), 1.7976931348623158e308) THEN value::pg_catalog.float8
                ELSE pg_catalog.float8mul(pg_catalog.sign(value)::pg_catalog.float8, 'Infinity') END
$$;

CREATE FUNCTION @extschema@._doubles(value numeric[]) RETURNS float8[] LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN value::float8[];
EXCEPTION WHEN numeric_value_out_of_range THEN
    -- Through its text, the array keeps its shape.
    RETURN regexp_replace(regexp_replace(value::text, '0[.]0{200}0{122}[0-9]*', '0', 'g'),
                          '([{,]-?)[0-9]{200}[0-9]{109}[0-9.]*', E'\\1Infinity', 'g')::float8[];
END
$$;

CREATE FUNCTION @extschema@._cast(value text, type anyelement) RETURNS anyelement LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET lc_monetary = 'C' AS $$
DECLARE
    result ALIAS FOR $0;
BEGIN
    result := value;
    RETURN result;
END
$$;

CREATE FUNCTION @extschema@._number(reading text, value text) RETURNS float8 LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC' AS $$
BEGIN
    CASE reading
        WHEN 'datetime' THEN RETURN date_part('epoch', value::timestamptz);
        WHEN 'time' THEN RETURN date_part('epoch', value::timetz);
        WHEN 'interval' THEN RETURN date_part('epoch', value::interval);
        WHEN 'boolean' THEN RETURN value::boolean::int;
        ELSE RETURN value::float8;
    END CASE;
END
$$;

-- Whether a query gives a row. The error gives back the locks that the query has taken.
CREATE FUNCTION @extschema@._finds_row(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    result int;
BEGIN
    EXECUTE query INTO result;
    RAISE no_data_found;
EXCEPTION WHEN no_data_found THEN
    RETURN result IS NOT NULL;
END
$$;
