"""A shop's tables, in which a customer's recent orders tell what the customer does next."""

# Each customer orders at a rate of their own until they leave. An order is late if its items are many.
SHOP = """
    CREATE TABLE regions (country text, code int, climate text, PRIMARY KEY (country, code));
    CREATE TABLE buyers (id int PRIMARY KEY, country text, region int, joined date, last_seen_at timestamptz,
        FOREIGN KEY (country, region) REFERENCES regions);
    CREATE TABLE goods (id int PRIMARY KEY, kind text);
    CREATE TABLE orders (id int PRIMARY KEY, buyer_id int REFERENCES buyers, ordered_at timestamptz,
        delivered_at timestamptz, amount numeric(8, 2), channel text, was_late bool, stars int);
    CREATE TABLE items (order_id int REFERENCES orders, good_id int REFERENCES goods, quantity int);
    CREATE TABLE tickets (buyer_id int REFERENCES buyers, opened date, urgent bool);
    CREATE FUNCTION draw(a int, b int) RETURNS float8 LANGUAGE sql IMMUTABLE
        AS 'SELECT (hashint4(hashint4($1) # $2) & 65535) / 65536.0::float8';
    INSERT INTO regions SELECT c, n, (ARRAY['dry', 'wet'])[1 + n % 2]
        FROM unnest(ARRAY['nl', 'pt']) c, generate_series(1, 3) n;
    INSERT INTO goods SELECT g, (ARRAY['food', 'toys', 'it''s \\ odd'])[1 + g % 3] FROM generate_series(1, 12) g;
    INSERT INTO buyers SELECT b, (ARRAY['nl', 'pt'])[1 + b % 2], 1 + b % 3,
        date '2023-12-31' + (draw(b, -1) ^ 4 * 200)::int FROM generate_series(1, 200) b;
    INSERT INTO orders SELECT id * 1000 + day, id, at,
            CASE WHEN day < 358 AND day % 9 > 0 THEN at + draw(id, day + 400) * interval '9 days' END,
            10 + 90 * draw(id, day + 800), (ARRAY['web', 'phone'])[1 + day % 2]
        FROM (SELECT id, day, timestamptz '2024-01-01 00:00+00' + (day + draw(day, id)) * interval '24 hours' AS at
              FROM buyers, generate_series(0, 359) day
              WHERE date '2024-01-01' + day > joined AND day < 900 * draw(id, -2)
                  AND draw(id, day) < 0.02 + 0.1 * draw(id, -3)) o;
    INSERT INTO items SELECT id, 1 + (draw(id, n) * 11)::int, 1 + (draw(n, id) * 4)::int
        FROM orders, generate_series(1, 4) n WHERE n <= 1 + 4 * draw(id, 0);
    UPDATE orders SET was_late = total + 2 * draw(id, 9) > 8,
            stars = CASE WHEN delivered_at IS NOT NULL THEN id % 5 END
        FROM (SELECT order_id, sum(quantity) AS total FROM items GROUP BY 1) i WHERE order_id = id;
    INSERT INTO tickets SELECT buyer_id, ordered_at::date + 1, amount > 50 FROM orders WHERE id % 7 = 0;
    UPDATE buyers SET last_seen_at = last FROM (SELECT buyer_id, max(ordered_at) AS last FROM orders GROUP BY 1) o
        WHERE buyer_id = id;
    CREATE INDEX ON orders (buyer_id, ordered_at); CREATE INDEX ON tickets (buyer_id);
    ANALYZE regions; ANALYZE buyers; ANALYZE goods; ANALYZE orders; ANALYZE items; ANALYZE tickets
"""
