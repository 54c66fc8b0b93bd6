"""A fitted encoding: plain data that turns raw columns into a network's inputs, alike in training and scoring."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import ARRAY_SUBSCRIPT_ERROR, UserError
from ..data.collation import Difference, folded
from ..data.moments import LARGEST_RAW, LARGEST_SCALED, standardised
from ..data.rows import Array, Field, Rows, show_shape, squeezed
from .encoders.images import ImageEncoder
from .encoders.text import NgramEncoder, WordEncoder

_CATEGORY_CHARACTERS = 200
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_VALUES_AT_ONCE = 1 << 23


def category_key(value: str | float | None) -> str | float | None:
    """Ignores trailing blanks, as char(n) does, and keeps a long text from filling the memory."""
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, float) and value % 1:
        # A real is 0.1 in JSON and 0.10000000149 in a table.
        return float(np.float32(value))
    return value[:_CATEGORY_CHARACTERS].rstrip(" ") if isinstance(value, str) else value


def equal_key(key: str | float | None, ignored: tuple[Difference, ...]) -> str | float | None:
    """Returns what the keys of one category have in common. JSON's quotes around a string do not count."""
    if not isinstance(key, str):
        return key
    return folded(key[1:-1] if len(key) > 1 and key[0] == key[-1] == '"' else key, ignored)


def as_single(values: Array) -> Array:
    """Rounds to the nearest `real`, so that its shortest decimal form, which JSON has, gives what the table gives."""
    return np.where(
        abs(values) < _LARGEST_SINGLE, values.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE).astype(np.float32), values
    )


def logarithm(values: Array) -> Array:
    logs: Array = np.log2(values)
    return logs


@dataclass(frozen=True, kw_only=True)
class NumberEncoder:
    """Scalar columns, scaled. NULL and NaN become the center, and an infinity `low` or `high`.

    Unless `raw`, far values are drawn in, so that an outlier cannot swamp the rest. The columns at the positions in
    `logs` are taken to their logarithm first; those in `flagged` add a 0 or 1 that says whether the value is missing.
    Those in `singles` held `real`s so close together that their last digits count.
    """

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
        values = np.array([rows.columns[field] for field in self.fields], np.float64)
        if self.singles:
            values[list(self.singles)] = as_single(values[list(self.singles)])
        if self.logs:
            values[list(self.logs)] = logarithm(values[list(self.logs)])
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

    @cached_property
    def _statistics(self) -> Array:
        return np.array([self.center, self.scale])[:, :, None]


@dataclass(frozen=True, kw_only=True)
class CyclicEncoder:
    """Where a moment falls in the day, the week or the year, as a point on a circle. `periods` are in seconds."""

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


@dataclass(frozen=True, kw_only=True)
class CategoryEncoder:
    """One-hot, with all zeros for any other value; or, given an `offset`, a number for an embedding to look up.

    The number is `offset` for any other value, and goes up from there with the `values`. Texts that differ only in
    the `ignored` ways are one value.
    """

    fields: tuple[Field]
    values: tuple[Any, ...]
    offset: int | None = None
    ignored: tuple[Difference, ...] = ()

    @property
    def width(self) -> int:
        return len(self.values) if self.offset is None else 1

    def encode(self, rows: Rows) -> Array:
        column = rows.coded(self.fields[0])
        places = np.array(list(map(self.place, column.values)), np.int32)[column.codes]
        encoded: Array = self._one_hot.take(places, axis=0) if self.offset is None else places[:, None] + self.offset
        return encoded

    def place(self, value: str | float | None) -> int:
        """Returns a value's position in `values` counted from 1, or 0 for any other value."""
        key = category_key(value)
        return self._places.get(key) or self._places.get(equal_key(key, self.ignored), 0)

    @cached_property
    def _places(self) -> dict[Any, int]:
        places = {value: place for place, value in enumerate(self.values, 1)}
        return {equal_key(value, self.ignored): place for value, place in places.items()} | places

    @cached_property
    def _one_hot(self) -> Array:
        return np.eye(len(self.values) + 1, len(self.values), -1, np.float32)


@dataclass(frozen=True, kw_only=True)
class ArrayEncoder:
    """An array column, scaled by statistics that repeat along its elements. NULL and NaN become the center.

    It is `single` if all the elements that it was fitted on were `real`s.
    """

    fields: tuple[Field]
    shape: tuple[int, ...]
    center: tuple[float, ...]
    scale: tuple[float, ...]
    raw: bool = False
    single: bool = False

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def encode(self, rows: Rows) -> Array:
        values = rows.columns[self.fields[0]]
        if values.shape[1:] == (0,):
            return np.zeros((rows.count, self.width), np.float32)
        check_shape(self.fields[0].name, found=values.shape[1:], expected=self.shape)
        if self.single and values.dtype != np.float32:
            values = as_single(values)
        center, scale = self._statistics
        by_channel = values.reshape(rows.count, self.width // len(center), len(center))
        return standardised(by_channel, center, scale, raw=self.raw).reshape(rows.count, self.width)

    @cached_property
    def _statistics(self) -> Array:
        return np.array([self.center, self.scale])


def check_shape(name: str, *, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Accepts the shape itself, also flattened or with other axes of length 1."""
    same = squeezed(found) == squeezed(expected) or min(len(squeezed(found)), len(squeezed(expected))) <= 1
    if math.prod(found) != math.prod(expected) or not same:
        raise UserError(
            f'column "{name}" does not match the input of the model',
            sqlstate=ARRAY_SUBSCRIPT_ERROR,
            detail=f"The model takes {show_shape(expected)} values per row, but the column holds {show_shape(found)}.",
            hint="Give arrays of the model's shape.",
        )


Part = NumberEncoder | CyclicEncoder | CategoryEncoder | ArrayEncoder | NgramEncoder | WordEncoder | ImageEncoder


@dataclass(frozen=True)
class Input:
    """One input of the network: its parts side by side, in that shape."""

    shape: tuple[int, ...]
    parts: tuple[Part, ...]

    def encode(self, rows: Rows) -> Array:
        values = np.empty((rows.count, math.prod(self.shape)), np.float32)
        np.concatenate([part.encode(rows) for part in self.parts], axis=1, out=values)
        return values.reshape(rows.count, *self.shape)


@dataclass(frozen=True)
class Encoding:
    """`fields` are the columns that scoring needs, in the source's order; `offered` names those left out as well.

    `others` are the source's remaining columns, such as its key and its target, which an input may have too.
    """

    fields: tuple[Field, ...]
    offered: tuple[str, ...]
    inputs: tuple[Input, ...]
    others: tuple[str, ...] = ()

    def encode(self, rows: Rows) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            return tuple(input.encode(rows) for input in self.inputs)

    def among(self, columns: Iterable[str]) -> "Encoding":
        """Adds to `others` those of the columns that it does not know yet."""
        new = (name for name in columns if name not in self.offered)
        return replace(self, others=tuple(dict.fromkeys((*self.others, *new))))

    def pieces(self, rows: Rows) -> Iterable[Rows]:
        """Cuts a chunk into pieces that are safe to encode: a small file or text can become very many numbers."""
        return rows.pieces(self._rows_at_once)

    @cached_property
    def reads_json(self) -> bool:
        return any(field.reading == "json" for field in self.fields)

    @cached_property
    def _rows_at_once(self) -> int:
        return max(_VALUES_AT_ONCE // sum(math.prod(input.shape) for input in self.inputs), 1)
