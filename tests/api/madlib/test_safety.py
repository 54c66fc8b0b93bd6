"""MADlib's functions under a publication, beside users' own rows, and under any session setting."""

import numpy as np
import pytest

from support.madlib import SGD, call, load, unpacked, weights_of
from support.sql import Background, refused, wait_until

GRID = "{'loss': ['mse'], 'optimizer_params_list': [{'optimizer': ['SGD'], 'lr': [%s]}]}"


@pytest.fixture
def published(admin, user):
    admin.run("CREATE PUBLICATION of_madlib_tables FOR ALL TABLES")
    yield "of_madlib_tables"
    admin.run("DROP PUBLICATION of_madlib_tables")


def train(user, *, warm):
    call(user, "madlib_keras_fit", "flowers_packed", "m", "starts", 1, SGD, None, 1, False, None, None, warm)


def train_several(user, *, warm):
    call(user, "madlib_keras_fit_multiple_model", "flowers_packed", "m", "listed", 1, False, None, None, warm)


def test_a_warm_start_of_a_published_model_keeps_added_columns_grants_and_views(user, published):
    train(user, warm=False)
    user.run(
        """ALTER TABLE m ADD remark text DEFAULT 'mine'; ALTER TABLE m ALTER remark DROP DEFAULT;
           GRANT SELECT ON m_summary TO PUBLIC; CREATE VIEW losses AS SELECT training_loss_final FROM m_summary"""
    )
    weights, loss = weights_of(user, "m"), user.value("TABLE losses")

    train(user, warm=True)

    assert not np.array_equal(weights_of(user, "m"), weights)
    assert user.value("SELECT remark FROM m") == "mine"
    assert user.value("TABLE losses") < loss
    assert user.value("SELECT has_table_privilege('public', 'm_summary', 'SELECT')")


def test_published_selections_and_their_models_can_go_on(user, admin, published):
    call(admin, "load_top_k_accuracy_function", "published_objects", 2)
    call(user, "generate_model_configs", "starts", "listed", [1], GRID % 0.1, "{}")
    train_several(user, warm=False)
    user.run("CREATE VIEW keys AS SELECT mst_key FROM m_info ORDER BY 1")

    call(
        user,
        "generate_model_configs",
        "starts",
        "listed",
        [1],
        GRID % 0.2,
        "{}",
        "grid",
        None,
        None,
        "published_objects",
    )
    train_several(user, warm=True)
    call(admin, "delete_custom_function", "published_objects", 1)

    assert user.rows("TABLE keys") == user.rows("SELECT mst_key FROM m ORDER BY 1") == [(1,), (2,)]
    assert user.value("SELECT object_table FROM m_summary") == "madlib.published_objects"


def test_a_row_leaves_a_published_table_with_no_key_only_if_subscribers_can_follow(user, admin, published):
    user.run("CREATE TABLE keyless AS TABLE starts")
    load(user, "2", table="keyless"), load(user, "3", table="keyless")

    call(user, "delete_keras_model", "keyless", 2)
    admin.run(f"ALTER PUBLICATION {published} SET (publish = 'insert, update, delete')")
    with refused("55000", "replica identity"):
        call(user, "delete_keras_model", "keyless", 3)

    assert user.rows("SELECT model_id FROM keyless ORDER BY 1") == [(1,), (3,)]
    assert weights_of(user, "keyless WHERE model_id = 1").tolist() == weights_of(user, "starts").tolist()


@pytest.mark.parametrize("companion", ["m_info", "m_summary"])
def test_a_warm_start_spares_a_table_that_only_has_a_companions_name(user, companion):
    call(user, "load_model_selection_table", "starts", "listed", [1], [SGD], [""])
    train_several(user, warm=False)
    user.run(f"DROP TABLE {companion}; CREATE TABLE {companion} AS SELECT 7 AS mine")

    with refused("42703", companion):
        train_several(user, warm=True)

    assert user.rows(f"TABLE {companion}") == [(7,)]


def test_the_last_visible_architecture_takes_no_hidden_one_with_it(user, admin):
    load(user, "1"), load(user, "2")
    user.run(
        """ALTER TABLE architectures ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
           CREATE POLICY first_only ON architectures USING (model_id = 1)"""
    )

    call(user, "delete_keras_model", "architectures", 1)

    assert admin.value("SELECT model_id FROM architectures") == 2


