"""A regression of the default model: its floor, its quantiles and its trend."""

import re

import pytest

from support.sql import columns, evaluate, fit, predict_table, refused

# The noise of `spend` grows with it. `level` rises by 1 a day, and its first 600 days are known.
TABLES = """
    SELECT setseed(0.4);
    CREATE TABLE amounts_all AS
    SELECT id, x, z, exp(3 * x + 2 * z + random()) AS spend
    FROM (SELECT id, random() AS x, random() AS z FROM generate_series(1, 5000) id) drawn;
    CREATE VIEW amounts_new AS SELECT * FROM amounts_all WHERE id > 1500;
    CREATE TABLE amounts_days AS
    SELECT i, date '2023-01-01' + i AS day, 100 + i + 10 * random() AS level FROM generate_series(1, 800) i
"""


@pytest.fixture(scope="module", autouse=True)
def tables(analyst):
    analyst.run(TABLES)


@pytest.fixture(scope="module")
def scored(analyst, tables):
    fit(analyst, "amounts", "(SELECT * FROM amounts_all WHERE id <= 1500)", "spend", options={"epochs": 25})
    predict_table(analyst, "amounts", "amounts_new", "amounts_scored", quantiles=[0.05, 0.5, 0.95, 0.999])
    return "amounts_scored"


def test_an_amount_is_never_negative_and_adds_up(analyst, scored):
    lowest, ratio = analyst.rows(
        f"SELECT min(least(prediction, quantile_05)), sum(prediction) / sum(spend) FROM {scored}"
    )[0]

    assert lowest >= 0
    assert ratio == pytest.approx(1, abs=0.03)
    assert analyst.value("""SELECT madlib.predict_value('amounts', '{"x": -9, "z": -9}')""") >= 0


def test_an_interval_covers_the_low_and_the_high_predictions_alike(analyst, scored):
    halves = analyst.rows(
        f"""SELECT avg((spend BETWEEN quantile_05 AND quantile_95)::int)::float8, avg(quantile_95 - quantile_05)
            FROM (SELECT *, ntile(2) OVER (ORDER BY prediction) AS half FROM {scored}) halved
            GROUP BY half ORDER BY half"""
    )

    assert [covered for covered, _ in halves] == pytest.approx([0.9, 0.9], abs=0.03)
    assert halves[1][1] > 3 * halves[0][1]


def test_a_row_and_a_table_get_the_same_quantiles(analyst, scored):
    names = [name for name, _ in columns(analyst, scored) if name.startswith("quantile")]
    pairs = analyst.rows(f"SELECT madlib.predict_quantile('amounts', s, 0.95), quantile_95 FROM {scored} s LIMIT 5")

    assert names == ["quantile_05", "quantile_50", "quantile_95", "quantile_999"]
    assert [own for own, _ in pairs] == pytest.approx([own for _, own in pairs], rel=1e-4)


def test_quantiles_that_cannot_be_written_are_refused(analyst, scored, churn):
    for shares in ([0], [1.0], ["a"], [[0.5]], True):
        with refused("22023", "quantiles"):
            predict_table(analyst, "amounts", "amounts_new", "amounts_refused", quantiles=shares)
    with refused("42703", "quantile_25"):
        predict_table(analyst, "amounts", "amounts_new", scored, quantiles=[0.25], if_exists="append")
    with refused("42809", "classification"):
        predict_table(analyst, churn, "customers", "amounts_refused", quantiles=[0.5])


def test_a_warm_start_refuses_negative_values_that_it_could_not_predict(analyst, scored):
    with refused("22000", "negative values"):
        fit(
            analyst,
            "amounts",
            "(SELECT id, x, z, spend - 50 AS spend FROM amounts_new)",
            "spend",
            options={"warm_start": True},
        )


