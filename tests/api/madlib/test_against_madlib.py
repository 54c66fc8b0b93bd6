"""Runs the calls that made MADlib's own tables, and compares. Each output hides MADlib's table of the same name."""

import numpy as np
import pytest

from support.madlib import call, unpacked, weights_of
from support.sql import columns, evaluate, refused

pytestmark = pytest.mark.usefixtures("fixture_schema")

CATEGORICAL = "loss='categorical_crossentropy', optimizer='{}', metrics=['categorical_accuracy']"


def check_layout(user, *tables):
    for table in tables:
        assert user.value("SELECT %s::regclass <> %s::regclass", table, f"madlib21.{table}")
        assert columns(user, table) == columns(user, f"madlib21.{table}")


def check_rows(user, table, order="1"):
    check_layout(user, table)
    ours, theirs = (user.rows(f"SELECT * FROM {name} ORDER BY {order}") for name in (table, f"madlib21.{table}"))
    assert len(ours) == len(theirs) > 0
    for own, expected in zip(ours, theirs, strict=True):
        assert own == tuple(pytest.approx(value, abs=1e-5) if isinstance(value, float) else value for value in expected)


@pytest.mark.parametrize(
    "arguments",
    [
        ("iris_train", "iris_train_packed", "species", "attributes", 50),
        ("digits_train", "digits_train_packed", "digit", "image", 128, 16.0),
        ("iris2_train", "iris2_train_packed", "species", "sepal, petal"),
        ("oddlabels", "oddlabels_packed", "label", "x", 3, 2.0, [8]),
        ("oddlabels", "oddlabels_two_outputs_packed", "label, flag", "x"),
    ],
)
def test_training_preprocessor_packs_the_same_rows(user, arguments):
    table, dependent, independent = arguments[1], arguments[2].split(", "), arguments[3].split(", ")

    call(user, "training_preprocessor_dl", *arguments)

    def contents(name):
        arrays = [unpacked(user, name, x) for x in independent] + [unpacked(user, name, y, np.int16) for y in dependent]
        shapes = user.rows(f"SELECT buffer_id, {independent[0]}_shape, {dependent[0]}_shape FROM {name} ORDER BY 1")
        return shapes, sorted(b"".join(row.tobytes() for row in rows) for rows in zip(*arrays, strict=True))

    check_layout(user, table)
    check_rows(user, f"{table}_summary")
    assert contents(table) == contents(f"madlib21.{table}")


@pytest.mark.parametrize(
    ("data", "dependent", "independent"),
    [("iris", "species", "attributes"), ("digits", "digit", "image"), ("iris2", "species", "sepal, petal")],
)
def test_validation_preprocessor_writes_the_same_bytes(user, data, dependent, independent):
    table = f"{data}_test_packed"

    call(user, "validation_preprocessor_dl", f"{data}_test", table, dependent, independent, f"{data}_train_packed")

    check_rows(user, table, "buffer_id")
    check_rows(user, f"{table}_summary")


@pytest.mark.parametrize(
    "arguments",
    [
        ("iris_model", "iris_test_packed", "iris_model_eval"),
        ("digits_model", "digits_test_packed", "digits_model_eval"),
        ("iris2_model", "iris2_test_packed", "iris2_model_eval"),
        ("iris_multi", "gp_iris_test_packed", "iris_multi_eval", False, 3),
    ],
)
def test_stored_models_evaluate_as_in_madlib(user, arguments):
    call(user, "madlib_keras_evaluate", *arguments)

    check_rows(user, arguments[2])


@pytest.mark.parametrize(
    "arguments",
    [
        ("iris_model", "iris_test", "id", "attributes", "iris_model_prob", "prob"),
        ("iris_model", "iris_test", "id", "attributes", "iris_model_prob", None),
        ("iris_model", "iris_test", "id", "attributes", "iris_model_prob"),
        ("iris_model", "iris_test", "id", "attributes", "iris_model_response", "response"),
        ("iris_model", "iris_test", "id", "attributes", "iris_model_top2", 2),
        ("iris_model", "iris_test", "id", "attributes", "iris_model_threshold", 0.2),
        ("digits_model", "digits_test", "id", "image", "digits_model_prob", "prob"),
        ("digits_model", "digits_test", "id", "image", "digits_model_response", "response"),
        ("digits_model", "digits_test", "id", "image", "digits_model_top3", 3),
        ("iris2_model", "iris2_test", "id", "sepal, petal", "iris2_model_prob", "prob"),
        ("iris_multi", "iris_test", "id", "attributes", "iris_multi_prob", "prob", False, 1),
    ],
)
def test_stored_models_predict_as_in_madlib(user, arguments):
    call(user, "madlib_keras_predict", *arguments)

    check_rows(user, arguments[4], "1, 3")


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("model_id", [4, 5, 6])
def test_every_spelling_of_an_architecture_predicts_alike(user, model_id):
    common = "madlib_keras_predict_byom", "model_arch", model_id, "iris_test", "id", "attributes"

    call(user, *common, "iris_byom_prob", "prob", False, [["setosa", "versicolor", "virginica"]], 1.0)
    call(user, *common, "iris_byom_response", "response")

    check_rows(user, "iris_byom_prob", "1, 3")
    check_rows(user, "iris_byom_response")


