-- Learns from sentences that every server has: the descriptions of PostgreSQL's own functions. It tells from one what
-- kind of value the function returns.
--     pgfit psql -v rows=3000 -f text.sql

CREATE TEMP TABLE descriptions AS
SELECT description,
    CASE typcategory WHEN 'B' THEN 'truth' WHEN 'N' THEN 'number' WHEN 'S' THEN 'text' ELSE 'other' END AS result
FROM pg_proc p JOIN pg_type t ON t.oid = prorettype, obj_description(p.oid, 'pg_proc') AS description
WHERE pronamespace = 'pg_catalog'::regnamespace AND description IS NOT NULL
ORDER BY md5(p.oid::text) LIMIT :rows;

SELECT version, metrics -> 'accuracy' AS accuracy, metrics -> 'baseline_accuracy' AS by_guessing
FROM madlib.fit('result of a function', 'descriptions', 'result', options => '{"columns": {"description": "text"}}');

SELECT description, madlib.predict('result of a function', new), madlib.predict_proba('result of a function', new)
FROM (VALUES ('is the table visible?'), ('statistics: number of pages read'), ('convert a name to text'))
    AS new (description);
