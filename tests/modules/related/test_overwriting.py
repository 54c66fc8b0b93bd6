"""The evidence that a column is overwritten, without a server."""

import numpy as np
import pytest

from pgfit.modules.related import overwriting
from pgfit.ports.postgres.related.discovery.updates import assigned


@pytest.mark.parametrize("seed", range(10))
def test_a_running_total_follows_its_children_and_a_lasting_trait_does_not(seed):
    random = np.random.default_rng(seed)
    rates = random.lognormal(random.uniform(1, 5), random.uniform(0.3, 1.5), 400)
    counts = random.poisson(rates)
    aggregates = [(counts.astype(float), random.binomial(counts, 0.5).astype(float))]

    def tiers(values):
        return np.where(values > np.median(values), "gold", "plain").astype(object)

    assert overwriting.follows(tiers(counts), aggregates) or overwriting.follows(3.0 * counts, aggregates)
    assert not overwriting.follows(rates, aggregates)
    assert not overwriting.follows(tiers(rates), aggregates)


@pytest.mark.parametrize("seed", range(10))
def test_only_a_column_that_depends_on_a_rows_age_is_unsettled(seed):
    random = np.random.default_rng(seed)
    ages = np.linspace(730, 0, random.integers(2000, 8000))
    steady = random.choice(np.array(["a", "b", "c", None]), len(ages), p=[0.7, 0.25, 0.01, 0.04])
    seasonal = random.random(len(ages)) < 0.4 + 0.35 * np.cos(2 * np.pi * ages / 365)

    assert overwriting.is_unsettled(np.where(ages < random.exponential(7, len(ages)), "pending", steady))
    assert overwriting.is_unsettled(random.poisson(np.minimum(ages, 60)).astype(float))
    for column in (steady, seasonal.astype(float), random.lognormal(size=len(ages)), 1000 - ages):
        assert not overwriting.is_unsettled(column)


def test_a_value_goes_with_updates_only_if_none_of_its_rows_lacks_one():
    draws = np.random.default_rng(0).random((3, 2000))
    cancelled = draws[0] < 0.1

    assert overwriting.goes_with(cancelled.astype(float), cancelled | (draws[1] < 0.2))
    assert not overwriting.goes_with(cancelled.astype(float), draws[2] < np.where(cancelled, 0.9, 0.1))


@pytest.mark.parametrize(
    ("code", "columns"),
    [
        ('update shop.clients set a = f(x, b = 1), "C d"=2 where e = 1, g = 2;', ["a", "C d"]),
        ('UPDATE ONLY "clients" AS c SET A = (SELECT 1 WHERE x = 2), b = 3; UPDATE other SET c = 1', ["a", "b"]),
        ("INSERT INTO clients VALUES (1) ON CONFLICT (id) DO UPDATE SET n = clients.n + 1", ["n"]),
        ("UPDATE clients_log SET a = 1; INSERT INTO clients VALUES (1)", []),
    ],
)
def test_the_columns_that_a_trigger_sets_are_found(code, columns):
    assert list(assigned(code, "clients")) == columns
