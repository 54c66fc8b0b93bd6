"""Finds the values that stand for "none" among numbers and dates, such as -9999 and 9999-12-31."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...data import Array, Field

_MOST_AT_AN_END = 4
_NINES = re.compile(r"9+[789](\.9+)?|9\.99+|8{3,}|7{3,}")
_TYPE_LIMITS = {2.0**bits + step for bits in (15, 16, 31, 32, 63) for step in (-1, 0)}
_DAY = 86400.0
# The first days of calendars and of systems' clocks, and the usual days for "not yet".
_DAYS = [
    dt.datetime.fromisoformat(day).replace(tzinfo=dt.UTC).timestamp()
    for day in ("1753-01-01", "1800-01-01", "1899-12-30", "1900-01-01", "1904-01-01", "1970-01-01", "2099-12-31")
]
_EARLIEST, _LATEST = -2.5e10, 1e10
# A real is -999.9 in JSON and -999.9000244 in a table.
_TOLERANCE = 1e-7


def is_among(values: Array, sentinels: Sequence[float]) -> Array:
    found = np.zeros(len(values), bool)
    for sentinel in sentinels:
        found |= abs(values - sentinel) <= _TOLERANCE * abs(sentinel)
    return found


def is_one_of(value: float, sentinels: Sequence[float]) -> bool:
    """`is_among` for one value, in plain Python."""
    return any(abs(value - sentinel) <= _TOLERANCE * abs(sentinel) for sentinel in sentinels)


@dataclass(frozen=True, kw_only=True)
class SentinelGuard:
    """Turns the usual sentinels into NULL where they lie `below` or `above` all that a column has had in training.

    Those that it had are `known`, and are left to its encoders.
    """

    stored_name: ClassVar[str] = "SentinelGuard"

    fields: tuple[Field]
    below: float
    above: float
    known: tuple[float, ...] = ()

    def catches(self, value: float) -> bool:
        if not (value < self.below or value > self.above) or math.isinf(value) or is_one_of(value, self.known):
            return False
        return _is_usual_moment(value) if self.fields[0].reading == "datetime" else _is_usual_number(value)

    def guarded(self, values: Array) -> Array:
        far = values[(values < self.below) | (values > self.above)]
        caught = list(filter(self.catches, np.unique(far).tolist())) if len(far) else []
        return np.where(np.isin(values, caught), np.nan, values) if caught else values


def lowest_plausible(sample: Array, low: float) -> float:
    """Returns the number below which a usual sentinel is one, in a column that was never negative.

    Where its values thin out towards 0, as temperatures may, -1 and -9 can be real.
    """
    reach = low - 2 * (float(np.quantile(sample, 0.05, method="lower")) - low)
    return -0.5 if reach > -1 else -8.5 if reach > -9 else -90.0


def find_sentinels(sample: Array, low: float, high: float, *, moments: bool) -> tuple[float, ...]:
    """Takes a sample of a column's finite values, and its extremes, which the sample may have missed."""
    values, counts = np.unique(sample, return_counts=True)
    if len(values) < 2:
        return ()
    if low < values[0]:
        values, counts = np.append(low, values), np.append(1, counts)
    if high > values[-1]:
        values, counts = np.append(values, high), np.append(counts, 1)
    is_usual = _is_usual_moment if moments else _is_usual_number
    ends = [(a, b) for a in range(_MOST_AT_AN_END + 1) for b in range(_MOST_AT_AN_END + 1) if a + b < len(values) - 1]
    # One sentinel hides another while it counts as one of the rest, so as many as can be are tried first.
    for below, above in sorted(ends, key=sum, reverse=True)[:-1]:
        rest, outer = values[below : len(values) - above], [*range(below), *range(len(values) - above, len(values))]
        if all(_is_apart(values[i], counts[i], rest, usual=is_usual(values[i]), moments=moments) for i in outer):
            return tuple(values[outer].tolist())
    return tuple(
        float(values[i]) for i in _spikes(values, counts) if is_usual(values[i]) and (moments or _may_be(values, i))
    )


def _is_apart(value: float, count: int, rest: Array, *, usual: bool, moments: bool) -> bool:
    span, gap = rest[-1] / 2 - rest[0] / 2, max(rest[0] / 2 - value / 2, value / 2 - rest[-1] / 2)
    if gap <= 100 * _TOLERANCE * abs(value):
        return False
    if not usual:
        return bool(count >= 3 and len(rest) >= 10 and gap > (1 if value == 0 else 5) * span)
    # Below amounts that are never negative. A -1 may just be the next whole number.
    if not moments and value < 0 <= rest[0] and len(rest) >= 10 and (value < -1 or rest[0] > 1 or (rest % 1).any()):
        return bool(count > 1 or value < -1)
    return bool(gap > (1 if count > 1 and len(rest) >= 4 else 5) * span)


def _spikes(values: Array, counts: Array) -> list[int]:
    """Returns the positions of the few values that are far commoner than all others."""
    if len(values) < 20:
        return []
    order = np.argsort(-counts, kind="stable")
    return [int(i) for i in order[:3] if counts[i] >= max(5 * counts[order[3]], 10)]


def _may_be(values: Array, place: int) -> bool:
    """Amid the other values, short ones such as 99 and 9.99 are more likely prices. So is -1 real among negatives."""
    return bool(abs(values[place]) >= 9999 or place == len(values) - 1 or (place == 0 and values[1] >= 0))


def _is_usual_number(value: float) -> bool:
    size = abs(value)
    return bool(value in (-1, -9) or size in _TYPE_LIMITS or size >= 1e20 or _NINES.fullmatch(_digits(size)))


def _digits(size: float) -> str:
    return f"{size:.0f}" if size % 1 == 0 else f"{size:.7g}"


def _is_usual_moment(value: float) -> bool:
    """Allows a day either way, for time zones and for a day's last second."""
    return not _EARLIEST < value < _LATEST or any(abs(value - day) <= _DAY for day in _DAYS)
