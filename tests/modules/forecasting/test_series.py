"""How rows become regular series. No test here needs a server or Keras."""

import json

import numpy as np
import pandas as pd
import pytest

from pgfit.errors import UserError
from pgfit.modules.data import Categorical, Field, Rows
from pgfit.modules.data.spool import ScratchFile
from pgfit.modules.forecasting import backtests, fit
from pgfit.modules.forecasting.model.design import Design
from pgfit.modules.forecasting.series import history
from pgfit.modules.forecasting.series.frequency import Period
from pgfit.modules.forecasting.series.rules import Rules

RANDOM = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=120)


def seconds(times):
    return pd.DatetimeIndex(times).as_unit("s").asi8.astype(float)


def read(times, values=None, *, keys=None, notation="local", columns=None, planned=None, chunk=50, **asked):
    """Returns the layout, the series with two steps ahead, and the notices."""
    times = seconds(times) if notation else np.asarray(times, float)
    values = 100.5 + np.arange(len(times)) % 3 if values is None else np.asarray(values, float)
    keys = np.zeros(len(times), int) if keys is None else np.asarray(keys)
    firsts = [json.dumps([str(key)] * 2) if not i or key != keys[i - 1] else None for i, key in enumerate(keys)]
    columns = {Field(name, "text" if isinstance(own, list) else "number"): own for name, own in (columns or {}).items()}
    data = {history.KEY: Categorical.of(firsts), history.TIME: times, history.VALUE: values}
    data |= {} if planned is None else {history.PLANNED: np.asarray(planned, float)}
    for place, (field, own) in enumerate(columns.items()):
        data[history.numbered(place, field)] = Categorical.of(own) if isinstance(own, list) else own
    rows, notices = history.History(Rows(len(times), data).pieces(chunk), list(columns), ScratchFile(None)), []
    request = fit.ForecastRequest(
        keys=("id",), time="t", target=Field("y", "number"), horizon=2, notation=notation, **asked
    )
    layout = fit.layout_of(rows, request, notices.append)
    return layout, list(layout.series(rows, 2)), " ".join(notices)


def coming(layout, series):
    return layout.frequency.starts(series.ticks[series.length :])


@pytest.mark.parametrize("zone", [None, "America/Sao_Paulo", "Europe/Berlin"])
@pytest.mark.parametrize(
    ("step", "named", "seasons"),
    [
        ("min", "minute", (1440, 10080)),
        ("15min", "15 minutes", (96, 672)),
        ("h", "hour", (24, 168)),
        ("D", "day", (7, 364)),
        ("B", "business day", (5, 260)),
        ("W-WED", "week", (52,)),
        ("2W", "2 weeks", (26,)),
        ("4W", "4 weeks", (13,)),
        ("MS", "month", (12,)),
        ("ME", "month, at its end", (12,)),
        ("QS-FEB", "quarter", (4,)),
        ("QE", "quarter, at its end", (4,)),
        ("YS", "year", ()),
    ],
)
def test_the_frequency_is_inferred_through_gaps_and_any_order(step, named, seasons, zone):
    times = pd.date_range(end="2024-03-30 09:00", periods=62, freq=step, tz=zone)
    kept = RANDOM.permutation([0, 59, *RANDOM.choice(np.arange(1, 59), 52, replace=False)])

    layout, (series,), _ = read(
        times[kept], kept + 500, notation="instant" if zone else "local", session_zone=zone or "UTC"
    )

    assert (str(layout.frequency), layout.frequency.seasons) == (named, seasons)
    assert np.array_equal(
        series.values, np.where(np.isin(range(60), kept), np.arange(60) + 500, np.nan), equal_nan=True
    )
    assert coming(layout, series).tolist() == seconds(times[-2:]).tolist()


def test_midnights_of_another_zone_than_the_session_s_stay_midnights_when_the_clocks_change():
    times = pd.date_range(end="2024-11-04", periods=400, tz="America/New_York")

    layout, (series,), notices = read(times[:-2], notation="instant")

    assert (series.length, "by the clocks of America/New_York" in notices) == (398, True)
    assert coming(layout, series).tolist() == seconds(times[-2:]).tolist()


@pytest.mark.parametrize(
    ("numbers", "following"),
    [
        (range(1990, 2020), [2020, 2021]),
        (2000 + np.arange(30) / 12, [2002.5, 2000 + 31 / 12]),
        ([202309, 202310, 202311], [202312, 202401]),
        (range(20240201, 20240229), [20240229, 20240301]),
        (range(1_700_000_000, 1_700_003_000, 300), [1_700_003_000, 1_700_003_300]),
        (range(5, 100, 5), [100, 105]),
    ],
)
def test_numbers_are_read_as_years_months_days_seconds_or_counts(numbers, following):
    layout, (series,), _ = read(numbers, notation=None)

    assert layout.frequency.clock.numbers(coming(layout, series)).tolist() == pytest.approx(following, abs=1e-6)


