"""How columns are read when their types do not say. No server and no network take part."""

import datetime as dt
import functools
import json
import math
import re
from dataclasses import dataclass, replace

import numpy as np
import pytest

from pgfit.modules.data import Categorical, Rows
from pgfit.modules.data.unreadable import Complaints
from pgfit.modules.deep_learning.default_model.network import own_encoding
from pgfit.modules.evaluation.background import Background, Marginals
from pgfit.modules.features import refinement
from pgfit.modules.features.encoders.registry import feature_of
from pgfit.modules.features.raw_rows import rows_of
from pgfit.modules.features.split import Split, SplitBy, with_draws
from pgfit.modules.features.summary import Summarise
from pgfit.modules.features.targets.regression import Regression
from pgfit.modules.model import checks
from pgfit.modules.model.conformity import built
from pgfit.modules.model.serialization import encoding_part, read_encoding

ROWS = 600
TARGET = Regression(column="y", type="float8")
RANDOM = np.random.default_rng(0)
U, V, NOISE = RANDOM.random((3, ROWS))
STORES, EFFECTS = RANDOM.integers(60, size=ROWS), RANDOM.random(60)
DAYS = [dt.datetime(2021, 1, 1) + dt.timedelta(int(900 * u)) for u in U]
WORDS = np.array(["eco", "sale", "red", "blue", "new", "kids", "wool", "silk", "large", "small"])
HAS = RANDOM.random((ROWS, len(WORDS))) < 0.3
LISTS = [RANDOM.permutation(WORDS[own]).tolist() for own in HAS]


@dataclass
class Table:
    shards: list

    def run(self, job):
        return [job([rows], None) for rows in self.shards]


@dataclass
class Read:
    encoding: object
    rows: Rows
    notice: str

    def explains(self, signal):
        """Returns the share of the signal that a line through the dense input explains in other rows."""
        x = np.c_[self.encoding.encode(self.rows)[0], np.ones(self.rows.count)]
        signal = np.asarray(signal, float)
        errors = x[1::2] @ np.linalg.lstsq(x[::2], signal[::2], rcond=1e-6)[0] - signal[1::2]
        return 1 - (errors**2).mean() / signal.var()

    def encoded(self, *values):
        columns = {field: values if field.name == "c" else [0.5] * len(values) for field in self.encoding.fields}
        return np.concatenate(self.encoding.encode(rows_of(columns)), axis=1).tolist()

    def scored(self, *values):
        """Encodes them together and one by one, and returns the warnings too."""
        with Complaints() as complaints:
            encoded = self.encoded(*values)
        for value, expected in zip(values, encoded, strict=True):
            own = rows_of({self.encoding.fields[0]: [value]}).columns[self.encoding.fields[0]]
            with Complaints():
                single = self.encoding.row_encoder()([own.values[0] if isinstance(own, Categorical) else own[0], 0.5])
            np.testing.assert_allclose(np.concatenate(single, axis=1)[0], expected, atol=1e-5)
        return np.round(encoded, 5).tolist(), complaints.messages()


