"""Rows as they come from a source, before any encoding: a chunk at a time, stored by column."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import UserError, array_subscript_error

Array = NDArray[Any]

# "text" gives a `Categorical` of strings, and "image" one of images. "json" gives strings too, for any type's value.
# Every other reading but "array" gives one float64 per row, with NaN for NULL. Those of time are in seconds.
Reading = Literal[
    "number", "boolean", "datetime", "time", "interval", "text", "json", "array", "image",
    "money", "money0", "money1", "money3", "money4",
]  # fmt: skip
TEXTS: tuple[Reading, ...] = ("text", "json")
# PostgreSQL stores money as a count of the smallest coin, so a reading says how many decimal places the currency has.
MONEY_PLACES: dict[Reading, int] = {"money": 2, "money0": 0, "money1": 1, "money3": 3, "money4": 4}


class Field(NamedTuple):
    """A column and how it is read. One column may be read in two ways."""

    name: str
    reading: Reading


@dataclass(frozen=True, eq=False)
class StoredImage:
    """An image as it is stored, a file or an array. `key` tells its row, as in `id = 7`, and is for messages."""

    content: bytes | Array
    column: str
    key: str = ""

    def __str__(self) -> str:
        key = self.key
        if not key and isinstance(self.content, bytes):
            # It loads OpenSSL, which a connection that scores is otherwise spared.
            import hashlib

            key = f"its md5 is {hashlib.md5(self.content, usedforsecurity=False).hexdigest()}"
        return f'the image in column "{self.column}"' + (f" where {key}" if key else "")


@dataclass(frozen=True)
class Categorical:
    """A column as positions in a list of its distinct values, where None is NULL."""

    codes: Array
    values: list[Any]

    @classmethod
    def of(cls, items: Sequence[Hashable]) -> "Categorical":
        places: dict[Hashable, int] = defaultdict(itertools.count().__next__)
        return cls(np.fromiter(map(places.__getitem__, items), np.int32, len(items)), list(places))

    def __getitem__(self, chosen: Array | slice) -> "Categorical":
        return Categorical(self.codes[chosen], self.values)

    def compact(self) -> "Categorical":
        """Drops the values that no row has."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return Categorical(codes, [self.values[code] for code in used.tolist()])

    def counts(self) -> dict[Any, int]:
        counts = np.bincount(self.codes, minlength=len(self.values)).tolist()
        return {value: count for value, count in zip(self.values, counts, strict=True) if count}


@dataclass(frozen=True)
class Rows:
    """An array column has the rows on its first axis and NaN for NULL; its shape is (count, 0) if all are NULL.

    `draws` holds a number from 0 to 1 for each row, drawn from its content, where the rows are to be split.
    """

    count: int
    columns: dict[Field, Any]
    draws: Array | None = None

    @classmethod
    def single(cls, fields: Sequence[Field], values: Sequence[Any]) -> "Rows":
        """Takes a float, an array, or else a text, an image or None, for each field."""
        columns = [
            Categorical.of([value]) if field.reading in (*TEXTS, "image") else np.asarray(value)[None]
            for field, value in zip(fields, values, strict=True)
        ]
        return cls(1, dict(zip(fields, columns, strict=True)))

    def where(self, chosen: Array) -> "Rows":
        return self if chosen.all() else self._taken(chosen, int(chosen.sum()))

    def pieces(self, most: int) -> "Iterable[Rows]":
        if self.count <= most:
            return (self,)
        return (self._taken(slice(i, i + most), min(most, self.count - i)) for i in range(0, self.count, most))

    def _taken(self, chosen: Array | slice, count: int) -> "Rows":
        columns = {field: column[chosen] for field, column in self.columns.items()}
        return Rows(count, columns, None if self.draws is None else self.draws[chosen])

    def categorical(self, field: Field) -> Categorical:
        column = self.columns[field]
        if isinstance(column, Categorical):
            return column
        values, codes = np.unique(column, return_inverse=True)
        return Categorical(codes, [None if value != value else value for value in values.tolist()])


def show_shape(shape: Sequence[int | None]) -> str:
    return " x ".join("any" if size is None else str(size) for size in shape) or "1"


def mixed_shapes(name: str, first: Sequence[int], second: Sequence[int]) -> UserError:
    return array_subscript_error(
        f'arrays in column "{name}" differ in shape',
        detail=f"One row has {show_shape(first)} values and another has {show_shape(second)}.",
        hint='Pad or cut the arrays to one shape. The option "columns" can call them "tags", or "image" to resize.',
    )


def squeezed(shape: Sequence[int | None]) -> tuple[int | None, ...]:
    return tuple(size for size in shape if size != 1)


def inference_batch_size(values_per_row: int) -> int:
    return max(1, min(8192, (1 << 18) // max(values_per_row, 1)))
