import datetime as dt
import io
import json
import subprocess
import zipfile

import numpy as np
import pytest

from support.forecasting import LAST_DAY, SALES, fit_forecast, forecast
from support.sql import columns, evaluate, fit, predict_table, refused

KEY = ["store", "item"]
PLAN = f"(SELECT store, item, day, promoted FROM shop_days WHERE day > '{LAST_DAY}')"
ERROR = """
    SELECT sum(abs(forecast - units)) / sum(units), avg((units BETWEEN low AND high)::int)::float8
    FROM madlib.forecast('demand', 'shop_sales', %s) JOIN shop_days
    ON series = jsonb_build_object('store', store, 'item', item) AND forecast_time::date = day"""


@pytest.fixture(scope="module")
def demand(analyst):
    analyst.run(SALES.format(table="shop_days"))
    analyst.run(f"CREATE TABLE shop_sales AS SELECT * FROM shop_days WHERE day <= '{LAST_DAY}'")
    analyst.notices.clear()
    return fit_forecast(analyst, "demand", "shop_sales", "units", "day", 7, KEY), list(analyst.notices)


def test_fit_reports_backtests_beside_seasonal_naive(analyst, demand):
    fitted, notices = demand
    metrics = fitted["metrics"]

    assert (fitted["task"], fitted["training_rows"]) == ("forecasting", 2400)
    assert metrics["with_future_mase"] < 0.7 * metrics["mase"] < 0.7 * metrics["baseline_mase"]
    assert metrics["wape"] < metrics["baseline_wape"]
    assert 0.8 < metrics["coverage"] < 0.97
    assert any("found 12 series, with a value for every day" in notice for notice in notices)
    listed = analyst.one("SELECT task, target, features FROM madlib.model_versions WHERE model = 'demand'")
    assert listed == {"task": "forecasting", "target": "units", "features": [*KEY, "day", "region", "promoted"]}


def test_the_future_of_a_promotion_lowers_the_error(analyst, demand):
    (blind, _), (informed, covered) = (analyst.rows(ERROR, future)[0] for future in (None, PLAN))

    assert informed < min(0.09, 0.8 * blind)
    assert covered > 0.75


def test_rows_without_a_value_at_the_end_of_the_source_are_its_future(analyst, demand):
    both = f"""(SELECT store, item, day, promoted, region, CASE WHEN day <= '{LAST_DAY}' THEN units END AS units
        FROM shop_days)"""

    assert forecast(analyst, "demand", both) == forecast(analyst, "demand", "shop_sales", PLAN)


def test_a_future_without_the_whole_key_is_for_every_series_that_it_matches(analyst, demand):
    days = f"SELECT day, true AS promoted {{}} FROM shop_days WHERE day > '{LAST_DAY}'"
    calendar, by_store, each = (f"({days.format(key)})" for key in ("", ", store::text", ", store, item"))
    expected = forecast(analyst, "demand", "shop_sales", each)

    assert forecast(analyst, "demand", "shop_sales", calendar) == expected
    assert forecast(analyst, "demand", "shop_sales", by_store) == expected


def test_a_higher_level_gives_a_wider_interval_around_the_same_forecast(analyst, demand):
    levels = [
        np.array([row[3:] for row in forecast(analyst, "demand", "shop_sales", level=p)]) for p in (0.3, 0.85, 0.999)
    ]
    (point, low, high), widths = levels[1].T, [own[:, 2] - own[:, 1] for own in levels]

    assert all((own[:, 0] == point).all() for own in levels)
    assert ((low < point) & (point < high) & (widths[0] < widths[1]) & (widths[1] < widths[2])).all()


