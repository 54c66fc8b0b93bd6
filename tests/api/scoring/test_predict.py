import numpy as np
import pytest
from sklearn import metrics

from support.sql import descendants, evaluate, fit, refused, workers


@pytest.mark.parametrize(
    "input",
    [
        """'{"age": 20, "plan": "free", "spend": 50}'""",
        """'{"SPEND": "50", "Plan": "free", "age": 20.0, "other": [1]}'::jsonb""",
        """'{"age": 20, "plan": "free", "spend": 50}'::varchar""",
        """'[20, "free", 50]'::json""",
        "ROW(20, 'free', 50)",
        "(SELECT r FROM (SELECT 50::money AS spend, 'free'::char(9) AS plan, '20' AS \"Age\") r)",
    ],
)
def test_every_way_of_writing_an_input_gives_the_same_answer(analyst, churn, input):
    row = analyst.value(
        "SELECT madlib.predict_proba('churn', r) FROM (SELECT 20 AS age, 'free' AS plan, 50 AS spend) r"
    )

    assert analyst.value(f"SELECT madlib.predict_proba('churn', {input})") == row
    assert analyst.value(f"SELECT madlib.predict('churn', {input})") == "true"
    assert sum(row.values()) == pytest.approx(1)


def test_an_array_gives_the_features_in_order(analyst, customers):
    fit(analyst, "numbers", customers, "value", features=["age", "spend"], architecture="[8]", options={"epochs": 1})
    inputs = [
        "ARRAY[30, 1.5]",
        "'{30, 1.5}'",
        "'[30, 1.5]'",
        "ARRAY[30, 1.5]::real[]",
        """'{"age": 30, "spend": 1.5}'""",
    ]

    (values,) = analyst.rows("SELECT " + ", ".join(f"madlib.predict_value('numbers', {input})" for input in inputs))

    assert len(set(values)) == 1
    assert float(analyst.value("SELECT madlib.predict('numbers', ARRAY[30, 1.5])")) == values[0]


def test_a_label_may_be_text_a_boolean_or_an_integer(analyst, churn):
    source = "(SELECT age, age / 20 AS band FROM customers)"
    fit(analyst, "bands", source, "band", architecture="[8]", options={"epochs": 1})
    churns, bands = (analyst.value("""SELECT madlib.predict_proba(%s, '{"age": 20}')""", m) for m in ("churn", "bands"))

    for model, label, expected in [
        ("churn", "true", churns["true"]),
        ("churn", "'FALSE'", churns["false"]),
        ("churn", "'t'", churns["true"]),
        ("bands", "2", bands["2"]),
        ("bands", "'1'", bands["1"]),
    ]:
        assert analyst.value(f"""SELECT madlib.predict_proba('{model}', '{{"age": 20}}', {label})""") == expected


def test_an_absent_key_is_null_and_a_null_input_gives_null(analyst, churn):
    absent, null = analyst.rows(
        """SELECT madlib.predict_proba('churn', '{"age": 20}'),
                  madlib.predict_proba('churn', '{"age": 20, "plan": null, "spend": null}')"""
    )[0]

    assert absent == null
    assert analyst.value("SELECT madlib.predict('churn', NULL)") is None


@pytest.mark.parametrize(
    ("call", "sqlstate", "fragment"),
    [
        ("predict('chrun', '{}')", "42704", 'Perhaps you meant "churn"'),
        ("predict('churn@9', '{}')", "42704", "no version 9"),
        ("""predict('churn', '{"age": 3, "spent": 1}')""", "42703", '"spent" is misspelt'),
        ("""predict('churn', '{"colour": 3}')""", "42703", "no column"),
        ("predict('churn', (SELECT r FROM (SELECT 1 AS age, 2 AS spend) r))", "42703", '"plan"'),
        ("""predict('churn', '{"age": "old"}')""", "22P02", '"age"'),
        ("""predict('churn', '{"age": [1]}')""", "42804", '"age"'),
        ("predict('churn', 'age: 3')", "22P02", "neither JSON nor an array"),
        ("predict('churn', repeat('[', 100000))", "22P02", "neither JSON nor an array"),
        ("predict('churn', ARRAY[1, 2])", "2202E", "takes 3 values"),
        ("predict_value('churn', '{}')", "42809", "is for classification"),
        ("predict_proba('worth', '{}')", "42809", "is for regression"),
        ("predict_proba('churn', '{}', 'maybe')", "22023", '"false", "true"'),
        ("evaluate('churn', '(SELECT age, plan, spend FROM customers)')", "42703", '"churned"'),
        ("evaluate('churn', '(SELECT * FROM customers LIMIT 0)')", "22000", "no row"),
    ],
)
def test_bad_input_gets_one_clear_error(analyst, churn, worth, call, sqlstate, fragment):
    with refused(sqlstate, fragment):
        analyst.run(f"SELECT madlib.{call}")


