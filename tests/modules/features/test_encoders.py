"""Properties of the code that rows pass through."""

import math
from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from pgfit.modules.data.hashing import shuffled
from pgfit.modules.data.rows import Categorical, Field, Rows
from pgfit.modules.deep_learning import architecture
from pgfit.modules.deep_learning.default_model.network import own_encoding
from pgfit.modules.deep_learning.stored.kind import trained_version
from pgfit.modules.features.encoders.base import Feature, Input
from pgfit.modules.features.encoding import Encoding
from pgfit.modules.features.split import Split, with_draws
from pgfit.modules.features.summary import Summarise
from pgfit.modules.features.targets.classification import Classification
from pgfit.ports.postgres.bridge import sql
from pgfit.ports.postgres.tables import columns
from pgfit.ports.postgres.tables.packing import Packing

seeded = settings(derandomize=True, deadline=None, max_examples=100)
NUMBER, MOMENT, WORD, VALUES = Field("n", "number"), Field("m", "datetime"), Field("w", "text"), Field("v", "array")
TARGET = Classification(column="y", type="text", labels=("a", "b"), positive=1)
texts = st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5)
floats = st.none() | st.floats()
records = st.lists(
    st.tuples(floats, texts, st.none() | st.lists(floats, min_size=10, max_size=10)), min_size=1, max_size=12
)


def as_rows(records):
    scalars = np.array([number for number, _, _ in records], np.float64)
    arrays = np.array([values or [None] * 10 for _, _, values in records], np.float64)
    columns = {NUMBER: scalars, MOMENT: scalars, WORD: Categorical.of([word for _, word, _ in records]), VALUES: arrays}
    return Rows(len(records), columns | {TARGET.field: Categorical.of(["a"] * len(records))})


@seeded
@given(records)
def test_a_row_leaves_the_server_unchanged(analyst, records):
    families = {WORD: "text", VALUES: "array", NUMBER: "float"}
    described = {
        f: columns.Column(name=f.name, family=family, type="", base="", base_oid=0) for f, family in families.items()
    }
    packing = Packing(sql.name("madlib"), described)
    row = "(%s::float8, %s::text, %s::float8[])"
    query = f"SELECT {packing.expression.text} FROM (VALUES {', '.join([row] * len(records))}) source(n, w, v)"

    read = packing.unpack([bytes(packed) for (packed,) in analyst.rows(query, *(v for r in records for v in r))])

    expected = as_rows(records).columns
    np.testing.assert_array_equal(read.columns[NUMBER], expected[NUMBER])
    assert [read.columns[WORD].values[code] for code in read.columns[WORD].codes] == [word for _, word, _ in records]
    any_array = any(values for _, _, values in records)
    np.testing.assert_array_equal(read.columns[VALUES], expected[VALUES] if any_array else np.zeros((len(records), 0)))


@seeded
@given(records)
def test_a_group_of_rows_leaves_the_server_as_its_rows_do(analyst, records):
    families = {WORD: "text", NUMBER: "float", Field("v", "text"): "text", Field("m", "number"): "float"}
    described = {
        f: columns.Column(name=f.name, family=family, type="", base="", base_oid=0) for f, family in families.items()
    }
    values = [value for number, word, _ in records for value in (number, word, number, word and word[::-1])]
    source = (
        f"(VALUES {', '.join(['(%s::float8, %s::text, -%s::float8, %s::text)'] * len(records))}) source(n, w, m, v)"
    )

    for fields in (list(families), [WORD], [NUMBER]):
        packing = Packing(sql.name("madlib"), {field: described[field] for field in fields})
        rows = analyst.rows(f"SELECT {packing.expression.text} FROM {source}", *values)
        expected = packing.unpack([bytes(row) for (row,) in rows])

        group = packing.unpack_group(bytes(analyst.value(f"SELECT {packing.aggregate.text} FROM {source}", *values)))

        assert group.count == len(records)
        for field in fields:
            np.testing.assert_equal(vars(group.categorical(field)), vars(expected.categorical(field)))


@seeded
@given(records, records)
def test_any_rows_encode_to_bounded_numbers_also_after_storage(training, scoring):
    training = [*training, (0.0, "a", [1.0] * 10), (1.0, "b", None)] * 3
    features = Feature(NUMBER), Feature(MOMENT), Feature(WORD, "category"), Feature(VALUES)
    chunks = [with_draws(as_rows(part), [NUMBER]) for part in (training[:2], training[2:])]
    summary = Summarise(features, Split(target=TARGET, threshold=0), 1)(chunks, None)
    encoding = own_encoding(summary.profiles(features), len)
    network = architecture.parse(
        '{"class_name": "Sequential", "config": {"layers": [{"class_name": "Flatten", "config": {}}]}}'
    )

    version = trained_version(network, [], encoding, TARGET)

    (encoded,) = version.encoding.encode(as_rows(scoring))
    assert (version.encoding, version.target) == (encoding, TARGET)
    assert abs(encoded).max() <= 12
    np.testing.assert_allclose(encoded[:1], encoding.encode(as_rows(scoring[:1]))[0], atol=1e-5)


