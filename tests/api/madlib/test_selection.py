"""Selection tables, fit_multiple and AutoML."""

import numpy as np
import pytest

from support.madlib import SGD, call, load, weights_of
from support.sql import dense, refused, sequential

STILL = "loss=categorical_crossentropy, optimizer=SGD(lr=0)"
GRID = "{'loss': ['categorical_crossentropy'], 'optimizer_params_list': [{'optimizer': ['SGD'], 'lr': %s}]}"
RATES = GRID % "[0.01, 1, 'log']"


def select(user, *compiles, fits=("",), ids=(1,), table="listed", architectures="starts"):
    call(user, "load_model_selection_table", architectures, table, list(ids), list(compiles), list(fits))


def train(user, iterations=1, *rest, source="flowers_packed", output="many"):
    call(user, "madlib_keras_fit_multiple_model", source, output, "listed", iterations, False, *rest)


def automl(user, output, *rest, grid=RATES):
    call(user, "madlib_keras_automl", "flowers_packed", output, "starts", f"{output}_best", [1], grid, None, *rest)


def weights(user, key):
    return weights_of(user, f"many WHERE mst_key = {key}")


def test_the_seed_0_repeats_a_random_search(user):
    for table, seed in (("a", 0), ("b", 0), ("c", -1)):
        call(user, "generate_model_configs", "starts", table, [1], RATES, "{}", "Rand", 4, seed)

    a, b, c = (user.rows(f"SELECT * FROM {table} ORDER BY 1") for table in "abc")
    assert a == b != c
    assert len(a) == 4


def test_appending_adds_only_new_rows_under_new_keys_and_keeps_one_summary_row(user):
    call(user, "generate_model_configs", "starts", "listed", [1], GRID % [1, 2, 3], None)
    user.run("DELETE FROM listed WHERE mst_key = 3")

    call(user, "generate_model_configs", "common.starts", "listed", [1], GRID % [1, 2, 4], None, "random", 5)
    user.run("INSERT INTO listed (model_id, compile_params) VALUES (1, 'lr=5')")

    rates = user.rows("SELECT mst_key, substring(compile_params FROM 'lr=(.)')::int FROM listed ORDER BY 1")
    assert rates == [(1, 1), (2, 2), (4, 4), (5, 5)]
    assert user.rows("TABLE listed_summary") == [("starts", None)]
    assert user.notices == ["the grids have only 1 configurations to add"]
    user.run("CREATE TABLE copied AS TABLE starts")
    with refused("22023", 'belongs to the architecture table "starts"'):
        call(user, "generate_model_configs", "copied", "listed", [1], GRID % [7], None)


@pytest.mark.parametrize(
    ("function", "arguments", "sqlstate", "fragment"),
    [
        ("load_model_selection_table", (None, "t", [1], [SGD], [""]), "22004", "NULL/empty input table name"),
        ("load_model_selection_table", ("starts", "", [1], [SGD], [""]), "22004", "NULL/empty output table name"),
        ("load_model_selection_table", ("starts", "t", [1, 9], [SGD], [""]), "42704", "no model_id 9"),
        ("load_model_selection_table", ("starts", "t", None, [SGD], [""]), "22004", "model_id_list"),
        ("load_model_selection_table", ("starts", "t", [1], [SGD, None], [""]), "22023", "compile_params_list"),
        ("load_model_selection_table", ("starts", "t", [1], [SGD, "loss=mse"], [""]), "22023", "no optimizer"),
        ("load_model_selection_table", ("starts", "t", [1], ["loss=Huber(a=1), optimizer=SGD"], [""]), "38000", "'a'"),
        ("load_model_selection_table", ("starts", "t", [1], [SGD], ["epoch=1"]), "22023", '"epochs"'),
        ("generate_model_configs", ("starts", "t", [1], RATES, None, "bayes"), "22023", "search_type"),
        ("generate_model_configs", ("starts", "t", [1], RATES, None, "g", 3), "22023", "num_configs"),
        ("generate_model_configs", ("starts", "t", [1], RATES, None, "r"), "22004", "num_configs"),
        ("generate_model_configs", ("starts", "t", [1], RATES, None, "r", 0), "22023", "num_configs"),
        ("generate_model_configs", ("starts", "t", [1], GRID % [*range(99), -1], None, "r", 1), "22023", "-1"),
        ("madlib_keras_fit_multiple_model", ("flowers_packed", "t", " ", 1), "22004", "NULL/empty input table name"),
        ("madlib_keras_automl", ("flowers_packed", "t", "starts", "t", [1], RATES, None), "42P07", "share a table"),
        ("madlib_keras_automl", ("flowers_packed", "t", "starts", "u", [1], RATES, None, "bohb"), "22023", "method"),
        (
            "madlib_keras_automl",
            ("flowers_packed", "t", "starts", "u", [1], GRID % [*range(99), -1], None, "hyperopt", "num_configs=1"),
            "22023",
            "-1",
        ),
    ],
)
def test_bad_arguments_are_refused_before_any_training(user, function, arguments, sqlstate, fragment):
    with refused(sqlstate, fragment):
        call(user, function, *arguments)

    assert user.notices == []