def read(values, y=NOISE, reading="text", name="c", kind=None, entity=False, latest=False, **facts):
    """Fits an encoding of the column and one other on two shards, and checks what holds for any encoding."""
    features = (
        replace(feature_of(name, reading, reading if reading == "json" else "text", kind, False), **facts),
        feature_of("x", "number", "text", None, False),
    )
    rows = rows_of({features[0].field: list(values), features[1].field: V, TARGET.field: np.asarray(y, float)})
    rows, split = with_draws(rows, [features[1].field]), Split(target=TARGET, threshold=0)
    split = replace(split, entity=features[0].field if entity else None)
    columns = Summarise(features, split, 1)([rows], None).profiles(features)
    split = replace(split, by=SplitBy(features[0].field)) if latest else split
    columns = refinement.refine(Table(list(rows.pieces(400))), split, columns)
    encoding = own_encoding(columns, len)

    stored = built(type(encoding), read_encoding(encoding_part(encoding, TARGET)["encoding"])[0], "features")
    assert stored == encoding
    checks.check_inputs(stored, [input.shape for input in stored.inputs])
    checks.sample_inputs(stored)
    encode, own = stored.row_encoder(), [rows.columns[field] for field in stored.fields]
    for i in range(0, ROWS, 23):
        row = [c.values[c.codes[i]] if isinstance(c, Categorical) else c[i] for c in own]
        for single, together in zip(encode(row), encoding.encode(Rows.single(encoding.fields, row)), strict=True):
            np.testing.assert_allclose(single, together, atol=1e-5)
    typical = Background(Marginals.of(encoding, rows).columns(), []).rows(encoding, 200, np.random.default_rng(0))
    with Complaints() as complaints:
        encoding.encode(typical)
    assert not complaints.messages()
    np.testing.assert_allclose(*(encoding.encode(own)[0].mean(axis=0) for own in (typical, rows)), atol=0.35)
    return Read(encoding, rows, (refinement.notice(columns, encoding) or "").partition(". The option")[0])


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "write",
    [
        lambda x: f"{x:.0f}",
        lambda x: f"${x:,.2f}",
        lambda x: german(f"{x:,.2f} €"),
        lambda x: german(f"{x:,.0f}"),
        lambda x: f"{x:,.0f}",
        lambda x: f"({5000 - x:,.2f})" if x < 5000 else f"{x - 5000:,.2f}",
        lambda x: f"{x / 100:.1f}%",
        lambda x: f"{x:.0f} g" if x < 3000 else f"{x / 1000:.2f} kg",
        lambda x: f"${x / 10:.0f}K" if x < 1e4 / 2 else f"${x / 1e4:.3f}M",
        lambda x: f"{x:08.1f}",
        lambda x: f"{1.6e9 + 1e4 * x:.0f}",
    ],
)
def test_numbers_in_text_are_numbers(write):
    known = NOISE > 0.05

    found = read([write(100 + 9000 * u) if own else "n/a" for u, own in zip(U, known, strict=True)], U)

    assert found.notice.startswith('reading "c" as numbers in text')
    assert found.explains(U * known) > 0.99


def test_words_and_currencies_among_numbers_are_learned_too():
    texts = [("pending", f"${u:.3f}", f"€{u:.3f}", "refused")[k] for u, k in zip(U, STORES % 4, strict=True)]

    assert read(texts).explains(np.choose(STORES % 4, [3, U, U + 1, -3])) > 0.99


@pytest.mark.parametrize(
    ("format", "phrase"),
    [
        ("%Y-%m-%d", "dates in text"),
        ("%d/%m/%Y", "dates in text with the day first"),
        ("%-m/%-d/%y %I:%M %p", "dates in text with the month first"),
        ("%b %d, %Y", "dates in text"),
        ("%Y%m%d", "dates in text"),
        ("%d%m%Y", "dates in text with the day first"),
        ("01/%m/%Y", "dates in text with the day first"),
    ],
)
def test_dates_in_text_are_dates(format, phrase):
    found = read([day.strftime(format) for day in DAYS])

    assert found.notice == f'reading "c" as {phrase}'
    assert found.explains(U) > 0.99


WRITTEN = {
    "dollars": lambda i, u: "pending" if i % 9 == 0 else f"${500 + 9000 * u:,.2f}",
    "euros": lambda i, u: german(f"{500 + 9000 * u:,.2f} €"),
    "whole": lambda i, u: f"{100 + 9000 * u:.0f}",
    "fractions": lambda i, u: f"{0.1 + 0.8 * u:.3f}",
    "wide": lambda i, u: german(f"{1 + 9000 * u**9:.2f}"),
    "percents": lambda i, u: f"{0.1 + 90 * u**3:.1f}%",
    "kilos": lambda i, u: f"{0.1 + 5 * u:.2f} kg",
    "masses": lambda i, u: f"{900 * u:.0f} g" if i % 2 else f"{1 + 5 * u:.2f} kg",
    "money": lambda i, u: f"{'$€'[i % 2]}{900 * u:.2f}",
    "iso": lambda i, u: f"{DAYS[i]:%Y-%m-%d}",
    "british": lambda i, u: f"{DAYS[i]:%d/%m/%Y}",
    "american": lambda i, u: f"{DAYS[i]:%m/%d/%Y}",
    "clock": lambda i, u: f"{int(24 * u)}:{i % 60:02}",
    "objects": lambda i, u: json.dumps({"size": 9000 * u}),
}


