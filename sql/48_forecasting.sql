-- Forecasting. `predict_table`, `evaluate`, `report` and all that manages models also take a forecaster.

CREATE FUNCTION @extschema@.fit_forecast(
    model text, source text, target text, time_column text, horizon int, series text[] DEFAULT NULL,
    options jsonb DEFAULT NULL)
RETURNS TABLE (model text, version int, task text, training_rows bigint, metrics jsonb, seconds float8)
LANGUAGE sql ROWS 1 AS $$
    SELECT * FROM pg_catalog.json_to_record(@extschema@._call('fit_forecast', pg_catalog.json_build_object(
        'model', model, 'source', source, 'target', target, 'time_column', time_column, 'horizon', horizon,
        'series', series, 'options', options)))
    AS (model pg_catalog.text, version int, task pg_catalog.text, training_rows bigint, metrics pg_catalog.jsonb,
        seconds double precision)
$$;
COMMENT ON FUNCTION @extschema@.fit_forecast(text, text, text, text, int, text[], jsonb) IS
    'Trains one forecaster over all the series of a table, backtests it, and stores it as a new version.';

CREATE FUNCTION @extschema@.forecast(model text, source text, future text DEFAULT NULL, level float8 DEFAULT NULL)
RETURNS TABLE (series jsonb, step int, forecast_time timestamptz, forecast float8, low float8, high float8)
LANGUAGE sql AS $$
    SELECT found.series::pg_catalog.jsonb, found.step, found.forecast_time, found.forecast, found.low, found.high
    FROM pg_catalog.json_to_recordset(@extschema@._call('forecast', pg_catalog.json_build_object(
        'model', model, 'source', source, 'future', future, 'level', level)))
    AS found(series pg_catalog.text, step int, forecast_time pg_catalog.timestamptz, forecast double precision,
             low double precision, high double precision)
$$;
COMMENT ON FUNCTION @extschema@.forecast(text, text, text, float8) IS
    'Forecasts each series of the history in source, with an interval. future has the columns that are known ahead.';

-- A year, a quarter such as 2024 Q2, or a month such as 2024-03 or 2024 Mar, as its first day. Other text stays.
CREATE FUNCTION @extschema@._period_start(value text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN value ~ '^[0-9]{4}$' THEN value || '-01-01'
                WHEN value ~* '^[0-9]{4}[- ]?q[1-4]$' THEN left(value, 4) || '-' || 3 * right(value, 1)::int - 2 || '-01'
                WHEN value ~* '^[0-9]{4}[-/ ]([0-9]{1,2}|[a-z]+)$' THEN translate(value, '/ ', '--') || '-01'
                ELSE nullif(trim(value), '') END
$$;
