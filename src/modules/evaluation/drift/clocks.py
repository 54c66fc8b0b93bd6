"""Recognises the columns that tell the time, whose later values are no drift."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data import Array, Field

_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# How high each place in the calendar counts.
_CALENDAR = {
    **dict.fromkeys(("quarter", "qtr", "season"), 4),
    **dict.fromkeys(("weekday", "dow", "wday", "dayofweek", "weekend", "workingday", "holiday"), 7),
    **dict.fromkeys(("month", "mon", "mnth"), 12),
    **dict.fromkeys(("hour", "hr"), 24),
    **dict.fromkeys(("week", "wk"), 53),
    **dict.fromkeys(("day", "doy", "dayofyear"), 366),
    **dict.fromkeys(("year", "yr"), 99),
}
_TIME_WORDS = {*_CALENDAR, "at", "date", "datetime", "dt", "epoch", "period", "time", "timestamp", "ts", "yyyymm"}
# These make an amount of a unit of time, as in "hours_per_week" or "calls_last_month".
_AMOUNT_WORDS = {"per", "last", "past", "prev", "previous", "this", "avg", "mean", "sum", "count", "total", "since"}
# Years; the same with months, and with days; and seconds, milliseconds, microseconds and nanoseconds since 1970.
_DATES = [(1900 * 100**i, 2200 * 100**i) for i in range(3)] + [(3e8 * 1000**i, 5e9 * 1000**i) for i in range(4)]
_PERIOD = re.compile(r"(19|20)[0-9]{2}([-/ ]?([QWHM]?[0-9]{1,2})([-/]?[0-9]{2})?)?", re.IGNORECASE)


def is_clock(field: Field, values: Sequence[Any]) -> bool:
    """Takes the column's typical values. Unless its type is one of time, both they and its name must suit."""
    if field.reading in ("datetime", "time"):
        return True
    words = [word.lower() for word in _WORD.findall(field.name)]
    if _TIME_WORDS.isdisjoint(words) or not _AMOUNT_WORDS.isdisjoint(words) or not values:
        return False
    # As in "order_month", and in "day_of_week" or "week_no".
    unit = words[0] if words[1:2] in (["of"], ["no"], ["num"], ["number"], ["name"], ["id"]) else words[-1]
    highest = _CALENDAR.get(unit, 0)
    if any(isinstance(value, str) for value in values):
        return len(values) <= highest or all(_PERIOD.fullmatch(str(value)) for value in values)
    ranges = [*_DATES, (0, math.inf if words == [unit] else highest)] if highest else _DATES
    return any(low <= min(values) and max(values) <= high + 1e-6 for low, high in ranges)


def is_no_time(means: Array, values: Array) -> Array:
    """Marks what the passing of time does not explain: a time long before any that was recorded, or another unit."""
    low, high = means[0], means[-1]
    reach = max(high - low, abs(low) / 2, 366)
    return np.asarray((values < low - reach) | (values > 100 * max(abs(high), reach)))