def test_new_series_of_any_shape_are_forecast_from_their_own_ends(analyst, demand):
    source = """(SELECT NULL::int AS store, item, NULL AS region, date '2025-01-01' + i AS day, units
        FROM generate_series(0, 99) i, LATERAL (VALUES ('constant', 7.5), ('rare', (i % 11 = 0)::int),
            ('falling', 100 - i), ('negative', -50 - i % 7), ('three', CASE WHEN i < 3 THEN 20 + i END),
            ('gappy', CASE WHEN i % 3 = 0 THEN 1e12 + i % 2 * 1e10 END), ('empty', NULL)) AS own(item, units))"""
    by_item = {}
    for series, _, time, *numbers in forecast(analyst, "demand", source):
        assert series["store"] is None
        by_item.setdefault(series["item"], []).append((time.date(), *numbers))
    numbers = {item: np.array([row[1:] for row in rows]) for item, rows in by_item.items()}

    assert (by_item["three"][0][0], by_item["rare"][0][0]) == (dt.date(2025, 1, 4), dt.date(2025, 4, 11))
    assert "empty" not in numbers
    assert np.allclose(numbers["constant"], 7.5)
    assert min(numbers[item].min() for item in ("rare", "falling")) == 0
    assert numbers["negative"].max() < -30
    assert np.allclose(numbers["three"][:, 0], 21, rtol=0.2)
    assert np.allclose(numbers["gappy"], 1e12, rtol=0.1)


def test_predict_table_writes_the_same_forecasts_with_typed_keys(analyst, demand):
    assert predict_table(analyst, "demand", "shop_sales", "shop_forecasts") == 84
    assert (
        predict_table(analyst, "demand", "shop_sales", "shop_forecasts", future=PLAN, level=0.8, if_exists="replace")
        == 84
    )

    assert columns(analyst, "shop_forecasts")[:4] == [
        ("store", "integer"),
        ("item", "text"),
        ("day", "date"),
        ("step", "integer"),
    ]
    written = analyst.rows(
        "SELECT * FROM (SELECT jsonb_build_object('store', store, 'item', item) AS series, step, forecast_time, "
        "forecast, low, high FROM shop_forecasts WHERE day = forecast_time::date) own ORDER BY series::text, step"
    )
    assert written == forecast(analyst, "demand", "shop_sales", PLAN, 0.8)
    with refused("42P07", "already exists"):
        predict_table(analyst, "demand", "shop_sales", "shop_forecasts")
    analyst.run("ALTER TABLE shop_forecasts ADD note text; UPDATE shop_forecasts SET note = 'checked'")
    with refused("42809", "holds other data"):
        predict_table(analyst, "demand", "shop_sales", "shop_forecasts", if_exists="replace")


def test_evaluate_backtests_any_history_and_warns_if_seasonal_naive_wins(analyst, demand):
    assert evaluate(analyst, "demand", "shop_days").keys() == demand[0]["metrics"].keys()
    assert not any("do not beat" in notice for notice in analyst.notices)

    repeating = """(SELECT 1 AS store, 'tea' AS item, '' AS region, date '2025-01-01' + i AS day,
        i % 7 * (i % 7) % 5 * 100 + (i = 3)::int AS units FROM generate_series(0, 99) i)"""
    assert evaluate(analyst, "demand", repeating)["baseline_mase"] == 0
    assert any("do not beat seasonal naive" in notice for notice in analyst.notices)


def test_the_report_plots_series_and_steps_and_keeps_keys_as_text(analyst, demand):
    marked = "(SELECT store, '<b>' || item AS item, day, region, units FROM shop_sales WHERE store = 1)"
    fitted, measured = (analyst.value("SELECT madlib.report('demand', %s)", source) for source in (None, marked))

    assert all(f'id="{name}"' in fitted for name in ("metrics", "steps", "largest", "worst", "columns", "versions"))
    assert fitted.count('alt="History, forecast and interval"') == 6
    assert "store = 6, item = coffee" in fitted
    assert "item = &lt;b&gt;tea" in measured


