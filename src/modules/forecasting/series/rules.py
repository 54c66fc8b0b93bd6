"""Settles what several rows in one period mean, and what a period without a row means."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...data import Array
from .frequency import Frequency
from .history import RawSeries

Duplicates = Literal["sum", "mean"]
Absent = Literal["zero", "unknown"]
_READINGS = {"average", "avg", "humidity", "latency", "level", "mean", "pct", "percent", "pressure", "price", "rate"}
_READINGS |= {"ratio", "reading", "speed", "temp", "temperature"}
_AMOUNTS = {"amount", "count", "profit", "qty", "quantity", "revenue", "sales", "spend", "total", "units"}


@dataclass(frozen=True)
class Rules:
    """The options `duplicates` and `absent`. None stands for a case that no table has shown yet."""

    duplicates: Duplicates | None = None
    absent: Absent | None = None

    def settled(
        self, history: Iterable[RawSeries], frequency: Frequency, target: str, say: Callable[[str], None]
    ) -> "Rules":
        """Decides what is open and occurs in the history, and says why."""
        if self.duplicates and self.absent:
            return self
        seen: Counter[str] = Counter()
        for series in history:
            seen.update(_evidence(series, frequency))
        duplicates, absent = self.duplicates, self.absent
        if not duplicates and seen["shared"]:
            duplicates, reason = _duplicates(seen, target)
            say(
                f"{seen['shared']} periods have several rows, of which the {duplicates} is taken, since {reason}; "
                'the option "duplicates" can say "sum" or "mean"'
            )
        if not absent and seen["absent"]:
            absent, reason = _absent(seen)
            say(
                f"{seen['absent']} periods have no row, and count as {absent}, since {reason}; "
                'the option "absent" can say "zero" or "unknown"'
            )
        return Rules(duplicates, absent)


def _evidence(series: RawSeries, frequency: Frequency) -> dict[str, float]:
    ticks, known = frequency.ticks(series.times), ~np.isnan(series.values)
    positions, values = frequency.positions(ticks, frequency.phase(ticks[known][-1])), series.values[known]
    own = positions[known]
    firsts = np.flatnonzero(np.diff(own, prepend=own[0] - 1))
    counts = np.diff(firsts, append=len(own))
    stated = positions[(positions >= own[0]) & (positions <= own[-1]) & ~series.planned]
    absent = int(np.maximum(np.diff(stated) - 1, 0).sum())
    sums, shared = np.add.reduceat(values, firsts), counts > 1
    spread = (np.maximum.reduceat(values, firsts) - np.minimum.reduceat(values, firsts))[shared]
    return {
        "rows": len(values),
        "negative": int((values < 0).sum()),
        "zeros": int((values == 0).sum()),
        "fractions": int((values % 1 != 0).sum()),
        "varied": int(values.min() < values.max()),
        "shared": int(shared.sum()),
        "repeated": int((spread == 0).sum()),
        "close": int((spread <= 0.15 * np.sqrt(counts[shared]) * abs(sums / counts)[shared]).sum()),
        "absent": absent,
        "absent near zero": absent * _comes_near_zero(sums),
    }


def _comes_near_zero(values: Array) -> bool:
    if values.min() == 1 and np.median(values) <= 10 and not (values % 1).any():
        return True
    return bool(len(values) > 2 and values.mean() <= 1.8 * np.diff(values).std())


def _duplicates(seen: Counter[str], target: str) -> tuple[Duplicates, str]:
    if seen["varied"] and seen["repeated"] >= 0.98 * seen["shared"]:
        return "mean", "they repeat one value"
    if seen["varied"] and seen["shared"] < 0.01 * seen["rows"] and seen["close"] == seen["shared"]:
        return "mean", "they are rare and close to each other, like corrections"
    words = set(re.findall("[a-z]+", target.lower()))
    if words & _READINGS:
        return "mean", "the column is named like a reading"
    if words & _AMOUNTS:
        return "sum", "the column is named like an amount"
    if seen["negative"] > 0.1 * seen["rows"]:
        return "mean", "many values are negative, as readings can be"
    if not seen["fractions"]:
        return "sum", "the values are whole numbers, like counts"
    if seen["varied"] and seen["close"] >= 0.7 * seen["shared"]:
        return "mean", "they are close to each other, like readings of one thing"
    return "sum", "they differ widely, like amounts"


def _absent(seen: Counter[str]) -> tuple[Absent, str]:
    if seen["zeros"] > 0.05 * seen["absent"]:
        return "unknown", "the table states its zeros"
    if seen["negative"] > 0.1 * seen["rows"] or seen["absent near zero"] < 0.5 * seen["absent"]:
        return "unknown", "the values do not stop just short of zero"
    return "zero", "the values come close to zero and the table states none"
