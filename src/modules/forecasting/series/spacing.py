"""Infers the frequency of series from the times of their rows."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from ....errors import UserError, data_error
from ...data import Array
from .clock import DAY, YEAR, Clock, month_and_day
from .frequency import ALL_WEEK, MONTH_END, Frequency, Period

_MOST_TIMES = 20_000
_MOST_GAPS = 200_000
_USUAL_SECONDS = np.array(
    [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 14400, 21600]
)
# This share of the gaps must suit a period.
_MOST = 0.9


class TimeSummary:
    """The latest distinct times of all series, and pairs of times that follow each other within one."""

    def __init__(self) -> None:
        self.times: Array = np.zeros(0)
        self._pairs: list[Array] = []
        self._room = _MOST_GAPS

    def add(self, times: Array) -> None:
        """Takes a series' distinct times in order."""
        latest = times[-_MOST_TIMES:]
        if not len(self.times) or (self.times.take(self.times.searchsorted(latest), mode="clip") != latest).any():
            self.times = np.union1d(self.times, latest)[-_MOST_TIMES:]
        if self._room > 0 and len(latest := times[-1000:]) > 1:
            self._pairs.append(np.stack([latest[:-1], latest[1:]]))
            self._room -= len(latest)

    def gaps(self, clock: Clock) -> Array:
        """Series of one row each show their spacing only together."""
        earlier, later = np.concatenate(self._pairs or [np.stack([self.times[:-1], self.times[1:]])], axis=1)
        gaps = clock.seconds(later) - clock.seconds(earlier)
        return np.asarray(gaps[gaps > 0])


def infer(summary: TimeSummary, clock: Clock, wanted: Period | None, column: str) -> Frequency:
    gaps, local = summary.gaps(clock), clock.to_local(clock.seconds(summary.times))
    if not len(gaps):
        raise data_error(f'column "{column}" has only one time with a value', hint="A forecast needs a history.")
    if clock.notation == "count":
        if wanted:
            raise UserError(f'column "{column}" has no calendar, and so no "frequency"', hint='Give "season" instead.')
        return Frequency(clock=clock, period=Period("second", _multiple(gaps)))
    found = _monthly(gaps, local, clock) or _daily(gaps, local, clock) or _within_day(gaps, clock)
    if found and wanted and wanted.seconds < 1.01 * found.period.seconds and wanted.unit == found.period.unit:
        return replace(found, period=wanted)
    if found and not wanted:
        return found
    return Frequency(clock=clock, period=wanted or _for_events(local), buckets=True)


def check_suits(summary: TimeSummary, frequency: Frequency, column: str) -> None:
    """Refuses a history whose rows are all far apart, such as months for a model of days."""
    gaps = summary.gaps(frequency.clock)
    if len(gaps) >= 5 and gaps.min() > 2.5 * frequency.period.seconds and gaps.max() < 1.2 * gaps.min():
        raise data_error(
            f'the times in column "{column}" are further apart than those that the model was fitted on',
            detail=f"It forecasts a value for every {frequency}.",
            hint="Fit another model for this frequency.",
        )


def complete_until(summary: TimeSummary, frequency: Frequency) -> int:
    """Returns the table's last tick, or the one before its last period if the rows stop short of that period's end."""
    last = frequency.ticks(summary.times[-1:])
    if not frequency.buckets or len(summary.times) < 3:
        return int(last[0])
    phase, every, seconds = frequency.phase(0), frequency.period.every, frequency.clock.seconds(summary.times[-1000:])
    start = frequency.positions(last, phase) * every + phase
    is_cut_short = frequency.starts(start + every)[0] - seconds[-1] > np.diff(seconds).max()
    return int(start[0] - 1 if is_cut_short else last[0])


def _monthly(gaps: Array, local: Array, clock: Clock) -> Frequency | None:
    months, (_, days) = gaps / (YEAR / 12), month_and_day(local // DAY)
    day = _mode(days)
    is_weeks = not (np.round(gaps / DAY) % 7).any() and (days != day).any()
    if np.mean((abs(months - np.round(months)) < 0.2) & (months > 0.8)) < _MOST or is_weeks:
        return None
    # The last business day of a month may be three days before its end.
    is_last, is_late = (month_and_day(local // DAY + ahead)[1] <= ahead for ahead in (1, 4))
    at_end = is_last.all() or (is_late.all() and np.mean(days == day) < _MOST)
    period = Period("month", _multiple(np.round(months)))
    return _at_time_of_day(Frequency(clock=clock, period=period, day=MONTH_END if at_end else day), local)


def _daily(gaps: Array, local: Array, clock: Clock) -> Frequency | None:
    days = gaps / DAY
    if np.mean((abs(days - np.round(days)) < 0.15) & (days > 0.8)) < _MOST:
        return None
    frequency = _at_time_of_day(Frequency(clock=clock, period=Period("day", _multiple(np.round(days)))), local)
    ticks = np.unique((local - frequency.time_of_day + frequency.slack) // DAY)
    counts = np.bincount((ticks.astype(np.int64) + 3) % 7, minlength=7)
    # A weekday is off if it has next to no rows while each of the others has some every week.
    on = counts > 0.03 * counts.max()
    is_shown = frequency.period.every == 1 and counts[on].min() >= max(2, counts.max() / 2) and on.sum() > 1
    weekdays = "".join(str(int(flag)) for flag in on) if is_shown else ALL_WEEK
    return replace(frequency, period=replace(frequency.period, weekdays=weekdays))


def _within_day(gaps: Array, clock: Clock) -> Frequency | None:
    exact = _mode(np.round(gaps))
    usual = int(_USUAL_SECONDS[abs(np.log(_USUAL_SECONDS / np.quantile(gaps, 0.3))).argmin()])
    if exact >= 60 and np.mean(gaps % exact == 0) >= _MOST and np.mean(gaps == exact) > 0.25:
        return Frequency(clock=clock, period=Period("second", exact))
    steps = gaps / usual
    if np.mean(abs(steps - 1) < 0.15) > 0.7:
        return Frequency(clock=clock, period=Period("second", usual), slack=usual // 2)
    return None


def _for_events(local: Array) -> Period:
    """Rows at no regular times are counted by the day, or by the hour if they have only a few days."""
    return Period("day", 1) if len(local) == _MOST_TIMES or np.ptp(local) > 14 * DAY else Period("second", 3600)


def _at_time_of_day(frequency: Frequency, local: Array) -> Frequency:
    times = local % DAY
    usual = _mode(times // 60) * 60
    return replace(frequency, time_of_day=usual, slack=0 if (times == usual).all() else DAY // 6)


def _multiple(gaps: Array) -> int:
    """Returns the largest step that nearly all gaps are multiples of."""
    usual = max(_mode(gaps), 1)
    return usual if np.mean(gaps % usual == 0) >= _MOST else math.gcd(*map(int, np.unique(gaps)))


def _mode(values: Array) -> int:
    return int(Counter(np.sort(values).tolist()).most_common(1)[0][0])
