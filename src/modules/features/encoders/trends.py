"""A time along which the target steadily rises or falls, which the default network follows beyond its training rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...data import Array, Field, Rows
from .base import Encoder, RowEncoder
from .sentinels import is_among, is_one_of

# Dates before the year 1800 or after 2200 stand for "always" and "never".
_EARLIEST, _LATEST = -5.4e9, 7.3e9


@dataclass(frozen=True, kw_only=True)
class TrendEncoder(Encoder):
    """A time's distance from the `center`, up to its `reach`, times the `slope`. An unknown time gives 0."""

    stored_name = "Trend"
    branch = "trend"

    fields: tuple[Field]
    center: float
    reach: float
    slope: float
    sentinels: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return 1

    def encode(self, rows: Rows) -> Array:
        times = rows.columns[self.fields[0]]
        distances = np.where(is_known(self.fields[0], times, self.sentinels), times - self.center, 0)
        return np.asarray(distances.clip(-self.reach, self.reach)[:, None] * self.slope)

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder:
        place, (low, high) = places[self.fields[0]], _known_range(self.fields[0])

        def encode(row: Sequence[float]) -> list[float]:
            known = low < row[place] < high and not is_one_of(row[place], self.sentinels)
            distance = row[place] - self.center if known else 0.0
            return [min(max(distance, -self.reach), self.reach) * self.slope]

        return encode

    def describe(self, place: int) -> str:
        return "a straight trend, which is continued"

    def notice(self) -> str:
        verb = "rises" if self.slope > 0 else "falls"
        return f'the target {verb} steadily with "{self.fields[0].name}", and predictions continue that trend'


def is_known(field: Field, times: Array, sentinels: Sequence[float]) -> Array:
    low, high = _known_range(field)
    return np.asarray((times > low) & (times < high) & ~is_among(times, sentinels))


def _known_range(field: Field) -> tuple[float, float]:
    return (_EARLIEST, _LATEST) if field.reading == "datetime" else (-math.inf, math.inf)
