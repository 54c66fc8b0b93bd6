"""Architecture tables, object tables and help."""

import base64
import json
import sys
from pathlib import Path

import dill
import pytest

from support.madlib import call, load
from support.sql import Background, columns, fit, refused, wait_until

# `abs(a - b).sum()` as a function, pickled by dill under each version of Python.
PICKLES = json.loads(Path(__file__).with_name("pickles.json").read_text())
SOURCE = """
def thrice_squared(y_true, y_pred):
    import tensorflow.keras.backend as K
    return 3 * K.mean(K.square(y_pred - y_true), axis=-1)
"""


@pytest.fixture
def objects(admin, user):
    namespace = {}
    exec(SOURCE, namespace)
    call(admin, "load_custom_function", "objects", dill.dumps(namespace["thrice_squared"]), "thrice", "three times mse")
    yield "objects"
    admin.run("DROP TABLE IF EXISTS madlib.objects")


def train(user, compile_params, objects):
    call(user, "madlib_keras_fit", "flowers_packed", "m", "starts", 1, compile_params, None, 1, *[None] * 6, objects)
    return user.one("SELECT * FROM m_summary")


def test_ids_count_up_and_the_table_goes_with_its_last_row(user):
    table = 'common."My Models"'

    assert [load(user, text, table=table) for text in ('{"a": 1}', "[]", "3")] == [1, 2, 3]
    call(user, "delete_keras_model", table, 3), call(user, "delete_keras_model", table, 1)
    assert load(user, "{}", table=table) == 3
    with refused("42704", "no model_id 1"):
        call(user, "delete_keras_model", table, 1)
    with refused("42703", '"model_id"'):
        load(user, "{}", table="flowers")
    call(user, "delete_keras_model", table, 2), call(user, "delete_keras_model", table, 3)

    assert user.value("SELECT to_regclass(%s)", table) is None


def test_simultaneous_loads_get_distinct_ids(server, user, admin):
    with server.connect() as other:
        user.run("BEGIN")
        load(user, "1", table="common.raced")
        second = Background(lambda: load(other, "2", table="common.raced"))
        wait_until(lambda: admin.value("SELECT pg_blocking_pids(%s)", other.pid))
        user.run("COMMIT")

        assert second.result() == 2


def test_a_custom_loss_and_a_top_k_metric_train_and_evaluate(user, admin, objects):
    call(admin, "load_top_k_accuracy_function", objects, 3)

    summary = train(user, "loss='Thrice', optimizer=SGD, metrics=['top_3_accuracy', 'mse']", objects)
    call(user, "madlib_keras_evaluate", "m", "flowers_packed", "measured")

    loss, metric, names, _ = user.rows("SELECT * FROM measured")[0]
    assert [name for name, _ in columns(user, "madlib.objects")] == ["id", "name", "description", "object"]
    assert (summary["object_table"], metric, names) == ("madlib.objects", 1, ["top_3_accuracy", "mse"])
    assert loss == pytest.approx(summary["training_loss_final"])
    assert loss == pytest.approx(3 * float(user.notices[-1].rpartition(" ")[2]), rel=1e-4)


def test_custom_functions_work_in_fit(user, objects):
    named = {"compile_params": "loss=thrice, metrics=[thrice, mse]", "options": {"object_table": objects, "epochs": 2}}

    metrics = fit(user, "custom", "(SELECT x[1] AS a, x[2] AS b FROM flowers)", "b", **named)["metrics"]

    assert metrics["thrice"] == pytest.approx(3 * metrics["mse"])


def test_an_object_table_that_no_name_needs_is_ignored(user, objects):
    assert train(user, "loss=mse, optimizer=SGD", objects)["loss_type"] == "mse"


def test_only_a_superuser_changes_an_object_table(user, admin, objects):
    for function, *arguments in [
        ("load_custom_function", objects, b"x", "mine"),
        ("load_top_k_accuracy_function", objects, 2),
        ("delete_custom_function", objects, 1),
    ]:
        with refused("42501", "superuser"):
            call(user, function, *arguments)
    call(admin, "load_top_k_accuracy_function", objects, 2)
    call(admin, "delete_custom_function", objects, 1)
    call(admin, "delete_custom_function", objects, "top_2_accuracy")

    assert admin.value("SELECT to_regclass('madlib.objects')") is None


