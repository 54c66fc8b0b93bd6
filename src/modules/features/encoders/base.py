"""`Encoder` and `ColumnSummary`: how a kind of column is recognised, summarised, encoded, stored and described."""

import math
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ...data.collation import Difference
from ...data.rows import TEXTS, Array, Categorical, Field, Reading, Rows, squeezed
from .evidence import Evidence
from .sentinels import SentinelGuard

# Takes a value for each of an encoding's fields, as `Rows.single` does.
RowEncoder = Callable[[Sequence[Any]], Sequence[float]]

_MOST_COUNTED = 20_000


class Derivation(ABC):
    """Makes columns of the values in another, such as the numbers in a text. Encoders read them as any others.

    A subclass is a frozen dataclass, whose fields are stored under its `stored_name`, and is listed in `registry.py`.
    """

    stored_name: ClassVar[str]
    # Whether an object or a list of JSON may stand for its text.
    takes_structure: ClassVar[bool] = False

    fields: tuple[Field]

    @property
    @abstractmethod
    def outputs(self) -> tuple[Field, ...]: ...

    @abstractmethod
    def convert(self, value: Any) -> Sequence[Any]:
        """Returns a float, or else a text or None, for each of the `outputs`."""

    @abstractmethod
    def restored(self, values: Sequence[Any]) -> Any:
        """Makes up a value that converts to these, among which None is NULL."""

    @abstractmethod
    def describe(self) -> str: ...

    def only(self, used: Set[Field]) -> "Derivation":
        """Drops the outputs that nothing reads, where that saves work."""
        return self

    def check(self) -> None:  # noqa: B027
        """Raises ValueError if its fields, which came from outside, are out of bounds."""


def derived(rows: Rows, derivations: Iterable[Derivation]) -> Rows:
    """Adds the derivations' columns, converting each different value once."""
    for derivation in derivations:
        source = rows.categorical(derivation.fields[0]).compact()
        converted, columns = list(map(derivation.convert, source.values)), {}
        for place, output in enumerate(derivation.outputs):
            values = [own[place] for own in converted]
            columns[output] = column_of(output, values)[source.codes]
        rows = replace(rows, columns=rows.columns | columns)
    return rows


def column_of(field: Field, values: Sequence[Any]) -> Array | Categorical:
    return Categorical.of(values) if field.reading in TEXTS else np.array(values, np.float64)


@dataclass(frozen=True)
class Feature:
    """A column to learn from. Its `treatment` is a kind of the option `columns`.

    A column that the user has `named` is never taken for a key. A treatment that is `guessed` from the column's type
    gives way if the values turn out to be something else. The `field` is the source's, or comes from `derivations`.

    Texts that differ in the `ignored` ways are one value. If it is `loose`, so are those that differ in case or outer
    blanks, but for the ones kept `apart`. A `reference` is a foreign key, and `delimiter` separates tags.
    A `clock` is a number that tells the latest rows, such as a year.
    """

    field: Field
    treatment: str = "number"
    named: bool = False
    guessed: bool = False
    ignored: tuple[Difference, ...] = ()
    loose: bool = False
    apart: tuple[str, ...] = ()
    reference: bool = False
    clock: bool = False
    sentinels: tuple[float, ...] = ()
    delimiter: str = ""
    derivations: tuple[Derivation, ...] = ()

    @property
    def source(self) -> Field:
        return self.derivations[0].fields[0] if self.derivations else self.field

    def derived(self, derivation: Derivation, output: Field, treatment: str) -> "Feature":
        return replace(
            self, field=output, treatment=treatment, guessed=True, derivations=(*self.derivations, derivation)
        )

    @staticmethod
    def derivations_of(features: Iterable["Feature"]) -> tuple[Derivation, ...]:
        return tuple(dict.fromkeys(own for feature in features for own in feature.derivations))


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
    branch: ClassVar[Literal["text", "image", "trend", "vector", "tuned"] | None] = None
    # Whether it gives one number for each field, before any others. Such encoders lead an input.
    is_scalar: ClassVar[bool] = False
    # Whether a string may stand for a whole row, where it has the only column.
    takes_bare_text: ClassVar[bool] = False
    # Whether a list of JSON may stand for its text.
    takes_structure: ClassVar[bool] = False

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

    def knows(self, rows: Rows) -> Array:
        """Marks the rows whose very value it has learned about, as with a category."""
        return np.zeros(rows.count, bool)

    def sentinels_by_field(self) -> Mapping[Field, tuple[float, ...]]:
        """Returns the values that it takes for NULL."""
        return {}

    def made_up(
        self, typical: Mapping[str, Sequence[tuple[Any, int]]], count: int, random: np.random.Generator
    ) -> Categorical | None:
        """Makes up a column from what was kept of its `marginals`, where those are not the column's own values."""
        return None

    def image_size(self, shape: tuple[int, ...]) -> tuple[int, int] | None:
        """Returns the height and width, if it fills an input of that shape with an image."""
        return None

    def shared_parts(self) -> Mapping[str, bytes]:
        """Returns the parts that it needs beside the encoding, each named by its content."""
        return {}

    def attached(self, find: Callable[[str], Any]) -> Self:
        """Returns it ready to encode, after it was stored. `find` loads one of its `shared_parts`."""
        return self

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
    # Whether a row has one number or one category, so that the column is part of the `Evidence`.
    is_scalar: ClassVar[bool] = False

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

    def replacements(self, column: "ColumnProfile", *, alone: bool, guessing: bool) -> tuple[Feature, ...]:
        """Returns the features that take the column's place, if its values call for another treatment."""
        return ()

    def is_doubtful(self, column: "ColumnProfile") -> bool:
        """Tells whether only the target can say how to read the column."""
        return False

    def judged(self, column: "ColumnProfile", evidence: Evidence, most_codes: int) -> tuple[Feature, ...]:
        """Returns the features that take a doubtful column's place."""
        return (column.feature,)

    def remark(self, column: "ColumnProfile") -> str | None:
        """Completes "reading the column as", if its type does not tell that."""
        return None

    def guard(self, column: "ColumnProfile") -> SentinelGuard | None:
        """Returns what keeps a sentinel that only new rows have from being taken for a value."""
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


def merged(first: Counter[Any], second: Counter[Any]) -> Counter[Any]:
    """Adds counts. Once there are very many values, only the commonest are kept."""
    counts = first.copy()
    counts.update(second)
    if len(counts) > 2 * _MOST_COUNTED:
        return Counter({value: counts[value] for value in commonest(counts, _MOST_COUNTED)})
    return counts


def commonest(counts: Mapping[Any, int], most: int) -> list[Any]:
    """Breaks ties by a hash, so that rare values are a fair sample whatever the order of the rows."""
    return sorted(counts, key=lambda value: zlib.crc32(repr(value).encode()) - (counts[value] << 32))[:most]
