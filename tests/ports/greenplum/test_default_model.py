import pytest

from support.sql import evaluate, fit, predict_table

pytestmark = pytest.mark.greenplum


def test_the_segments_train_on_the_latest_rows_and_score_a_trend_with_its_range(analyst):
    analyst.run(
        """CREATE TABLE levels AS
           SELECT id, date '2023-01-01' + id / 2 AS day, 100 + id / 2 + id * 7919 % 101 / 10.0::float8 AS level
           FROM generate_series(1, 1500) id DISTRIBUTED BY (id)"""
    )
    known, later = "(SELECT day, level FROM levels WHERE id <= 1200)", "(SELECT * FROM levels WHERE id > 1200)"

    result = fit(analyst, "levels", known, "level", options={"epochs": 15})
    predict_table(analyst, "levels", later, "level_ranges", quantiles=[0.05, 0.95])

    assert result["training_rows"] == 1200
    assert evaluate(analyst, "levels", later)["rmse"] < 6
    assert analyst.value("SELECT avg((level BETWEEN quantile_05 AND quantile_95)::int) FROM level_ranges") > 0.7


def test_known_entities_get_narrower_ranges_than_new_ones(analyst):
    analyst.run(
        """CREATE TABLE visits AS
           SELECT id, patient_id, patient_id * 37 % 61 AS age, day,
                  abs(hashint4(patient_id)) % 100 / 10.0 + day / 100.0 + abs(hashint4(-id)) % 100 / 50.0 AS level
           FROM (SELECT id, id % 300 AS patient_id, id / 5 AS day FROM generate_series(1, 4500) id) drawn
           DISTRIBUTED BY (id);
           CREATE VIEW dated AS SELECT patient_id, age, date '2023-01-01' + day AS day, level FROM visits"""
    )
    fit(analyst, "visits", "dated", "level", options={"epochs": 20})

    def width(patient, day):
        row = f'{{"patient_id": {patient}, "age": 30, "day": "{day}"}}'
        low, high = (
            analyst.value("SELECT madlib.predict_quantile('visits', %s::json, %s)", row, q) for q in (0.05, 0.95)
        )
        return high - low

    assert width(7, "2024-01-01") < 0.6 * width(9999, "2024-01-01")
    assert width(7, "2025-08-01") < 0.8 * width(9999, "2025-08-01")