@pytest.mark.parametrize(
    "change", ["ALTER TABLE madlib.objects OWNER TO analyst", "GRANT UPDATE (object) ON madlib.objects TO stranger"]
)
def test_a_table_that_an_ordinary_role_could_fill_is_never_unpickled(user, admin, objects, change):
    admin.run(change)

    with refused("42501", "cannot be trusted"):
        train(user, "loss=thrice, optimizer=SGD", objects)


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "fragment"),
    [
        (("load_custom_function", "objects", b"junk", "junk"), "22000", "could not be unpickled"),
        (("load_custom_function", "objects", dill.dumps(3), "three"), "22000", "holds a int"),
        (("load_custom_function", "objects", dill.dumps(max), "thrice"), "42710", "already exists"),
        (("load_custom_function", "objects", None, "none"), "22004", "object"),
        (("load_custom_function", "objects", b"x", None), "22004", "name"),
        (("load_top_k_accuracy_function", "madlib.objects", 2), "22023", "has a schema"),
        (("load_top_k_accuracy_function", "objects", 0), "22023", '"k"'),
        (("delete_custom_function", "objects", 7), "42704", "7"),
        (("delete_custom_function", "objects", "absent"), "42704", "absent"),
    ],
)
def test_bad_custom_functions_are_refused(admin, objects, arguments, sqlstate, fragment):
    with refused(sqlstate, fragment):
        call(admin, *arguments)


@pytest.mark.parametrize("version", [version for version in PICKLES if not sys.version.startswith(f"{version}.")])
def test_a_pickle_from_another_python_says_so(user, admin, objects, version):
    admin.run("UPDATE madlib.objects SET object = %s", base64.b64decode(PICKLES[version]))

    with refused("0A000", "another version of Python"):
        train(user, "loss=thrice, optimizer=SGD", objects)


def test_madlibs_own_top_k_rows_work_whatever_python_pickled_them(user, admin, objects):
    old = "UPDATE madlib.objects SET object = %s, name = 'top_3_accuracy', description = 'returns top_3_accuracy'"
    admin.run(old, base64.b64decode(PICKLES["2.7"]))

    assert train(user, "loss=mse, optimizer=SGD, metrics=[top_3_accuracy]", objects)["training_metrics"] == [1]


def test_a_selection_finds_custom_functions_through_its_summary(user, objects):
    compiles = [f"loss={loss}, optimizer=SGD(lr=0)" for loss in ("mse", "thrice")]

    with refused("22023", 'unknown loss "thrice"'):
        call(user, "load_model_selection_table", "starts", "listed", [1], compiles, [""])
    call(user, "load_model_selection_table", "starts", "listed", [1], compiles, [""], objects)
    call(user, "madlib_keras_fit_multiple_model", "flowers_packed", "m", "listed", 1, False)
    call(user, "madlib_keras_evaluate", "m", "flowers_packed", "measured", False, 2)

    (plain,), (thrice,) = user.rows("SELECT training_loss_final FROM m_info ORDER BY mst_key")
    assert thrice == pytest.approx(3 * plain) == user.value("SELECT loss FROM measured")


def test_help_names_every_argument_of_its_function(user):
    functions = user.rows(
        """SELECT proname, max(proargnames) FILTER (WHERE pronargs > 1) FROM pg_proc
           WHERE pronamespace = 'madlib'::regnamespace GROUP BY 1 HAVING bool_or(proargnames = '{message}')"""
    )

    assert len(functions) == 17
    for name, arguments in functions:
        overview, empty, usage, question, other = user.rows(
            f"SELECT madlib.{name}(), madlib.{name}(''), madlib.{name}('usage'), madlib.{name}('?'), madlib.{name}('x')"
        )[0]
        assert overview == empty != usage == question
        assert "('usage')" in overview
        assert "('usage')" in other
        assert [argument for argument in arguments if argument not in usage] == []


def test_version(user):
    assert user.value("SELECT madlib.version()").startswith("MADlib version: 2.1.0,")
