"""The windows, the statistical models and the blend, without a server or Keras."""

import numpy as np
import pytest

from pgfit.modules.forecasting.model import statistical
from pgfit.modules.forecasting.model.blend import Blend, Candidates
from pgfit.modules.forecasting.model.design import NORMAL


@pytest.mark.parametrize("seed", range(24))
def test_the_statistical_models_give_finite_numbers_for_any_history(seed):
    random = np.random.default_rng(seed)
    length = random.choice([1, 2, 3, 6, 8, 9, 14, 24, 40])
    values = [random.poisson(0.2, length), random.normal(size=length).cumsum(), 2.0 ** np.arange(length)][seed % 3]
    values = np.where(
        random.random(length) < random.choice([0, 0.4]), np.nan, values * 10.0 ** random.choice([-9, 0, 30])
    )

    points, deviation = statistical.forecasts(values, (int(random.choice([2, 4, 12])),), 5)

    assert np.isfinite(points).all()
    assert (deviation >= 0).all()


def test_the_statistical_models_continue_a_season_across_a_gap():
    values = (100 + np.arange(60.0)) * np.tile([1, 1.3, 0.8, 1.1], 15)
    history = np.where(np.arange(56) // 4 == 7, np.nan, values[:56])

    assert statistical.forecasts(history, (4,), 4)[0] == pytest.approx(np.tile(values[56:], (2, 1)), rel=0.03)


def candidates(network, others):
    quantiles, mean = np.broadcast_to(network + 0.5 * NORMAL, (500, 6, len(NORMAL))), np.full((500, 6), network)
    points, floor, deviation = np.full((500, 2, 6), others), np.full(500, -np.inf), np.full((500, 6), 0.5)
    return Candidates(
        quantiles=quantiles, mean=mean, lumpy=np.zeros(500), points=points, deviation=deviation, floor=floor
    )


def test_the_blend_follows_the_better_model_and_widens_intervals_that_are_too_narrow():
    random = np.random.default_rng(0)
    actual = random.normal(size=(2, 500, 6))

    network, others = (
        Blend.fit(own, actual[0], np.ones(500), 500, 0) for own in (candidates(0, 5.0), candidates(5, 0.0))
    )

    assert not network.is_statistical
    assert others.weights[0] < 0.05
    for level in (0.5, 0.7, 0.9):
        _, low, high = np.moveaxis(network.forecast(candidates(0, 5.0), level), -1, 0)
        assert np.mean((low <= actual[1]) & (actual[1] <= high)) == pytest.approx(level, abs=0.03)


def test_intervals_widen_where_the_latest_errors_are_larger_than_those_of_the_backtests():
    calm, stormy = np.random.default_rng(0).normal(size=(2, 500, 6)) * [[[0.5]], [[0.8]]]
    blend = Blend.fit(own := candidates(0, 5.0), calm, np.ones(500), 500, 0)

    _, low, high = np.moveaxis(blend.forecast(own, 0.9, own.surprises(stormy).mean()), -1, 0)

    assert np.mean((low <= stormy) & (stormy <= high)) == pytest.approx(0.9, abs=0.02)
    assert (blend.forecast(own, 0.9, own.surprises(calm / 2).mean()) == blend.forecast(own, 0.9)).all()


def test_the_latest_backtests_count_most_for_the_intervals():
    ages = np.arange(500) % 2
    actual = np.random.default_rng(0).normal(size=(500, 6)) * (1 + ages[:, None])

    calmer, alike, stormier = (
        Blend.fit(candidates(0, 9.0), actual, np.ones(500), 500, 0, ages=own).factors[2] for own in (ages, 0, 1 - ages)
    )

    assert 1.1 * calmer < alike < stormier / 1.1


def test_one_stretch_of_many_series_moves_the_intervals_less_than_many_stretches_of_one():
    actual = 2 * np.random.default_rng(0).normal(size=(500, 6))

    long, wide = (
        Blend.fit(candidates(0, 9.0), actual, np.ones(500), 500, 0, series=own).factors[2] for own in (1, 500)
    )

    assert (long, wide) == pytest.approx((4, (4 * 1.2) ** 0.5), rel=0.05)


def test_series_that_err_together_count_as_few():
    random, folds = np.random.default_rng(0), np.arange(500) % 50
    apart, together = random.normal(size=(500, 6)), random.normal(size=(50, 6))[folds]

    assert candidates(0, 0.0).design_effect(apart, folds) < 1.5
    assert candidates(0, 0.0).design_effect(together, folds) == pytest.approx(10)


def test_a_long_pause_means_zero_only_for_a_series_that_had_none():
    rare, ended = (np.append(np.arange(300) % every == 0, np.zeros(60)) * 4.0 for every in (50, 1))

    assert statistical.dormant_mean(rare) == pytest.approx(4 / 110)
    assert statistical.dormant_mean(ended) == statistical.dormant_mean(np.zeros(9)) == 0