def transfer(user, model, optimizer):
    parameters = (
        CATEGORICAL.format(optimizer),
        "batch_size=10, epochs=1, shuffle=False",
        3,
        False,
        "iris_test_packed",
        1,
    )
    call(user, "madlib_keras_fit", "iris_train_packed", model, "model_arch", 4, *parameters)
    check_layout(user, model, f"{model}_summary")
    gap = abs(weights_of(user, model) - weights_of(user, f"madlib21.{model}")).max()
    return gap, *(user.one(f"SELECT * FROM {schema}{model}_summary") for schema in ("", "madlib21."))


def test_the_adam_transfer_run_reproduces_madlibs_weights_and_summary(user):
    gap, ours, theirs = transfer(user, "iris_transfer_adam_model", "Adam(lr=0.01)")

    assert gap < 1e-4
    assert ours["model_size"] == 243 * 4 / 1024
    for name in (name for name in theirs if "_time" not in name and name != "model_size"):
        measured = name.startswith(("training_", "validation_")) and name != "validation_table"
        assert ours[name] == (pytest.approx(theirs[name], abs=1e-4) if measured else theirs[name]), name


def test_the_sgd_transfer_run_follows_madlibs_until_rounding_takes_over(user):
    """This run is unstable: moving the starting weights by one float32 step moves the last ones by up to 0.06."""
    gap, ours, theirs = transfer(user, "iris_transfer_model", "SGD(lr=0.05, momentum=0.9)")

    assert ours["training_loss"][0] == pytest.approx(theirs["training_loss"][0], abs=5e-3)
    assert ours["validation_loss"][0] == pytest.approx(theirs["validation_loss"][0], abs=5e-3)
    assert gap < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "model_id", "optimizer", "rest", "floor", "iterations"),
    [
        ("digits", 2, "Adam(lr=0.005)", ("batch_size=32, epochs=2", 6, False, "digits_test_packed", 4), 0.8, [4, 6]),
        ("iris2", 3, "RMSprop(lr=0.01)", ("batch_size=8, epochs=8", 5), 0.8, [5]),
    ],
)
def test_training_from_random_weights_learns(user, data, model_id, optimizer, rest, floor, iterations):
    model = f"{data}_model"

    call(
        user,
        "madlib_keras_fit",
        f"{data}_train_packed",
        model,
        "model_arch",
        model_id,
        CATEGORICAL.format(optimizer),
        *rest,
    )

    check_layout(user, model, f"{model}_summary")
    summary = user.one(f"SELECT * FROM {model}_summary")
    assert summary["training_metrics_final"] > floor
    assert summary["metrics_iters"] == iterations
    assert len(weights_of(user, model)) == len(weights_of(user, f"madlib21.{model}"))
    assert sum(notice.startswith("iteration") for notice in user.notices) == iterations[-1]


def constraints(user, table):
    return user.rows(
        "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = %s::regclass AND contype <> 'n'", table
    )


def optimizer_grid(optimizers):
    return repr(
        {"loss": ["categorical_crossentropy"], "optimizer_params_list": optimizers, "metrics": ["categorical_accuracy"]}
    )


@pytest.mark.parametrize("arguments", [(81, 3, 0), (27, 3, 1), (6, 3, 0), (10, 2, 0)])
def test_hyperband_has_madlibs_schedules(user, arguments):
    table = "hyperband_{}_{}_{}".format(*arguments)

    call(user, "hyperband_schedule", table, *arguments)

    check_rows(user, table, "s, i")
    assert constraints(user, table) == [("UNIQUE (s, i)",)]


def test_a_grid_has_madlibs_rows_in_madlibs_order(user):
    grid = optimizer_grid([{"optimizer": ["adam", "SGD"], "lr": [0.01, 0.1]}, {"optimizer": ["RMSprop"]}])

    call(
        user,
        "generate_model_configs",
        "model_arch",
        "iris_grid",
        [1, 4],
        grid,
        "{'batch_size': [8, 16], 'epochs': [1]}",
    )

    check_rows(user, "iris_grid")
    check_rows(user, "iris_grid_summary")


def check_summary(user, table):
    """MADlib's `num_classes` is wrong."""
    ours, theirs = (user.one(f"SELECT * FROM {schema}{table}") for schema in ("", "madlib21."))
    times = {name: ours[name] for name in ("start_training_time", "end_training_time")}
    assert ours == theirs | times | {"num_classes": [3]}


