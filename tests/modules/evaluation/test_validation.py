"""The choice of a split, standard errors, partial leaks and outliers, on simulated tables and with no network."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from pgfit.modules.data import Categorical, Field, Rows
from pgfit.modules.evaluation.leaks import GuessingErrors
from pgfit.modules.evaluation.outliers import find_outliers
from pgfit.modules.evaluation.splitting.choice import candidates_among, choose_split
from pgfit.modules.evaluation.splitting.survey import TakeSurvey, survey
from pgfit.modules.evaluation.standard_errors import Uncertainty
from pgfit.modules.features.split import Split, SplitBy, with_draws
from pgfit.modules.features.targets.classification import Classification
from pgfit.modules.features.targets.regression import Regression

ROWS = 1200
OWNER, TIME = np.arange(ROWS) // 6, np.arange(ROWS) / ROWS
DAYS = (np.datetime64("2023-01-01") + np.arange(ROWS)).astype("M8[s]")
MONTHS = DAYS[np.arange(ROWS) % 6 * 30]


@dataclass
class Table:
    rows: Rows
    split: Split
    features: tuple[Field, ...]

    @classmethod
    def of(cls, y, **columns):
        target = Regression(column="y", type="")
        if y.dtype == bool:
            target = Classification(column="y", type="", labels=("False", "True"), positive=1)
        read = dict(_column(name, values) for name, values in columns.items())
        features = tuple(read)
        read[target.field] = Categorical.of(list(map(str, y))) if target.labels else y.astype(float)
        return cls(with_draws(Rows(len(y), read), features), Split(target=target, threshold=0), features)

    def run(self, job):
        pieces = list(self.rows.pieces(self.rows.count // 3))
        return [job(pieces[:2], None), job(pieces[2:], None)]

    def chosen(self, excluded=()):
        features = tuple(field for field in self.features if field.name not in excluded)
        others = [field for field in self.features if field.name in excluded]
        found = candidates_among(self.features, others)
        sample = survey(self, TakeSurvey(self.split, features, found.times, found.identifiers), self.rows.count)
        by = choose_split(sample, features, found, len(self.split.target.labels), 0.2).by
        return " ".join(field.name for field in by.fields) if by else ""

    def outliers(self):
        sample = survey(self, TakeSurvey(self.split, self.features), self.rows.count)
        return find_outliers(self, self.split, sample, self.features, ())

    def leaks(self):
        errors = GuessingErrors.of(self.features, self.split.target, self.rows)
        return errors.leaking(self.features) + errors.partly_leaking(self.features)


def _column(name, values):
    if values.dtype.kind in "UO":
        return Field(name, "text"), Categorical.of(values.tolist())
    return Field(name, "datetime" if values.dtype.kind == "M" else "number"), values.astype(float)


class Draw:
    """Gives a new column at each call: one value for each row, or for each of 200 owners."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def row(self, rows=ROWS):
        return self.random.normal(size=rows)

    def owner(self):
        return self.row(200)[OWNER]

    def code(self, values, *, owned=False):
        return self.random.integers(values, size=200)[OWNER] if owned else self.random.integers(values, size=ROWS)