@pytest.mark.parametrize(
    ("change", "arguments", "sqlstate", "fragment"),
    [
        ("SELECT 1", (0,), "22023", "num_iterations"),
        ("SELECT 1", (2, None, 3), "22023", "metrics_compute_frequency"),
        ("SELECT 1", (1, "nowhere"), "42P01", "'nowhere' does not exist"),
        ("SELECT 1", (1, None, None, True), "42P01", "'many' does not exist"),
        ("CREATE TABLE many_info ()", (), "42P07", "many_info"),
        ("UPDATE listed SET mst_key = 1", (), "22000", "repeated mst_key"),
        ("UPDATE listed SET model_id = 9 WHERE mst_key = 2", (), "42704", "mst_key 2"),
        ("UPDATE listed SET fit_params = 'epochs=0' WHERE mst_key = 2", (), "22023", "mst_key 2"),
        ("UPDATE listed SET fit_params = 'callbacks=[TensorBoard(log_dir=\"/x\")]'", (), "42501", "superuser"),
    ],
)
def test_fit_multiple_checks_every_row_first(user, change, arguments, sqlstate, fragment):
    select(user, SGD, STILL)
    user.run(change)

    with refused(sqlstate, fragment):
        train(user, *arguments)

    assert user.notices == []


def test_on_one_segment_each_model_is_what_fit_gives_and_can_be_used(user):
    fit = "batch_size=8, shuffle=False"
    select(user, STILL, SGD, fits=[fit])

    train(user, 5, "flowers_packed", 2, output='"My Models"')
    call(user, "madlib_keras_fit", "flowers_packed", "one", "starts", 1, SGD, fit, 5, False, "flowers_packed", 2)
    call(user, "madlib_keras_evaluate", '"My Models"', "flowers_packed", "measured", False, 2)
    call(user, "madlib_keras_predict", '"My Models"', "flowers", "id", "x", "chosen", "response", False, 2)
    user.run("""SELECT madlib.import_madlib_model('selected', '"My Models"', 2)""")

    still, trained = (user.one(f'SELECT * FROM "My Models_info" WHERE mst_key = {key}') for key in (1, 2))
    summary, single = user.one('TABLE "My Models_summary"'), user.one("TABLE one_summary")
    assert (weights_of(user, '"My Models" WHERE mst_key = 2') == weights_of(user, "one")).all()
    assert all(trained[name] == single[name] for name in trained if name.startswith(("training", "validation")))
    assert (summary["model_info"], summary["metrics_iters"]) == ('"My Models_info"', [2, 4, 5])
    assert (still["training_metrics_final"], still["training_metrics"], still["metrics_type"]) == (None, None, None)
    assert user.value("SELECT loss FROM measured") == pytest.approx(trained["training_loss_final"])
    right = "SELECT avg((class_value = y)::int)::float8, bool_and(class_value = madlib.predict('selected', f)) "
    answers = user.rows(right + "FROM chosen JOIN flowers f USING (id)")
    assert answers == [(pytest.approx(trained["training_metrics_final"]), True)]
    assert sum(notice.startswith("mst_key 2: iteration") for notice in user.notices) == 5


