-- Creates the table "customers" and the model "churn", which the examples of the manual use.
--     pgfit psql -f customers.sql

SELECT setseed(0.25);

-- Only age and plan decide "churned" and "value". The column "spend" is noise.
CREATE TABLE customers AS
SELECT *, (age < 35) <> (plan = 'gold') AS churned, 20 + 0.5 * age + 30 * (plan = 'gold')::int + random() AS value
FROM (SELECT id, 18 + floor(random() * 50)::int AS age, (random() * 100)::numeric(6, 2) AS spend,
             (ARRAY['free', 'gold', 'silver'])[1 + floor(random() * 3)] AS plan
      FROM generate_series(1, 500) id) drawn;
ALTER TABLE customers ADD PRIMARY KEY (id);

SELECT * FROM madlib.fit('churn', 'customers', 'churned', exclude_columns => ARRAY['value']);