def test_readings_that_are_a_little_early_or_late_keep_their_periods():
    for step, jitter in (("h", 120), ("D", 1800)):
        times = pd.date_range("2024-01-01", periods=200, freq=step) + pd.to_timedelta(
            RANDOM.integers(-jitter, jitter, 200), "s"
        )
        _, (series,), _ = read(times, np.arange(200))

        assert series.values.tolist() == list(range(200))


def test_events_are_summed_by_day_or_by_the_period_asked_for_without_an_unfinished_last_one():
    times = DAYS[0] + pd.to_timedelta(np.sort(RANDOM.integers(0, 100 * 86400, 3000)), "s")
    amounts = pd.Series(RANDOM.exponential(20, 3000), times)

    by_day, by_month = (read(times, amounts, period=period)[1][0] for period in (None, Period.parse("", "Monthly")))

    assert by_day.values == pytest.approx(amounts.resample("D").sum().to_numpy())
    assert by_month.values == pytest.approx(amounts.resample("MS").sum().to_numpy()[:3])


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        (RANDOM.poisson(5, 240), "sum"),
        (RANDOM.exponential(30, 240), "sum"),
        (RANDOM.normal(20, 0.5, 240), "mean"),
        (RANDOM.normal(0, 5, 240), "mean"),
        (np.repeat(RANDOM.poisson(50, 120), 2), "mean"),
    ],
)
def test_several_rows_in_a_period_are_settled_by_the_data_unless_an_option_says(values, rule):
    other = "sum" if rule == "mean" else "mean"
    _, (found,), notices = read(DAYS.repeat(2), values)
    _, (asked,), silent = read(DAYS.repeat(2), values, rules=Rules(duplicates=other))

    assert found.values == pytest.approx(getattr(values.reshape(-1, 2), rule)(axis=1))
    assert asked.values == pytest.approx(getattr(values.reshape(-1, 2), other)(axis=1))
    assert f"the {rule} is taken" in notices
    assert "several rows" not in silent


def test_absent_periods_are_zeros_up_to_the_table_s_end_only_where_no_zero_is_stated():
    counts = RANDOM.poisson(0.8, (2, 120)) + np.eye(2, 120)[0]
    counts[0, -1], counts[1, -5:] = 1, 0
    keys, days = np.nonzero(counts)

    _, sparse, notices = read(DAYS[days], counts[keys, days], keys=keys)
    _, levels, _ = read(DAYS[days], counts[keys, days] + 80, keys=keys)
    _, stated, _ = read(DAYS[days], counts[keys, days] - 1, keys=keys)
    _, asked, _ = read(DAYS[days], counts[keys, days], keys=keys, rules=Rules(absent="unknown"))

    assert [own.values.tolist() for own in sparse] == counts.tolist()
    assert "count as zero" in notices
    for series in (levels, stated, asked):
        assert np.isnan(series[0].values).tolist() == (counts[0] == 0).tolist()
        assert series[1].length < 116


def test_a_calendar_that_also_covers_the_history_leaves_its_absent_periods_zero():
    sold = [i for i in range(100) if i % 3 != 1]
    values = [*(1 + i % 2 for i in sold), *[np.nan] * 120]

    _, (series,), _ = read([*DAYS[sold], *DAYS], values, planned=np.isnan(values))

    assert series.values.tolist() == [(1 + i % 2) * (i in sold) for i in range(100)]


def test_columns_are_fixed_or_vary_and_a_null_label_is_a_value():
    keys, holiday = np.repeat(range(6), 120), ["feast" if i % 30 == 0 else None for i in range(720)]
    columns = {
        "size": keys * 10.0,
        "holiday": holiday,
        "same": np.ones(720),
        "kind": [f"kind {key % 2}" for key in keys],
    }

    layout, series, notices = read(np.tile(DAYS, 6), keys=keys, columns=columns)

    assert [[own.field.name for own in group] for group in (layout.fixed, layout.varying)] == [
        ["size", "kind"],
        ["holiday"],
    ]
    assert 'left out "same"' in notices
    assert series[1].points[:120, 4].tolist() == [i % 30 == 0 for i in range(120)]
    assert series[1].fixed[1:].tolist() == [0, 1]


def test_a_series_of_too_many_rows_is_refused(monkeypatch):
    monkeypatch.setattr(history, "MOST_CELLS", 300)

    with pytest.raises(UserError, match="more than 100 rows"):
        read(DAYS)


@pytest.mark.parametrize("count", [1, 500])
@pytest.mark.parametrize(("months", "horizon"), [(36, 6), (48, 12), (60, 12), (72, 18), (200, 12)])
def test_a_full_context_and_its_horizon_fit_before_the_backtests(months, horizon, count):
    layout, (series,), _ = read(pd.date_range("2000-01-01", periods=months, freq="MS"))
    count = backtests.origin_count(count)

    design = Design.choose(layout, horizon, None, months, backtests.span_of(months, horizon, count), months)

    room = min(backtests.origins(series, horizon, count)) - horizon
    assert design.context == min(room, max(48, 3 * horizon))