@functools.cache
def written(kind):
    return read(WRITTEN[kind](i, u) for i, u in enumerate(U.tolist()))


@pytest.mark.parametrize(
    ("kind", "clean", "others"),
    [
        ("dollars", "$1,200.00", ["1200", "1,200", "USD 1200", "1 200 $", "1.200,00 dollars", "$1.2k", "1.2e3"]),
        ("dollars", None, ["", "N/A", "(null)", "tbd", "#DIV/0!"]),
        ("dollars", "pending", [" Pending"]),
        ("euros", "1.200,00 €", ["1200", "1200.0", "1.200", "EUR 1,200.00", "1,2 k€", "1.200 €"]),
        ("whole", "1200", ["1,200", "1.200", "1'200", "$1200", "1.2K", "~1200", "1200 m"]),
        ("fractions", "0.250", [".25", "0,25", "25%"]),
        ("percents", "45.0%", ["45", "45 percent", "45,0 %"]),
        ("kilos", "0.30 kg", ["300 g", "0.3", "0,3 KG", "300 grams"]),
        ("masses", "300 g", ["0.3 kg"]),
        ("iso", "2022-01-31", ["31/01/2022", "1/31/2022", "31.01.22", "Jan 31, 2022", "20220131", "2022/01/31"]),
        ("iso", None, ["0000-00-00", "n/a"]),
        ("british", "03/04/2022", ["2022-04-03", "3.4.2022", "3 April 2022", "03/04/22 00:00"]),
        ("american", "03/04/2022", ["2022-03-04 00:00:00+00", "04.03.2022"]),
        ("objects", '{"size": 1200.5}', ['{"size": "1,200.50"}', '{"size": "1200,5"}']),
    ],
)
def test_another_notation_gives_what_the_trained_one_does(kind, clean, others):
    (expected, *found), said = written(kind).scored(clean, *others)

    assert (found, said) == ([expected] * len(others), [])


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("dollars", "twelve hundred", "no number"),
        ("dollars", "€1,200.00", "unit or currency"),
        ("kilos", "3 l", "unit or currency"),
        ("masses", "300", "unit or currency is missing"),
        ("money", "300", "unit or currency is missing"),
        ("percents", "0.45", "ambiguous, since its unit"),
        ("wide", "1.234", 'ambiguous, since "."'),
        ("iso", "03/04/2022", "ambiguous which part is the day"),
        ("american", "03-04-2022", "ambiguous which part is the day"),
        ("iso", "2022-02-30", "no date"),
        ("british", "44620", "no date"),
        ("clock", "noon", "no time"),
        ("objects", '{"size": "big"}', "no number"),
        ("objects", "size: 3", "no JSON object"),
    ],
)
def test_what_cannot_be_read_counts_as_null_with_a_warning(kind, text, cause):
    (found, null), (said,) = written(kind).scored(text, None)

    assert found[0] == null[0]
    assert re.match(f'the value ".+" of column "c(.size)?" counts as NULL: it.* {cause}', said)


def test_a_date_in_the_other_order_is_read_with_a_warning():
    (found, clean, _), (said,) = written("british").scored("01/31/2022", "31/01/2022", "never")

    assert found == clean
    assert '"01/31/2022" of column "c" has its day and month in another order' in said
    assert said.endswith("Other values of the column are in doubt too")
    with pytest.warns(UserWarning, match="no date"):
        written("british").encoded("never")


