"""Columns that hold a set of labels in each row: an array, a list of ids, or a text with delimiters."""

import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...data import Array, Categorical, Field, Reading, Rows
from ...data.literals import json_text
from ...data.structures import is_bracketed, leaf_text, parse_structure
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, RowEncoder, commonest, merged
from .names import names_codes

_DELIMITERS = (*"|;,\n\t\u2022\u00b7\u3001\uff0c/+&>~^#", " - ", " ")
# Any of these three.
_MIXED = "|;,"
_MOST_TAGS = 1024
_MOST_IN_A_CONTEXT = 16
_TAG_CHARACTERS = 200


def tags_of(text: str | None, delimiter: str) -> set[str]:
    """Takes a list in brackets, or else tags between delimiters. Case and outer blanks do not count."""
    if not text:
        return set()
    items = parse_structure(text)
    if isinstance(items, dict):
        items = [key for key, value in items.items() if value]
    elif items is None:
        items = _parts(text.strip("[]"), delimiter)
    return {(leaf_text(item) or "").strip().lower()[:_TAG_CHARACTERS] for item in items} - {""}


def _parts(text: str, delimiter: str) -> list[str]:
    return re.split(f"[{_MIXED}]", text) if delimiter == _MIXED else text.split(delimiter)


def as_tags(feature: Feature, counts: Mapping[str, int]) -> tuple[Feature, ...]:
    """Takes the rows of some of a column's texts. Returns its feature of tags, if it has those."""
    rows = sum(counts.values())
    present = {own: sum(count for text, count in counts.items() if own in text.strip()) for own in _DELIMITERS}
    if sum(count for text, count in counts.items() if is_bracketed(text) and text[-1] in "]}") > 0.8 * rows:
        return (replace(feature, treatment="tags", delimiter=","),)
    common = [own for own in _DELIMITERS if present[own] > 0.02 * rows]
    # Rows may differ in their delimiter. Two in one row are more likely a delimiter and part of a tag.
    if len(mixed := {*common} & {*_MIXED}) > 1 and not any(len(mixed & {*text}) > 1 for text in counts):
        common.insert(0, _MIXED)
    likely = (own for own in common if _are_tags(counts, own))
    if (delimiter := next(likely, None)) is None and not feature.guessed:
        delimiter = max(_DELIMITERS, key=lambda own: present[own] if own != " " else 0.5 * bool(present[own]))
    if delimiter is None:
        return ()
    # Recurring texts with one number of parts, such as "JFK/LAX", may mean more than their parts, so they stay too.
    ordered = feature.guessed and len({text.count(delimiter) for text in counts}) == 1 and rows >= 4 * len(counts)
    return (replace(feature, treatment="tags", delimiter=delimiter), feature)[: 1 + ordered]


def are_lists_of_ids(name: str, lists: Sequence[tuple[int, Sequence[int]]]) -> bool:
    """Takes the length and the start of some arrays of integers. Lists vary in length, and rarely repeat an id."""
    if not lists or 2 * sum(len(set(start)) for _, start in lists) < sum(len(start) for _, start in lists):
        return False
    (usual, count), *others = Counter(length for length, _ in lists).most_common()
    return names_codes(name) or count < 0.9 * len(lists) or (usual == 1 and bool(others))


def _are_tags(counts: Mapping[str, int], delimiter: str) -> bool:
    """Tags are short and recur, so that there are clearly fewer of them than of the texts, or each is in many."""
    lists = [[tag.strip() for tag in _parts(text.lower(), delimiter) if tag.strip()] for text in counts]
    tags = Counter(tag for own in lists for tag in set(own))
    if not tags or sum(len(tag.split()) for tag in tags.elements()) > 3 * tags.total():
        return False
    if delimiter == " ":
        # Sentences have words that most of them share, words twice over, or punctuation. Names have one length.
        plain = all(len(set(own)) == len(own) for own in lists) and not any(re.search(r"[.,!?]$", tag) for tag in tags)
        if not plain or max(tags.values()) > 0.7 * len(lists) or len(tags) > 200 or len({*map(len, lists)}) < 3:
            return False
    recurring = sum(count for count in tags.values() if count > 1) / tags.total()
    return recurring > 0.7 and (len(tags) < 0.8 * len({*map(tuple, lists)}) or tags.total() > 3 * len(tags))


@dataclass(frozen=True)
class ItemCounts(ColumnSummary):
    """The rows that have each item, of a column that is read as texts with several items each."""

    counts: Counter[Any]

    @classmethod
    @abstractmethod
    def items(cls, feature: Feature, text: str | None) -> Iterable[Any]:
        """Gives each item of a text once."""

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading:
        return as_text

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        counts: Counter[Any] = Counter()
        for text, count in rows.categorical(feature.field).counts().items():
            for item in cls.items(feature, text):
                counts[item] += count
        return cls(counts)

    def __add__(self, other: Self) -> Self:
        return type(self)(merged(self.counts, other.counts))