def test_a_version_stores_no_history_and_the_report_reads_it_from_the_table(analyst, demand):
    with zipfile.ZipFile(io.BytesIO(analyst.value("SELECT madlib.export_model('demand')"))) as bundle:
        stored = json.loads(bundle.read(next(name for name in bundle.namelist() if "backtests" in name)))
    with_table = analyst.value("SELECT madlib.report('demand')")
    analyst.run("BEGIN; ALTER TABLE shop_sales RENAME TO gone")
    without = analyst.value("SELECT madlib.report('demand')")
    analyst.run("ROLLBACK")

    assert {value for own in stored["largest"] + stored["worst"] for value in own["values"]} == {None}
    assert ("stores no history" in with_table, "stores no history" in without) == (False, True)


def test_forecasts_of_series_that_are_mostly_zero_add_up(analyst, demand):
    source = """(SELECT store, 'spare' AS item, '' AS region, date '2024-01-01' + i AS day,
        3 * (abs(hashint4(1000 * store + i)) % 100 < 3 * store)::int AS units
        FROM generate_series(1, 10) store, generate_series(0, 99) i)"""
    point, low, high = np.array([row[3:] for row in forecast(analyst, "demand", source)]).T
    analyst.notices.clear()
    metrics = evaluate(analyst, "demand", source)

    assert point.sum() == pytest.approx(7 * 3 * 3 * sum(range(11)) / 100, rel=0.2)
    assert ((low >= 0) & (low <= point) & (point <= high)).all()
    assert abs(metrics["bias"]) < 0.3
    assert not any("do not beat" in notice for notice in analyst.notices)


def test_a_dump_keeps_a_forecaster(server, admin, analyst, demand):
    source = """(SELECT 1 AS store, 'tea' AS item, '' AS region, date '2025-01-01' + i AS day, 9 + i % 7 AS units
        FROM generate_series(1, 40) i)"""
    admin.run("CREATE DATABASE forecaster_copy")
    try:
        with server.connect(server.superuser, "forecaster_copy") as copy:
            copy.run("CREATE EXTENSION pgfit CASCADE")
        dump = [server.bindir / "pg_dump", server.dsn, "--schema=pgfit_models", "--extension=pgfit"]
        restore = [server.bindir / "psql", "-X", server.dsn_of(server.superuser, "forecaster_copy")]
        subprocess.run(restore, input=subprocess.check_output(dump), capture_output=True, check=True)

        with server.connect("analyst", "forecaster_copy") as copy:
            assert forecast(copy, "demand", source) == forecast(analyst, "demand", source)
    finally:
        admin.run("DROP DATABASE forecaster_copy WITH (FORCE)")


def test_a_role_that_may_score_forecasts_and_sees_no_history(analyst, stranger, demand):
    own = """(SELECT 1 AS store, 'a' AS item, '' AS region, date '2025-01-01' + i AS day, i AS units
        FROM generate_series(1, 9) i)"""
    with refused("42501", "permission denied"):
        forecast(stranger, "demand", own)
    analyst.run("SELECT madlib.grant_model('demand', 'stranger')")

    assert forecast(stranger, "demand", own) == forecast(analyst, "demand", own)
    with refused("42501", "what it has learned"):
        stranger.value("SELECT madlib.report('demand')")


def test_an_exported_forecaster_gives_the_same_forecasts_and_a_damaged_one_is_refused(analyst, demand):
    bundle = analyst.value("SELECT madlib.export_model('demand')")
    analyst.run("SELECT madlib.import_model('demand_copy', %s)", bundle)

    assert forecast(analyst, "demand_copy", "shop_sales", PLAN) == forecast(analyst, "demand", "shop_sales", PLAN)
    assert 'id="largest"' in analyst.value("SELECT madlib.report('demand_copy')")
    for old, new in [
        (b'"horizon": 7', b'"horizon": 7000000'),
        (b'"UTC"', b'"../../etc"'),
        (b'"every": 1', b'"every": 0'),
    ]:
        damaged = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(bundle)) as given, zipfile.ZipFile(damaged, "w") as archive:
            for name in given.namelist():
                archive.writestr(name, given.read(name).replace(old, new))
        with refused("22000", "the forecaster is damaged"):
            analyst.run("SELECT madlib.import_model('demand_copy', %s)", damaged.getvalue())


