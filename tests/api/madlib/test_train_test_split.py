"""`train_test_split`."""

import pytest

from support.madlib import call
from support.sql import columns, refused


def split(user, *arguments):
    call(user, "train_test_split", *arguments)


def ids(user, table):
    return [id for (id,) in user.rows(f"SELECT id FROM {table} ORDER BY id")]


def test_two_tables_hold_every_row_once_and_unchanged(user):
    user.run(
        """CREATE TABLE odd AS SELECT id, (id || '.5')::numeric(9, 2) AS place, json_build_array(id) AS "a, b",
           0 AS split FROM flowers"""
    )

    split(user, "odd", '"My parts"', 0.8, None, None, None, False, True)

    train, test = '"My parts_train"', '"My parts_test"'
    assert (len(ids(user, train)), len(ids(user, test))) == (72, 18)
    assert columns(user, train) == columns(user, test) == columns(user, "odd")
    assert user.rows(f"TABLE {train} UNION ALL TABLE {test} ORDER BY id") == user.rows("TABLE odd ORDER BY id")
    assert user.value("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema") == 3


def test_one_table_marks_its_rows_and_follows_setseed(user):
    for output, seed in [("once", 0.5), ("again", 0.5), ("other", 0.6)]:
        user.run("SELECT setseed(%s)", seed)
        split(user, "flowers", output, 0.5, 0.2)

    assert columns(user, "once") == [*columns(user, "flowers"), ("split", "integer")]
    assert user.rows("SELECT split, count(DISTINCT id) FROM once GROUP BY 1 ORDER BY 1") == [(0, 18), (1, 45)]
    assert ids(user, "once WHERE split = 0") == ids(user, "again WHERE split = 0") != ids(user, "other WHERE split = 0")


@pytest.mark.parametrize("targets", ["id", "ID, y", "*", None])
def test_each_stratum_is_divided_by_itself_and_null_is_one(user, targets):
    user.run("CREATE VIEW kinds AS SELECT id, nullif(y, 'a') AS y FROM flowers WHERE id <= 30 OR y = 'c'")

    split(user, "kinds", "parts", 0.7, None, "y", targets)

    assert [name for name, _ in columns(user, "parts")] == ["y", "id", "split"]
    assert user.rows("SELECT y, sum(split), count(*) FROM parts GROUP BY 1 ORDER BY 1") == [
        ("b", 7, 10),
        ("c", 21, 30),
        (None, 7, 10),
    ]


@pytest.mark.parametrize("grouping", [None, "y"])
def test_replacement_draws_rows_again(user, grouping):
    split(user, "flowers", "pg_temp.drawn", 0.9, 0.6, grouping, "id, y", True, True)

    train, test = ids(user, "drawn_train"), ids(user, "drawn_test")
    strata = user.rows("SELECT count(*) FROM drawn_train JOIN flowers USING (id, y) GROUP BY y")
    user.run("DROP TABLE drawn_train, drawn_test")
    assert (len(train), len(test)) == (81, 54)
    assert 35 < len(set(train)) < 81
    assert strata == [(27,)] * 3 or not grouping


def test_a_source_that_changes_is_read_once(user):
    user.run("CREATE SEQUENCE ticks; CREATE VIEW ticking AS SELECT nextval('ticks') AS id FROM flowers")

    split(user, "ticking", "parts", 0.5, None, None, None, False, True)

    drawn = sorted(ids(user, "parts_train") + ids(user, "parts_test"))
    assert drawn == list(range(drawn[0], drawn[0] + 90))


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "fragment"),
    [
        (("absent", "parts", 0.5), "42P01", "does not exist"),
        (("flowers", None, 0.5), "22004", "NULL/empty output table name"),
        (("flowers", "taken_train", 0.5), "42P07", "already exists"),
        (("flowers", "taken", 0.5, None, None, None, False, True), "42P07", "taken_train"),
        (("flowers", "parts", None), "22023", "train_proportion"),
        (("flowers", "parts", 1), "22023", "train_proportion"),
        (("flowers", "parts", "NaN"), "22023", "train_proportion"),
        (("flowers", "parts", 0.5, 0), "22023", "test_proportion"),
        (("flowers", "parts", 0.7, 0.4), "22023", "more than 1"),
        (("flowers", "parts", 0.5, None, "colour"), "42703", '"colour"'),
        (("flowers", "parts", 0.5, None, None, "id, x + 1"), "42703", '"x + 1"'),
        (("taken_train", "parts", 0.5), "42701", '"split"'),
    ],
)
def test_bad_arguments_are_refused_and_change_no_table(user, arguments, sqlstate, fragment):
    user.run("CREATE TABLE taken_train AS SELECT 7 AS split")

    with refused(sqlstate, fragment):
        split(user, *arguments)

    assert user.rows("SELECT tablename FROM pg_tables WHERE schemaname = current_schema") == [("taken_train",)]
    assert user.rows("TABLE taken_train") == [(7,)]