def test_a_row_keeps_its_draw_when_the_table_grows_or_is_reordered():
    records = [(float(i), str(i), None) for i in range(2000)]

    few, many = (with_draws(as_rows(part), [NUMBER, WORD]).draws for part in (records[:500], records[::-1]))

    assert few.tolist() == many[::-1][:500].tolist()
    assert (many < 0.2).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("count", [1, 1000, 65537, 131072, 200_001])
def test_a_shuffle_is_a_permutation_that_can_start_anywhere(count):
    whole = shuffled(0, count, count, 1)

    assert np.array_equal(np.sort(whole), np.arange(count))
    assert np.array_equal(shuffled(count // 3, count // 2, count, 1), whole[count // 3 : count // 2])
    if count > 1:
        assert not np.array_equal(shuffled(0, count, count, 2), whole)
        assert abs(np.corrcoef(whole, np.arange(count))[0, 1]) < 4 / math.sqrt(count)


@pytest.mark.parametrize("rows", [3000, 300_000])
def test_metrics_of_chunks_add_up_to_those_of_the_table(rows):
    random, target = np.random.default_rng(0), Classification(column="y", type="text", labels=tuple("abcdefg"))
    actual, weights = random.integers(7, size=rows), random.random(rows)
    probabilities = random.dirichlet(np.ones(7), rows) + 0.1 * np.eye(7)[actual]
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    parts = np.array_split(np.arange(rows), 3)

    measured = reduce(add, (target.tally(actual[p], probabilities[p], weights[p]) for p in parts)).metrics()

    predicted, weighted = probabilities.argmax(axis=1), {"sample_weight": weights}
    expected = {
        "f1": metrics.f1_score(actual, predicted, average="macro", **weighted),
        "roc_auc": metrics.roc_auc_score(actual, probabilities, multi_class="ovr", **weighted),
        "top_5_accuracy": metrics.top_k_accuracy_score(actual, probabilities, k=5, **weighted),
    }
    assert {name: measured[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@seeded
@given(records, records, st.sampled_from(["number", "log2", "sqrt"]), st.booleans())
def test_one_row_encodes_as_it_does_in_a_table(training, scoring, treatment, raw):
    many = [(float(i), f"word {i % 30}", None) for i in range(90)] * (len(training) % 2)
    training = [*training, (1.0, "a", None), (1e9, "b", None), *many] * 3
    features = Feature(NUMBER, treatment), Feature(MOMENT), Feature(WORD, "category"), Feature(MOMENT, "category")
    features = features[:3] if treatment == "number" else (features[0], *features[2:])
    summary = Summarise(features, Split(target=TARGET, threshold=0), 1)([with_draws(as_rows(training), [NUMBER])], None)
    described = summary.profiles(features)
    if raw:
        encoding = Encoding(
            (NUMBER,), (), (Input((1,), (described[0].summary.value_for_value(described[0], raw=True),)),)
        )
    else:
        encoding = own_encoding(described, lambda message: None)
    scoring, encode = training[:5] + scoring, encoding.row_encoder()

    values = [{NUMBER: (x := math.nan if n is None else n), MOMENT: x, WORD: word} for n, word, _ in scoring]
    singly = [[*map(np.copy, encode([row[field] for field in encoding.fields]))] for row in values]

    for together, *rows in zip(encoding.encode(as_rows(scoring)), *singly, strict=True):
        np.testing.assert_allclose(np.concatenate(rows), together, rtol=1e-6, atol=1e-6)


@seeded
@given(st.lists(st.floats(0, 1, width=32), min_size=1, max_size=4), st.booleans(), st.floats(0, 1), st.integers(0, 1))
def test_one_output_decodes_as_it_does_in_a_table(output, logits, threshold, positive):
    labels = tuple("abcd"[: max(len(output), 2)])
    decision = {"positive": positive, "threshold": threshold} if len(labels) == 2 else {}
    target = Classification(column="y", type="text", labels=labels, logits=logits, **decision)

    probabilities = target.decode_row(output)

    assert probabilities == pytest.approx(target.decode(np.array([output]))[0], abs=1e-12)
    assert target.decide_row(probabilities) == target.decide(np.array([probabilities]))[0]
