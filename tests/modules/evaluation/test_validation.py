"""The choice of a split, standard errors, partial leaks and outliers, on simulated tables and with no network."""

import io
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image

from pgfit.modules.data import Categorical, Field, Rows, StoredImage
from pgfit.modules.data.links import Links
from pgfit.modules.evaluation.leaks import GuessingErrors
from pgfit.modules.evaluation.outliers import find_outliers
from pgfit.modules.evaluation.splitting.arrivals import Declared
from pgfit.modules.evaluation.splitting.choice import candidates_among, choose_split, with_texts_read
from pgfit.modules.evaluation.splitting.survey import TakeSurvey, survey
from pgfit.modules.evaluation.standard_errors import Uncertainty
from pgfit.modules.features.split import Split, SplitBy, with_draws
from pgfit.modules.features.targets.classification import Classification
from pgfit.modules.features.targets.regression import Regression

ROWS = 1200
OWNER, TIME = np.arange(ROWS) // 6, np.arange(ROWS) / ROWS
DAYS = (np.datetime64("2023-01-01") + np.arange(ROWS)).astype("M8[s]")
TURNS = np.arange(ROWS) % 200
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

    def by(self, excluded=(), **declared):
        features = tuple(field for field in self.features if field.name not in excluded)
        others = [field for field in self.features if field.name in excluded]
        found = candidates_among(
            [own for own in self.features if own.reading not in ("array", "image")],
            others,
            {f: declared[f.name] for f in self.features if f.name in declared},
        )
        job = TakeSurvey(self.split, features, found.times, found.identifiers, compares=True)
        sample = with_texts_read(survey(self, job, self.rows.count))
        choice = choose_split(sample, features, found, len(self.split.target.labels), 0.2)
        return replace(choice.by, links=choice.near.links(self, self.split, sample, None)) if choice.near else choice.by

    def chosen(self, excluded=(), **declared):
        by = self.by(excluded, **declared)
        return "near " * bool(by.links) + " ".join(field.name for field in by.fields) if by else ""

    def outliers(self):
        sample = survey(self, TakeSurvey(self.split, self.features), self.rows.count)
        return find_outliers(self, self.split, sample, self.features, ())

    def leaks(self):
        errors = GuessingErrors.of(self.features, self.split.target, self.rows)
        return errors.leaking(self.features) + errors.partly_leaking(self.features)


