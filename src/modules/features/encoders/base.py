"""`Encoder` and `ColumnSummary`: how a kind of column is recognised, summarised, encoded, stored and described."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ...data.collation import Difference
from ...data.rows import Array, Field, Reading, Rows, squeezed

# Takes a value for each of an encoding's fields, as `Rows.single` does.
RowEncoder = Callable[[Sequence[Any]], Sequence[float]]


@dataclass(frozen=True)
class Feature:
    """A column to learn from. Its `treatment` is a kind of the option `columns`.

    A column that the user has `named` is never taken for a key. A treatment that is `guessed` from the column's type
    gives way if the values turn out to be sentences or images.
    """

    field: Field
    treatment: str = "number"
    named: bool = False
    guessed: bool = False
    ignored: tuple[Difference, ...] = ()


@dataclass(frozen=True)
class InputSpec:
    """An input that an architecture declares.

    Its `shape` lacks the batch axis, and is None for a Sequential that declares none. A `raw` input expects values as
    they are stored. `codes` is the size of the embedding that it feeds.
    """

    name: str
    shape: tuple[int | None, ...] | None
    raw: bool
    codes: int | None = field(default=None, compare=False)

    def completed(self, found: tuple[int, ...]) -> tuple[int, ...]:
        """Fills in the axes that it leaves open from the shape of the data."""
        if self.shape is None:
            return found
        open_axes = [i for i, size in enumerate(self.shape) if size != 1]
        if len(open_axes) == len(squeezed(found)):
            sizes = dict(zip(open_axes, squeezed(found), strict=True))
            return tuple(size or sizes[i] or 1 for i, size in enumerate(self.shape))
        known = math.prod(size or 1 for size in self.shape)
        return tuple(size or max(math.prod(found) // known, 1) for size in self.shape)


class Encoder(ABC):
    """Turns its `fields` into `width` numbers for each row, alike in training and scoring.

    A subclass is a frozen dataclass, whose fields are stored under its `stored_name`, and is listed in `registry.py`.
    """

    stored_name: ClassVar[str]
    # What recognises and summarises its columns, unless that is another encoder's.
    summary: ClassVar["type[ColumnSummary] | None"] = None
    # The branch that it gets in pgfit's own network, if it has an input to itself.
    branch: ClassVar[Literal["text", "image"] | None] = None
    # Whether it gives one number for each field, before any others. Such encoders lead an input.
    is_scalar: ClassVar[bool] = False
    # Whether a string may stand for a whole row, where it has the only column.
    takes_bare_text: ClassVar[bool] = False

    fields: tuple[Field, ...]

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def embedding_size(self) -> int:
        """The entries of the embedding that its numbers are looked up in, or 0 if they are plain numbers."""
        return 0

    @abstractmethod
    def encode(self, rows: Rows) -> Array: ...

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder | None:
        """Returns `encode` for one row in plain Python, if it has one. That takes a fifth of NumPy's time."""
        return None

    @abstractmethod
    def describe(self, place: int) -> str:
        """Says for the report how it reads one of its fields."""

    def notice(self) -> str | None:
        """Returns what a fit tells the user of how it reads its column, if anything."""
        return None

    def joined(self, other: "Encoder") -> "Encoder | None":
        """Returns one encoder for its fields and those of the next, if there is such a one."""
        return None

    def marginals(self, rows: Rows) -> Mapping[str, Array | Counter[Any]]:
        """Returns a sample of each field's numbers, or the counts of its values, from which typical ones are kept."""
        return {}

    def image_size(self, shape: tuple[int, ...]) -> tuple[int, int] | None:
        """Returns the height and width, if it fills an input of that shape with an image."""
        return None

    def for_context(self) -> "Encoder":
        """Returns its form for a prior-fitted network, which takes few columns and sees missing values."""
        return self

    def check(self) -> None:  # noqa: B027
        """Raises ValueError if its fields, which came from outside, are out of bounds."""


@dataclass(frozen=True)
class Input:
    """One input of the network: its encoders side by side, in that shape."""

    stored_name: ClassVar[str] = "Input"
    shape: tuple[int, ...]
    parts: tuple[Encoder, ...]

    def encode(self, rows: Rows) -> Array:
        values = np.empty((rows.count, math.prod(self.shape)), np.float32)
        np.concatenate([part.encode(rows) for part in self.parts], axis=1, out=values)
        return values.reshape(rows.count, *self.shape)


class ColumnSummary(ABC):
    """What a column's training rows hold. It adds up over chunks and shards, and makes the column's encoders."""

    # Its values of the option `columns`, and what a message calls its column.
    kinds: ClassVar[tuple[str, ...]] = ()
    noun: ClassVar[str]
    # Whether it is a text or an image, which a user's architecture for plain columns may have no room for.
    is_media: ClassVar[bool] = False

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading | None:
        """Returns how to read a column as one of its `kinds`, given how its type is read, and how as a text."""
        return usual

    @classmethod
    def recognises(cls, feature: Feature) -> bool:
        return feature.treatment in cls.kinds

    @classmethod
    @abstractmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        """Summarises a chunk. Quantiles are to come from the `sampled` rows."""

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @property
    def size(self) -> int:
        """The values that a row holds."""
        return 1

    @abstractmethod
    def fault(self, column: "ColumnProfile") -> str | None:
        """Says why nothing can be learned from the column, if that is so."""

    def is_stray(self, column: "ColumnProfile") -> bool:
        """Tells a column that was never meant as a feature."""
        return False

    def refined(self, column: "ColumnProfile", *, alone: bool) -> Feature | None:
        """Returns the feature to summarise again, if the values call for another treatment than the type did."""
        return None

    def resized(self, size: tuple[int, int] | None) -> Self | None:
        """Applies the option `image_size`, if it is about this column."""
        return None

    @abstractmethod
    def encoders(self, column: "ColumnProfile", most_categories: int) -> tuple[Encoder, ...]:
        """Encodes the column as part of a flat input."""

    def embedded(self, column: "ColumnProfile", most_categories: int, offset: int) -> Encoder | None:
        """Encodes the column as a number from `offset` on, if it has too many values for `encoders`."""
        return None

    def own_input(self, column: "ColumnProfile") -> Input | None:
        """Returns the input that the column has to itself in pgfit's own network, if any."""
        return None

    def needs_input(self, *, looked_up: bool) -> bool:
        """Tells whether the column takes an input of a user's architecture to itself."""
        return False

    def whole_input(self, column: "ColumnProfile", input: InputSpec, *, alone: bool) -> Input | None:
        """Fills that input, for which it is the only useful column. If it is `alone`, there is no other at all."""
        return None

    def value_for_value(self, column: "ColumnProfile", *, raw: bool) -> Encoder | None:
        """Encodes each value in its place, with nothing added or left out, if the column holds numbers."""
        return None


@dataclass(frozen=True)
class ColumnProfile:
    """A feature with its summary, over that many training `rows`."""

    feature: Feature
    summary: ColumnSummary
    rows: int

    @property
    def name(self) -> str:
        return self.feature.field.name

    @property
    def fields(self) -> tuple[Field]:
        return (self.feature.field,)

    def fault(self) -> str | None:
        return self.summary.fault(self)
