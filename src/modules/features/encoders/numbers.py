"""Columns of numbers, and of dates and times, which are read as seconds."""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...data.moments import LARGEST_RAW, LARGEST_SCALED, as_single
from ...data.rows import MONEY_PLACES, Array, Field, Reading, Rows
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, RowEncoder

_DAY = 86400.0
_PERIODS = {_DAY: "day", 7 * _DAY: "week", 365.2425 * _DAY: "year"}
_MEANINGS = {
    "boolean": "true or false",
    "datetime": "point in time",
    "time": "time of day",
    "interval": "length of time",
}
_FARTHEST_UNIMPUTED = 1e6
_KEY_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|pk|row_?n(um(ber)?|o)|rowid|index))$|[a-z](Id|ID)$")


@dataclass(frozen=True)
class NumberSummary(ColumnSummary):
    """The range and a sample of a column's finite values, and the counts of the others."""

    kinds = ("number", "log", "log2", "datetime")
    noun = "a number"

    low: float
    high: float
    missing: int
    infinite: int
    sample: Array

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading | None:
        if kind == "datetime":
            return "datetime"
        return "number" if usual in ("text", "image") or (usual == "array" and kind != "number") else usual

    @classmethod
    def recognises(cls, feature: Feature) -> bool:
        return super().recognises(feature) and feature.field.reading != "array"

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        values = rows.columns[feature.field]
        if feature.treatment != "number":
            values = np.log2(values)
        finite = np.isfinite(values)
        known, missing = values[finite], int(np.isnan(values).sum())
        low, high = float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))
        return cls(low, high, missing, rows.count - missing - len(known), values[finite & sampled])

    def __add__(self, other: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            min(self.low, other.low),
            max(self.high, other.high),
            self.missing + other.missing,
            self.infinite + other.infinite,
            np.concatenate([self.sample, other.sample]),
        )

    def fault(self, column: ColumnProfile) -> str | None:
        if self.missing == column.rows:
            return "all NULL"
        if self.low >= self.high and not self.missing:
            return None if 0 < self.infinite < column.rows else "constant"
        if column.feature.named or not _KEY_NAME.search(column.name):
            return None
        # A view or a query declares no keys, and in a table sorted by label the key gives the label away.
        whole = column.feature.field.reading == "number" and not (self.sample % 1).any()
        return "a key" if whole and len(np.unique(self.sample)) == len(self.sample) else None

    def is_stray(self, column: ColumnProfile) -> bool:
        return self.fault(column) == "a key"

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        number = replace(self.value_for_value(column, raw=False), flagged=(0,) if self.missing else ())
        periods = self._periods(column.feature)
        return (number, CyclicEncoder(fields=column.fields, periods=periods)) if periods else (number,)

    def value_for_value(self, column: ColumnProfile, *, raw: bool) -> "NumberEncoder":
        center, scale, low, high = self._statistics()
        return NumberEncoder(
            fields=column.fields,
            center=(0.0 if raw else center,),
            scale=(1.0 if raw else scale,),
            low=(_beyond(center, -scale, low),),
            high=(_beyond(center, scale, high),),
            logs=() if column.feature.treatment == "number" else (0,),
            raw=raw,
            singles=(0,) if _is_single(self.sample) else (),
        )

    def _statistics(self) -> tuple[float, float, float, float]:
        low, high = (self.low, self.high) if self.low <= self.high else (0.0, 0.0)
        sample: Array = self.sample if len(self.sample) else np.array([low, high])
        # Halving first keeps the differences of the largest floats finite.
        lower, center, upper = (2 * float(value) for value in np.quantile(sample / 2, [0.16, 0.5, 0.84]))
        scale = upper / 2 - lower / 2
        if not scale:
            off_center = abs(sample[sample != center] / 2 - center / 2)
            scale = float(np.median(off_center)) if len(off_center) else high / 2 - low / 2
        if low == high:
            # Without some room, an infinity would look like the one finite value.
            scale = min(abs(low), 1e300) or 1.0
            low, high = low - scale, high + scale
        return center, scale or 1.0, low, high

    def _periods(self, feature: Feature) -> tuple[float, ...]:
        if feature.treatment != "number" or feature.field.reading not in ("datetime", "time"):
            return ()
        if feature.field.reading == "time":
            return (_DAY,)
        span = self.high - self.low
        return tuple(period for period in _PERIODS if span > 1.5 * period and len(np.unique(self.sample % period)) > 1)


def _beyond(center: float, step: float, extreme: float) -> float:
    """Returns the bound that an infinity counts as. Whoever may score can find it, so it is no row's own value."""
    steps = max((extreme / 2 - center / 2) / step * 2, 0.5)
    bound = center + step * 2.0 ** math.ceil(min(math.log2(steps), 1023))
    return min(max(bound, -sys.float_info.max), sys.float_info.max)


def _is_single(sample: Array) -> bool:
    """Tells `real`s that lie close together, leaving out small whole numbers, which any type holds exactly."""
    if not len(sample) or abs(sample).max() > LARGEST_RAW or (as_single(sample) != sample).any():
        return False
    return bool(abs(sample.mean()) > 16 * sample.std() and ((sample % 1).any() or abs(sample).max() > 2**24))