@pytest.mark.parametrize(
    ("values", "reading", "sentinels", "real"),
    [
        (30 * U, "number", [-9999, -999.9, 9999, 2**31 - 1, 1e30], [-1, 99, 5000, -50]),
        (np.round(18 + 70 * U), "number", [-1, 999], [99, 17]),
        (1e6 * U, "number", [-99, -9999, 999999999], [9999, 999999]),
        (np.where(V < 0.1, np.nan, U - 0.5), "number", [-9999, 99], [-1]),
        (np.where(V < 0.1, -9999, U), "number", [-999, 9999], [2]),
        ([f"${900 * u:.2f}" for u in U], "text", ["-9999", "$-9,999.00"], ["$999.00"]),
        (list(map(str, DAYS)), "datetime", ["9999-12-31", "1900-01-01", "1970-01-01", "0001-01-01"], ["2031-05-05"]),
        ([f"{day:%d/%m/%Y}" for day in DAYS], "text", ["31/12/9999", "2099-12-31"], ["01/01/1999"]),
    ],
)
def test_a_sentinel_that_training_never_saw_counts_as_null(values, reading, sentinels, real):
    (null, *found), said = read(values, reading=reading).scored(None, *sentinels, *real)

    assert [own == null for own in found] == [True] * len(sentinels) + [False] * len(real)
    assert not said


def test_dates_of_two_countries_and_lengths_of_time():
    dates = read(day.strftime(("%m/%d/%Y", "%d.%m.%Y")[k % 2]) for day, k in zip(DAYS, STORES, strict=True))
    lengths = read(f"{u * 90:.0f}h {k}m" if k else f"{u * 90:.0f}h" for u, k in zip(U, STORES, strict=True))

    assert min(dates.explains(U), lengths.explains(U)) > 0.99


def test_dates_in_digits_and_times_of_day():
    digits = read([float(f"{day:%Y%m%d}") for day in DAYS], reading="number")
    times = read([f"{int(24 * u)}:{int(1440 * u % 60):02}" for u in U])

    assert (digits.notice, times.notice) == ('reading "c" as dates in digits', 'reading "c" as times of day in text')
    assert min(digits.explains(U), times.explains(np.sin(math.tau * U))) > 0.99


@pytest.mark.parametrize(
    "write",
    [
        "A{}".format,
        lambda k: ("1. Poor", "2. Fair", "3. Good", "4. Best")[k % 4],
        "{:05}".format,
        lambda k: f"{k % 9 * 10}-{k % 9 * 10 + 9}",
        lambda k: f"Town {k}, State {k % 5}",
        lambda k: f"1.{k % 7}.{k % 3}",
        lambda k: f"10.0.{k % 3}.{k}",
        lambda k: str(10**17 + k),
        lambda k: ("Sales & Marketing", "Research/Development", "Sales", "N/A")[k % 4],
    ],
)
def test_categories_stay_categories(write):
    assert read(map(write, STORES.tolist())).notice == ""


@pytest.mark.parametrize("share", [0.002, 0.3, 0.95])
@pytest.mark.parametrize(
    ("sentinel", "rest"),
    [(-9999, 30 * U), (999, 18 + 70 * U), (-999.9, U - 0.5), (2**31 - 1, 1e5 * U), (-99, 1e6 * U), (1e30, U)],
)
def test_a_sentinel_is_read_as_null_is(sentinel, rest, share):
    absent = np.arange(ROWS) < share * ROWS

    found, nulled = (read(np.where(absent, own, rest), reading="number") for own in (sentinel, np.nan))

    assert "for no value" in found.notice
    assert found.encoded(sentinel, np.float32(sentinel), None, rest[-1]) == nulled.encoded(None, None, None, rest[-1])


@pytest.mark.parametrize("day", ["9999-12-31", "0001-01-01", "1900-01-01", "1970-01-01", "2099-12-31"])
@pytest.mark.parametrize("reading", ["datetime", "text"])
def test_a_date_can_be_a_sentinel(day, reading):
    found, nulled = (
        read([own if k < 40 else str(date) for k, date in zip(STORES, DAYS, strict=True)], reading=reading)
        for own in (day, None)
    )

    assert found.notice.endswith(f"dates with {day} for no value")
    assert found.encoded(day, "2022-02-02") == nulled.encoded(None, "2022-02-02")


