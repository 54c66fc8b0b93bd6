import pytest

from support.sql import dense, evaluate, fit, refused, sequential


def probabilities(client, model):
    return client.rows("SELECT madlib.predict_proba(%s, c, true) FROM customers c WHERE id <= 20 ORDER BY id", model)


def test_three_arguments_give_a_good_classifier(analyst, customers):
    result = fit(analyst, "plain", "(SELECT id, age, plan, spend, churned FROM customers)", "churned")

    assert list(result) == ["model", "version", "task", "training_rows", "metrics", "seconds"]
    assert (result["model"], result["version"], result["task"]) == ("plain", 1, "classification")
    assert result["training_rows"] == 1000
    assert result["metrics"]["accuracy"] > 0.96
    assert 'left out "id": a key' in analyst.notices
    assert any(notice.startswith('task: classification of "churned"') for notice in analyst.notices)


def test_a_number_is_predicted_by_regression(analyst, worth):
    version = analyst.one("SELECT * FROM madlib.model_versions WHERE model = %s", worth)

    assert (version["task"], version["features"], version["scorer"]) == ("regression", ["age", "plan", "spend"], "onnx")
    assert version["metrics"]["r2"] > 0.99


def test_training_stops_early_and_keeps_the_best_epoch(analyst, churn):
    version = analyst.one("SELECT * FROM madlib.model_versions WHERE model = %s", churn)
    log = analyst.rows("SELECT validation_loss, epoch FROM madlib.training_log WHERE model = %s", churn)

    assert len(log) == version["epochs"] < 500
    assert min(log)[1] == version["best_epoch"]
    assert version["metrics"]["log_loss"] == pytest.approx(min(log)[0], rel=1e-3)


@pytest.mark.slow
def test_reported_metrics_come_from_rows_that_were_not_trained_on(analyst):
    analyst.run("SELECT setseed(0); CREATE TABLE noise AS "
        "SELECT ARRAY(SELECT random() + 0 * g FROM generate_series(1, 50)) AS x, "
                "random() < 0.5 AS y FROM generate_series(1, 400) g")  # fmt: skip
    fit_params = "epochs=60, callbacks=[EarlyStopping(patience=60)]"

    result = fit(analyst, "noise", "noise", "y", architecture="[128]", fit_params=fit_params)

    assert result["metrics"]["accuracy"] < 0.7
    assert evaluate(analyst, "noise", "noise")["accuracy"] > 0.83


def test_a_validation_source_is_what_gets_measured(analyst, customers):
    held_out = "(SELECT spend::float8, plan, age::bigint, churned FROM customers WHERE id > 900)"
    source = "(SELECT age, plan, spend, churned FROM customers WHERE id <= 900)"

    result = fit(
        analyst, "validated", source, "churned", validation=held_out, architecture="[8]", options={"epochs": 3}
    )

    assert result["training_rows"] == 900
    own = {name: value for name, value in result["metrics"].items() if not name.startswith("baseline_")}
    assert all(0 < own.pop(f"{name}_se") < 0.1 for name in ("accuracy", "f1", "roc_auc", "pr_auc", "log_loss"))
    assert own == pytest.approx(evaluate(analyst, "validated", held_out))


def test_without_validation_rows_the_metrics_say_that_they_are_of_training(quick):
    result = quick("unvalidated", validation_fraction=0)

    assert result["training_rows"] == 1000
    assert "training_accuracy" in result["metrics"]
    assert "accuracy" not in result["metrics"]


@pytest.mark.slow
def test_the_same_seed_gives_the_same_model_on_any_connection(server, analyst, customers):
    def run(client, model, seed):
        fit(client, model, customers, "churned", options={"epochs": 3, "seed": seed})
        return probabilities(client, model)

    other, first = run(analyst, "seeded", 8), run(analyst, "seeded", 7)
    with server.connect() as cold:
        assert first == run(cold, "seeded", 7) != other