@dataclass(frozen=True, kw_only=True)
class NumberEncoder(Encoder):
    """Scalar columns, centred and scaled. NULL and NaN become the center, and an infinity `low` or `high`.

    Unless it is `raw`, outliers are clipped smoothly. The other fields list columns by position: `logs` are taken to
    their logarithm first, `flagged` ones add a 0 or 1 for a missing value, and `singles` held `real`s so close together
    that their last digits count.
    """

    stored_name = "Numbers"
    summary = NumberSummary
    is_scalar = True

    fields: tuple[Field, ...]
    center: tuple[float, ...]
    scale: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    logs: tuple[int, ...] = ()
    flagged: tuple[int, ...] = ()
    raw: bool = False
    singles: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return len(self.fields) + len(self.flagged)

    def encode(self, rows: Rows) -> Array:
        center, scale = self._statistics
        values = self._values(rows)
        encoded = np.empty((self.width, rows.count), np.float32)
        scaled, flags = encoded[: len(values)], encoded[len(values) :]
        flags[:] = np.isnan(values[list(self.flagged)])
        for i in np.flatnonzero(~np.isfinite(values).all(axis=1)):
            np.nan_to_num(values[i], copy=False, nan=self.center[i], posinf=self.high[i], neginf=self.low[i])
        values -= center
        np.divide(values, scale, out=scaled)
        if not self.raw:
            scaled /= 3
            np.arcsinh(scaled, out=scaled)
            scaled *= 3
        limit = LARGEST_RAW if self.raw else LARGEST_SCALED
        np.clip(scaled, -limit, limit, out=scaled)
        return encoded.T

    def _values(self, rows: Rows) -> Array:
        values = np.array([rows.columns[field] for field in self.fields], np.float64)
        if self.singles:
            values[list(self.singles)] = as_single(values[list(self.singles)])
        if self.logs:
            values[list(self.logs)] = np.log2(values[list(self.logs)])
        return values

    @cached_property
    def _statistics(self) -> Array:
        return np.array([self.center, self.scale])[:, :, None]

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder | None:
        own, asinh = [places[field] for field in self.fields], math.asinh
        limit = LARGEST_RAW if self.raw else LARGEST_SCALED

        def bounded(scaled: float, value: float, i: int) -> float:
            """Handles the rare value that is missing, infinite or far out."""
            if math.isnan(value):
                return 0.0
            if math.isinf(value):
                scaled = ((self.high if value > 0 else self.low)[i] - self.center[i]) / self.scale[i]
                scaled = scaled if self.raw else 3 * asinh(scaled / 3)
            return min(max(scaled, -limit), limit)

        def encode(row: Sequence[float]) -> list[float]:
            values = [row[place] for place in own]
            for i in self.singles:
                values[i] = float(as_single(np.array(values[i])))
            for i in self.logs:
                values[i] = math.log2(values[i]) if values[i] > 0 else -math.inf if values[i] == 0 else math.nan
            columns = zip(values, self.center, self.scale, strict=True)
            if self.raw:
                scaled = [(value - center) / scale for value, center, scale in columns]
            else:
                scaled = [3 * asinh((value - center) / scale / 3) for value, center, scale in columns]
            kept = [x if -limit <= x <= limit else bounded(x, values[i], i) for i, x in enumerate(scaled)]
            return kept + [math.isnan(values[i]) for i in self.flagged]

        return encode

    def describe(self, place: int) -> str:
        reading = self.fields[place].reading
        phrase = _MEANINGS.get(reading, "number") + ", by its logarithm" * (place in self.logs)
        if reading in ("number", *MONEY_PLACES) and place not in self.logs and not self.raw:
            phrase += f", centred on {self.center[place]:.4g} and scaled by {self.scale[place]:.4g}"
        return phrase + ", with a flag for NULL" * (place in self.flagged)

    def joined(self, other: Encoder) -> Encoder | None:
        if not isinstance(other, NumberEncoder):
            return None
        own, theirs, shift = vars(self), vars(other), len(self.fields)
        values = {name: own[name] + theirs[name] for name in ("fields", "center", "scale", "low", "high")}
        values |= {name: own[name] + tuple(i + shift for i in theirs[name]) for name in ("logs", "flagged", "singles")}
        return replace(self, **values)

    def marginals(self, rows: Rows) -> dict[str, Array]:
        return {field.name: np.sort(rows.columns[field]) for field in self.fields}

    def for_context(self) -> Encoder:
        return replace(UnimputedEncoder(**vars(self)), flagged=())


@dataclass(frozen=True, kw_only=True)
class UnimputedEncoder(NumberEncoder):
    """Scalar columns, only centred and scaled, so that a network sees NULL as NaN, and infinities as they are."""

    stored_name = "Measures"

    def encode(self, rows: Rows) -> Array:
        (center, scale), values = self._statistics, self._values(rows)
        scaled = ((values - center) / scale).clip(-_FARTHEST_UNIMPUTED, _FARTHEST_UNIMPUTED)
        return np.where(np.isfinite(values), scaled, values).T

    def row_encoder(self, places: Mapping[Field, int]) -> None:
        return None


@dataclass(frozen=True, kw_only=True)
class CyclicEncoder(Encoder):
    """A time's position in the day, the week or the year, as a sine and a cosine. `periods` are in seconds."""

    stored_name = "Cycles"

    fields: tuple[Field]
    periods: tuple[float, ...]

    @property
    def width(self) -> int:
        return 2 * len(self.periods)

    def encode(self, rows: Rows) -> Array:
        turns = rows.columns[self.fields[0]][:, None] / np.array(self.periods)
        angles = ((turns - np.floor(turns)) * (2 * np.pi)).astype(np.float32)
        encoded: Array = np.nan_to_num(np.concatenate([np.sin(angles), np.cos(angles)], axis=1))
        return encoded

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder:
        place, nowhere = places[self.fields[0]], [0.0] * self.width

        def encode(row: Sequence[float]) -> list[float]:
            if not math.isfinite(row[place]):
                return nowhere
            angles = [row[place] / period % 1 * math.tau for period in self.periods]
            return [*map(math.sin, angles), *map(math.cos, angles)]

        return encode

    def describe(self, place: int) -> str:
        return "its place in the " + ", ".join(_PERIODS.get(period, f"{period:g} s") for period in self.periods)
