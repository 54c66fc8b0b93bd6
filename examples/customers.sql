-- Creates the tables "customers" and "orders" and the model "churn", which the examples of the manual use.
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

-- A year of orders, which come less often from those who have churned. Large ones tend to be late.
CREATE TABLE orders AS
SELECT row_number() OVER () AS id, *, amount + 40 * random() > 90 AS was_late
FROM (SELECT id AS customer_id, now() - (day + random()) * interval '1 day' AS ordered_at,
             (random() * 100)::numeric(6, 2) AS amount, (ARRAY['web', 'phone'])[1 + day % 2] AS channel
      FROM customers, generate_series(0, 364) day
      WHERE hashint4(1000 * id + day) & 1023 < CASE WHEN churned THEN 5 ELSE 40 END) drawn;
ALTER TABLE orders ADD PRIMARY KEY (id), ADD FOREIGN KEY (customer_id) REFERENCES customers;
CREATE INDEX ON orders (customer_id, ordered_at);