def test_several_sentinels_and_null_are_told_apart():
    kinds = STORES % 5

    found = read(np.choose(kinds, [-9999, 9998, 9999, np.nan, U]), reading="number")

    assert found.notice == 'reading "c" as numbers with -9999, 9998, 9999 for no value'
    assert found.explains(np.choose(kinds, [1, -2, 3, 0, U])) > 0.99


@pytest.mark.parametrize(
    "values",
    [
        np.exp(8 * U**4),
        np.round(100 * U),
        np.round(10 * U) - 1,
        (U > 0.7) * 500 * V,
        STORES % 2 * 999,
        np.round(U * 999),
    ],
)
def test_real_values_are_no_sentinels(values):
    assert read(values, reading="number").notice == ""


def test_a_timestamp_beyond_the_training_rows_counts_as_their_last():
    found = read(map(str, DAYS), reading="datetime")

    last, later, much_later = (row[0] for row in found.encoded(max(DAYS), "2025-01-01", "2040-01-01"))

    assert later == much_later == pytest.approx(last, abs=0.04)


@pytest.mark.parametrize(
    ("y", "facts", "readings"),
    [
        (EFFECTS[STORES] + 0.2 * NOISE, {}, ["NumberEncoder", "CodeEncoder"]),
        # By itself the target shows nothing, for the other column drowns it.
        (EFFECTS[STORES] + 10 * V + 0.2 * NOISE, {}, ["NumberEncoder", "CodeEncoder"]),
        (EFFECTS[STORES] + NOISE, {"reference": True}, ["CodeEncoder"]),
        (EFFECTS[STORES] + NOISE, {"name": "storeId"}, ["CodeEncoder"]),
        (STORES / 60 + NOISE, {"reference": True}, ["NumberEncoder", "CodeEncoder"]),
        (STORES / 60 + NOISE, {"entity": True}, ["CodeEncoder"]),
        (np.sin(STORES / 10) + 0.2 * NOISE, {}, ["NumberEncoder"]),
        (NOISE, {}, ["NumberEncoder"]),
        (EFFECTS[STORES], {"kind": "number"}, ["NumberEncoder"]),
    ],
)
def test_whole_numbers_are_codes_by_the_catalog_the_name_or_the_target(y, facts, readings):
    encoding = read(STORES, y, "number", **facts).encoding

    assert [type(own).__name__ for own in encoding.encoders if encoding.fields[0] in own.fields] == readings


@pytest.mark.parametrize(
    "write", ["|".join, ", ".join, " \u2022 ".join, ";".join, " / ".join, " ".join, json.dumps, repr, list]
)
def test_tags_are_read_one_by_one(write):
    found = read(map(write, LISTS), reading="json" if write is list else "text")

    assert found.notice == 'reading "c" as tags'
    assert found.explains(HAS[:, 0] - 2.0 * HAS[:, 3]) > 0.999
    assert found.encoded(write(["eco", "red"])) == found.encoded(write(["RED", "Eco", "red"]))


def test_tags_with_several_delimiters_and_ids_that_look_like_thousands():
    mixed = read(",;"[k % 2].join(own) for own, k in zip(LISTS, STORES, strict=True))
    ids = read(",".join(map(str, 100 + 7 * np.flatnonzero(own))) for own in HAS)
    piped = read(map("|".join, LISTS))

    assert min(mixed.explains(HAS[:, 0]), ids.explains(HAS[:, 0])) > 0.999
    assert piped.encoded("eco, red") == piped.encoded("eco|red")


@pytest.mark.parametrize(
    "write",
    ['"size"=>"{}", "n"=>NULL'.format, "size={};kind=a b".format, lambda u: json.dumps(json.dumps({"size": u}))],
)
def test_objects_in_other_notations(write):
    assert read(map(write, U.tolist())).explains(U) > 0.99


