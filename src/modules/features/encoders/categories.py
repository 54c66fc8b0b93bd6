"""Columns of categories: few enough different values that each can be learned about."""

import math
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...data import TEXTS, Array, Field, Reading, Rows
from ...data.collation import Difference, folded
from ...data.tokens import word_count
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, RowEncoder

_MOST_CATEGORIES = 4096
_MOST_IN_A_CONTEXT = 12
_FEW_CATEGORIES = 32
_COUNTED_CATEGORIES = 20_000
_CATEGORY_CHARACTERS = 200
# These stand for any value that the encoder does not know. No text in PostgreSQL has a zero byte.
_OTHER_TEXT, _OTHER_NUMBER = "\0", -sys.float_info.max


def is_other(value: object) -> bool:
    """Tells the key of `marginals` under which the values that an encoder does not know are counted."""
    return value in (_OTHER_TEXT, _OTHER_NUMBER)


def _key(value: str | float | None) -> str | float | None:
    """Ignores trailing blanks, as char(n) does, and keeps a long text from filling the memory."""
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, float) and value % 1:
        # A real is 0.1 in JSON and 0.10000000149 in a table.
        return float(np.float32(value))
    return value[:_CATEGORY_CHARACTERS].rstrip(" ") if isinstance(value, str) else value


def _folded_key(key: str | float | None, ignored: tuple[Difference, ...]) -> str | float | None:
    """Returns what the keys of one category have in common. JSON's quotes around a string do not count."""
    if not isinstance(key, str):
        return key
    return folded(key[1:-1] if len(key) > 1 and key[0] == key[-1] == '"' else key, ignored)


@dataclass(frozen=True)
class CategorySummary(ColumnSummary):
    """The rows of each value. Once there are very many values, only the commonest are counted."""

    kinds = ("category",)
    noun = "a category"

    counts: Counter[Any]

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading:
        return as_text if usual in (None, "array", "image") else usual

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        counts: Counter[Any] = Counter()
        for value, count in rows.categorical(feature.field).counts().items():
            counts[_key(value)] += count
        return cls(counts)

    def __add__(self, other: "CategorySummary") -> "CategorySummary":
        counts = self.counts.copy()
        counts.update(other.counts)
        if len(counts) > 2 * _COUNTED_CATEGORIES:
            counts = Counter(dict(counts.most_common(_COUNTED_CATEGORIES)))
        return CategorySummary(counts)

    def fault(self, column: ColumnProfile) -> str | None:
        if len(self.counts) == 1:
            return "all NULL" if None in self.counts else "constant"
        return None if self._common(column) else "nearly every value is different"

    def refined(self, column: ColumnProfile, *, alone: bool) -> Feature | None:
        """Sentences are many different values of several words each, or longer ones where most of them recur.

        If the column is `alone`, with no other to learn from, even names will do.
        """
        counts = {value: count for value, count in self.counts.items() if isinstance(value, str) and value}
        filled = column.rows - self.counts[None] - self.counts[""]
        if not column.feature.guessed or len(counts) <= min(_FEW_CATEGORIES, max(filled / 2, 1)):
            return None
        recurring = sum(count for count in counts.values() if count >= 10) > 0.8 * filled
        sentences = sum(map(word_count, counts)) >= (6 if recurring else 1.25 if alone else 3) * len(counts)
        return replace(column.feature, treatment="text") if sentences else None

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        values = self._common(column)[:most_categories]
        return (CategoryEncoder(fields=column.fields, values=values, ignored=column.feature.ignored),)

    def embedded(self, column: ColumnProfile, most_categories: int, offset: int) -> Encoder | None:
        if len(values := self._common(column)) <= most_categories:
            return None
        return CategoryEncoder(fields=column.fields, values=values, offset=offset, ignored=column.feature.ignored)

    def _common(self, column: ColumnProfile) -> tuple[Any, ...]:
        """Returns the values that are common enough to learn about, commonest first."""
        # Of several spellings of one value, the commonest stands for all.
        counts: Counter[Any] = Counter()
        spellings: dict[Any, Any] = {}
        for value, count in sorted(self.counts.items(), key=lambda item: (-item[1], repr(item[0]))):
            counts[spellings.setdefault(_folded_key(value, column.feature.ignored), value)] += count
        fewest = 1 if len(counts) <= min(_FEW_CATEGORIES, column.rows / 2) else 3
        common = [value for value, count in counts.items() if count >= fewest]
        return tuple(sorted(common, key=lambda value: (-counts[value], repr(value)))[:_MOST_CATEGORIES])


@dataclass(frozen=True, kw_only=True)
class CategoryEncoder(Encoder):
    """One-hot, with all zeros for any other value; or, given an `offset`, a number for an embedding to look up.

    The number is `offset` for any other value, and goes up from there with the `values`. Texts that differ only in
    the `ignored` ways are one value.
    """

    stored_name = "Categories"
    summary = CategorySummary

    fields: tuple[Field]
    values: tuple[Any, ...]
    offset: int | None = None
    ignored: tuple[Difference, ...] = ()

    @property
    def width(self) -> int:
        return len(self.values) if self.offset is None else 1

    @property
    def embedding_size(self) -> int:
        return 0 if self.offset is None else len(self.values) + 1

    def encode(self, rows: Rows) -> Array:
        column = rows.categorical(self.fields[0])
        places = np.array(list(map(self.place, column.values)), np.int32)[column.codes]
        return np.asarray(self._one_hot.take(places, axis=0) if self.offset is None else places[:, None] + self.offset)

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder:
        place = places[self.fields[0]]

        def encode(row: Sequence[Any]) -> list[float]:
            value = row[place]
            number = self.place(value if value == value else None)
            if self.offset is not None:
                return [number + self.offset]
            one_hot = [0.0] * len(self.values)
            if number:
                one_hot[number - 1] = 1.0
            return one_hot

        return encode

    def describe(self, place: int) -> str:
        return f"category of {len(self.values):,} values, {'one-hot' if self.offset is None else 'embedded'}"

    def marginals(self, rows: Rows) -> dict[str, Counter[Any]]:
        values = (_OTHER_TEXT if self.fields[0].reading in TEXTS else _OTHER_NUMBER, *self.values)
        counts: Counter[Any] = Counter()
        for value, count in rows.categorical(self.fields[0]).counts().items():
            counts[values[self.place(value)]] += count
        return {self.fields[0].name: counts}

    def for_context(self) -> Encoder:
        return replace(self, values=self.values[:_MOST_IN_A_CONTEXT])

    def check(self) -> None:
        if len(self.values) > _MOST_CATEGORIES:
            raise ValueError("too many categories")

    def place(self, value: str | float | None) -> int:
        """Returns a value's position in `values` counted from 1, or 0 for any other value."""
        key = _key(value)
        return self._places.get(key) or self._places.get(_folded_key(key, self.ignored), 0)

    @cached_property
    def _places(self) -> dict[Any, int]:
        places = {value: place for place, value in enumerate(self.values, 1)}
        return {_folded_key(value, self.ignored): place for value, place in places.items()} | places

    @cached_property
    def _one_hot(self) -> Array:
        return np.eye(len(self.values) + 1, len(self.values), -1, np.float32)