def test_the_last_architecture_takes_none_with_it_that_is_being_inserted(server, user, admin):
    load(user, "1")
    with server.connect() as other:
        other.run(f"BEGIN; INSERT INTO {user.value('SELECT current_schema')}.architectures VALUES (2, '2')")
        deleting = Background(lambda: call(user, "delete_keras_model", "architectures", 1))
        wait_until(lambda: admin.value("SELECT pg_blocking_pids(%s)", user.pid))
        other.run("COMMIT")
        deleting.result()

    assert user.value("SELECT model_id FROM architectures") == 2


def test_no_session_setting_changes_a_result(user, admin):
    call(admin, "load_top_k_accuracy_function", "setting_objects", 2)
    user.run("CREATE TABLE days AS SELECT id, x, date '2020-03-04' + id % 3 AS y FROM flowers")
    settings = {
        "extra_float_digits": -14,
        "DateStyle": "SQL, DMY",
        "quote_all_identifiers": "on",
        "bytea_output": "escape",
    }
    compile, constant = "loss=mse, optimizer=SGD, metrics=[top_2_accuracy]", 1.2345678

    def results(name, settings):
        for setting, value in settings.items():
            user.run("SELECT set_config(%s, %s, false)", setting, str(value))
        try:
            call(user, "training_preprocessor_dl", "days", f"{name}_shuffled", "y", "x", None, constant)
            call(user, "validation_preprocessor_dl", "days", f"{name}_packed", "y", "x", f"{name}_shuffled")
            arguments = "starts", 1, compile, "shuffle=False", 1, *[None] * 6, "setting_objects"
            call(user, "madlib_keras_fit", f"{name}_packed", name, *arguments)
            call(user, "madlib_keras_evaluate", name, f"{name}_packed", f"{name}_measured")
            call(user, "madlib_keras_predict", name, "days", "id", "x", f"{name}_scores", 0.3456)
            arguments = "days", "id", "x", f"{name}_brought", 0.3456, None, None, constant
            call(user, "madlib_keras_predict_byom", "starts", 1, *arguments)
        finally:
            user.run("; ".join(f"RESET {setting}" for setting in settings) or "SELECT")
        return [
            unpacked(user, f"{name}_packed", "x").tolist(),
            weights_of(user, name).tolist(),
            user.rows(f"SELECT y_class_values, normalizing_const, object_table, training_loss FROM {name}_summary"),
            user.rows(f"TABLE {name}_measured"),
            *(user.rows(f"TABLE {name}_{table} ORDER BY id, rank") for table in ("scores", "brought")),
        ]

    try:
        assert results("odd", settings) == results("plain", {})
    finally:
        admin.run("DROP TABLE madlib.setting_objects")


@pytest.mark.parametrize("type", ["citext", "text COLLATE caseless"])
def test_labels_that_postgresql_holds_equal_are_one_class(user, admin, type):
    admin.run("CREATE EXTENSION IF NOT EXISTS citext")
    citext = admin.value("SELECT extnamespace::regnamespace || '.citext' FROM pg_extension WHERE extname = 'citext'")
    user.run(
        f"""CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
            CREATE TABLE said (x int, y {type.replace("citext", citext)}); CREATE TABLE shouted (LIKE said);
            INSERT INTO said VALUES (1, 'yes'), (2, 'no'), (3, 'Yes'), (4, NULL);
            INSERT INTO shouted VALUES (1, 'YES'), (2, 'NO'), (3, 'yes')"""
    )

    call(user, "training_preprocessor_dl", "said", "packed", "y", "x")
    call(user, "validation_preprocessor_dl", "shouted", "held", "y", "x", "packed")

    assert user.value("SELECT y_class_values::text[] FROM packed_summary") == [None, "Yes", "no"]
    assert unpacked(user, "packed", "y", np.int16).sum(axis=0).tolist() == [1, 2, 1]
    assert unpacked(user, "held", "y", np.int16).argmax(axis=1).tolist() == [1, 2, 1]
