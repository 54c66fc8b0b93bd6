"""Columns of categories: few enough different values that each can be learned about."""

import math
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....errors import invalid_text_representation, listing, shorten
from ...data import TEXTS, Array, Field, Reading, Rows
from ...data.collation import LOOSE, Difference, folded
from ...data.notations import is_blank
from ...data.tokens import word_count
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, RowEncoder, commonest, merged
from .evidence import Evidence
from .objects import as_objects
from .tags import as_tags
from .written import as_numbers, as_times

MOST_CATEGORIES = 4096
MOST_IN_A_CONTEXT = 12
_FEW_CATEGORIES = 32
_TEXTS_TO_RECOGNISE = 2000
# What else a column of texts may hold, in the order in which it is tried, by the treatments that ask for it.
_RECOGNISERS = {
    "json": as_objects,
    "datetime": as_times,
    **dict.fromkeys(("number", "log", "log2", "sqrt"), as_numbers),
    "tags": as_tags,
}
_CATEGORY_CHARACTERS = 200
# These stand for any value that the encoder does not know. No text in PostgreSQL has a zero byte.
_OTHER_TEXT, _OTHER_NUMBER = "\0", -sys.float_info.max


def is_other(value: object) -> bool:
    """Tells the key of `marginals` under which the values that an encoder does not know are counted."""
    return value in (_OTHER_TEXT, _OTHER_NUMBER)


def _key(value: str | float | None) -> str | float | None:
    """Ignores trailing blanks, as char(n) does, and keeps a long text from filling the memory."""
    if isinstance(value, str):
        return value[:_CATEGORY_CHARACTERS].rstrip(" ")
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    # A real is 0.1 in JSON and 0.10000000149 in a table.
    return float(np.float32(value)) if isinstance(value, float) and value % 1 else value


def _folded_key(key: str | float | None, ignored: tuple[Difference, ...]) -> str | float | None:
    """Returns what the keys of one category have in common. JSON's quotes around a string do not count."""
    if not isinstance(key, str):
        return key
    return folded(key[1:-1] if len(key) > 1 and key[0] == key[-1] == '"' else key, ignored)


@dataclass(frozen=True)
class CategorySummary(ColumnSummary):
    """The rows of each value. Once there are very many values, only the commonest are counted.

    Any column of texts starts as one, and its values then tell what it holds.
    """

    kinds = ("category",)
    noun = "a category"
    is_scalar = True

    counts: Counter[Any]

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading:
        return as_text if usual in (None, "array", "image") else usual

    @classmethod
    def recognises(cls, feature: Feature) -> bool:
        unparsed = feature.treatment in _RECOGNISERS and feature.treatment != "json" and not feature.delimiter
        return feature.treatment in ("category", "code") or (unparsed and feature.field.reading in TEXTS)

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        counts: Counter[Any] = Counter()
        for value, count in rows.categorical(feature.field).counts().items():
            counts[_key(value)] += count
        return cls(counts)

    def __add__(self, other: "CategorySummary") -> "CategorySummary":
        return CategorySummary(merged(self.counts, other.counts))

    def fault(self, column: ColumnProfile) -> str | None:
        if len(self.counts) == 1:
            return "all NULL" if None in self.counts else "constant"
        return None if self._common(column) else "nearly every value is different"

    def replacements(self, column: ColumnProfile, *, alone: bool, guessing: bool) -> tuple[Feature, ...]:
        feature = column.feature
        if feature.field.reading not in TEXTS or (len(self.counts) == 1 and feature.guessed):
            return ()
        counts = {text: self.counts[text] for text in commonest(self.counts, _TEXTS_TO_RECOGNISE) if not is_blank(text)}
        if feature.treatment in _RECOGNISERS and counts:
            if found := _RECOGNISERS[feature.treatment](feature, counts):
                return found
            raise invalid_text_representation(
                f'invalid value for column "{column.name}": "{shorten(next(iter(counts)))}"',
                hint=f'The option "columns" calls it "{feature.treatment}", but none of its values is one.',
            )
        for recognise in dict.fromkeys(_RECOGNISERS.values()) if feature.guessed and guessing and counts else ():
            if found := recognise(feature, counts):
                return found
        return (replace(feature, treatment="text"),) if self._holds_sentences(column, alone=alone) else ()

    def _holds_sentences(self, column: ColumnProfile, *, alone: bool) -> bool:
        """Sentences are many different values of several words each, or longer ones where most of them recur.

        If the column is `alone`, with no other to learn from, even names will do.
        """
        counts = {value: count for value, count in self.counts.items() if isinstance(value, str) and value}
        filled = column.rows - self.counts[None] - self.counts[""]
        if not column.feature.guessed or len(counts) <= min(_FEW_CATEGORIES, max(filled / 2, 1)):
            return False
        recurring = sum(count for count in counts.values() if count >= 10) > 0.8 * filled
        return sum(map(word_count, counts)) >= (6 if recurring else 1.25 if alone else 3) * len(counts)

    def is_doubtful(self, column: ColumnProfile) -> bool:
        feature = column.feature
        if not feature.loose:
            return False
        strict, loose = ({_folded_key(key, own) for key in self.counts} for own in (feature.ignored, _ignored(feature)))
        return len(loose) < len(strict)

    def judged(self, column: ColumnProfile, evidence: Evidence, most_codes: int) -> tuple[Feature, ...]:
        apart = evidence.distinct_spellings(column.feature.field, column.feature.ignored)
        return (replace(column.feature, loose=apart is not None, apart=tuple(apart or ())),)

    def remark(self, column: ColumnProfile) -> str | None:
        if column.feature.treatment == "code":
            return "codes"
        if not self.is_doubtful(column):
            return None
        apart = column.feature.apart
        return "categories whatever their case and outer blanks" + f", but for {listing(apart, 3)}" * bool(apart)

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        return (_encoder(column.feature, self._common(column)[:most_categories], None),)

    def embedded(self, column: ColumnProfile, most_categories: int, offset: int) -> Encoder | None:
        if len(values := self._common(column)) <= most_categories:
            return None
        return _encoder(column.feature, values, offset)

    def _common(self, column: ColumnProfile) -> tuple[Any, ...]:
        """Returns the values that are common enough to learn about, commonest first."""
        # Of several spellings of one value, the commonest stands for all.
        counts: Counter[Any] = Counter()
        spellings: dict[Any, Any] = {}
        apart, ignored = set(column.feature.apart), _ignored(column.feature)
        for value, count in sorted(self.counts.items(), key=lambda item: (-item[1], repr(item[0]))):
            counts[value if value in apart else spellings.setdefault(_folded_key(value, ignored), value)] += count
        fewest = 1 if len(counts) <= min(_FEW_CATEGORIES, column.rows / 2) else 3
        common = [value for value, count in counts.items() if count >= fewest]
        return tuple(sorted(common, key=lambda value: (-counts[value], repr(value)))[:MOST_CATEGORIES])