def test_scoring_is_read_only_and_loads_no_tensorflow(server, churn):
    with server.connect() as client:
        client.run("BEGIN READ ONLY")

        assert client.value("SELECT avg((madlib.predict('churn', c)::bool = churned)::int) FROM customers c") > 0.96
        assert evaluate(client, churn, "(TABLE customers)")["accuracy"] > 0.96
        assert workers(client) == []
        libraries = [mapping.path for process in descendants(client) for mapping in process.memory_maps()]
        assert any("onnxruntime" in path for path in libraries)
        assert not any("tensorflow" in path for path in libraries)
        with refused("25006", "read-only"):
            fit(client, "never", "customers", "churned")


def test_a_version_without_an_onnx_form_scores_through_keras(analyst, admin, quick):
    quick("unconverted")
    by_row = "SELECT madlib.predict_proba('unconverted', c, true) FROM customers c WHERE id < 9 ORDER BY id"
    light, measured = analyst.rows(by_row), evaluate(analyst, "unconverted", "customers")
    admin.run(
        """WITH m AS (SELECT id FROM pgfit_models.models WHERE name = 'unconverted'),
                p AS (DELETE FROM pgfit_models.parts WHERE model_id IN (TABLE m) AND name = 'onnx')
           UPDATE pgfit_models.versions SET scorer = 'keras', digest = md5(digest) WHERE model_id IN (TABLE m)"""
    )

    analyst.run("SELECT madlib.predict_table('unconverted', 'customers', 'unconverted')")

    np.testing.assert_allclose(analyst.rows(by_row), light, atol=1e-5)
    np.testing.assert_allclose(
        analyst.rows("SELECT probability FROM unconverted WHERE id < 9 ORDER BY id"), light, atol=1e-5
    )
    assert evaluate(analyst, "unconverted", "customers") == pytest.approx(measured, abs=1e-4)


def test_evaluate_agrees_with_scikit_learn(analyst, quick, worth):
    quick("rough", positive_class=False, threshold=0.4)
    rows = analyst.rows(
        "SELECT NOT churned, NOT madlib.predict('rough', c)::bool, madlib.predict_proba('rough', c, false), "
        "value, madlib.predict_value('worth', c) FROM customers c"
    )
    actual, predicted, probability, value, guess = map(np.array, zip(*rows, strict=True))

    assert (predicted == (probability >= 0.4)).all()
    assert evaluate(analyst, "rough", "customers") == pytest.approx(
        {
            "loss": metrics.log_loss(actual, probability),
            "accuracy": metrics.accuracy_score(actual, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted),
            "precision": metrics.precision_score(actual, predicted),
            "recall": metrics.recall_score(actual, predicted),
            "f1": metrics.f1_score(actual, predicted),
            "roc_auc": metrics.roc_auc_score(actual, probability),
            "pr_auc": metrics.average_precision_score(actual, probability),
            "log_loss": metrics.log_loss(actual, probability),
        },
        abs=1e-4,
    )
    assert evaluate(analyst, worth, "customers") == pytest.approx(
        {
            "loss": metrics.mean_squared_error(value, guess),
            "rmse": metrics.root_mean_squared_error(value, guess),
            "mae": metrics.mean_absolute_error(value, guess),
            "r2": metrics.r2_score(value, guess),
        },
        abs=1e-4,
    )


def test_evaluate_counts_unknown_labels_as_wrong_and_skips_null(analyst, churn):
    source = "(SELECT 20 AS age, 'free' AS plan, 1 AS spend, unnest(ARRAY['true', 'maybe', NULL]) AS churned)"

    assert evaluate(analyst, churn, source)["accuracy"] == 0.5
    assert "left out 1 rows" in analyst.notices[0]
    assert "1 rows have a label that the model does not know" in analyst.notices[1]