@pytest.mark.slow
def test_rows_stored_in_label_order_train_as_well(analyst):
    analyst.run("SELECT setseed(0); CREATE TABLE ordered AS SELECT g / 30000 + random() AS x, 'c' || g / 30000 AS y "
                "FROM generate_series(0, 89999) g")  # fmt: skip

    row = fit(analyst, "ordered", "ordered", "y", architecture="[32]", options={"epochs": 4, "batch_size": 128})

    assert row["metrics"]["accuracy"] > 0.98


@pytest.mark.slow
def test_a_table_of_few_distinct_rows_trains_on_all_its_patterns(analyst):
    source = "(SELECT g % 2 = 0 AS a, g / 2 % 2 = 0 AS b, g % 4 IN (1, 2) AS y FROM generate_series(1, 400) g)"

    result = fit(analyst, "xor", source, "y", options={"epochs": 20})

    assert result["training_rows"] == 400
    assert evaluate(analyst, "xor", source)["accuracy"] == 1


def test_rows_without_a_target_are_counted(analyst, quick):
    result = quick("holes", "(SELECT age, plan, spend, CASE WHEN id > 70 THEN churned END AS churned FROM customers)")

    assert "left out 70 rows whose target is NULL" in analyst.notices
    assert (
        result["training_rows"]
        + analyst.value("SELECT validation_rows FROM madlib.model_versions WHERE model = 'holes'")
        == 930
    )


@pytest.mark.parametrize(
    ("target", "given", "task"),
    [
        ("age % 3", None, "classification"),
        ("(age % 2)::float8", None, "classification"),
        ("CASE WHEN id < 9 THEN 'NaN' ELSE (age % 2)::float8 END", None, "classification"),
        ("age", None, "regression"),
        ("(age % 3) / 4.0", None, "regression"),
        ("age % 3", "Regression", "regression"),
        ("age", "classification", "classification"),
    ],
)
def test_the_task_is_inferred_and_can_be_overridden(analyst, customers, target, given, task):
    source = f"(SELECT age, {target} AS y FROM customers)"

    assert (
        fit(analyst, f"task {target} {given}", source, "y", task=given, architecture="[]", options={"epochs": 1})[
            "task"
        ]
        == task
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e200, 0), (1, 1e12)])
def test_regression_targets_of_any_scale(analyst, customers, scale, offset):
    source = f"(SELECT age, plan, value * {scale}::float8 + {offset} AS y FROM customers)"

    assert fit(analyst, "scaled", source, "y", options={"epochs": 10})["metrics"]["r2"] > 0.98
    assert evaluate(analyst, "scaled", source)["r2"] > 0.98