def _ignored(feature: Feature) -> tuple[Difference, ...]:
    return tuple(dict.fromkeys(feature.ignored + LOOSE)) if feature.loose else feature.ignored


def _encoder(feature: Feature, values: tuple[Any, ...], offset: int | None) -> Encoder:
    if feature.treatment == "code":
        return CodeEncoder(fields=(feature.field,), values=values, offset=offset)
    return CategoryEncoder(fields=(feature.field,), values=values, offset=offset, ignored=_ignored(feature))


@dataclass(frozen=True, kw_only=True)
class CategoryEncoder(Encoder):
    """One-hot, with all zeros for any other value; or, given an `offset`, a number for an embedding to look up.

    The number is `offset` for any other value, and goes up from there with the `values`. Texts that differ only in
    the `ignored` ways are one value, unless several of them are among the `values`.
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

    def knows(self, rows: Rows) -> Array:
        column = rows.categorical(self.fields[0])
        return np.array([value is not None and self.place(value) > 0 for value in column.values], bool)[column.codes]

    def for_context(self) -> Encoder:
        return replace(self, values=self.values[:MOST_IN_A_CONTEXT])

    def check(self) -> None:
        if len(self.values) > MOST_CATEGORIES:
            raise ValueError("too many categories")

    def place(self, value: str | float | None) -> int:
        """Returns a value's position in `values` counted from 1, or 0 for any other value."""
        if place := self._places.get(value):
            return place
        key = _key(value)
        return self._places.get(key) or self._folded_places.get(_folded_key(key, self.ignored), 0)

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {value: place for place, value in enumerate(self.values, 1)}

    @cached_property
    def _folded_places(self) -> dict[Any, int]:
        places = self._places
        return {_folded_key(value, self.ignored): place for value, place in reversed(places.items())} | places

    @cached_property
    def _one_hot(self) -> Array:
        return np.eye(len(self.values) + 1, len(self.values), -1, np.float32)


@dataclass(frozen=True, kw_only=True)
class CodeEncoder(CategoryEncoder):
    """Whole numbers that were found to be codes. Another encoder may read the same column as a number."""

    stored_name = "Codes"

    def marginals(self, rows: Rows) -> dict[str, Counter[Any]]:
        """What stands for an unknown code must be harmless as a number, as NULL is."""
        ((name, counts),) = super().marginals(rows).items()
        if _OTHER_NUMBER in counts:
            counts[None] += counts.pop(_OTHER_NUMBER)
        return {name: counts}