def _column(name, values):
    if values.ndim > 1:
        return Field(name, "array"), values
    if isinstance(values[0], StoredImage):
        return Field(name, "image"), Categorical.of(values.tolist())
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

    def jittered(self, names="abcde", noise=0.02, owners=OWNER):
        return {name: self.row(owners.max() + 1)[owners] + noise * self.row(len(owners)) for name in names}

    def edited(self, words=12, edits=1):
        """Each owner's sentence, with some words replaced in each row."""
        texts = self.random.zipf(1.2, (200, words))[OWNER] % 3000
        for _ in range(edits):
            texts[np.arange(ROWS), self.code(words)] = self.code(3000)
        return np.array([" ".join(f"w{word}" for word in text) for text in texts])

    def retouched(self):
        files = [io.BytesIO() for _ in OWNER]
        for file, pixels in zip(files, self.random.integers(240, size=(200, 6, 6))[OWNER], strict=True):
            Image.fromarray((pixels + self.random.integers(9, size=(6, 6))).astype(np.uint8)).save(file, "PNG")
        return np.array([StoredImage(file.getvalue(), "photo") for file in files])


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
    "a reference": (lambda d: table(5 * d.row(200)[TURNS] + d.row(), customer_id=TURNS, x=d.row()), ""),
    "a lookup": (lambda d: table(d.row(200)[TURNS] > 0, kind=TURNS.astype(str), x=d.row()), ""),
    "visits in a row": (lambda d: table(d.owner() + d.row(), pz=OWNER, x=d.row()), "pz"),
    "stores that come and go": (lambda d: table(d.owner() + 2 * d.row(), store_id=OWNER, day=DAYS), "store_id"),
    "an export by town": (
        lambda d: table(d.row(200)[town := np.sort(d.code(15) * d.code(12))] + d.row(), ort=town),
        "",
    ),
    "a panel by any name": (lambda d: table(d.owner() + d.row(), pz=OWNER, day=MONTHS), ""),
    "regulars": (lambda d: table(d.row(15)[own := d.code(15)] + d.row(), speaker=own, day=DAYS), ""),
    "some neighbours": (
        lambda d: table(
            d.row(ROWS)[own := np.maximum(np.arange(ROWS) // 2 * 2, np.arange(ROWS) * (TIME > 0.4))] + d.row() / 2,
            dis=d.row()[own],
            nox=d.row()[own],
        ),
        "",
    ),
    "a smooth surface": (lambda d: table(np.sin(3 * (a := d.row()) * (b := d.row())), a=a, b=b), ""),
    "a chessboard": (lambda d: table((a := d.row()) // 0.5 % 2 == (b := d.row()) // 0.5 % 2, a=a, b=b), ""),
    "a sparse grid": (lambda d: table((a := d.code(60)) * (b := d.code(60)) % 500.0, a=a, b=b), ""),
    "a few clusters": (lambda d: table((own := d.code(12)) % 2 == 0, **d.jittered("ab", owners=own)), ""),
    "near rows, other targets": (lambda d: table(d.row(), **d.jittered()), ""),
    "houses in towns": (lambda d: table(d.owner() + d.row(), **d.jittered("uv", 0.001), a=d.row(), b=d.row()), ""),
    "few patterns": (lambda d: table((a := d.code(9)) * (b := d.code(9)) % 3 == 0, a=a, b=b), ""),
    "an age": (lambda d: table(TIME + d.row() / 2, birth_date=DAYS), ""),
    "a model year": (lambda d: table((year := d.code(20)) + d.row(), year=2000 + year), ""),
    "months of the year": (lambda d: table(OWNER % 12 + d.row(), month=OWNER % 12 + 1), ""),
}


@pytest.mark.parametrize("kind", SPLITS)
def test_the_split_keeps_apart_what_would_flatter_and_nothing_else(kind):
    make, expected = SPLITS[kind]
    assert [make(Draw(seed)).chosen() for seed in range(5)] == [expected] * 5


NEAR_COPIES = {
    "jitter": lambda d: table(d.owner() > 0, **d.jittered()),
    "faint jitter": lambda d: table(d.owner() > 0, **d.jittered("ab", 1e-6)),
    "coarse jitter": lambda d: table(d.owner() > 0, **d.jittered("abcdefgh", 0.1)),
    "replicates": lambda d: table(d.owner() + d.row(), **d.jittered()),
    "beside others": lambda d: table(d.owner() > 0, **d.jittered(), x=d.row(), n=np.arange(ROWS), on=DAYS[d.code(900)]),
    "with categories": lambda d: table(d.owner() > 0, **d.jittered("abc"), k=d.code(3, owned=True).astype(str)),
    "amounts in text": lambda d: table(
        d.owner() > 0, **{k: np.array([f"${x:,.2f}" for x in 1e4 * np.exp(v)]) for k, v in d.jittered().items()}
    ),
    "edited texts": lambda d: table(d.owner() > 0, note=d.edited()),
    "texts beside others": lambda d: table(d.owner() > 0, note=d.edited(40, 3), x=d.row(), z=d.row()),
    "embeddings": lambda d: table(d.owner() > 0, v=np.column_stack(list(d.jittered(range(30), 0.1).values()))),
    "images": lambda d: table(d.owner() > 0, photo=d.retouched()),
}


def share_with_their_own(own, owners):
    """Returns the share of the validating rows that are in the group of their owner's last row, and the groups."""
    draws = own.by().group_draws(own.rows)
    last = np.zeros(owners.max() + 1)
    last[owners] = draws
    return (draws == last[owners])[draws < 1].mean(), len(np.unique(draws[draws < 1]))


@pytest.mark.parametrize("kind", NEAR_COPIES)
def test_near_copies_stay_together(kind):
    for seed in range(3):
        together, groups = share_with_their_own(NEAR_COPIES[kind](Draw(seed)), OWNER)
        assert together > 0.98
        assert groups > 160


def test_a_few_near_copies_are_found_and_the_other_rows_stay_single():
    d, owners = Draw(0), np.maximum(np.arange(ROWS) // 2, np.arange(ROWS) - 100)

    together, groups = share_with_their_own(table(d.row()[owners] > 0, **d.jittered(owners=owners)), owners)

    assert together > 0.995
    assert groups > 1050


def test_only_rows_whose_near_copies_are_known_validate_in_a_large_table(monkeypatch):
    monkeypatch.setattr("pgfit.modules.evaluation.splitting.survey._MOST_ROWS", 1500)
    d, owners = Draw(0), np.arange(15_000) // 5

    together, groups = share_with_their_own(
        table(d.row(3000)[owners] > 0, **d.jittered(noise=0.005, owners=owners)), owners
    )

    assert together > 0.99
    assert 1000 < groups < 1500


def test_a_group_of_near_copies_keeps_its_side_as_it_grows():
    keys, groups = np.arange(300, dtype=np.uint64), np.arange(300) % 50
    earlier = Links.of(keys[:100], groups[:100], None, complete=True)

    later = Links.of(keys, groups, earlier, complete=True)

    assert later.tags(keys)[0].tolist() == earlier.tags(keys[:50])[0].tolist() * 6


@pytest.mark.parametrize(
    ("name", "declared", "expected"),
    [
        ("k", Declared(), ""),
        ("k", Declared(owns_rows=True), "k"),
        ("k", Declared(table="t", rows=5000), "k"),
        ("k", Declared(table="t", rows=200), ""),
        ("k", Declared(table="patients", rows=200), "k"),
        ("k", Declared(table="stores", rows=5000), ""),
        ("session", Declared(is_enum=True), ""),
    ],
)
def test_the_catalog_tells_an_entity_from_a_category(name, declared, expected):
    d = Draw(0)
    own = table(d.row(200)[TURNS] + d.row(), x=d.row(), **{name: TURNS.astype(str)})
    assert own.chosen(**{name: declared}) == expected


def test_columns_that_are_no_features_choose_the_split_too():
    d = Draw(0)
    assert table(d.owner() + d.row(), member_id=OWNER, x=d.row()).chosen(["member_id"]) == "member_id"
    assert table(d.owner() + d.row(), pz=OWNER, x=d.row()).chosen(["pz"]) == "pz"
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
