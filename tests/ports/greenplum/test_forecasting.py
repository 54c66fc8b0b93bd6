import pytest

from support.forecasting import LAST_DAY, SALES, fit_forecast, forecast
from support.sql import evaluate, predict_table, refused

pytestmark = pytest.mark.greenplum


def test_series_that_are_spread_over_the_segments_are_fitted_and_forecast(analyst):
    analyst.run(SALES.format(table="shop_days") + " DISTRIBUTED BY (day)")
    history, key = f"(SELECT * FROM shop_days WHERE day <= '{LAST_DAY}')", ["store", "item"]
    plan = f"(SELECT DISTINCT day, true AS promoted FROM shop_days WHERE day > '{LAST_DAY}')"

    fitted = fit_forecast(analyst, "demand", history, "units", "day", 7, key, steps=120)
    rows = forecast(analyst, "demand", history, plan)
    for if_exists in ("error", "replace"):
        predict_table(analyst, "demand", history, "coming", future=plan, if_exists=if_exists)

    assert fitted["training_rows"] == 2400
    assert fitted["metrics"]["mase"] < fitted["metrics"]["baseline_mase"]
    assert evaluate(analyst, "demand", history)["mase"] < 1
    assert (len(rows), rows[0][:2]) == (84, ({"store": 1, "item": "coffee"}, 1))
    assert analyst.rows("SELECT count(*), min(day)::text, max(store) FROM coming") == [(84, "2024-07-19", 6)]
    assert 'id="largest"' in analyst.value("SELECT madlib.report('demand')")
    with refused("0A000", 'cannot use the engine "greenplum"'):
        fit_forecast(analyst, "demand", history, "units", "day", 7, key, engine="greenplum")
