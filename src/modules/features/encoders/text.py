"""Columns of running text: what their training rows hold, and their encoders."""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...data import Array, Categorical, Field, Reading, Rows
from ...data.tokens import BITS, Texts
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, Input, InputSpec

_MOST_NGRAMS = 100_000
_NGRAMS_WITHOUT_EMBEDDING = 2048
_LONGEST = 1024
_SHORTEST = 32
_ROWS_THAT_FIT = 0.98
_ENTRY = np.dtype([("bucket", "<u4"), ("rarity", "<f2")])


@dataclass(frozen=True)
class TextSummary(ColumnSummary):
    """Counts rows: those with an n-gram in each bucket, those with each number of n-grams, and of words."""

    kinds = ("text",)
    noun = "a text"
    is_media = True

    buckets: Array
    ngrams: Array
    words: Array

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading:
        return as_text

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        counts = {text: count for text, count in rows.categorical(feature.field).counts().items() if text is not None}
        copies = np.array(list(counts.values()))
        summary = cls(np.zeros(1 << BITS, np.int64), *np.zeros((2, _LONGEST + 1), np.int64))
        for start, texts in Texts.batches(list(counts)):
            owners, buckets, _ = texts.ngrams()
            own = copies[start : start + texts.count]
            np.add.at(summary.buckets, buckets, own[owners])
            for lengths, items in ((summary.ngrams, owners), (summary.words, texts.words[0])):
                np.add.at(lengths, np.minimum(np.bincount(items, minlength=texts.count), _LONGEST), own)
        return summary

    def __add__(self, other: "TextSummary") -> "TextSummary":
        return TextSummary(self.buckets + other.buckets, self.ngrams + other.ngrams, self.words + other.words)

    def fault(self, column: ColumnProfile) -> str | None:
        return None if len(self.recurring()) else "nothing in it recurs" if self.words.any() else "all NULL"

    def remark(self, column: ColumnProfile) -> str:
        return "text"

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        return (NgramEncoder(fields=column.fields, vocabulary=self.vocabulary(_NGRAMS_WITHOUT_EMBEDDING)),)

    def own_input(self, column: ColumnProfile) -> Input:
        length, vocabulary = usual_length(self.ngrams), self.vocabulary(_MOST_NGRAMS)
        return Input((2, length), (NgramEncoder(fields=column.fields, vocabulary=vocabulary, length=length),))

    def needs_input(self, *, looked_up: bool) -> bool:
        return looked_up

    def whole_input(self, column: ColumnProfile, input: InputSpec, *, alone: bool) -> Input | None:
        if self.fault(column) or not input.codes or input.codes < 2:
            return None
        shape = input.completed((usual_length(self.words),))
        return Input(shape, (WordEncoder(fields=column.fields, width=math.prod(shape), codes=input.codes),))

    def recurring(self) -> Array:
        """Returns the buckets that more than one row has, commonest first."""
        buckets = np.flatnonzero(self.buckets > 1)
        return buckets[np.argsort(-self.buckets[buckets], kind="stable")]

    def vocabulary(self, most: int) -> str:
        buckets = np.sort(self.recurring()[:most])
        entries = np.empty(len(buckets), _ENTRY)
        entries["bucket"], entries["rarity"] = buckets, 1 + np.log((1 + self.words.sum()) / (1 + self.buckets[buckets]))
        return base64.b64encode(entries.tobytes()).decode()


def usual_length(lengths: Array) -> int:
    """Takes the count of rows of each length, and returns a length that nearly all fit in."""
    return max(int(np.searchsorted(lengths.cumsum(), _ROWS_THAT_FIT * lengths.sum())), _SHORTEST)


@dataclass(frozen=True, kw_only=True)
class NgramEncoder(Encoder):
    """A text as the TF-IDF weights of those of its n-grams that are in the `vocabulary`, a table in base 64.

    Given a `length`, that many numbers for an embedding to look up are followed by their weights, and the lightest
    n-grams of a longer text are dropped. Otherwise there is a weight for each entry of the vocabulary.
    """

    stored_name = "Ngrams"
    summary = TextSummary
    branch = "text"
    takes_bare_text = True

    fields: tuple[Field]
    vocabulary: str
    length: int | None = None

    @property
    def size(self) -> int:
        return len(self._entries[0])

    @property
    def width(self) -> int:
        return self.size if self.length is None else 2 * self.length

    @property
    def embedding_size(self) -> int:
        return 0 if self.length is None else self.size

    def encode(self, rows: Rows) -> Array:
        return _encoded(rows.categorical(self.fields[0]), self.width, self._fill)

    def describe(self, place: int) -> str:
        return f"text, by {self.size:,} n-grams of words and characters"

    def _fill(self, texts: Texts, encoded: Array) -> None:
        owners, buckets, counts = texts.ngrams()
        known, rarities = self._entries
        codes = np.minimum(np.searchsorted(known, buckets), len(known) - 1)
        found = np.flatnonzero(known[codes] == buckets)
        owners, codes = owners[found], codes[found]
        weights = (1 + np.log(counts[found])) * rarities[codes]
        # Words count as much as the far more numerous runs of characters.
        groups = 2 * owners + buckets[found] % 2
        weights /= np.sqrt(np.bincount(groups, weights**2))[groups]
        if self.length is None:
            encoded[owners, codes] = weights
            return
        places = _places(owners)
        long = np.flatnonzero(np.bincount(owners)[owners] > self.length)
        places[long[np.lexsort((-weights[long], owners[long]))]] = places[long]
        kept = places < self.length
        owners, places = owners[kept], places[kept]
        encoded[owners, places], encoded[owners, self.length + places] = codes[kept], weights[kept]

    @cached_property
    def _entries(self) -> tuple[Array, Array]:
        entries = np.frombuffer(base64.b64decode(self.vocabulary), _ENTRY)
        return entries["bucket"].astype(np.int64), entries["rarity"].astype(np.float64)


@dataclass(frozen=True, kw_only=True)
class WordEncoder(Encoder):
    """A text's first words in order, each hashed to a number from 1 and below `codes`. Zeros fill the `width`."""

    stored_name = "Words"
    takes_bare_text = True

    fields: tuple[Field]
    width: int = 0
    codes: int

    def encode(self, rows: Rows) -> Array:
        return _encoded(rows.categorical(self.fields[0]), self.width, self._fill)

    def describe(self, place: int) -> str:
        return f"text, by its first {self.width:,} words"

    def _fill(self, texts: Texts, encoded: Array) -> None:
        owners, words = texts.words
        places = _places(owners)
        kept = places < self.width
        encoded[owners[kept], places[kept]] = 1 + words[kept] % (self.codes - 1)


def _encoded(column: Categorical, width: int, fill: Callable[[Texts, Array], None]) -> Array:
    """Encodes each different text once. NULL is the empty text."""
    column = column.compact()
    encoded = np.zeros((len(column.values), width), np.float32)
    for start, texts in Texts.batches([text or "" for text in column.values]):
        fill(texts, encoded[start:])
    return encoded[column.codes]


def _places(owners: Array) -> Array:
    """Numbers the items of each text from 0."""
    counts = np.bincount(owners)
    return np.asarray(np.arange(len(owners)) - (counts.cumsum() - counts)[owners])
