import pytest

from support.sql import Background, columns, fit, predict_table, refused, wait_until


def test_two_classes_get_the_key_the_class_and_both_probabilities(analyst, churn):
    assert predict_table(analyst, churn, "customers", "two") == 1000

    assert columns(analyst, "two") == [
        ("id", "integer"),
        ("prediction", "boolean"),
        ("confidence", "double precision"),
        ("probability", "double precision"),
        ("model_version", "integer"),
    ]
    assert (
        analyst.value(
            """SELECT count(*) FROM two JOIN customers c USING (id)
           WHERE prediction::text = madlib.predict('churn', c) AND model_version = 1
             AND abs(probability - madlib.predict_proba('churn', c, true)) < 1e-5
             AND abs(confidence - madlib.predict_proba('churn', c, prediction)) < 1e-5"""
        )
        == 1000
    )


def test_scores_stay_with_their_rows_across_many_chunks_of_a_volatile_source(analyst, customers):
    fit(analyst, "thirds", "(SELECT age, chr(97 + age / 25) AS y FROM customers)", "y", options={"epochs": 20})
    source = "(SELECT 10 + 25 * floor(random() * 3)::int AS age FROM generate_series(1, 80000))"

    assert predict_table(analyst, "thirds", source, "many") == 80000

    assert [name for name, _ in columns(analyst, "many")] == ["age", "prediction", "confidence", "model_version"]
    assert analyst.rows("SELECT DISTINCT age, prediction FROM many ORDER BY 1") == [(10, "a"), (35, "b"), (60, "c")]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("type", ["smallint", "numeric(7, 0)", "real", "money"])
def test_a_regression_is_not_rounded(analyst, customers, type):
    name = f"typed_{type[:4]}"
    fit(analyst, name, f"(SELECT age, (age * 480)::{type} AS y FROM customers)", "y", options={"epochs": 10})

    predict_table(analyst, name, "(SELECT unnest(ARRAY[40, 1000]) AS age)", name)

    assert columns(analyst, name)[1] == ("prediction", "numeric" if "numeric" in type else "double precision")
    low, high = analyst.rows(f"SELECT prediction::float8, madlib.predict_value('{name}', t) FROM {name} t ORDER BY age")
    assert low[0] == pytest.approx(19200, rel=0.05)
    assert low[0] == pytest.approx(low[1], rel=1e-6)
    assert high[0] > 32767


@pytest.mark.parametrize("type", ["integer", "numeric(9,0)"])
def test_an_existing_column_that_would_round_is_refused(analyst, worth, type):
    analyst.run(f"DROP TABLE IF EXISTS rounding; CREATE TABLE rounding (id int, prediction {type})")

    with refused("42804", 'ALTER TABLE rounding ALTER "prediction" TYPE float8'):
        predict_table(analyst, worth, "customers", "rounding", if_exists="append")


def test_an_empty_source_makes_an_empty_table(analyst, worth):
    assert predict_table(analyst, worth, "(SELECT * FROM customers LIMIT 0)", "none", ["ID", "plan"]) == 0
    assert [name for name, _ in columns(analyst, "none")] == ["id", "plan", "prediction", "model_version"]


def test_nightly_scoring_keeps_the_table_and_what_depends_on_it(analyst, stranger, churn):
    predict_table(analyst, churn, "customers", "nightly", if_exists="replace")
    analyst.run(
        """ALTER TABLE nightly ADD PRIMARY KEY (id), ADD scored_at timestamptz DEFAULT now();
           CREATE VIEW at_risk AS SELECT id FROM nightly WHERE prediction;
           GRANT USAGE ON SCHEMA analyst TO stranger; GRANT SELECT ON nightly TO stranger"""
    )

    predict_table(analyst, churn, "(SELECT * FROM customers WHERE id <= 10)", "nightly", ["id"], if_exists="replace")
    predict_table(analyst, churn, "(SELECT * FROM customers WHERE id > 995)", "nightly", ["id"], if_exists="append")

    assert stranger.value("SELECT count(scored_at) FROM analyst.nightly") == 15
    assert 0 < analyst.value("SELECT count(*) FROM at_risk") < 15


def test_replacing_blocks_no_reader_and_a_second_run_waits_its_turn(server, analyst, admin, churn):
    predict_table(analyst, churn, "customers", "busy")
    with server.connect() as first, server.connect() as second:
        first.run("BEGIN")
        predict_table(first, churn, "(SELECT * FROM customers LIMIT 5)", "busy", ["id"], if_exists="replace")
        assert analyst.value("SET LOCAL lock_timeout = '5s'; SELECT count(*) FROM busy") == 1000
        source = "(SELECT * FROM customers LIMIT 7)"
        waiting = Background(lambda: predict_table(second, churn, source, "busy", ["id"], if_exists="replace"))
        wait_until(lambda: admin.value("SELECT pg_blocking_pids(%s)", second.pid))
        first.run("COMMIT")
        waiting.result()

    assert analyst.value("SELECT count(*) FROM busy") == 7


@pytest.mark.parametrize(
    ("source", "output", "arguments", "sqlstate", "fragment"),
    [
        ("customers", "kept", {}, "42P07", "if_exists"),
        ("customers", "customers", {"if_exists": "replace"}, "42809", "it is the source"),
        ("customers", "kept", {"if_exists": "overwrite"}, "22023", "replace"),
        ("customers", "kept", {"if_exists": "replace", "keep": ["plan"]}, "42703", 'no column "plan"'),
        ("customers", "a b; c", {}, "42602", "invalid table name"),
        ("(SELECT *, 1 AS prediction FROM customers)", "new", {"keep": ["prediction"]}, "42701", "cannot be kept"),
        ("(SELECT id, age, plan FROM customers)", "kept", {"if_exists": "replace", "keep": ["id"]}, "42703", '"spend"'),
        ("(SELECT id, now() AS age, plan, spend FROM customers)", "new", {}, "42804", "cannot be read as a number"),
    ],
)
def test_a_refused_call_loses_nothing(analyst, churn, source, output, arguments, sqlstate, fragment):
    predict_table(analyst, churn, "customers", "kept", if_exists="replace")

    with refused(sqlstate, fragment):
        predict_table(analyst, churn, source, output, **arguments)

    assert analyst.rows("SELECT (SELECT count(*) FROM kept), count(*), to_regclass('new') FROM customers") == [
        (1000, 1000, None)
    ]


def test_a_bad_row_far_into_the_source_undoes_the_whole_run(analyst, customers):
    pairs = "(SELECT ARRAY[age, spend] AS x, churned FROM customers)"
    fit(analyst, "pairs", pairs, "churned", architecture="[8]", options={"epochs": 1})
    source = (
        "(SELECT g, array_fill(g, ARRAY[CASE WHEN g <= {} THEN 2 ELSE 3 END]) AS x FROM generate_series(1, 30000) g)"
    )
    predict_table(analyst, "pairs", source.format(30000), "pairs", ["g"])

    for good in (8192, 29999):
        with refused("2202E", 'column "x"'):
            predict_table(analyst, "pairs", source.format(good), "pairs", ["g"], if_exists="replace")

    assert analyst.value("SELECT count(*) FROM pairs") == 30000
