"""A regression of the default model: its floor, its quantiles and its trend."""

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