table = Table.of
SPLITS = {
    "snapshots": (lambda d: table(d.owner() > 0, customer_id=OWNER, a=d.owner(), x=d.row()), "customer_id"),
    "rare label": (lambda d: table(d.owner() > 1.3, UserId=OWNER.astype(str), x=d.row()), "UserId"),
    "patients": (lambda d: table(d.owner() + d.row(), patient=OWNER, x=d.row()), "patient"),
    "joined customers": (
        lambda d: table(d.owner() + d.row(), account_no=OWNER, a=d.owner(), b=d.owner()),
        "account_no",
    ),
    "no identifier": (lambda d: table(d.owner() > 0, a=d.owner(), b=d.code(3, owned=True), month=MONTHS), "a"),
    "copies": (lambda d: table(d.owner() > 0, a=d.owner(), b=d.owner()), "a b"),
    "copies of codes": (lambda d: table(d.owner(), **{n: d.code(12, owned=True) for n in "abc"}), "a b c"),
    "snapshots of codes": (
        lambda d: table(d.owner() > 0, x=d.row(), **{n: d.code(12, owned=True) for n in "abc"}),
        "a b c",
    ),
    "sign-up dates": (lambda d: table(d.owner() > 0, user_id=OWNER, joined=DAYS[OWNER], a=d.owner()), "user_id"),
    "trend": (lambda d: table(TIME + d.row() / 2, day=DAYS), "day"),
    "dates in text": (lambda d: table(TIME + d.row() / 2, on=np.array([f"{t:%d/%m/%Y}" for t in DAYS.tolist()])), "on"),
    "hidden trend": (lambda d: table(30 * (x := d.row()) + TIME + d.row() / 4, x=x, day=DAYS), "day"),
    "rising rate": (lambda d: table(d.row() + 1.5 * TIME > 1.2, x=d.row(), day=DAYS), "day"),
    "changing slope": (lambda d: table((x := d.row()) * (TIME - 0.5) + d.row() / 4, x=x, day=DAYS), "day"),
    "years": (lambda d: table(TIME + d.row() / 2, year=2010 + OWNER // 20), "year"),
    "panel": (lambda d: table(d.owner() + MONTHS.astype(float) / 5e6, store_id=OWNER, day=MONTHS), "day"),
    "patients in time": (
        lambda d: table(d.owner() + MONTHS.astype(float) / 5e6 + d.row() / 4, patient=OWNER, day=MONTHS),
        "day patient",
    ),
    "independent": (lambda d: table((x := d.row()) + d.row() > 1, x=x, day=DAYS, customer_id=OWNER), ""),
    "stores": (lambda d: table(5 * d.owner() + d.row(), store_id=OWNER, x=d.row(), area=d.owner()), ""),
    "a reference": (lambda d: table(5 * d.owner() + d.row(), customer_id=OWNER, x=d.row()), ""),
    "a lookup": (lambda d: table(d.owner() > 0, kind=OWNER.astype(str), x=d.row()), ""),
    "few patterns": (lambda d: table((a := d.code(9)) * (b := d.code(9)) % 3 == 0, a=a, b=b), ""),
    "an age": (lambda d: table(TIME + d.row() / 2, birth_date=DAYS), ""),
    "a model year": (lambda d: table((year := d.code(20)) + d.row(), year=2000 + year), ""),
    "months of the year": (lambda d: table(OWNER % 12 + d.row(), month=OWNER % 12 + 1), ""),
}


@pytest.mark.parametrize("kind", SPLITS)
def test_the_split_keeps_apart_what_would_flatter_and_nothing_else(kind):
    make, expected = SPLITS[kind]
    assert [make(Draw(seed)).chosen() for seed in range(5)] == [expected] * 5


def test_columns_that_are_no_features_choose_the_split_too():
    d = Draw(0)
    assert table(d.owner() + d.row(), member_id=OWNER, x=d.row()).chosen(["member_id"]) == "member_id"
    assert table(TIME + d.row() / 2, day=DAYS, x=d.row()).chosen(["day"]) == "day"


def test_entities_are_found_in_a_sample_of_a_large_table():
    d, owner = Draw(0), np.arange(200_000) // 5
    assert table(d.row(40_000)[owner] > 0, user_id=owner, x=d.row(200_000)).chosen() == "user_id"


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("metric", ["rmse", "roc_auc"])
def test_a_standard_error_is_the_spread_of_its_metric_over_tables(metric, grouped):
    values, errors = [], []
    for seed in range(60):
        d = Draw(seed)
        x, noise = (d.owner(), d.owner()) if grouped else (d.row(), d.row())
        own = table(x + noise if metric == "rmse" else x + noise > 0, x=x, owner=OWNER)
        split = replace(own.split, by=SplitBy(groups=own.features[1:]) if grouped else None)
        predictions = x if metric == "rmse" else 1 / (1 + np.exp(np.outer(x, [1, -1])))
        values.append(split.target.tally(split.target.read(own.rows), predictions, np.ones(ROWS)).metrics()[metric])
        if seed < 6:
            halves = (Uncertainty.of(split, own.rows.where(half), predictions[half]) for half in (x < 0, x >= 0))
            errors.append((next(halves) + next(halves)).standard_errors()[f"{metric}_se"])

    assert np.mean(errors) == pytest.approx(np.std(values), rel=0.25)


def test_errors_that_change_with_time_widen_the_standard_error():
    own = table(Draw(0).row() + 3 * TIME, day=DAYS)
    periods = tuple(np.sort(-DAYS[240::240].astype(float)))
    by_time = replace(own.split, by=SplitBy(own.features[0]), periods=periods)

    plain, timed = (Uncertainty.of(split, own.rows, 0 * TIME).standard_errors() for split in (own.split, by_time))

    assert timed["rmse_se"] > 5 * plain["rmse_se"]


def test_a_count_gives_the_standard_error_of_as_many_observations():
    own = table(np.arange(40) % 2 == 0, n=np.full(40, 250))
    split = replace(own.split, weight=own.features[0], counted=True)

    errors = Uncertainty.of(split, own.rows, np.full((40, 2), 0.5)).standard_errors()

    assert errors["accuracy_se"] == pytest.approx(0.5 / 10_000**0.5, rel=0.3)


def test_partial_leaks_are_found_and_strong_features_are_not():
    d = Draw(0)
    x, often = d.row(), d.row() < 0.5
    gone, amount = x + d.row() / 3 > 0.5, np.exp(x + d.row() / 3)
    honest = {"x": x, "band": x.round(), "plan": (x > 0.8 * d.row()).astype(str), "gaps": np.where(often, x, np.nan)}
    leaks = {
        "reason": np.where(gone & often, d.code(3).astype(str), None),
        "note": np.where(gone & often, d.row().astype(str), ""),
        "left_at": np.where(gone & often, d.row(), np.nan),
        "refund": np.where(gone & often, abs(d.row()), 0),
        "status": np.where(gone & often, "closed", d.code(4).astype(str)),
        "flag": gone ^ (d.row() > 2),
    }
    paid = {"paid": np.where(often, 1.2 * amount, np.nan), "quote": np.where(often, amount, np.exp(d.row()))}

    assert sorted(table(gone, **honest, **leaks).leaks()) == sorted(leaks)
    assert sorted(table(amount, **honest, **paid).leaks()) == sorted(paid)
    assert table(amount * gone, x=d.row(), reason=leaks["reason"]).leaks() == ["reason"]


@pytest.mark.parametrize("typos", [[9999999, 9999999], [2500], [-1e300, 25_000, 3e6], [-9999] * 150])
def test_gross_outliers_are_named_and_left_out(typos):
    d = Draw(0)
    own = table(np.append(typos, 250 + 20 * d.row(ROWS - len(typos))), x=d.row())

    outliers = own.outliers()

    assert f"left out {len(typos)} row" in outliers.warning
    assert all(f"{typo:.15g}" in outliers.warning for typo in typos)
    assert replace(own.split, outliers=outliers).usable(own.rows).sum() == ROWS - len(typos)


def test_heavy_tails_and_far_values_that_a_feature_explains_are_no_outliers():
    for seed in range(20):
        d = Draw(seed)
        tails = np.exp(2.5 * d.row()), d.random.pareto(1, ROWS), np.exp(9 + d.row()) * (d.row() > 2.4)
        assert not any(table(y, x=d.row()).outliers() for y in tails)
    assert not table(d.row() + 1e4 * (OWNER == 7), kind=np.where(OWNER == 7, "yacht", "car")).outliers()
