"""Which movements of a target count as a plain trend."""

from types import SimpleNamespace

import numpy as np
import pytest

from pgfit.modules.data import Field, Rows
from pgfit.modules.deep_learning.default_model.network import own_encoding
from pgfit.modules.deep_learning.default_model.trends import with_trend
from pgfit.modules.features.encoders.base import Feature
from pgfit.modules.features.split import Split
from pgfit.modules.features.summary import Summarise
from pgfit.modules.features.targets.regression import Regression

DAY, PRICE, Y = Field("day", "datetime"), Field("price", "number"), Field("y", "number")
RANDOM, DAYS = np.random.default_rng(0), np.arange(730.0)
PRICES, NOISE = DAYS / 100 + RANDOM.normal(0, 2, 730), RANDOM.normal(0, 5, 730)


def trend_of(values):
    rows = Rows(730, {DAY: 1.7e9 + DAYS * 86400, PRICE: PRICES, Y: values + NOISE}, RANDOM.random(730))
    features, split = (Feature(DAY), Feature(PRICE)), Split(target=Regression(column="y", type="float8"), threshold=0)
    summary, table = Summarise(features, split, 1)([rows], None), SimpleNamespace(run=lambda job: [job([rows], None)])
    last = with_trend(own_encoding(summary.profiles(features), len), table, split, summary).encoders[-1]
    return (last, last.slope * 86400 * summary.target.deviation) if last.branch == "trend" else None


@pytest.mark.parametrize(
    "other", [0, 20 * PRICES, 90 * np.sin(DAYS / 365.2425 * 2 * np.pi)], ids=["", "price", "season"]
)
def test_the_slope_is_what_the_other_columns_do_not_explain(other):
    assert trend_of(0.1 * DAYS + other)[1] == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize(
    "values", [0, 5 * PRICES, 50 * (DAYS > 120), 0.3 * DAYS.clip(0, 300)], ids=["noise", "price", "step", "ended"]
)
def test_other_movements_are_not_continued(values):
    assert trend_of(values) is None


def test_one_row_encodes_as_many_do_and_an_unknown_time_as_the_middle():
    encoder, times = trend_of(0.1 * DAYS)[0], np.array([1.8e9, 7e9, 2.5e11, np.nan, -np.inf])

    encoded = encoder.encode(Rows(5, {DAY: times}))[:, 0]

    assert list(encoded) == [encoder.row_encoder({DAY: 0})([time])[0] for time in times]
    assert list(encoded > 0) == [True, True, False, False, False]
