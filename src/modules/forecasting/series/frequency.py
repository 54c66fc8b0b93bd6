"""The periods of a series: which one a time falls into, when each begins, and its place in the calendar."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ....values import invalid, text
from ...data import Array
from .clock import DAY, YEAR, Clock, first_day, month_and_day

Unit = Literal["second", "day", "month"]
ALL_WEEK, BUSINESS_DAYS = "1111111", "1111100"
MONTH_END = 31
_SECONDS = {"second": 1.0, "day": float(DAY), "month": YEAR / 12}
_NAMED: dict[str, tuple[Unit, int]] = {
    "year": ("month", 12),
    "quarter": ("month", 3),
    "month": ("month", 1),
    "week": ("day", 7),
    "day": ("day", 1),
    "hour": ("second", 3600),
    "minute": ("second", 60),
    "second": ("second", 1),
}
# 1970 began on a Thursday.
_FIRST_MONDAY = 4


@dataclass(frozen=True)
class Period:
    """A length of time: so many units, of which days count only on the `weekdays`, a mask from Monday."""

    unit: Unit
    every: int
    weekdays: str = ALL_WEEK

    @classmethod
    def parse(cls, what: str, value: Any) -> "Period":
        words = re.sub(r"[\s_]+", " ", text(what, value).strip().lower()).replace("daily", "day")
        if re.fullmatch("business days?", words):
            return cls("day", 1, BUSINESS_DAYS)
        if not (match := re.fullmatch(rf"([1-9][0-9]{{0,3}})? ?({'|'.join(_NAMED)})(s|ly)?", words)):
            raise invalid(what, value, 'a period such as "15 minutes", "day", "business day", "week" or "month"')
        unit, every = _NAMED[match[2]]
        return cls(unit, every * int(match[1] or 1))

    @property
    def seconds(self) -> float:
        return _SECONDS[self.unit] * self.every * 7 / self.weekdays.count("1")

    def __str__(self) -> str:
        if self.weekdays != ALL_WEEK:
            days = self.weekdays.count("1")
            return "business day" if self.weekdays == BUSINESS_DAYS else f"day, on {days} days of the week"
        name, size = next(
            (n, size) for n, (unit, size) in _NAMED.items() if unit == self.unit and not self.every % size
        )
        return name if size == self.every else f"{self.every // size} {name}s"


@dataclass(frozen=True, kw_only=True)
class Frequency:
    """Places times in periods. A tick is a count of the period's units since 1970.

    With `buckets`, rows lie anywhere in periods that begin where the calendar's do. Without, each marks its period:
    on that `day` of the month and at that `time_of_day`, or up to `slack` seconds before.
    """

    clock: Clock
    period: Period
    buckets: bool = False
    day: int = 1
    time_of_day: int = 0
    slack: int = 0

    def ticks(self, values: Array) -> Array:
        seconds, period = self.clock.seconds(values), self.period
        if period.unit == "second":
            return seconds.astype(np.int64)
        days = ((self.clock.to_local(seconds) - self.time_of_day + self.slack) // DAY).astype(np.int64)
        if period.unit == "month":
            return month_and_day(days)[0]
        if period.weekdays == ALL_WEEK:
            return np.asarray(days)
        weeks, weekday = np.divmod(days - _FIRST_MONDAY, 7)
        before = np.cumsum([int(flag) for flag in period.weekdays]) - 1
        return np.asarray(weeks * period.weekdays.count("1") + before[weekday])

    def phase(self, tick: int) -> int:
        """Returns the tick of a series' period 0. One may have its weeks on Mondays, and another on Fridays."""
        if self.buckets or (self.slack and self.period.unit == "second"):
            return _FIRST_MONDAY if self.period.unit == "day" else 0
        return tick % self.period.every

    def positions(self, ticks: Array, phase: int) -> Array:
        every = self.period.every
        return np.asarray((ticks - phase + (0 if self.buckets else every // 2)) // every)

    def starts(self, ticks: Array) -> Array:
        """Returns the times, in the clock's seconds, that periods at these ticks are known by."""
        period, days = self.period, ticks
        if period.unit == "second":
            return ticks
        if period.unit == "month":
            days = np.minimum(first_day(ticks) + self.day, first_day(ticks + 1)) - 1
        elif period.weekdays != ALL_WEEK:
            weeks, place = np.divmod(ticks, period.weekdays.count("1"))
            days = _FIRST_MONDAY + 7 * weeks + np.flatnonzero([int(flag) for flag in period.weekdays])[place]
        return self.clock.from_local(days * DAY + self.time_of_day)

    def calendar(self, ticks: Array) -> Array:
        """Returns for each period the shares of its year and its month that have passed, and the days of its week."""
        if self.clock.notation == "count":
            return np.zeros((len(ticks), 3))
        days = self.clock.to_local(self.starts(ticks)) / DAY
        months, day = month_and_day(days)
        of_month = (day - 1) / (first_day(months + 1) - first_day(months))
        return np.stack([(months % 12 + of_month) / 12, of_month, (days - _FIRST_MONDAY) % 7], axis=1)

    @property
    def seasons(self) -> tuple[int, ...]:
        """The periods in a day, a week and a year: the two shortest cycles of those, that have at least two."""
        period = self.period
        cycles = (
            (DAY, 7 * DAY) if period.unit == "second" else (7 * DAY, 364 * DAY) if period.unit == "day" else (YEAR,)
        )
        counts = (cycle / period.seconds for cycle in cycles if self.clock.notation != "count")
        return tuple(round(count) for count in counts if count > 1.9 and abs(count - round(count)) < 0.01)

    def __str__(self) -> str:
        if self.clock.notation == "count":
            return "number" if self.period.every == 1 else f"{self.period.every} numbers"
        return f"{self.period}{', at its end' if self.day == MONTH_END else ''}"
