import pytest

from support.sql import fit

# `price` is 3 x `size`, plus 2 by the sea. `noise` and `colour` have no effect. The rows are sorted by `size`.
HOUSES = """
    SELECT setseed(0.5);
    CREATE TABLE houses AS
    SELECT (row_number() OVER (ORDER BY size))::int AS id, *, price > 6 AS dear
    FROM (SELECT *, 3 * size + 2 * (place = 'sea')::int + 0.1 * random() AS price
          FROM (SELECT 4 * random() AS size, (ARRAY['sea', 'town'])[1 + floor(random() * 2)] AS place,
                       random() AS noise, (ARRAY['red', 'blue', NULL])[1 + floor(random() * 3)] AS colour
                FROM generate_series(1, 1500)) drawn) priced
    ORDER BY size;
    ALTER TABLE houses ADD PRIMARY KEY (id);
"""


@pytest.fixture(scope="session")
def houses(analyst):
    analyst.run(HOUSES)
    return "houses"


@pytest.fixture(scope="session")
def fit_houses(analyst, houses):
    """Always of one shape, so that the worker reuses its compiled loops."""

    def run(model, target, source=houses, epochs=20, **options):
        named = {"architecture": "[16, 8]", "compile_params": "optimizer=Adam(lr=0.01)"}
        features = ["size", "place", "noise", "colour"]
        return fit(analyst, model, source, target, features=features, options={"epochs": epochs} | options, **named)

    return run


@pytest.fixture(scope="session")
def price(fit_houses):
    return fit_houses("price", "price")["model"]


@pytest.fixture(scope="session")
def dear(fit_houses):
    return fit_houses("dear", "dear")["model"]
