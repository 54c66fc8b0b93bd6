"""Columns of numbers, and of dates and times, which are read as seconds."""

import datetime as dt
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul, sub, truediv
from typing import Self

import numpy as np

from ...data.moments import LARGEST_RAW, LARGEST_SCALED, as_single, one_as_single
from ...data.rows import MONEY_PLACES, TEXTS, Array, Field, Reading, Rows
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, RowEncoder
from .evidence import Evidence
from .names import names_a_key, names_codes
from .sentinels import SentinelGuard, find_sentinels, is_among, is_one_of, lowest_plausible
from .written import as_times

_DAY = 86400.0
_PERIODS = {_DAY: "day", 7 * _DAY: "week", 365.2425 * _DAY: "year"}
_MEANINGS = {
    "boolean": "true or false",
    "datetime": "point in time",
    "time": "time of day",
    "interval": "length of time",
}
_FARTHEST_UNIMPUTED = 1e6
_FEW_VALUES = 24
_STEPS_IN_A_SCALE, _MOST_STEPS = 32, 1e18
# A value that training never saw is a sentinel only this many times the range beyond it.
_RANGES_APART = 3


@dataclass(frozen=True)
class NumberSummary(ColumnSummary):
    """The range and a sample of a column's finite values, and the counts of the others.

    Sentinels count as `missing`, and of those rows the `absent` ones have one.
    """

    kinds = ("number", "log", "log2", "sqrt", "datetime")
    noun = "a number"
    is_scalar = True

    low: float
    high: float
    missing: int
    infinite: int
    sample: Array
    absent: int = 0

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading | None:
        if usual in TEXTS or (kind, usual) == ("datetime", "number"):
            return as_text
        if kind == "datetime":
            return "datetime"
        return "number" if usual == "image" or (usual == "array" and kind != "number") else usual

    @classmethod
    def recognises(cls, feature: Feature) -> bool:
        return super().recognises(feature) and feature.field.reading not in ("array", *TEXTS)

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        values = rows.columns[feature.field]
        if feature.treatment != "number":
            values = _root(values) if feature.treatment == "sqrt" else np.log2(values)
        absent = is_among(values, feature.sentinels)
        values = np.where(absent, np.nan, values) if feature.sentinels else values
        finite = np.isfinite(values)
        known, missing = values[finite], int(np.isnan(values).sum())
        low, high = float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))
        return cls(low, high, missing, rows.count - missing - len(known), values[finite & sampled], int(absent.sum()))

    def __add__(self, other: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            min(self.low, other.low),
            max(self.high, other.high),
            self.missing + other.missing,
            self.infinite + other.infinite,
            np.concatenate([self.sample, other.sample]),
            self.absent + other.absent,
        )

    def fault(self, column: ColumnProfile) -> str | None:
        if self.missing == column.rows:
            return "all NULL"
        if self.low >= self.high and not self.missing:
            return None if 0 < self.infinite < column.rows else "constant"
        if column.feature.named or not (column.feature.reference or names_a_key(column.name)):
            return None
        # A view or a query declares no keys, and in a table sorted by label the key gives the label away.
        whole = column.feature.field.reading == "number" and not (self.sample % 1).any()
        return "a key" if whole and len(np.unique(self.sample)) == len(self.sample) else None

    def is_stray(self, column: ColumnProfile) -> bool:
        return self.fault(column) == "a key"

    def replacements(self, column: ColumnProfile, *, alone: bool, guessing: bool) -> tuple[Feature, ...]:
        feature, reading = column.feature, column.feature.field.reading
        if not (guessing and feature.guessed) or feature.sentinels or self.fault(column):
            return ()
        if reading == "number" and (dates := self._as_dates(feature)):
            return dates
        if reading not in ("number", "datetime", *MONEY_PLACES) or self._is_reference(column):
            return ()
        sentinels = find_sentinels(self.sample, self.low, self.high, moments=reading == "datetime")
        return (replace(feature, sentinels=sentinels),) if sentinels else ()

    def _as_dates(self, feature: Feature) -> tuple[Feature, ...]:
        """Recognises numbers such as 20240131."""
        values = self.sample[self.sample > 0]
        if not len(values) or not 19e6 < np.median(values) < 1e8 or (values % 1).any():
            return ()
        values, counts = (own[:: len(own) // 1000 + 1].tolist() for own in np.unique(values, return_counts=True))
        return as_times(feature, {f"{value:.0f}": count for value, count in zip(values, counts, strict=True)})

    def _is_reference(self, column: ColumnProfile) -> bool:
        return (column.feature.reference or names_codes(column.name)) and not (self.sample % 1).any()

    def is_doubtful(self, column: ColumnProfile) -> bool:
        """Whole numbers that recur may be codes, and so may any numbers that were kept as text."""
        feature = column.feature
        if not feature.guessed or feature.field.reading != "number":
            return False
        possible = _is_written(feature) or not (self.sample % 1).any()
        return possible and 2 < len(np.unique(self.sample)) < 0.9 * len(self.sample)

    def judged(self, column: ColumnProfile, evidence: Evidence, most_codes: int) -> tuple[Feature, ...]:
        """References are codes, and numbers too if their order matters. Others are both if the target is uneven."""
        feature, reference = column.feature, self._is_reference(column)
        values = evidence.columns[feature.field]
        known = np.isfinite(values) & ~is_among(values, feature.sentinels)
        counts = np.sort(np.unique(values[known], return_counts=True)[1])[::-1]
        fewest = 3 if len(values) >= column.rows else 2
        covered = counts[:most_codes][counts[:most_codes] >= fewest].sum() / max(counts.sum(), 1)
        uneven, ordered = evidence.order(feature.field, known)
        few = _is_written(feature) and len(counts) <= _FEW_VALUES
        if not ((reference and covered > 0.25) or ((uneven or few) and covered > 0.6)):
            return (feature,)
        code = replace(feature, treatment="code", guessed=False, loose=False)
        return (code,) if reference and not ordered and covered > 0.9 else (feature, code)

    def remark(self, column: ColumnProfile) -> str | None:
        feature = column.feature
        if not feature.sentinels:
            return None
        shown = ", ".join(_shown(value, feature.field.reading) for value in feature.sentinels)
        return f"{'dates' if feature.field.reading == 'datetime' else 'numbers'} with {shown} for no value"

    def guard(self, column: ColumnProfile) -> SentinelGuard | None:
        """A date outside the range is hardly 1900-01-01 by chance, but a number may well be 99."""
        feature = column.feature
        if not (feature.guessed and feature.treatment == "number" and len(self.sample)) or column.fault():
            return None
        if feature.field.reading == "datetime":
            below, above = self._range()
        elif feature.field.reading in ("number", *MONEY_PLACES):
            center, scale, low, high = self._statistics()
            margin = _RANGES_APART * (high - low)
            below, above = _beyond(center, -scale, low - margin), _beyond(center, scale, high + margin)
            below = max(below, lowest_plausible(self.sample, self.low)) if self.low >= 0 else below
        else:
            return None
        return SentinelGuard(fields=column.fields, below=below, above=above, known=feature.sentinels)

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        number = replace(self.value_for_value(column, raw=False), flagged=(0,) if self.missing else ())
        marked = len(column.feature.sentinels) > 1 or self.missing > self.absent
        number = replace(number, sentinels=tuple((0, value, marked) for value in column.feature.sentinels))
        if column.feature.clock or (column.feature.field.reading == "datetime" and column.feature.guessed):
            number = replace(number, ranges=((0, *self._range()),))
        periods = self._periods(column.feature)
        cycles = CyclicEncoder(fields=column.fields, periods=periods, sentinels=column.feature.sentinels)
        return (number, cycles) if periods else (number,)

    def value_for_value(self, column: ColumnProfile, *, raw: bool) -> "NumberEncoder":
        center, scale, low, high = self._statistics()
        return NumberEncoder(
            fields=column.fields,
            center=(0.0 if raw else center,),
            scale=(1.0 if raw else scale,),
            low=(_beyond(center, -scale, low),),
            high=(_beyond(center, scale, high),),
            logs=() if column.feature.treatment in ("number", "sqrt") else (0,),
            roots=(0,) if column.feature.treatment == "sqrt" else (),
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

    def _range(self) -> tuple[float, float]:
        """Rounds outwards: whoever may score can find these bounds, so they are no row's own values."""
        center, scale, low, high = self._statistics()
        step = max(scale / _STEPS_IN_A_SCALE, sys.float_info.min)
        below, above = (math.ceil(min(distance / step, _MOST_STEPS)) for distance in (center - low, high - center))
        return max(center - below * step, -sys.float_info.max), min(center + above * step, sys.float_info.max)

    def _periods(self, feature: Feature) -> tuple[float, ...]:
        if feature.treatment != "number" or feature.field.reading not in ("datetime", "time"):
            return ()
        if feature.field.reading == "time":
            return (_DAY,)
        span = self.high - self.low
        return tuple(period for period in _PERIODS if span > 1.5 * period and len(np.unique(self.sample % period)) > 1)


def _root(values: Array) -> Array:
    return np.asarray(np.copysign(np.sqrt(abs(values)), values))


def _is_written(feature: Feature) -> bool:
    return any(own.fields[0].name == feature.field.name for own in feature.derivations)


def _shown(value: float, reading: Reading) -> str:
    if reading != "datetime":
        return f"{value:.10g}" if value % 1 == 0 else f"{value:.7g}"
    return str(dt.date.fromordinal(int(min(max(value // _DAY + 719163, 1), dt.date.max.toordinal()))))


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
    their logarithm first and `roots` to their square root, with its sign. `flagged` ones add a 0 or 1 for a missing
    value, and `singles` held `real`s so close together that their last digits count.

    A sentinel is a position, a value that counts as missing, and whether that adds a 0 or 1 of its own. A range is a
    position and the bounds of its finite values, beyond which the network has learned nothing.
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
    roots: tuple[int, ...] = ()
    flagged: tuple[int, ...] = ()
    raw: bool = False
    singles: tuple[int, ...] = ()
    sentinels: tuple[tuple[int, float, bool], ...] = ()
    ranges: tuple[tuple[int, float, float], ...] = ()

    @property
    def width(self) -> int:
        return len(self.fields) + len(self.flagged) + sum(marked for _, _, marked in self.sentinels)

    def encode(self, rows: Rows) -> Array:
        center, scale = self._statistics
        values, marks = self._values(rows)
        encoded = np.empty((self.width, rows.count), np.float32)
        scaled, flags = encoded[: len(values)], encoded[len(values) :]
        flags[:] = np.vstack([np.isnan(values[list(self.flagged)]), *marks])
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

    def _values(self, rows: Rows) -> tuple[Array, list[Array]]:
        """Returns the columns, and the marks of the sentinels."""
        values, marks = np.array([rows.columns[field] for field in self.fields], np.float64), []
        for i, sentinel, marked in self.sentinels:
            values[i, found := is_among(values[i], [sentinel])] = np.nan
            marks += [found] * marked
        for i, low, high in self.ranges:
            np.clip(values[i], low, high, out=values[i], where=np.isfinite(values[i]))
        if self.singles:
            values[list(self.singles)] = as_single(values[list(self.singles)])
        if self.logs:
            values[list(self.logs)] = np.log2(values[list(self.logs)])
        if self.roots:
            values[list(self.roots)] = _root(values[list(self.roots)])
        return values, marks

    @cached_property
    def _statistics(self) -> Array:
        return np.array([self.center, self.scale])[:, :, None]

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder | None:
        own, asinh = [places[field] for field in self.fields], math.asinh
        threes = [3.0] * len(own)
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
            values, marks = list(map(row.__getitem__, own)), []
            for i, sentinel, marked in self.sentinels:
                if found := is_one_of(values[i], (sentinel,)):
                    values[i] = math.nan
                marks += [found] * marked
            for i, low, high in self.ranges:
                if math.isfinite(values[i]):
                    values[i] = min(max(values[i], low), high)
            for i in self.singles:
                values[i] = one_as_single(values[i])
            for i in self.logs:
                values[i] = math.log2(values[i]) if values[i] > 0 else -math.inf if values[i] == 0 else math.nan
            for i in self.roots:
                values[i] = math.copysign(math.sqrt(abs(values[i])), values[i])
            # `map` with built-in functions takes half the time of a comprehension.
            standard = map(truediv, map(sub, values, self.center), self.scale)
            scaled = list(standard if self.raw else map(mul, threes, map(asinh, map(truediv, standard, threes))))
            if not math.hypot(*scaled) <= limit:
                scaled = [x if -limit <= x <= limit else bounded(x, values[i], i) for i, x in enumerate(scaled)]
            return scaled + [math.isnan(values[i]) for i in self.flagged] + marks

        return encode

    def describe(self, place: int) -> str:
        reading = self.fields[place].reading
        form = ", by its logarithm" if place in self.logs else ", by its square root" * (place in self.roots)
        phrase = _MEANINGS.get(reading, "number") + form
        if reading in ("number", *MONEY_PLACES) and not (form or self.raw):
            phrase += f", centred on {self.center[place]:.4g} and scaled by {self.scale[place]:.4g}"
        absent = "".join(f" or {_shown(value, reading)}" for i, value, _ in self.sentinels if i == place)
        return phrase + f", with a flag for NULL{absent}" * (place in self.flagged)

    def joined(self, other: Encoder) -> Encoder | None:
        if not isinstance(other, NumberEncoder):
            return None
        own, theirs, shift = vars(self), vars(other), len(self.fields)
        values = {name: own[name] + theirs[name] for name in ("fields", "center", "scale", "low", "high")}
        for name in ("logs", "roots", "flagged", "singles"):
            values[name] = own[name] + tuple(i + shift for i in theirs[name])
        for name in ("sentinels", "ranges"):
            values[name] = own[name] + tuple((i + shift, *rest) for i, *rest in theirs[name])
        return replace(self, **values)

    def marginals(self, rows: Rows) -> dict[str, Array]:
        columns = ((field.name, rows.columns[field], own) for field, own in self.sentinels_by_field().items())
        return {name: np.sort(np.where(is_among(values, own), np.nan, values)) for name, values, own in columns}

    def sentinels_by_field(self) -> dict[Field, tuple[float, ...]]:
        return {field: tuple(own[1] for own in self.sentinels if own[0] == i) for i, field in enumerate(self.fields)}

    def for_context(self) -> Encoder:
        return replace(UnimputedEncoder(**vars(self)), flagged=())


@dataclass(frozen=True, kw_only=True)
class UnimputedEncoder(NumberEncoder):
    """Scalar columns, only centred and scaled, so that a network sees NULL as NaN, and infinities as they are."""

    stored_name = "Measures"

    def encode(self, rows: Rows) -> Array:
        (center, scale), (values, marks) = self._statistics, self._values(rows)
        scaled = ((values - center) / scale).clip(-_FARTHEST_UNIMPUTED, _FARTHEST_UNIMPUTED)
        return np.vstack([np.where(np.isfinite(values), scaled, values), *marks]).T

    def row_encoder(self, places: Mapping[Field, int]) -> None:
        return None


@dataclass(frozen=True, kw_only=True)
class CyclicEncoder(Encoder):
    """A time's position in the day, the week or the year, as a sine and a cosine. `periods` are in seconds."""

    stored_name = "Cycles"

    fields: tuple[Field]
    periods: tuple[float, ...]
    sentinels: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return 2 * len(self.periods)

    def encode(self, rows: Rows) -> Array:
        values = rows.columns[self.fields[0]]
        turns = np.where(is_among(values, self.sentinels), np.nan, values)[:, None] / np.array(self.periods)
        angles = ((turns - np.floor(turns)) * (2 * np.pi)).astype(np.float32)
        encoded: Array = np.nan_to_num(np.concatenate([np.sin(angles), np.cos(angles)], axis=1))
        return encoded

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder:
        place, nowhere = places[self.fields[0]], [0.0] * self.width

        def encode(row: Sequence[float]) -> list[float]:
            if not math.isfinite(row[place]) or (self.sentinels and is_one_of(row[place], self.sentinels)):
                return nowhere
            angles = [row[place] / period % 1 * math.tau for period in self.periods]
            return [*map(math.sin, angles), *map(math.cos, angles)]

        return encode

    def describe(self, place: int) -> str:
        return "its place in the " + ", ".join(_PERIODS.get(period, f"{period:g} s") for period in self.periods)
