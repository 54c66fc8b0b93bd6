"""The methods of explanation, on a known function in place of a network."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgfit.modules.data.rows import Categorical, Field, Rows
from pgfit.modules.evaluation import sampling
from pgfit.modules.evaluation.background import Background, Marginals
from pgfit.modules.evaluation.contributions import Reasons, contributions
from pgfit.modules.evaluation.leaks import GuessingErrors
from pgfit.modules.features.encoders.base import Input
from pgfit.modules.features.encoders.categories import CategoryEncoder
from pgfit.modules.features.encoders.numbers import NumberEncoder
from pgfit.modules.features.encoding import Encoding
from pgfit.modules.features.targets.classification import Classification
from pgfit.modules.features.targets.regression import Regression, Residuals

VALUE = Regression(column="y", type="float8")
CLASSES = Classification(column="y", type="text", labels=("no", "yes"), positive=1)


def rows_of(**columns):
    fields = {}
    for name, values in columns.items():
        if isinstance(values, list):
            fields[Field(name, "text")] = Categorical.of(values)
        else:
            fields[Field(name, "number" if values.ndim == 1 else "array")] = values
    return Rows(len(values), fields)


def known(function, rows):
    """Returns a stand-in for a predictor of number columns, and its background."""
    fields, zeros = tuple(rows.columns), (0.0,) * len(rows.columns)
    part = NumberEncoder(fields=fields, center=zeros, scale=zeros, low=zeros, high=zeros)
    encoding = Encoding(fields, (), (Input((len(fields),), (part,)),))
    predictor = SimpleNamespace(
        encoding=encoding,
        target=VALUE,
        predict=lambda rows, site: function(*(rows.columns[f] for f in fields)),
        contributions=lambda rows: None,
    )
    return predictor, Background(Marginals.of(encoding, rows).columns(), [predictor.predict(rows, None).mean()])


def test_contributions_are_the_shapley_values():
    def function(a, b, c, idle):
        return 3 * a + a * b - 2 * a * b * c + c

    columns = dict(zip("abcd", np.random.default_rng(0).normal(size=(4, 8000)), strict=True))
    row = {"a": 1.0, "b": 2.0, "c": -0.5, "d": 9.0}
    exact = dict.fromkeys(row, 0.0)
    for order in itertools.permutations(row):
        means = [function(*(columns | {n: row[n] for n in order[:i]}).values()) for i in range(5)]
        for i, name in enumerate(order):
            exact[name] += (np.mean(means[i + 1]) - np.mean(means[i])) / 24

    found = contributions(
        *known(function, rows_of(**columns)), rows_of(**{n: np.array([row[n]]) for n in row}), 0, None
    )

    assert dict(found) == pytest.approx(exact, abs=0.2)
    assert found[-1] == ("d", 0)


@pytest.mark.parametrize("width", [1, 2, 600])
def test_contributions_add_up_though_the_columns_depend_on_each_other(width):
    common = np.random.default_rng(0).normal(size=200)
    predictor, background = known(lambda *x: x[0] * x[-1], rows_of(**{f"x{i}": common for i in range(width)}))

    found = contributions(predictor, background, rows_of(**{f"x{i}": np.array([2.0]) for i in range(width)}), 0, None)

    assert sum(share for _, share in found) == pytest.approx(4 - (common**2).mean(), abs=1e-12)
    assert {name for name, share in found if share} == {"x0", f"x{width - 1}"}


def test_a_background_holds_no_value_of_a_single_row():
    salaries = np.append(np.random.default_rng(0).lognormal(size=95), [np.nan] * 5)
    rows = rows_of(salary=salaries, city=["Oslo"] * 99 + ["secret"])
    salary, city = rows.columns
    parts = known(abs, rows_of(salary=salaries))[0].encoding.inputs[0].parts
    encoding = Encoding((salary, city), (), (Input((2,), (*parts, CategoryEncoder(fields=(city,), values=("Oslo",)))),))

    columns = Marginals.of(encoding, rows).columns()

    *groups, nulls = columns["salary"]
    assert nulls == (None, 5)
    assert min(count for _, count in groups) == 10
    assert {value for value, _ in groups}.isdisjoint(salaries)
    assert sum(value * count for value, count in groups) == pytest.approx(np.nansum(salaries))
    assert columns["city"] == [("Oslo", 99), ("\0", 1)]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3000), max_size=6))
def test_a_sample_is_even_and_keeps_rows_whole_however_they_are_chunked(cuts):
    def sample(cuts):
        reservoir = sampling.Reservoir(300)
        for ids in np.split(np.arange(3000.0), sorted(cuts)):
            arrays = np.where(ids[:, None] < 1000, np.nan, ids[:, None] * [1, 2])
            arrays = np.zeros((len(ids), 0)) if np.isnan(arrays).all() else arrays
            reservoir.add(rows_of(id=ids, name=list(map(str, ids)), pair=arrays), ids % 2 == 0)
        return reservoir.sample().columns.values()

    ids, names, pairs = sample(cuts)

    assert ids.tolist() == next(iter(sample([]))).tolist()
    assert len(set(ids)) == len(names.values) == 300
    assert not (ids % 2).any()
    assert np.histogram(ids, 3, (0, 3000))[0].min() > 80
    assert [names.values[code] for code in names.codes] == list(map(str, ids))
    np.testing.assert_array_equal(pairs[:, 1], np.where(ids < 1000, np.nan, 2 * ids))


def test_a_sample_of_large_values_is_smaller():
    reservoir = sampling.Reservoir(5000, most_bytes=100_000)

    for chunk in range(100):
        reservoir.add(rows_of(text=[f"{chunk} {i}" + "x" * 1000 for i in range(20)]), np.ones(20, bool))

    assert 32 <= reservoir.sample().count <= 100


def leaking(target, y, **columns):
    rows = rows_of(**columns, y=y)
    fields = list(rows.columns)[:-1]
    return GuessingErrors.of(fields, target, rows).leaking(fields)


def test_leaks_of_a_class_are_found_and_strong_honest_columns_are_not():
    random = np.random.default_rng(0)
    noise, yes = random.normal(size=3000), random.random(3000) < 0.02

    found = leaking(
        CLASSES,
        np.where(yes, "yes", "no").tolist(),
        noise=noise,
        strong=noise + 4 * yes,
        unique=[f"row {i}" for i in np.argsort(np.argsort(yes))],
        status=np.where(yes, "gone", np.where(noise > 0, "new", "old")).tolist(),
        left_on=np.where(yes, noise, np.nan),
        band=np.where(yes, noise / 100, 5 * np.sign(noise) + noise),
        pixels=noise[:, None],
    )

    assert found == ["status", "left_on", "band"]


def test_leaks_of_a_number_are_found_whatever_its_tails():
    noise, log = np.random.default_rng(0).normal(size=(2, 500))

    assert leaking(VALUE, np.exp(6 * log), noise=noise, log=log, strong=log + noise / 3, twice=abs(log)) == ["log"]


def test_copies_of_rows_hide_no_leak_and_make_none():
    noise, y = np.random.default_rng(0).normal(size=(2, 300)).repeat(10, axis=1)

    assert leaking(VALUE, y, noise=noise, rounded=y.round(1)) == ["rounded"]


def test_few_rows_raise_no_false_alarm():
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.normal(size=40) for i in range(300)}

    assert leaking(CLASSES, ["yes"] * 2 + ["no"] * 38, **columns) == []
    assert leaking(VALUE, random.normal(size=40), **columns) == []


def test_the_baseline_is_what_guessing_would_score():
    random, ones = np.random.default_rng(0), np.ones(100)
    values, classes = random.normal(size=100), (random.random(100) < 0.3).astype(int)
    seven, shares = Classification(column="y", type="text", labels=tuple("abcdefg")), random.dirichlet([1] * 7).tolist()
    cases = (VALUE, values, [0.4]), (CLASSES, classes, [0.8, 0.2]), (seven, random.integers(-1, 6, 100), shares)

    for target, actual, guess in cases:
        counted = target.tally(actual, np.tile(guess, (100, 1)).squeeze(), ones)
        left_out = ("loss", "mae") if target is VALUE else ()
        expected = {name: value for name, value in counted.metrics().items() if name not in left_out}
        assert counted.baseline(guess) == pytest.approx(expected)


@pytest.mark.parametrize(("signal", "shift", "better"), [(0, 0, False), (0.3, 0, True), (1, 3, True)])
def test_a_weak_or_miscalibrated_model_still_beats_guessing(signal, shift, better):
    random = np.random.default_rng(0)
    odds = -3 + signal * random.normal(size=10_000)
    actual = (random.random(10_000) < 1 / (1 + np.exp(-odds))).astype(int)
    positive = 1 / (1 + np.exp(-odds - shift))

    counted = CLASSES.tally(actual, np.stack([1 - positive, positive], 1), np.ones(10_000))

    assert counted.beats(counted.baseline([0.95, 0.05]), 10_000) is better


@pytest.mark.parametrize("scale", [1e-30, 1, 1e200])
def test_residuals_add_up_to_a_bounded_grid(scale):
    predicted, errors = np.random.default_rng(0).normal(size=(2, 20_000)) * scale
    parts = zip(np.split(predicted + errors, [1, 50]), np.split(predicted, [1, 50]), strict=True)
    first, *others = itertools.starmap(Residuals.of, parts)

    total = sum(others, first)

    whole = Residuals.of(predicted + errors, predicted)
    assert total.counts.sum() == 20_000
    assert len(total.counts) <= 65**2
    assert (total.corners.tolist(), total.counts.tolist()) == (whole.corners.tolist(), whole.counts.tolist())
    assert math.isfinite(total.corners.sum())


@pytest.mark.parametrize("width", [5, 40, 150])
def test_the_first_reason_is_nearly_always_among_the_two_largest_contributions(width):
    random = np.random.default_rng(0)
    rows = rows_of(**{f"x{i}": random.normal(size=400) for i in range(width)})
    weights = random.normal(size=width) / np.arange(1, width + 1) ** 0.5

    def risk(*columns):
        return 1 / (1 + np.exp(2 - weights @ np.array(columns) - columns[0] * columns[1] / 2))

    predictor, background = known(risk, rows)
    some = next(iter(rows.pieces(40)))

    firsts = Reasons(predictor, background, None).largest(some, predictor.predict(some, None), 1, None)[:, 0]

    explained = (contributions(predictor, background, row, None, None)[:2] for row in some.pieces(1))
    assert np.mean([f"x{first:.0f}" in dict(two) for first, two in zip(firsts, explained, strict=True)]) >= 0.9