def test_recurring_pairs_keep_their_order():
    found = read(f"{WORDS[k % 4]}/{WORDS[k // 4 % 4]}" for k in STORES)

    assert found.explains(STORES % 4 > STORES // 4 % 4) > 0.999


def test_a_list_that_is_too_deep_or_too_large_has_no_known_tags():
    found = read(map(json.dumps, LISTS))

    assert found.encoded("[1e99999999999999999999]", "[" * 800 + "]" * 800) == found.encoded("[]", "[]")


@pytest.mark.parametrize(("write", "reading"), [(dict, "json"), (json.dumps, "text"), (repr, "text")])
def test_the_leaves_of_objects_are_columns(write, reading):
    objects = [
        {
            "size": {"cm": u if k % 7 else -9999, "at": [v, 1 - v]},
            "price": f"${1e4 * noise:,.2f}",
            "tags": tags,
            "lines": [{"sku": f"s{k % 3}", "amount": 1.5}] * (k % 4),
            f"key {i}": 1,
        }
        | ({"eco": True} if k % 2 else {})
        for i, (u, v, noise, k, tags) in enumerate(
            zip(*(a.tolist() for a in (U, V, NOISE, STORES)), LISTS, strict=True)
        )
    ]

    found = read(map(write, objects), reading=reading)

    assert found.notice.startswith('reading "c" as JSON with 8 leaves; ')
    for signal in (U * (STORES % 7 > 0), NOISE, HAS[:, 0], STORES % 2, STORES % 4):
        assert found.explains(signal) > 0.99
    assert found.encoded("[1, 2]", '{"size": 3, "price": {}}') == found.encoded("{}", "{}")


def test_spellings_are_one_category_unless_their_targets_differ():
    spellings = np.array(["Gold", "Gold", "GOLD", " gold", "mW", "mW", "MW", "basic"])[kinds := STORES % 8]

    found = read(spellings, np.choose(kinds, [1, 1, 1, 1, 2, 2, 3, 0]) + NOISE)

    assert found.notice == 'reading "c" as categories whatever their case and outer blanks, but for "MW"'
    gold, other_gold, milli, other_milli, mega = found.encoded("Gold", "\tgOLD", "mW", "mw", "MW")
    assert (gold, milli) == (other_gold, other_milli)
    assert milli != mega


@pytest.mark.filterwarnings("ignore:the value")
def test_the_option_columns_overrides_what_the_values_suggest():
    exact = read(np.array(["a", "A", "1"])[STORES % 3], kind="category")
    mostly_words = read([f"{u:.2f}" if k < 20 else f"word {k}" for u, k in zip(U, STORES, strict=True)], kind="number")
    declared = read(U, reading="number", kind="number")

    assert exact.encoded("a") != exact.encoded("A")
    assert read(np.where(U < 0.3, -9999, V), reading="number", kind="number").notice == ""
    assert declared.encoded(-9999) != declared.encoded(None)
    assert mostly_words.explains(U * (STORES < 20)) > 0.99
    assert read([f"a{k} b{k}" for k in STORES], kind="tags").notice == 'reading "c" as tags'


@pytest.mark.parametrize("latest", [False, True])
def test_a_year_that_tells_the_latest_rows_stays_at_the_last_one_of_training(latest):
    years = read(2000 + np.floor(20 * U), reading="number", kind="number", latest=latest)

    before, last, soon, far = (own[0] for own in years.encoded(2010, 2019, 2021, 2040))

    assert before < last
    assert (soon == far == pytest.approx(last, abs=0.05)) == latest


def test_a_square_root_keeps_its_sign():
    amounts = read(200 * U - 100, reading="number", kind="sqrt")

    assert np.diff([own[0] for own in amounts.encoded(-4, -1, 0, 1, 4)]) == pytest.approx([0.125] * 4, rel=0.1)
    assert amounts.encoding.describe()["c"] == "number, by its square root"


def test_a_number_that_tells_the_latest_rows_may_be_as_far_out_as_any():
    years = read(np.append(2000 + np.floor(20 * U[1:]), 1e308), reading="number", kind="number", latest=True)

    assert np.isfinite(years.encoded(2010, 1e308, -1e308)).all()