@dataclass(frozen=True)
class TagSummary(ItemCounts):
    """The rows that have each tag, and under None those that are NULL."""

    kinds = ("tags",)
    noun = "a set of tags"

    @classmethod
    def recognises(cls, feature: Feature) -> bool:
        return super().recognises(feature) and bool(feature.delimiter)

    @classmethod
    def items(cls, feature: Feature, text: str | None) -> Iterable[Any]:
        return (None,) if text is None else tags_of(text, feature.delimiter)

    def fault(self, column: ColumnProfile) -> str | None:
        if self.counts[None] == column.rows:
            return "all NULL"
        if all(count == column.rows for count in self.counts.values()):
            return "constant"
        return None if self._common(column) else "no tag in it recurs"

    def remark(self, column: ColumnProfile) -> str:
        return "tags"

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        tags, delimiter = self._common(column), column.feature.delimiter
        return (TagEncoder(fields=column.fields, tags=tags, delimiter=delimiter, flagged=None in self.counts),)

    def _common(self, column: ColumnProfile) -> tuple[str, ...]:
        fewest = 2 if column.rows < 100 else max(3, column.rows // 2000)
        return tuple(tag for tag in commonest(self.counts, _MOST_TAGS) if tag and self.counts[tag] >= fewest)


@dataclass(frozen=True, kw_only=True)
class TagEncoder(Encoder):
    """A 0 or 1 for each of the `tags`, then the logarithm of how many the row has, and if `flagged` a 1 for NULL."""

    stored_name = "Tags"
    summary = TagSummary
    takes_bare_text = takes_structure = True

    fields: tuple[Field]
    tags: tuple[str, ...]
    delimiter: str
    flagged: bool = False

    @property
    def width(self) -> int:
        return len(self.tags) + 1 + self.flagged

    def encode(self, rows: Rows) -> Array:
        column = rows.categorical(self.fields[0]).compact()
        encoded = np.zeros((len(column.values), self.width), np.float32)
        for own, text in zip(encoded, column.values, strict=True):
            self._fill(own, text)
        return encoded[column.codes]

    def row_encoder(self, places: Mapping[Field, int]) -> RowEncoder:
        place = places[self.fields[0]]

        def encode(row: Sequence[Any]) -> list[float]:
            self._fill(encoded := [0.0] * self.width, row[place])
            return encoded

        return encode

    def _fill(self, encoded: Array | list[float], text: str | None) -> None:
        tags = tags_of(text, self.delimiter)
        if not tags <= self._places.keys():
            tags = {part for tag in tags for part in self._known_parts(tag)}
        for tag in tags & self._places.keys():
            encoded[self._places[tag]] = 1.0
        encoded[len(self.tags)] = math.log1p(len(tags))
        if text is None and self.flagged:
            encoded[-1] = 1.0

    def _known_parts(self, tag: str) -> set[str]:
        """A row may have another delimiter than the training rows had."""
        parts = set() if tag in self._places else tags_of(tag, _MIXED)
        return parts if parts & self._places.keys() else {tag}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {tag: place for place, tag in enumerate(self.tags)}

    def describe(self, place: int) -> str:
        return f"a mark for each of {len(self.tags):,} tags, and their number"

    def marginals(self, rows: Rows) -> dict[str, Counter[Any]]:
        """Counts the rows of each tag, and under "" all rows. The sets themselves would tell single rows."""
        counts = Counter({"": rows.count})
        for text, count in rows.categorical(self.fields[0]).counts().items():
            counts.update(dict.fromkeys(sorted(tags_of(text, self.delimiter) & self._places.keys()), count))
        return {f"{self.fields[0].name}[]": counts}

    def made_up(
        self, typical: Mapping[str, Sequence[tuple[Any, int]]], count: int, random: np.random.Generator
    ) -> Categorical | None:
        counts = dict(typical.get(f"{self.fields[0].name}[]", ()))
        if self.fields[0].name in typical or not (rows := counts.pop("", 0)):
            return None
        sets: list[list[str]] = [[] for _ in range(count)]
        for tag, own in counts.items():
            for place in random.permutation(count)[: int(count * own / rows + random.random())]:
                sets[place].append(tag)
        return Categorical.of(list(map(json_text, sets)))

    def for_context(self) -> Encoder:
        return replace(self, tags=self.tags[:_MOST_IN_A_CONTEXT])

    def check(self) -> None:
        if len(self.tags) > _MOST_TAGS or not self.delimiter:
            raise ValueError("too many tags, or no delimiter")
