"""Explanations, embeddings and the checks of a fit, on rows whose causes are known."""

import io
import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from pgfit.modules.data.rows import Categorical, Rows
from pgfit.modules.deep_learning.stored.kind import TRAINED
from pgfit.modules.evaluation.evaluate import Evaluation
from pgfit.modules.evaluation.findings import Diagnose
from pgfit.modules.evaluation.importance import labelled_sample, permutation_importances
from pgfit.modules.evaluation.profile import make_profile
from pgfit.modules.evaluation.sampling import united
from pgfit.modules.features.split import Split
from pgfit.modules.model.predictor import Predictor
from pgfit.modules.model.version import Version
from support.sql import fit, refused, workers

ROW = '{"size": 3.5, "place": "town", "noise": 0.9, "colour": "red"}'


def explain_row(client, model, row=ROW, label=None):
    return dict(client.rows("SELECT * FROM madlib.explain_row(%s, %s, %s)", model, row, label))


def test_importance_is_what_the_causes_imply_though_the_table_is_sorted(analyst, price):
    rows = analyst.rows("SELECT * FROM madlib.explain('price', 'houses')")

    # Shuffling a term adds twice its variance to the squared error.
    expected = {"size": math.sqrt(2 * 12), "place": math.sqrt(2 * 1), "noise": 0, "colour": 0}
    assert {feature: importance for feature, importance, _ in rows} == pytest.approx(expected, abs=0.15)
    assert [feature for feature, *_ in rows[:2]] == ["size", "place"]
    assert 0 < rows[0][2] < 0.2
    assert analyst.rows("SELECT * FROM madlib.explain('price', 'houses')") == rows


@pytest.mark.slow
def test_importance_samples_the_whole_of_a_large_source(analyst, price):
    source = "(SELECT h.* FROM houses h, generate_series(1, 40) ORDER BY size)"

    found = dict(analyst.rows("SELECT feature, importance FROM madlib.explain('price', %s)", source))

    assert found["size"] == pytest.approx(math.sqrt(2 * 12), abs=0.2)


def test_contributions_are_the_known_terms_and_add_up(analyst, price):
    means = analyst.one(
        "SELECT avg(size) AS size, avg((place = 'sea')::int)::float8 AS sea, "
        "avg(madlib.predict_value('price', h)) AS prediction FROM houses h"
    )

    found = explain_row(analyst, price)

    expected = {"size": 3 * (3.5 - means["size"]), "place": -2 * means["sea"], "noise": 0, "colour": 0}
    assert found == pytest.approx(expected, abs=0.1)
    assert list(found)[:2] == ["size", "place"]
    prediction = analyst.value("SELECT madlib.predict_value('price', %s)", ROW)
    assert sum(found.values()) == pytest.approx(prediction - means["prediction"], abs=1e-5)


def test_contributions_to_a_class_are_to_its_probability(analyst, dear):
    differences = analyst.rows(
        "SELECT p - mean, (SELECT sum(contribution) FROM madlib.explain_row('dear', h)) "
        "FROM (SELECT h, p, avg(p) OVER () AS mean FROM houses h, madlib.predict_proba('dear', h, true) p) scored "
        "WHERE (h).id % 500 = 1"
    )

    expected, found = zip(*differences, strict=True)
    assert found == pytest.approx(expected, abs=1e-6)
    opposite = {name: -share for name, share in explain_row(analyst, dear).items()}
    assert explain_row(analyst, dear, label="FALSE") == pytest.approx(opposite, abs=1e-9)


def test_the_confusion_matrix_counts_what_predict_gives(analyst, dear):
    source = (
        "(SELECT size, place, noise, colour, CASE WHEN id % 100 = 0 THEN 'maybe' "
        "WHEN id % 7 > 0 THEN (dear <> (id % 10 = 1))::text END AS dear FROM houses)"
    )

    rows = analyst.rows("SELECT * FROM madlib.confusion_matrix('dear', %s)", source)

    assert len(rows) == 6
    assert rows == analyst.rows(
        f"SELECT dear, madlib.predict('dear', h), count(*) FROM {source} h WHERE dear IS NOT NULL "
        "GROUP BY 1, 2 ORDER BY dear = 'maybe', 1, 2"
    )


