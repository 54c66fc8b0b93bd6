"""The comparison behind `drift`, on made-up rows of every kind of column."""

import json

import numpy as np
import pytest

from pgfit.modules.evaluation.drift.clocks import is_clock
from pgfit.modules.evaluation.drift.comparison import DriftCheck
from pgfit.modules.evaluation.profile import Profile
from pgfit.modules.model import Predictor
from support.detecting import Field, detector_of, rows_from

DAY = 86400.0


def drawn(count, seed, later=0):
    random = np.random.default_rng(seed)

    def words(size, most):
        return [[f"w{i}" for i in row] for row in random.zipf(1.3, (count, size)) % most]

    return {
        "amount": random.lognormal(size=count),
        "gain": np.where(random.random(count) < 0.92, 0, random.lognormal(8, 0.5, count)),
        "children": np.where(random.random(count) < 0.1, np.nan, random.poisson(1, count)),
        "plan": random.choice(["free", "gold", None], count, p=[0.7, 0.25, 0.05]).tolist(),
        "shop": [f"shop {i}" for i in random.integers(400, size=count)],
        "price": [f"${price:,.2f}" for price in random.normal(2000, 300, count)],
        "ordered": [str(np.datetime64("2021-01-01") + day + later) for day in random.integers(300, size=count)],
        "created_at": 1.6e9 + DAY * (later + 300 * random.random(count)),
        "review": [" ".join(row) for row in words(9, 5000)],
        "vector": random.normal(size=(count, 40)),
        Field("tags", "json"): [json.dumps(row) for row in words(3, 60)],
        Field("device", "json"): [
            json.dumps({"os": f"os{i % 3}", "ram": i / 7}) for i in random.integers(99, size=count).tolist()
        ],
    }


def comparing(rows):
    version = detector_of(drawn(rows, 0))
    profile, predictor = Profile.of(version), Predictor(version)
    check = DriftCheck(version.encoding, profile.background, profile.reference)
    assert {"review", "tags", "device", "price", "ordered"} < {field.name for field in version.encoding.fields}
    return lambda columns: {row.feature for row in check.table(rows_from(columns), predictor, None) if row.drifted}


@pytest.fixture(scope="module")
def drifted():
    return comparing(1500)


def test_a_small_fit_raises_no_false_alarm():
    assert comparing(450)(drawn(2000, 1)) - {None} == set()


@pytest.mark.parametrize("count", [1, 50, 400, 3000])
def test_later_rows_of_one_distribution_do_not_drift(drifted, count):
    for seed in range(1, 2 + 400 // (count + 40)):
        assert drifted(drawn(count, seed, later=400 * seed)) - {None} == set()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("amount", lambda values: values * 2),
        ("gain", lambda values: values / 100),
        ("children", lambda values: np.nan_to_num(values)),
        ("plan", lambda values: [value and "gold" for value in values]),
        ("plan", lambda values: [value and value[0] for value in values]),
        ("shop", lambda values: [value.replace("shop", "store") for value in values]),
        ("price", lambda values: [value.replace(",", "").replace(".", "") for value in values]),
        ("ordered", lambda values: ["1970-01-01"] * len(values)),
        ("created_at", lambda values: values * 1000),
        ("review", lambda values: [value.replace("w", "x") for value in values]),
        ("vector", lambda values: values * 1.5),
        (Field("tags", "json"), lambda values: [value.replace("w", "x") for value in values]),
        (Field("device", "json"), lambda values: [value.replace("ram", "memory") for value in values]),
    ],
)
def test_a_changed_column_drifts_and_no_other(drifted, name, change):
    columns = drawn(400, 1)

    assert drifted(columns | {name: change(columns[name])}) - {None} == {getattr(name, "name", name)}


@pytest.mark.parametrize(
    ("name", "values", "tells_time"),
    [
        ("year", [2012, 2013], True),
        ("orderMonth", [1, 12], True),
        ("month", ["Jan", "Feb"], True),
        ("day_of_week", [0, 6], True),
        ("period", ["2020-Q1", "2020Q2"], True),
        ("date_key", [20200101, 20201231], True),
        ("years_employed", [0, 40], False),
        ("hours_per_week", [10, 50], False),
        ("day_minutes", [0, 350], False),
        ("spend_month", [0, 900], False),
        ("response_time", [0.1, 2000], False),
        ("price", [1950, 2100], False),
    ],
)
def test_a_number_tells_the_time_by_its_name_and_its_values(name, values, tells_time):
    assert is_clock(Field(name, "number"), values) == tells_time