def test_fit_multiple_writes_madlibs_tables(user):
    compiles = [CATEGORICAL.format(optimizer) for optimizer in ("Adam(lr=0.01)", "SGD(lr=0.05)")]
    rest = 3, False, "gp_iris_test_packed", 2, False, "iris", "four configurations"

    call(user, "load_model_selection_table", "model_arch", "iris_mst", [4, 1, 4], compiles, ["batch_size=8, epochs=3"])
    call(user, "madlib_keras_fit_multiple_model", "gp_iris_train_packed", "iris_multi", "iris_mst", *rest)

    check_rows(user, "iris_mst")
    check_rows(user, "iris_mst_summary")
    check_layout(user, "iris_multi", "iris_multi_info", "iris_multi_summary")
    check_summary(user, "iris_multi_summary")
    for table in ("iris_mst", "iris_multi_info"):
        assert constraints(user, table) == constraints(user, f"madlib21.{table}") != []
    facts = """SELECT mst_key, model_id, compile_params, fit_params, model_type, metrics_type, loss_type,
        model_arch::text, length(model_weights), cardinality(metrics_elapsed_time), cardinality(validation_metrics)
        FROM {0}iris_multi JOIN {0}iris_multi_info USING (mst_key) ORDER BY 1"""
    assert user.rows(facts.format("")) == user.rows(facts.format("madlib21."))
    assert user.value("SELECT max(training_metrics_final) FROM iris_multi_info") > 0.8


def test_automl_writes_madlibs_tables(user):
    grids = (
        optimizer_grid([{"optimizer": ["Adam"], "lr": [0.001, 0.1, "log"]}]),
        "{'batch_size': [8, 16], 'epochs': [1]}",
    )
    tables = "gp_iris_train_packed", "iris_automl", "model_arch", "iris_automl_mst"
    rest = "hyperband", "R=3, eta=3, skip_last=0", 5, None, False, "gp_iris_test_packed", 1

    call(user, "madlib_keras_automl", *tables, [1], *grids, *rest)

    check_layout(user, "iris_automl", "iris_automl_info", "iris_automl_summary", "iris_automl_mst")
    check_rows(user, "iris_automl_mst_summary")
    check_summary(user, "iris_automl_summary")
    progress = user.rows("SELECT s, i, metrics_iters FROM iris_automl_info ORDER BY s, i")
    assert progress == [(0, 0, [2, 3, 4])] * 2 + [(1, 0, [1])] * 2 + [(1, 1, [1, 2, 3, 4])]
    assert user.value("SELECT i FROM iris_automl_info WHERE s = 1 ORDER BY validation_loss[1] LIMIT 1") == 1
    best = "SELECT mst_key, model_id, compile_params, fit_params FROM iris_automl_info ORDER BY validation_loss_final"
    assert user.rows("TABLE iris_automl_mst") == user.rows(best)[:1]


def test_the_architecture_table_has_madlibs_columns(user):
    user.run("SELECT madlib.load_keras_model('copied', model_arch, model_weights) FROM model_arch ORDER BY model_id")

    contents = "SELECT model_id, model_arch::text, model_weights FROM {} ORDER BY 1"
    assert columns(user, "copied") == columns(user, "model_arch")
    assert user.rows(contents.format("copied")) == user.rows(contents.format("model_arch"))


@pytest.mark.parametrize(
    ("data", "key"), [("iris_model", None), ("digits_model", None), ("iris2_model", None), ("iris_multi", 1)]
)
def test_an_imported_model_gives_madlibs_answers_row_by_row(user, data, key):
    rows = data.split("_")[0] + "_test"

    assert user.value("SELECT madlib.import_madlib_model(%s, %s, %s)", data, data, key) == 1

    gaps = f"abs(madlib.predict_proba('{data}', t, class_value) - prob) FROM {rows} t JOIN {data}_prob USING (id)"
    assert user.value(f"SELECT max(gap) FROM (SELECT {gaps}) g(gap)") < 1e-5
    assert user.value("SELECT scorer FROM madlib.model_versions WHERE model = %s", data) == "onnx"
    if key is None:
        assert evaluate(user, data, rows)["accuracy"] == pytest.approx(user.value(f"SELECT metric FROM {data}_eval"))


@pytest.mark.parametrize(
    ("model", "key", "sqlstate", "fragment"),
    [
        ("iris_multi", None, "22023", "several models"),
        ("iris_model", 1, "22023", "one model"),
        ("iris_multi", 9, "42704", "9"),
    ],
)
def test_mst_key_must_suit_the_table(user, model, key, sqlstate, fragment):
    with refused(sqlstate, fragment):
        call(user, "madlib_keras_evaluate", model, "iris_test_packed", "out", False, key)