def test_an_embedding_is_what_the_prediction_is_made_from(analyst, price):
    rows = analyst.rows("SELECT madlib.embed('price', h), madlib.predict_value('price', h) FROM houses h LIMIT 300")

    embedded, predicted = np.array([[*vector, 1] for vector, _ in rows]), np.array([value for _, value in rows])
    assert embedded.shape == (300, 8 + 1)
    assert embedded @ np.linalg.lstsq(embedded, predicted)[0] == pytest.approx(predicted, abs=1e-4)


def test_any_layer_can_be_named(analyst, dear):
    first, last, default, output, probability = analyst.rows(
        "SELECT madlib.embed('dear', h, 'HIDDEN_1'), madlib.embed('dear', h, 'hidden_2'), madlib.embed('dear', h), "
        "madlib.embed('dear', h, 'output'), madlib.predict_proba('dear', h, true) FROM houses h WHERE id = 700"
    )[0]

    assert len(first) == 16
    assert any(first)
    assert last == default
    assert output[-1] == pytest.approx(probability)


def test_a_grantee_needs_no_tensorflow_no_rows_and_no_writes(server, analyst, dear):
    calls = ("madlib.embed('dear', %s)", "madlib.explain_row('dear', %s)")
    with server.connect("stranger") as stranger:
        stranger.run("SET default_transaction_read_only = on")
        analyst.run("SELECT madlib.grant_model('dear', 'stranger', 'read')")
        for call in calls:
            assert stranger.rows(f"SELECT * FROM {call}", ROW) == analyst.rows(f"SELECT * FROM {call}", ROW)
        assert workers(stranger) == []

        analyst.run("SELECT madlib.revoke_model('dear', 'stranger')")
        for call in calls:
            with refused("42501", "permission denied"):
                stranger.run(f"SELECT * FROM {call}", ROW)


def test_shards_add_up_to_the_whole(analyst, dear):
    parts = "SELECT name, data FROM madlib._usable_parts JOIN madlib._usable_versions USING (model_id, version)"
    version = Version({name: bytes(data) for name, data in analyst.rows(parts + " WHERE model = 'dear'")}, TRAINED)
    fields = [*version.encoding.fields, version.target.field]
    columns = zip(*analyst.rows("SELECT size, place, noise, colour, dear::text FROM houses"), strict=True)
    rows = Rows(
        1500, {f: (Categorical.of if f[1] == "text" else np.array)(c) for f, c in zip(fields, columns, strict=True)}
    )

    def measured(*shards):
        table = SimpleNamespace(run=lambda job: [pickle.loads(pickle.dumps(job(own, None))) for own in shards])
        diagnosed = sum(table.run(pickle.loads(pickle.dumps(Diagnose(version)))), Evaluation())
        profile = make_profile(version, table, Split(target=version.target, threshold=0), 1500, diagnosed)
        predictor = Predictor(version)
        return profile, permutation_importances(predictor, united(table.run(labelled_sample(predictor))), None)

    fifth = rows.columns[fields[0]] < np.quantile(rows.columns[fields[0]], 0.2)
    (whole, expected), (added, found) = measured([rows]), measured([rows.where(fifth)], [], [rows.where(~fifth)])

    assert added.guess + added.background.average == pytest.approx(whole.guess + whole.background.average)
    assert added.background.columns["size"] == whole.background.columns["size"]
    assert added.findings.matrix == whole.findings.matrix
    assert [each.importance for each in found] == pytest.approx([each.importance for each in expected], 0.1, 0.02)


def test_null_gives_nothing_but_a_row_of_nulls_is_a_row(analyst, price):
    assert analyst.rows("SELECT madlib.embed(NULL, %s), madlib.embed('price', NULL::houses)", ROW) == [(None, None)]
    assert explain_row(analyst, price, None) == {}
    nulls = "ROW(NULL, NULL, NULL, NULL, NULL, NULL, NULL)::houses"
    assert len(analyst.value(f"SELECT madlib.embed('price', {nulls})")) == 8


