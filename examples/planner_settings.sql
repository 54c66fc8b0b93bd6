-- Finds the planner settings under which a report runs fastest, by measuring it.
-- Run it with: psql -v rows=1000000 -v trials=40 -f planner_settings.sql

CREATE TEMP TABLE buyers AS SELECT id, id % 50 AS region FROM generate_series(1, :rows / 10) id;
CREATE TEMP TABLE purchases AS
SELECT id, 1 + floor(random() * :rows / 10)::int AS buyer, random() * 100 AS amount FROM generate_series(1, :rows) id;
ALTER TABLE buyers ADD PRIMARY KEY (id);
CREATE INDEX ON purchases (buyer);
ANALYZE buyers, purchases;

-- The settings last until optimize commits its batch, so every configuration states all of them.
CREATE FUNCTION pg_temp.report_seconds(config jsonb, best float8) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz;
    seconds float8;
BEGIN
    PERFORM set_config(key, value, true) FROM jsonb_each_text(config);
    FOR attempt IN 1..3 LOOP
        began := clock_timestamp();
        -- EXECUTE plans the query anew each time.
        EXECUTE 'SELECT region, max(total) FROM (
                     SELECT region, sum(amount) AS total FROM purchases JOIN buyers b ON b.id = buyer
                     GROUP BY b.id, region) totals
                 GROUP BY region';
        seconds := least(seconds, extract(epoch FROM clock_timestamp() - began));
        -- Repeating the measurement would not make this one win.
        EXIT WHEN seconds > 1.5 * best;
    END LOOP;
    RETURN seconds;
END
$$;

CREATE FUNCTION pg_temp.can_join(config jsonb) RETURNS boolean LANGUAGE sql AS $$
    SELECT 'on' IN (config ->> 'enable_hashjoin', config ->> 'enable_mergejoin', config ->> 'enable_nestloop')
$$;

SELECT madlib.drop_study('planner settings', if_exists => true);
SELECT madlib.create_study('planner settings', space, options => jsonb_build_object(
    'valid', 'pg_temp.can_join',
    'baseline', (SELECT jsonb_object_agg(name, setting) FROM pg_settings WHERE space ? name)))
FROM CAST('{
    "enable_hashjoin": ["on", "off"], "enable_mergejoin": ["on", "off"], "enable_nestloop": ["on", "off"],
    "enable_hashagg": ["on", "off"], "jit": ["on", "off"],
    "work_mem": {"low": 1024, "high": 262144, "log": true, "step": 2},
    "random_page_cost": {"low": 1.0, "high": 8.0}}' AS jsonb) AS space;

CALL madlib.optimize('planner settings', 'pg_temp.report_seconds', :trials);

SELECT trials, baseline_value, best_value, jsonb_pretty(best_config) AS best_config
FROM madlib.studies WHERE study = 'planner settings';
