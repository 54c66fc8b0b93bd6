"""`predict_rows`."""

import contextlib

import psycopg2
import pytest

from support.sql import fit, predict_table, refused, wait_until

ROWS = "SELECT * FROM madlib.predict_rows(%s, %s)"
KEYS = "SELECT array_agg(key) FROM madlib.predict_rows('dear', %s, %s)"
FEATURES = "size, place, noise, colour"
MANY = f"(SELECT id + 1500 * copy AS id, {FEATURES} FROM houses, generate_series(0, 29) copy ORDER BY 1)"


def by_table(client, model, columns, source="houses"):
    predict_table(client, model, source, "pg_temp.expected", ["id"])
    rows = client.rows(f"SELECT id::text, {columns} FROM expected ORDER BY expected.id")
    client.run("DROP TABLE expected")
    return [pytest.approx(row, abs=1e-5) for row in rows]


def test_two_classes_get_the_columns_of_predict_table_at_any_threshold(analyst, fit_houses):
    fit_houses("dear rows", "dear", epochs=2, threshold=0.3)

    expected = by_table(analyst, "dear rows", "prediction::text, NULL, confidence, probability")

    assert analyst.rows(ROWS, "dear rows", "houses") == expected


def test_a_regression_gives_its_value_also_as_the_prediction(analyst, price):
    rows = analyst.rows(ROWS, price, "houses")

    assert [(key, *others) for key, _, *others in rows] == by_table(analyst, price, "prediction, NULL, NULL")
    assert all(float(text) == value for _, text, value, *_ in rows)


def test_classes_that_are_numbers_also_give_the_expected_value(analyst, houses):
    graded = "(SELECT *, 10 * ceil(size)::int AS grade FROM houses)"
    named = {"features": ["size"], "task": "classification", "architecture": "[8]", "options": {"epochs": 2}}
    fit(analyst, "grade rows", graded, "grade", **named)

    rows = analyst.rows(ROWS, "grade rows", "houses")

    assert [(a, b, *c) for a, b, _, *c in rows] == by_table(analyst, "grade rows", "prediction::text, confidence, NULL")
    value = analyst.value("SELECT madlib.predict_value('grade rows', h) FROM houses h WHERE id = 700")
    assert rows[699][2] == pytest.approx(value, abs=1e-4)


def test_many_batches_keep_their_order_and_may_come_from_another_call(analyst, dear):
    nested = f"(SELECT m.* FROM {MANY} m JOIN madlib.predict_rows('dear', $q${MANY}$q$) ON key::int = id ORDER BY id)"

    rows = analyst.rows(ROWS, dear, MANY)

    assert [int(key) for key, *_ in rows] == list(range(1, 45001))
    assert [row[4] for row in rows] == pytest.approx([row[4] for row in rows[:1500]] * 30, abs=1e-5)
    assert analyst.rows(ROWS, dear, nested) == rows


def test_the_key_is_a_column_else_what_identifies_the_rows_else_their_number(analyst, dear):
    analyst.run(f"""CREATE TEMP TABLE flats AS
        SELECT id % 2 AS floor, 'a b' AS door, {FEATURES} FROM houses WHERE id < 3;
        ALTER TABLE flats ADD PRIMARY KEY (floor, door)""")
    odd = ['"{a, b}"', "back\\slash\n", "", "NULL", "größe", None]
    named = analyst.value(
        "SELECT format('(SELECT *, unnest(%%L::text[]) AS \"Name\" FROM houses WHERE id = 1)', %s)", odd
    )

    assert analyst.value(KEYS, "flats", None) == ['(1,"a b")', '(0,"a b")']
    assert analyst.value(KEYS, "(SELECT * FROM houses WHERE id IN (7, 9))", None) == ["7", "9"]
    assert analyst.value(KEYS, "(TABLE flats)", None) == ["1", "2"]
    assert analyst.value(KEYS, named, "name") == odd
    assert analyst.value(KEYS, "flats", "place") == analyst.value("SELECT array_agg(place) FROM flats")
    assert analyst.value(KEYS, "(SELECT * FROM houses WHERE false)", None) is None


def test_it_needs_only_the_right_to_score_and_writes_nothing(analyst, stranger, dear):
    rows = """(SELECT g AS id, g / 9000.0 AS size, 'sea' AS place, 0 AS noise, NULL AS colour
        FROM generate_series(1, 30000) g)"""
    with refused("42501", "permission denied for model"):
        stranger.run(ROWS, dear, rows)
    analyst.run("SELECT madlib.grant_model(%s, 'stranger')", dear)
    stranger.run("BEGIN READ ONLY")
    try:
        scored = stranger.rows(ROWS, dear, rows)
        assert stranger.value("SELECT txid_current_if_assigned()") is None
    finally:
        stranger.run("ROLLBACK")
        analyst.run("SELECT madlib.revoke_model(%s, 'stranger')", dear)

    assert scored == analyst.rows(ROWS, dear, rows)
    with refused("42501", "permission denied for model"):
        stranger.run(ROWS, dear, rows)


def test_the_source_has_the_snapshot_of_the_query(analyst, dear):
    analyst.run("CREATE TEMP TABLE sold AS SELECT * FROM houses WHERE id <= 5")

    assert analyst.rows("""WITH gone AS (DELETE FROM sold RETURNING id)
        SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM madlib.predict_rows('dear', 'sold'))""") == [(5, 5)]


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "message"),
    [
        ((None, "houses", None), "22004", '"model" must not be NULL'),
        (("dear", None, None), "22004", '"source" must not be NULL'),
        (("dear@9", "houses", None), "42704", "no version 9"),
        (("dear", "houses", "idd"), "42703", '"idd" does not exist'),
        (("dear", "(SELECT id, size FROM houses)", None), "42703", "The model needs it"),
        (("dear", f"(SELECT 1 / (id - 40000) AS id, {FEATURES} FROM {MANY} m)", None), "22012", "division by zero"),
    ],
)
def test_bad_input_is_one_error(analyst, dear, arguments, sqlstate, message):
    with refused(sqlstate, message, hint=sqlstate != "22012"):
        analyst.run("SELECT * FROM madlib.predict_rows(%s, %s, %s)", *arguments)


def test_a_connection_with_a_short_timeout_gets_warm(server, analyst, dear):
    one = "(SELECT * FROM houses WHERE id = 1)"
    with server.connect() as client:
        client.run("SET statement_timeout = '100ms'")

        def score():
            with contextlib.suppress(psycopg2.errors.QueryCanceled):
                return client.rows(ROWS, dear, one)

        assert wait_until(score, 60) == analyst.rows(ROWS, dear, one)
        with refused("57014", "statement timeout", hint=False):
            client.run(ROWS, dear, "(SELECT h.* FROM houses h, houses)")
        assert wait_until(score, 60) == analyst.rows(ROWS, dear, one)