def test_a_plain_trend_is_learned_from_all_rows_and_continued(analyst):
    result = fit(
        analyst,
        "amounts_trend",
        "(SELECT day, level FROM amounts_days WHERE i <= 600)",
        "level",
        options={"epochs": 20},
    )

    later = evaluate(analyst, "amounts_trend", "(SELECT * FROM amounts_days WHERE i > 600)")["rmse"]

    assert result["training_rows"] == 600
    assert max(later, result["metrics"]["rmse"]) < 6
    predict_table(analyst, "amounts_trend", "amounts_days", "amounts_ranges", quantiles=[0.05, 0.95])
    covered = "SELECT avg((level BETWEEN quantile_05 AND quantile_95)::int)::float8 FROM amounts_ranges WHERE i <= 500"
    assert analyst.value(covered) == pytest.approx(0.9, abs=0.06)


# 300 patients with 12 visits each are known, and 1,200 are new. A patient's own level is most of the variance.
VISITS = """
    SELECT setseed(0.2);
    CREATE TABLE amounts_visits AS
    WITH patients AS (
        SELECT p, 20 + 60 * random() AS age, 150 + 40 * random() AS height, 6 * random() AS own
        FROM generate_series(1, 1500) p)
    SELECT p, p::text AS patient_id, age, height, dose, day, p <= 300 AND visit <= 12 AS trains,
           dose + own + 2 * (random() + random()) AS steady,
           dose + own + 2 * (random() + random()) + (day - date '2020-01-01') / 200.0 AS rising
    FROM (SELECT *, 3 * random() AS dose, date '2020-01-01' + (1000 * random())::int AS day
          FROM patients, generate_series(1, CASE WHEN p <= 300 THEN 24 ELSE 2 END) visit) drawn
"""


@pytest.fixture(scope="module")
def visits(analyst):
    analyst.run(VISITS)


@pytest.mark.parametrize(
    ("features", "target"),
    [
        pytest.param("age, height, dose", "steady", id="folds of patients"),
        pytest.param("dose", "steady", id="folds of rows", marks=pytest.mark.slow),
        pytest.param("age, height, dose, day", "rising", id="with a time", marks=pytest.mark.slow),
    ],
)
def test_an_interval_covers_known_and_new_entities_alike_and_survives_an_export(analyst, visits, features, target):
    source = f"(SELECT patient_id, {features}, {target} FROM amounts_visits WHERE trains)"
    fit(analyst, "amounts_visits", source, target, options={"epochs": 20, "deploy": True})
    tested = "(SELECT * FROM amounts_visits WHERE NOT trains)"
    predict_table(analyst, "amounts_visits", tested, "amounts_seen", quantiles=[0.05, 0.95], if_exists="replace")

    cases = analyst.rows(
        f"""SELECT avg(({target} BETWEEN quantile_05 AND quantile_95)::int)::float8, avg(quantile_95 - quantile_05)
            FROM amounts_seen WHERE day < '2022-08-01' GROUP BY p > 300 ORDER BY p > 300"""
    )
    bundle = analyst.value("SELECT madlib.export_model('amounts_visits')")
    analyst.run("SELECT madlib.import_model(%s, %s)", copy := f"amounts of {features}", bundle)
    pairs = analyst.rows(
        "SELECT madlib.predict_quantile(%s, s, 0.95), quantile_95 FROM amounts_seen s WHERE p IN (1, 301)", copy
    )

    assert [covered for covered, _ in cases] == pytest.approx([0.9, 0.9], abs=0.035)
    assert cases[0][1] < 0.7 * cases[1][1]
    assert [own for own, _ in pairs] == pytest.approx([own for _, own in pairs], rel=1e-4)


@pytest.mark.slow
def test_new_entities_get_wider_intervals_even_if_few_rows_validate(analyst, visits):
    source = "(SELECT patient_id, dose, steady FROM amounts_visits WHERE trains AND p <= 33)"
    analyst.notices.clear()
    fit(analyst, "amounts_few", source, "steady", options={"epochs": 40})

    known, new = analyst.rows(
        """SELECT avg(madlib.predict_quantile('amounts_few', v, 0.95) - madlib.predict_quantile('amounts_few', v, 0.05))
           FROM amounts_visits v WHERE p IN (1, 301) GROUP BY p ORDER BY p"""
    )

    assert re.search(r"leaves out \d\d of them", " ".join(analyst.notices))
    assert known[0] < 0.7 * new[0]
