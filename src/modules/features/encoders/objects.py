"""Columns of JSON objects, whose leaves become columns of their own."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from ...data import Field
from ...data.literals import JsonNumber, to_json
from ...data.notations import is_blank
from ...data.structures import holds_objects, leaf_text, parse_object
from ...data.unreadable import complain
from .base import ColumnProfile, Derivation, Encoder, Feature, commonest
from .names import names_codes
from .tags import ItemCounts
from .written import WrittenNumber

# A step is a key, a position in a list, or None for each object in a list.
Path = tuple[str | int | None, ...]

_MOST_LEAVES = 200
_DEEPEST = 8
_MOST_POSITIONS = 64
_LONGEST_KEY = 200
# Reads a string where the training rows had numbers.
_PLAIN = WrittenNumber(fields=(Field("", "text"),), separators=".", units=(("", ""),))


def as_objects(feature: Feature, counts: Mapping[str, int]) -> tuple[Feature, ...]:
    """Takes the rows of some of a column's texts. Returns its feature of objects, if it has those."""
    filled = {text: count for text, count in counts.items() if text.strip() not in ("{}", "[]")}
    objects = sum(count for text, count in filled.items() if holds_objects(text))
    return (replace(feature, treatment="json"),) if objects > 0.5 * sum(filled.values()) else ()


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    """Gives the path of each leaf with its type: "number", "other", "whole" for a list of ids, or a list's length."""
    if isinstance(value, dict):
        for key, own in value.items() if len(path) < _DEEPEST else ():
            if len(key) <= _LONGEST_KEY:
                yield from _leaves(own, (*path, key))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for item in value if None not in path else ():
            yield from _leaves(item, (*path, None))
    elif isinstance(value, list) and value and all(isinstance(item, JsonNumber) for item in value):
        yield path, str(len(value))
        yield path, "whole" if all(item.isdigit() for item in value) else "number"
    elif value is not None and value != [] and path:
        yield path, "number" if isinstance(value, JsonNumber) else "other"


@dataclass(frozen=True)
class ObjectSummary(ItemCounts):
    """The rows that have each leaf, by its path and its type."""

    kinds = ("json",)
    noun = "a JSON object"

    @classmethod
    def items(cls, feature: Feature, text: str | None) -> Iterable[Any]:
        return set(_leaves(text and parse_object(text), ()))

    def fault(self, column: ColumnProfile) -> str:
        """One with leaves to learn from has been replaced by those."""
        return "no key of an object recurs in it"

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        return ()

    def replacements(self, column: ColumnProfile, *, alone: bool, guessing: bool) -> tuple[Feature, ...]:
        types: dict[Path, Counter[str]] = {}
        for (path, type), count in self.counts.items():
            types.setdefault(path, Counter())[type] += count
        rows = Counter({path: max(own.values()) for path, own in types.items()})
        common = [path for path in commonest(rows, _MOST_LEAVES) if rows[path] >= max(3, column.rows // 1000)]
        leaves = [leaf for path in common for leaf in _columns(path, types[path])][:_MOST_LEAVES]
        # Two paths can have one name, as {"a.b": 1} and {"a": {"b": 1}} do.
        named = {_name(column.name, path): (path, reading) for path, reading in reversed(leaves)}
        derivation = ObjectLeaves(fields=column.fields, leaves=tuple(named[name] for name in sorted(named)))
        return tuple(
            replace(
                column.feature.derived(derivation, field, "number" if field.reading == "number" else "category"),
                named=False,
                loose=True,
            )
            for field in derivation.outputs
        )


def _columns(path: Path, types: Counter[str]) -> list[tuple[Path, Literal["number", "json"]]]:
    """Lists of numbers that all have one length give a column for each position. Other lists of ids are tags."""
    lengths, ids = [int(type) for type in types if type.isdigit()], names_codes(_name("", path))
    if types["other"] or (ids and (lengths or None in path)):
        return [(path, "json")]
    if len(lengths) == 1 and lengths[0] <= _MOST_POSITIONS and None not in path:
        return [((*path, position), "number") for position in range(lengths[0])]
    return [(path, "number" if types["number"] else "json")]


def _name(column: str, path: Path) -> str:
    steps = (f".{step}" if isinstance(step, str) else f"[{'' if step is None else step}]" for step in path)
    return column + "".join(steps)


@dataclass(frozen=True, kw_only=True)
class ObjectLeaves(Derivation):
    """The values at some paths of an object, each as a number or as JSON. As a number, a list gives its sum."""

    stored_name = "Leaves"
    takes_structure = True

    fields: tuple[Field]
    leaves: tuple[tuple[Path, Literal["number", "json"]], ...]

    @cached_property
    def outputs(self) -> tuple[Field, ...]:
        return tuple(Field(_name(self.fields[0].name, path), reading) for path, reading in self.leaves)

    def convert(self, value: Any) -> Sequence[Any]:
        if (found := parse_object(value or "")) is None and not is_blank(value):
            complain(self.fields[0].name, value, "counts as NULL: it is no JSON object")
        return [
            _number(_at(found, path), name) if reading == "number" else leaf_text(_at(found, path))
            for (path, _), (name, reading) in zip(self.leaves, self.outputs, strict=True)
        ]

    def restored(self, values: Sequence[Any]) -> str:
        root: dict[Any, Any] = {}
        for (path, _), value in zip(self.leaves, values, strict=True):
            place, steps = root, ("", *path)
            for step in steps[:-1]:
                place = place.setdefault(step, {}) if isinstance(place.get(step, {}), dict) else {}
            if value is not None:
                place.setdefault(steps[-1], value)
        return to_json(_with_lists(root.get("")))

    def only(self, used: Set[Field]) -> Derivation:
        return replace(self, leaves=tuple(own for own, f in zip(self.leaves, self.outputs, strict=True) if f in used))

    def describe(self) -> str:
        return f"JSON with {len(self.leaves)} {'leaf' if len(self.leaves) == 1 else 'leaves'}"

    def check(self) -> None:
        if len(self.leaves) > _MOST_LEAVES or not all(0 < len(path) <= _DEEPEST + 2 for path, _ in self.leaves):
            raise ValueError("too many leaves, or too deep")
        if any(isinstance(step, int) and step >= _MOST_POSITIONS for path, _ in self.leaves for step in path):
            raise ValueError("a position is too far")


def _at(value: Any, path: Path) -> Any:
    for depth, step in enumerate(path):
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        elif not isinstance(value, list):
            return None
        elif step is None:
            found = (_at(item, path[depth + 1 :]) for item in value)
            return [leaf for own in found for leaf in (own if isinstance(own, list) else [own]) if leaf is not None]
        else:
            value = value[step] if step < len(value) else None
    return value


def _number(value: Any, name: str) -> float:
    if isinstance(value, JsonNumber | bool):
        return float(value)
    if isinstance(value, list):
        return sum((_number(item, name) for item in value if not isinstance(item, list)), 0.0)
    return _PLAIN.read(value, name)[0] if isinstance(value, str) else math.nan


def _with_lists(value: Any) -> Any:
    """Turns the dictionaries that positions or None index into lists."""
    if not isinstance(value, dict):
        return value
    if all(isinstance(step, str) for step in value):
        return {key: _with_lists(own) for key, own in value.items()}
    steps = [None] if None in value else range(max(step for step in value if isinstance(step, int)) + 1)
    return [_with_lists(value.get(step)) for step in steps]
