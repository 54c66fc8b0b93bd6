"""The quantiles of errors, and the folds that they are measured in."""

import numpy as np
import pytest

from pgfit.modules.data import Field, Rows
from pgfit.modules.evaluation.calibration import errors_of_the_mean
from pgfit.modules.features.split import Folds, Split, SplitBy
from pgfit.modules.features.targets import quantiles
from pgfit.modules.features.targets.regression import Regression

Y, TIME, COUNT = (Field(name, "number") for name in ("y", "time", "count"))
TARGET = Regression(column="y", type="float8")


@pytest.mark.parametrize("rows", [2, 30, 20_000])
def test_quantiles_rise_with_the_share_however_few_the_rows(rows):
    random = np.random.default_rng(rows)
    fitted = quantiles.by_band(random.normal(size=rows), random.standard_cauchy(rows), random.random(rows) + 0.1)

    found = quantiles.at(*fitted, np.array([-9, 0.3, 9]), [1e-9, 0.001, 0.05, 0.5, 0.95, 0.999, 1 - 1e-9])

    assert (np.diff(found) > 0).all()


def test_each_band_of_predictions_has_its_own_errors():
    random = np.random.default_rng(0)
    predictions = random.random(20_000)
    errors = random.exponential(size=20_000) * np.where(predictions < 0.5, 1, -1)

    found = quantiles.at(*quantiles.by_band(predictions, errors, np.ones(20_000)), np.array([0.1, 0.9]), [0.1, 0.9])

    assert found.ravel() == pytest.approx([0.105, 2.303, -2.303, -0.105], rel=0.15)


def table(count):
    draws = np.random.default_rng(0).random(1000)
    return Rows(1000, {Y: draws, TIME: np.arange(1000.0), COUNT: np.full(1000, count)}, draws)


def test_the_latest_rows_train_all_members_but_the_one_that_is_measured_on_them():
    rows, folds = table(1.0), Folds(5, backtest=True)
    split = Split(target=TARGET, threshold=-799.5, by=SplitBy(TIME), folds=folds).cross_validating(1000)

    (trains, validates), left_out = split.sides(rows), split.left_out(rows, folds)

    assert (trains.sum(), list(np.flatnonzero(validates))) == (1000, list(range(800, 1000)))
    assert (left_out[:, 0] == validates).all()
    assert (left_out[:, 1:].sum(axis=1) == 1).all()
    assert not split.judges(rows).any()


def test_of_two_groups_one_validates_and_every_member_has_rows_to_train_on():
    rows, folds = table(np.arange(1000.0) % 2), Folds(5, backtest=True)
    by = SplitBy(groups=(COUNT,))
    split = Split(target=TARGET, threshold=by.ranks(rows).mean(), by=by, folds=folds, folds_of_rows=True)

    left_out = split.cross_validating(1000).left_out(rows, folds)

    assert (left_out[:, 0] == split.sides(rows)[1]).all()
    assert left_out.mean(axis=0) == pytest.approx([0.5, 0.25, 0.25, 0.25, 0.25], abs=0.05)


@pytest.mark.parametrize("folds", [Folds(3), Folds(8), Folds(4, backtest=True)])
def test_a_second_member_leaves_out_single_rows_of_the_groups_that_it_trains_on(folds):
    rows = table(np.arange(1000.0) % 50)
    split = Split(target=TARGET, threshold=1, by=SplitBy(groups=(COUNT,)), folds=folds).with_single_rows(1000)

    first, second, left_out = split.judges(rows), split.second_judges(rows, folds), split.left_out(rows, folds)

    single = second >= 0
    assert single.mean() == pytest.approx(0.5, abs=0.05)
    assert set(second[single]) == set(range(folds.backtest, folds.members))
    assert (left_out[np.arange(1000), first] == 1).all()
    assert (left_out[single, second[single]] == 1).all()
    assert (left_out.sum(axis=1) == 1 + single).all()


@pytest.mark.parametrize(("count", "own_share"), [(1.0, 1), (2.0, 0.625), (1e6, 0.25)])
def test_the_observations_of_a_counted_row_are_shared_out_among_the_folds(count, own_share):
    rows, folds = table(count), Folds(4)
    split = Split(target=TARGET, threshold=1, weight=COUNT, crossed=True, folds=folds, counted=True)

    left_out = split.left_out(rows, folds)

    assert left_out.sum(axis=1) == pytest.approx(1)
    assert left_out[np.arange(1000), split.judges(rows)].mean() == pytest.approx(own_share, abs=0.02)


def ratings(random, *, seen):
    """Gives ratings from 1 to 5, and five members' predictions and spreads. All but the first may have seen them."""
    taste = random.normal(0, 0.7, (20_000, 1))
    values = np.round(3.3 + taste + random.normal(0, 1.5, (20_000, 1))).clip(1, 5)
    predictions = 3.25 + 0.75 * taste + random.normal(0, 0.08, (20_000, 5))
    predictions[:, 1:] += 0.03 * seen * (values - predictions[:, 1:])
    return values, predictions, random.normal(1, 0.005, (20_000, 5))


def test_an_interval_of_a_target_with_few_values_covers_its_share_in_both_halves():
    random = np.random.default_rng(0)
    values, members, spreads = ratings(random, seen=True)
    own = (values - members) / spreads
    errors = errors_of_the_mean(own[:, 0], own[:, 1:].mean(axis=1), own[:, 1:].var(axis=1, ddof=1))
    fitted = quantiles.by_band(values[:, 0] - spreads[:, 0] * errors, errors, np.ones(len(errors)))

    values, mean, spread = (array.mean(axis=1) for array in ratings(random, seen=False))
    low, high = mean + spread * quantiles.at(*fitted, mean, [0.05, 0.95]).T
    covered, lower = (low <= values) & (values <= high), mean < np.median(mean)

    assert [covered[lower].mean(), covered[~lower].mean()] == pytest.approx([0.9, 0.9], abs=0.03)


def test_rows_from_before_the_end_of_training_have_errors_of_their_own():
    errors, ones = np.linspace(-1, 1, 101), np.ones(101)
    target = TARGET.with_errors(ones, 3 * errors, ones).with_errors(ones, errors, ones, before=(TIME, 10))
    rows = Rows(3, {TIME: np.array([9, 10, np.nan])})

    found = target.quantiles(rows, np.zeros(3, bool), np.zeros(3), np.ones(3), [0.75])

    assert found[:, 0] == pytest.approx([0.5, 1.5, 1.5], rel=0.03)


def test_a_row_gets_the_errors_of_the_most_familiar_case_that_it_suits():
    errors, ones = np.linspace(-2, 2, 101), np.ones(101)
    target = TARGET.with_errors(ones, 4 * errors, ones).with_errors(ones, 2 * errors, ones, known=COUNT)
    target = target.with_errors(ones, errors, ones, before=(TIME, 10), known=COUNT)
    rows, known = Rows(4, {TIME: np.array([9, 9, 10, 10])}), np.array([True, False, True, False])

    found = target.quantiles(rows, known, np.zeros(4), np.ones(4), [0.75])

    assert found[:, 0] == pytest.approx([1, 4, 2, 4], rel=0.03)