@pytest.mark.slow
def test_a_resumed_fit_ends_like_an_uninterrupted_one_and_known_columns_must_be_given(analyst):
    years = """(SELECT 1990 + i AS year, i % 3 AS rain, CASE WHEN i < 30 THEN 50 + i + i % 3 END AS crop
        FROM generate_series(0, 31) i)"""

    def run(model, **options):
        fitted = fit_forecast(
            analyst, model, years, "crop", "year", 2, steps=48, known_ahead="rain", deploy=True, **options
        )
        return fitted["metrics"], forecast(analyst, model, years)

    whole, stopped = run("crop"), run("crop_resumed", max_steps=37)
    promoted = analyst.value("SELECT madlib.promote_checkpoint('crop_resumed', 37)")

    assert [row[2].year for row in whole[1]] == [2020, 2021]
    assert len(forecast(analyst, f"crop_resumed@{promoted}", years)) == 2
    assert stopped != whole == run("crop_resumed", resume=True)
    assert "resuming from step 37" in analyst.notices
    assert "with_future_mase" not in whole[0]
    with refused("22023", 'the coming values of "rain"'):
        forecast(analyst, "crop", f"(SELECT * FROM {years} own WHERE year < 2020)")


@pytest.mark.parametrize(
    ("call", "sqlstate", "fragment"),
    [
        ("fit_forecast('m', 'shop_sales', 'units', 'day', 0)", "22023", 'argument "horizon"'),
        ("fit_forecast('m', 'shop_sales', 'units', 'promoted', 7)", "42804", "gives no times"),
        ("fit_forecast('m', 'shop_sales', 'day', 'store', 7)", "42804", "cannot be forecast"),
        ("fit_forecast('m', 'shop_sales', 'units', 'day', 7, '{day}')", "22023", "named twice"),
        ("fit_forecast('m', 'shop_sales', 'units', 'day', 7, NULL, '{\"frequency\": \"often\"}')", "22023", "a period"),
        ("fit_forecast('m', '(TABLE shop_sales LIMIT 0)', 'units', 'day', 7)", "22000", "has no row"),
        ("fit_forecast('m', '(TABLE shop_sales LIMIT 1)', 'units', 'day', 7)", "22000", "only one time"),
        ("forecast('demand', 'shop_sales', level => 90)", "22023", "between 0 and 1"),
        ("forecast('demand', '(SELECT day, units FROM shop_sales)')", "42703", '"store" does not exist'),
        ("forecast('demand', '(SELECT * FROM shop_sales WHERE extract(day FROM day) = 1)')", "22000", "further apart"),
        ("predict('demand', '{}')", "42809", "is a forecaster"),
        ("explain('demand', 'shop_sales')", "42809", "is a forecaster"),
        ("predict_table('demand', 'shop_sales', 'shop_out', '{region}')", "22023", "no row of the source"),
    ],
)
def test_bad_input_gets_one_clear_error(analyst, demand, call, sqlstate, fragment):
    with refused(sqlstate, fragment):
        analyst.run(f"SELECT * FROM madlib.{call}")


def test_an_empty_history_has_no_forecasts(analyst, demand):
    assert forecast(analyst, "demand", "(TABLE shop_sales LIMIT 0)") == []


def test_a_plain_fit_of_a_bare_time_series_hints_at_fit_forecast(analyst, demand):
    def hints(features):
        analyst.notices.clear()
        source = "(SELECT day, item, units, units / 2.0 AS half FROM shop_sales WHERE store = 1 AND day < '2024-03-01')"
        fit(analyst, "bare", source, "units", features=features, task="regression", architecture="prior_fitted")
        return any("use madlib.fit_forecast" in notice for notice in analyst.notices)

    assert hints(["day", "item"])
    assert not hints(["day", "item", "half"])
