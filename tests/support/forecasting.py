"""Shorthands for the tests of forecasters."""

import json

# Twelve series of 200 days with a weekly pattern, in no order. A promotion adds half.
SALES = """
    CREATE TABLE {table} AS
    SELECT store, item, day, promoted, 'region ' || store % 2 AS region,
           round((10 * store + length(item)) * (1 + 0.4 * (extract(isodow FROM day) > 5)::int + 0.5 * promoted::int)
                 * (1 + (hashtext(store || item || day) % 100) / 1000.0))::int AS units
    FROM (SELECT store, item, date '2024-01-01' + i AS day, hashtext(i || item || store) % 5 = 0 AS promoted
          FROM generate_series(1, 6) store, unnest(ARRAY['tea', 'coffee']) item, generate_series(0, 206) i) grid
    ORDER BY hashtext(store || item || day)
"""
LAST_DAY = "2024-07-18"


def fit_forecast(client, model, source, target, time, horizon, series=None, **options):
    query = "SELECT * FROM madlib.fit_forecast(%s, %s, %s, %s, %s, %s, %s)"
    return client.one(query, model, source, target, time, horizon, series, json.dumps(options))


def forecast(client, model, source, future=None, level=None):
    query = "SELECT * FROM madlib.forecast(%s, %s, %s, %s) ORDER BY series::text, step"
    return client.rows(query, model, source, future, level)