@pytest.mark.parametrize(
    ("call", "sqlstate", "fragment"),
    [
        ("explain('price', NULL)", "22004", '"source"'),
        ("explain('price', '(SELECT * FROM houses LIMIT 1)')", "22000", "fewer than two rows"),
        ("explain('price', '(SELECT size, place, noise, colour FROM houses)')", "42703", '"price"'),
        ("confusion_matrix('price', 'houses')", "42809", "is for regression"),
        ("confusion_matrix('dear', '(SELECT * FROM houses LIMIT 0)')", "22000", "has no row"),
        ("explain_row('price', '{}', 'true')", "42809", "is for regression"),
        ("explain_row('dear', '{}', 'perhaps')", "22023", "is not a class"),
        ("embed('price', '{}', 'hiden_1')", "42704", 'meant "hidden_1"'),
        ("embed('prize', '{}')", "42704", 'meant "price"'),
    ],
)
def test_bad_arguments_get_a_clear_error(analyst, price, dear, call, sqlstate, fragment):
    with refused(sqlstate, fragment):
        analyst.run(f"SELECT * FROM madlib.{call}")


def test_fit_gives_the_score_of_guessing_beside_its_own(analyst, houses):
    training, validation = "(SELECT * FROM houses WHERE id < 1000)", "(SELECT * FROM houses WHERE id % 2 = 0)"

    named = {"features": ["size", "place"], "architecture": "[]", "options": {"epochs": 30, "weight_column": "id"}}
    metrics = fit(analyst, "guessed", training, "price", validation=validation, **named)["metrics"]

    mean = f"(SELECT sum(id * price) / sum(id) FROM {training} t)"
    expected = analyst.value(f"SELECT sqrt(sum(id * (price - {mean}) ^ 2) / sum(id)) FROM {validation} v")
    assert metrics["baseline_rmse"] == pytest.approx(expected)
    assert f"that of always guessing the mean is {expected:.4g}" in "".join(analyst.notices)
    with refused("42809", "no hidden layer"):
        analyst.run("SELECT madlib.embed('guessed', '{}')")


@pytest.mark.parametrize(
    ("target", "warning"),
    [
        ("(size + noise > 2.5)", None),
        ("(hashint4(id) > 0)", "the model is no better than always guessing the commonest class"),
        ("(colour IS NULL)", 'column "colour" alone gives "y" away'),
    ],
)
def test_fit_warns_of_a_useless_model_and_of_a_leak(analyst, fit_houses, target, warning):
    analyst.run("SET client_min_messages = warning")
    try:
        fit_houses(f"warned of {target}", "y", f"(SELECT *, {target} AS y FROM houses)", epochs=5)
    finally:
        analyst.run("RESET client_min_messages")

    assert [notice.partition(":")[0] for notice in analyst.notices] == ([warning] if warning else [])


@pytest.mark.slow
def test_text_arrays_images_and_times_are_explained_as_whole_columns(analyst):
    pictures = [io.BytesIO(), io.BytesIO()]
    for shade, file in zip((0, 255), pictures, strict=True):
        Image.new("L", (8, 8), shade).save(file, "PNG")
    analyst.run(
        "CREATE TABLE parcels AS SELECT 'the parcel number ' || i || ' came ' || "
        "CASE WHEN i %% 2 = 0 THEN 'broken and late' ELSE 'safe and sound' END AS note, "
        "CASE WHEN i > 1 THEN ARRAY[hashint4(i), hashint4(-i)] END AS sizes, CASE WHEN i %% 3 = 0 THEN %s ELSE %s END "
        "AS photo, date '2020-01-01' + hashint4(i + 999) %% 900 AS sent, 10.0 * (i %% 2) + 4 * (i %% 3 = 0)::int AS y "
        "FROM generate_series(1, 400) i",
        *(file.getvalue() for file in pictures),
    )
    fit(analyst, "parcels", "parcels", "y", task="regression", architecture="[8]", options={"epochs": 30})
    row = "(SELECT p FROM parcels p WHERE note LIKE '% 3 %')"

    ranked = analyst.rows("SELECT feature FROM madlib.explain('parcels', 'parcels')")
    shares = dict(analyst.rows(f"SELECT * FROM madlib.explain_row('parcels', {row})"))

    assert ranked[:2] == [("note",), ("photo",)]
    assert shares == pytest.approx({"note": 5, "photo": 4 * 2 / 3, "sizes": 0, "sent": 0}, abs=1)
    assert len(analyst.value(f"SELECT madlib.embed('parcels', {row})")) == 8
    page = analyst.value("SELECT madlib.report('parcels')")
    assert all(reading in page for reading in ("n-grams", "image of 8 x 8", "array of 2", "place in the week, year"))
