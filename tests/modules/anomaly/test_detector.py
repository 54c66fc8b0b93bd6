"""What an anomaly model finds, and what it blames, among ten columns of noise."""

import numpy as np
import pytest

from pgfit.modules.model import Predictor
from support.detecting import Field, detector_of, rows_from

WHEN = Field("when", "datetime")


def drawn(count, seed):
    random = np.random.default_rng(seed)
    country, height = random.integers(4, size=count), random.normal(size=count)
    return {f"noise{i}": random.normal(size=count) for i in range(10)} | {
        "country": [f"country{i}" for i in country],
        "currency": [f"currency{i}" for i in country],
        "height": height,
        "weight": height + 0.2 * random.normal(size=count),
        "peaks": random.choice([-6.0, 6.0], count) + random.normal(size=count),
        "shop": [f"shop{i}" for i in random.integers(60, size=count)],
        WHEN: 1.6e9 + 3e7 * random.random(count),
        "vector": random.normal(size=(count, 300)),
    }


@pytest.fixture(scope="module")
def predictor():
    return Predictor(detector_of(drawn(1500, 0)))


def test_a_score_is_the_share_of_training_rows_that_are_less_unusual(predictor):
    scores = predictor.predict(rows_from(drawn(1500, 0)), None)

    assert np.sort(scores) == pytest.approx(np.arange(1500) / 1500, abs=1e-3)


def test_later_rows_of_the_same_kind_are_as_unusual_as_the_training_rows(predictor):
    columns = drawn(1000, 1)

    scores = predictor.predict(rows_from(columns | {WHEN: columns[WHEN] + 6e7}), None)

    assert scores.mean() == pytest.approx(0.5, abs=0.08)
    assert (scores > 0.99).mean() < 0.03


@pytest.mark.parametrize(
    "odd",
    [
        {"noise0": 7.0},
        {"noise0": np.nan},
        {"shop": "unheard of"},
        {"peaks": 0.0},
        {WHEN: 0.0},
        {"vector": 3.0},
        {"country": "country0", "currency": "currency1"},
        {"height": 1.2, "weight": -1.2},
    ],
    ids=str,
)
def test_rare_values_and_rare_combinations_are_found_and_blamed(predictor, odd):
    columns = drawn(20, 2)
    for name, value in odd.items():
        columns[name] = [value] * 20 if isinstance(value, str) else np.full_like(columns[name], value)
    rows = rows_from(columns)

    blamed = [predictor.encoding.fields[place].name for place in predictor.contributions(rows).argmax(axis=1)]

    assert np.median(predictor.predict(rows, None)) > 0.98
    assert np.isin(blamed, [getattr(name, "name", name) for name in odd]).mean() >= 0.9


def test_a_combination_of_three_is_rare_though_each_pair_is_common():
    first, second = np.random.default_rng(0).integers(2, size=(2, 600))
    third = first ^ second ^ (np.arange(600) < 3)
    columns = {name: list(map("ab".__getitem__, own)) for name, own in zip("xyz", (first, second, third), strict=True)}

    scores = Predictor(detector_of(columns)).predict(rows_from(columns), None)

    assert scores[:3].min() >= 597 / 600 > scores[3:].max()


def test_a_seed_fixes_the_model():
    assert detector_of(drawn(60, 0), 1).parts == detector_of(drawn(60, 0), 1).parts