def test_the_weight_column_decides_between_contradicting_rows(analyst):
    source = """(SELECT g % 10 AS x, y, CASE WHEN y THEN 9 ELSE 1 END AS w
                 FROM generate_series(1, 500) g, (VALUES (true), (false)) v(y))"""

    fit(analyst, "weighted", source, "y", options={"weight_column": "W", "epochs": 10})

    assert analyst.value("""SELECT madlib.predict_proba('weighted', '{"x": 4}', true)""") == pytest.approx(
        0.9, abs=0.05
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("class_weight", ["{0: 1, 1: 9}", "{'true': 9}", "'balanced'"])
def test_class_weight_evens_out_a_rare_class(analyst, class_weight):
    source = "(SELECT g / 10 % 5 AS x, g % 10 = 0 AS y FROM generate_series(1, 3000) g)"

    fit(analyst, "rare", source, "y", fit_params=f"epochs=6, class_weight={class_weight}")

    assert analyst.value("""SELECT madlib.predict_proba('rare', '{"x": 2}', true)""") == pytest.approx(0.5, abs=0.15)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("loss", ["sparse_categorical_crossentropy", "categorical_crossentropy"])
def test_madlib_parameter_strings_with_several_metrics(analyst, customers, loss):
    result = fit(
        analyst,
        "compiled",
        "(SELECT age, spend, age / 20 AS y FROM customers)",
        "y",
        architecture="[32, 16]",
        compile_params=f"loss={loss}, optimizer='adam(lr=0.01)', metrics=['acc', 'sparse_categorical_accuracy', AUC]",
        fit_params="batch_size=50, epochs=12, validation_split=0.5",
    )

    metrics = result["metrics"]
    assert 430 < result["training_rows"] < 570
    assert metrics["acc"] == metrics["sparse_categorical_accuracy"] == pytest.approx(metrics["accuracy"])
    assert metrics["accuracy"] > 0.9
    assert metrics["AUC"] > 0.97


@pytest.mark.slow
def test_keras_metrics_of_a_regression_are_in_the_targets_units(analyst, customers):
    compile_params = "loss=Huber(delta=2), optimizer=Adam, metrics=[mean_absolute_error]"

    metrics = fit(analyst, "mae", customers, "value", compile_params=compile_params, fit_params="epochs=3")["metrics"]

    assert metrics["mean_absolute_error"] == pytest.approx(metrics["mae"], rel=1e-3)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("head", [dense(1, "sigmoid"), dense(1), dense(2, "softmax"), dense(2)])
def test_a_keras_architecture_adapts_to_the_encoded_columns(analyst, customers, head):
    architecture = sequential([2], dense(32, "relu"), head)
    named = {"architecture": architecture, "compile_params": "optimizer=Adam(0.02)", "fit_params": "epochs=15"}

    result = fit(analyst, "adapted", customers, "churned", features=["age", "plan"], **named)

    assert result["metrics"]["accuracy"] > 0.93
    assert any("input of 2 becomes 4" in notice for notice in analyst.notices)


@pytest.mark.slow
def test_an_embedding_gets_its_numbers_unscaled(analyst):
    source = "(SELECT ARRAY[g % 7, g % 11, g % 13] AS words, g % 7 IN (2, 5) AS y FROM generate_series(1, 600) g)"
    layers = ("Embedding", {"input_dim": 13, "output_dim": 4}), ("LSTM", {"units": 8}), dense(1, "sigmoid")
    named = {"compile_params": "optimizer=Adam(0.05)", "fit_params": "epochs=8"}

    result = fit(analyst, "words", source, "y", architecture=sequential([None], *layers), **named)

    assert result["metrics"]["accuracy"] == 1


def test_a_diverged_loss_is_an_error_and_stores_nothing(analyst, customers):
    with refused("22003", "diverged"):
        fit(analyst, "diverged", customers, "value", compile_params="optimizer=SGD(lr=1e6), loss=mse")

    assert analyst.rows("SELECT * FROM madlib.models WHERE model = 'diverged'") == []


LAMBDA = ("Lambda", {"function": {"class_name": "function", "module": "os", "config": "system"}})
BEFORE_READING = [
    ({"model": None}, "22004", '"model" must not be NULL'),
    ({"model": " "}, "42602", "invalid model name"),
    ({"model": "m@2"}, "42602", "names a version"),
    ({"source": "nowhere"}, "42P01", '"nowhere" does not exist'),
    ({"source": "SELECT 1 AS y"}, "42P01", "in parentheses"),
    ({"source": "(SELECT 1 AS y, 2 AS y)"}, "42702", "more than one column"),
    ({"target": "chrned"}, "42703", 'Perhaps you meant "churned"'),
    ({"features": ["age", "churned"]}, "22023", "is the target"),
    ({"features": ["age", None]}, "22023", "no NULL"),
    ({"exclude_columns": ["age"]}, "22023", "no column to learn from"),
    ({"exclude_columns": ["nope"]}, "42703", '"nope"'),
    ({"task": "clasification"}, "22023", 'Perhaps you meant "classification"'),
    ({"architecture": "resnet"}, "22023", "invalid architecture"),
    ({"architecture": "[60000, 60000]"}, "54000", "weights"),
    ({"architecture": "[1000000000]"}, "54000", "out of range"),
    ({"architecture": sequential([1], LAMBDA)}, None, "Lambda"),
    ({"compile_params": "loss=mse, optimiser=adam"}, "22023", 'Perhaps you meant "optimizer"'),
    ({"compile_params": "loss=__import__('os').system('id')"}, "22023", "could not parse"),
    ({"compile_params": "loss=msee"}, "22023", 'unknown loss "msee"'),
    ({"compile_params": "loss=Huber(gamma=1)"}, "38000", "gamma"),
    ({"fit_params": "epochs=0"}, "22023", "epochs"),
    ({"fit_params": "callbacks=[CSVLogger(filename='x')]"}, "22023", "not supported"),
    ({"fit_params": "callbacks=[EarlyStopping(monitor='val_auc')]"}, "22023", "cannot monitor"),
    ({"fit_params": "epochs=2", "options": {"epochs": 3}}, "22023", "contradicts"),
    ({"options": {"epoch": 3}}, "22023", 'Perhaps you meant "epochs"'),
    ({"options": {"seed": "x"}}, "22023", "seed"),
    ({"options": [1]}, "22023", "JSON object"),
    ({"options": {"columns": {"age": "image"}}}, "42804", "cannot be read as"),
    ({"validation": "(SELECT true AS churned)"}, "42703", '"age"'),
]


@pytest.mark.parametrize(("arguments", "sqlstate", "fragment"), BEFORE_READING)
def test_bad_arguments_are_refused_before_a_row_is_read(analyst, customers, arguments, sqlstate, fragment):
    unreadable = "(SELECT age / (id - id) AS age, churned FROM customers)"

    with refused(sqlstate or "0A000", fragment):
        fit(analyst, **({"model": "never", "source": unreadable, "target": "churned"} | arguments))


@pytest.mark.parametrize(
    ("source", "arguments", "sqlstate", "fragment"),
    [
        ("SELECT age, churned AS y FROM customers LIMIT 4", {}, "22000", "at least 10"),
        ("SELECT age, churned AS y FROM customers LIMIT 0", {}, "22000", "at least 10"),
        ("SELECT age, NULL::int AS y FROM customers", {}, "22000", "at least 10"),
        ("SELECT age, 'a' AS y FROM customers", {}, "22000", "only one value"),
        ("SELECT age, 0.1::float8 AS y FROM customers", {}, "22000", "only one value"),
        ("SELECT age, md5(id::text) AS y FROM customers", {}, "42804", "too many different values"),
        ("SELECT 1 AS x, churned AS y FROM customers", {}, "22000", '"x" (constant)'),
        ("SELECT array_fill(1, ARRAY[age]) AS x, churned AS y FROM customers", {}, "2202E", "differ in shape"),
        ("SELECT age, plan AS y FROM customers", {"architecture": sequential([1], dense(2))}, "42804", "3 classes"),
        ("SELECT age, plan AS y FROM customers", {"architecture": sequential([5], dense(3))}, "42804", "takes 5"),
        ("SELECT age, plan AS y FROM customers", {"options": {"threshold": 0.3}}, "22023", "two classes"),
        ("SELECT age, value AS y FROM customers", {"compile_params": "loss=bce"}, "22023", "is for classes"),
    ],
)
def test_unsuitable_rows_are_refused_with_the_cause(analyst, customers, source, arguments, sqlstate, fragment):
    with refused(sqlstate, fragment):
        fit(analyst, "never", f"({source})", "y", **arguments)


def test_ten_rows_are_enough(analyst):
    result = fit(
        analyst, "ten rows", "(SELECT g AS x, g > 5 AS y FROM generate_series(1, 10) g)", "y", options={"epochs": 2}
    )

    assert result["training_rows"] == 10
    assert "accuracy" in result["metrics"]