def test_a_warm_start_continues_kept_keys_starts_new_ones_at_random_and_drops_the_rest(user):
    select(user, SGD, STILL)
    train(user)
    trained, given = weights(user, 1), weights_of(user, "starts")
    assert (weights(user, 2) == given).all()
    user.run("UPDATE listed SET mst_key = 3 WHERE mst_key = 2; GRANT SELECT ON many TO stranger")
    user.run("UPDATE listed SET compile_params = %s, fit_params = 'epochs=1' WHERE mst_key = 1", STILL)

    train(user, 1, None, None, True)

    assert user.rows("SELECT mst_key FROM many FULL JOIN many_info USING (mst_key) ORDER BY 1") == [(1,), (3,)]
    assert (weights(user, 1) == trained).all()
    assert (trained != given).any()
    assert (weights(user, 3) != given).any()
    assert user.value("SELECT warm_start AND has_table_privilege('stranger', 'many', 'SELECT') FROM many_summary")


def test_a_model_that_stops_early_or_diverges_does_not_hold_up_the_others(user):
    select(user, STILL, fits=["callbacks=[EarlyStopping(monitor='loss', patience=1)]", ""])
    id = load(user, sequential([2], dense(3)), table="linear")
    select(user, "loss=mse, optimizer=SGD(lr=1e20)", ids=[id], table="wild", architectures="linear")

    train(user, 4, None, 1)
    call(user, "madlib_keras_fit_multiple_model", "flowers_packed", "diverged", "wild", 2)

    assert user.rows("SELECT cardinality(training_loss) FROM many_info ORDER BY mst_key") == [(2,), (4,)]
    assert np.isnan(user.value("SELECT training_loss_final FROM diverged_info"))


def test_several_inputs_are_all_used_but_not_with_several_outputs(user):
    user.run("CREATE TABLE pairs AS SELECT ARRAY[x[2]] AS noise, ARRAY[x[1]] AS signal, y, y AS z FROM flowers")
    call(user, "training_preprocessor_dl", "pairs", "two_inputs", "y", "noise, signal")
    call(user, "training_preprocessor_dl", "pairs", "two_of_each", "y, z", "noise, signal")
    select(user, SGD, fits=["batch_size=8, epochs=20"])

    with refused("0A000", "Multiple dependent and independent variables not supported"):
        train(user, source="two_of_each")
    train(user, source="two_inputs")

    assert user.value("SELECT training_metrics_final FROM many_info") > 0.8


def test_automl_ranks_by_the_loss_of_its_own_call(user):
    """Training makes the loss on these validation rows worse, so the two rankings are opposite."""
    user.run("CREATE TABLE shifted AS SELECT x, chr(97 + (id + 1) % 3) AS y FROM flowers")
    call(user, "validation_preprocessor_dl", "shifted", "shifted_packed", "y", "x", "flowers_packed")
    hyperopt, grid = ("HyperOpt", "num_configs=3", 0), GRID % [0, 0.5]

    automl(user, "validated", *hyperopt, None, False, "shifted_packed", grid=grid)
    automl(user, "plain", *hyperopt, grid=grid)

    assert "lr=0)" in user.value("SELECT compile_params FROM validated_best")
    assert "lr=0.5)" in user.value("SELECT compile_params FROM plain_best")
    assert user.rows("SELECT metrics_iters FROM plain_info") == [([5],)] * 2
    assert "the grids have only 2 of the 3 configurations to try" in user.notices


def test_hyperbands_rounds_add_up_to_one_run_of_the_same_optimizer(user):
    adam = "{'loss': ['mse'], 'optimizer_params_list': [{'optimizer': ['Adam'], 'lr': [0.01, 0.1, 'log']}]}"
    tables, fit = ("flowers_packed", "many", "starts", "best"), "{'shuffle': [False]}"

    call(user, "madlib_keras_automl", *tables, [1], adam, fit, None, "R=4, eta=2", 3, None, False, None, 1)

    finalist = user.one("SELECT * FROM many_info WHERE i = 2")
    call(user, "madlib_keras_fit", "flowers_packed", "one", "starts", 1, finalist["compile_params"], "shuffle=False", 7)
    assert finalist["metrics_iters"] == [1, 2, 3, 4, 5, 6, 7]
    assert (weights(user, finalist["mst_key"]) == weights_of(user, "one")).all()


def test_a_seed_repeats_automl(user):
    for output in ("first", "second"):
        automl(user, output, None, "R=3", 0)

    results = "SELECT compile_params, training_loss FROM {}_info ORDER BY mst_key"
    assert user.rows(results.format("first")) == user.rows(results.format("second"))
    assert user.rows("SELECT automl_method, random_state FROM first_summary") == [("hyperband", "0")]
