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
