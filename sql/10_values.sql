-- Conversions whose results must not depend on the session's settings.

-- The array as it is stored. `byteasend` returns a copy of whatever value of variable length it is given.
CREATE FUNCTION @extschema@._bytes(float8[]) RETURNS bytea LANGUAGE internal IMMUTABLE STRICT AS 'byteasend';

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

-- The float8 that has these bits. `int8up` returns its argument.
CREATE FUNCTION @extschema@._float(bigint) RETURNS float8 LANGUAGE internal IMMUTABLE STRICT AS 'int8up';

CREATE FUNCTION @extschema@._money_unit() RETURNS money
LANGUAGE sql IMMUTABLE SET lc_monetary = 'C' AS $$ SELECT 1::pg_catalog.money $$;

CREATE FUNCTION @extschema@._text(value anyelement) RETURNS text LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET extra_float_digits = 3 SET lc_monetary = 'C' SET bytea_output = hex AS $$
BEGIN
    RETURN value::text;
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
SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO, YMD' SET IntervalStyle = postgres SET TimeZone = 'UTC'
SET lc_monetary = 'C' AS $$
BEGIN
    CASE reading
        WHEN 'datetime' THEN RETURN date_part('epoch', value::timestamptz);
        WHEN 'time' THEN RETURN date_part('epoch', value::timetz);
        WHEN 'interval' THEN RETURN date_part('epoch', value::interval);
        WHEN 'money' THEN RETURN value::money::numeric;
        WHEN 'boolean' THEN RETURN value::boolean::int;
        ELSE RETURN value::float8;
    END CASE;
END
$$;
