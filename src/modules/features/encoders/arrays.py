"""Columns of numeric arrays and vectors, whose rows all have one shape."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ....errors import array_subscript_error
from ...data.moments import Moments, as_single, standardised
from ...data.rows import Array, Field, Rows, mixed_shapes, show_shape, squeezed
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, Input, InputSpec
from .images import ImageEncoder, has_channels_first, image_shape

_SMALLEST_IMAGE_SIDE = 4


@dataclass(frozen=True)
class ArraySummary(ColumnSummary):
    """The shape of a column's arrays, and the moments of each element. It is `single` if they are all `real`s."""

    noun = "an array"

    name: str
    shape: tuple[int, ...]
    moments: Moments
    single: bool = False

    @classmethod
    def recognises(cls, feature: Feature) -> bool:
        return feature.field.reading == "array" and feature.treatment == "number"

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        values = rows.columns[feature.field]
        flat = values.reshape(rows.count, np.prod(values.shape[1:])).astype(np.float64)
        return cls(feature.field.name, values.shape[1:], Moments.of(flat), values.dtype == np.float32)

    def __add__(self, other: "ArraySummary") -> "ArraySummary":
        if self.shape == (0,) or other.shape == (0,):
            return other if self.shape == (0,) else self
        if self.shape != other.shape:
            raise mixed_shapes(self.name, self.shape, other.shape)
        return ArraySummary(self.name, self.shape, self.moments + other.moments, self.single and other.single)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def fault(self, column: ColumnProfile) -> str | None:
        return None if self.moments.count.any() else "all NULL"

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        return (self._encoder(column, self.size, raw=False),)

    def own_input(self, column: ColumnProfile) -> Input | None:
        """An array of two or three axes is taken for an image."""
        shape = image_shape(self.shape) if column.feature.guessed and len(self.shape) > 1 else None
        if shape is None or min(shape[:2]) < _SMALLEST_IMAGE_SIDE:
            return None
        center, scale = self.moments.scaling(1 if has_channels_first(self.shape) else shape[2], raw=False)
        return Input(shape, (ImageEncoder(fields=column.fields, shape=shape, center=center, scale=scale),))

    def needs_input(self, *, looked_up: bool) -> bool:
        return True

    def whole_input(self, column: ColumnProfile, input: InputSpec, *, alone: bool) -> Input | None:
        if not alone:
            return None
        shape = input.completed(self.shape)
        _check_shape(column.name, found=self.shape, expected=shape)
        return Input(shape, (self._encoder(column, shape[-1] if shape else 1, raw=input.raw),))

    def value_for_value(self, column: ColumnProfile, *, raw: bool) -> Encoder:
        return self._encoder(column, 1, raw=raw)

    def _encoder(self, column: ColumnProfile, channels: int, *, raw: bool) -> Encoder:
        center, scale = self.moments.scaling(channels, raw=raw)
        return ArrayEncoder(
            fields=column.fields, shape=self.shape, center=center, scale=scale, raw=raw, single=self.single
        )


@dataclass(frozen=True, kw_only=True)
class ArrayEncoder(Encoder):
    """An array column, scaled by statistics that repeat along its elements. NULL and NaN become the center.

    It is `single` if all the elements that it was fitted on were `real`s.
    """

    stored_name = "Elements"
    summary = ArraySummary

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
        _check_shape(self.fields[0].name, found=values.shape[1:], expected=self.shape)
        if self.single and values.dtype != np.float32:
            values = as_single(values)
        center, scale = self._statistics
        by_channel = values.reshape(rows.count, self.width // len(center), len(center))
        return standardised(by_channel, center, scale, raw=self.raw).reshape(rows.count, self.width)

    @cached_property
    def _statistics(self) -> Array:
        return np.array([self.center, self.scale])

    def describe(self, place: int) -> str:
        return f"array of {show_shape(self.shape)} numbers" + ", standardised" * (not self.raw)

    def image_size(self, shape: tuple[int, ...]) -> tuple[int, int] | None:
        return (shape[0], shape[1]) if len(shape) == 3 and not has_channels_first(shape) else None


def _check_shape(name: str, *, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Accepts the shape itself, also flattened or with other axes of length 1."""
    same = squeezed(found) == squeezed(expected) or min(len(squeezed(found)), len(squeezed(expected))) <= 1
    if math.prod(found) != math.prod(expected) or not same:
        raise array_subscript_error(
            f'column "{name}" does not match the input of the model',
            detail=f"The model takes {show_shape(expected)} values per row, but the column holds {show_shape(found)}.",
            hint="Give arrays of the model's shape.",
        )
