"""Proposes the features of a path, over windows that suit its pace, and names them as a person would."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import Literal, TypeVar

import numpy as np

from .description import DAY, MOST_FEATURES, OF_A_VALUE, Aggregate, Function, Path, fitted

Item = TypeVar("Item")

_WINDOWS = (
    *(1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600),
    *(days * DAY for days in (1, 3, 7, 14, 30, 90, 180)),
    *(years * 365 * DAY for years in (1, 2, 3, 5, 10)),
)
_MOST_WINDOWS, _MOST_OF_A_PATH, _MOST_DISTINCT = 4, 500, 3
# Each row of the source is paired with the moments that it looks back on. This many pairs take some seconds.
_PAIRS, _FEWEST_MOMENTS, _MOST_MOMENTS = 10_000_000, 40, 1000
_PHRASES: dict[Function, str] = {
    "count": "count of {}",
    "moments": "distinct times of {}",
    "recency": "days since the last of {}",
    "tenure": "days since the first of {}",
    "gap": "mean days between {}",
    "sum": "sum of {}",
    "rate": "{} per day",
    "ratio": "{}",
    "mean": "mean of {}",
    "min": "lowest {}",
    "max": "highest {}",
    "latest": "latest {}",
    "distinct": "distinct {}",
    "value": "{}",
    "age": "days since {}",
}


@dataclass(frozen=True, kw_only=True)
class Pace:
    """How a path's rows come. A moment is one key's rows of one time.

    `moments` is their number for the key of an average row of the source, and `gap` the typical seconds between two.
    `span` is the seconds that the table covers, and `grain` the least that its times can tell apart.
    """

    rows_per_moment: float = 1.0
    moments: float = 1.0
    gap: float = 0.0
    span: float = 0.0
    grain: int = 1

    def lookback(self, source_rows: int) -> int | None:
        """Bounds the past of a key with very many rows, so that the work grows no faster than the tables."""
        most = min(max(_PAIRS / source_rows, _FEWEST_MOMENTS), _MOST_MOMENTS)
        if self.moments / 2 <= most:
            return None
        # Every row then has its full share of pairs, and such keys tend to come several at a time.
        reach = self.span * max(most / 5, _FEWEST_MOMENTS) / self.moments
        return max((window for window in _WINDOWS if window <= reach), default=1)

    def pairs(self, lookback: int | None) -> float:
        """Returns the moments that an average row of the source is paired with."""
        return self.moments * min(lookback / self.span if lookback and self.span else 1, 0.5)

    def windows(self, lookback: int | None, horizon: float) -> list[int]:
        gap = self.gap or self.span
        longest = lookback or min(self.span / 3, 30 * max(gap, horizon / 2))
        shortest = max(min(gap / 1.5, longest / 12, horizon or gap), longest / 100, self.grain)
        windows = [window for window in _WINDOWS if shortest <= window <= max(longest, self.grain)]
        places = np.linspace(len(windows) - 1, 0, min(len(windows), _MOST_WINDOWS)).round()
        return [windows[int(place)] for place in places[::-1]]


@dataclass(frozen=True, kw_only=True)
class Attribute:
    """A column of a path's join that features can be made of.

    A category has its `common` values. A number that is never negative is an amount, whose mean is its `size`.
    """

    join: int
    column: str
    kind: Literal["number", "flag", "category", "time", "delay"]
    common: tuple[str, ...] = ()
    many_values: bool = False
    size: float = 0.0


def propose(path: Path, attributes: Sequence[Attribute], pace: Pace, horizon: float, via: str) -> Path:
    """Returns the path with its candidates, the likeliest first. `via` tells it from other paths to its table."""
    if path.single:
        features: Iterable[Aggregate] = (_of("age" if own.kind == "time" else "value", own) for own in attributes)
    else:
        windows: list[int | None] = [*pace.windows(path.lookback, horizon)] if path.times else []
        windows = windows if path.lookback and windows else [*windows, path.lookback]
        varied = [own for own in attributes if own.many_values][:_MOST_DISTINCT]
        features = chain(
            _of_rows(path, pace, windows),
            (_of("distinct", own, window) for own in varied for window in windows[-3:-1] or windows),
            _in_turn(_of_column(path, own, windows, _unit(own, attributes)) for own in attributes),
        )
    named = (replace(own, name=_name(path, own, via)) for own in islice(features, _MOST_OF_A_PATH))
    return replace(path, features=tuple(named))


def age(column: str) -> Aggregate:
    return Aggregate(name=fitted(_PHRASES["age"].format(column)), function="age", column=column)


def bounded(paths: Sequence[Path], taken: Iterable[str]) -> tuple[Path, ...]:
    """Keeps as many candidates as one query can compute, and gives them names that differ from all others."""
    names, kept = set(taken), [list[Aggregate]() for _ in paths]
    turns = _in_turn([(place, own) for own in path.features] for place, path in enumerate(paths))
    for place, feature in islice(turns, MOST_FEATURES):
        name, number = feature.name, 1
        while name in names:
            name = fitted(feature.name, f" ({(number := number + 1)})")
        names.add(name)
        kept[place].append(replace(feature, name=name))
    return tuple(path.with_features(tuple(own)) for path, own in zip(paths, kept, strict=True) if own)


def _of(function: Function, own: Attribute, window: int | None = None, value: str | None = None) -> Aggregate:
    return Aggregate(name="", function=function, join=own.join, column=own.column, value=value, window=window)


def _of_rows(path: Path, pace: Pace, windows: Sequence[int | None]) -> Iterator[Aggregate]:
    counts: list[Function] = ["count", "moments"] if path.times and pace.rows_per_moment > 1.2 else ["count"]
    ages: list[Function] = [] if not path.times else ["recency"] if path.lookback else ["recency", "tenure", "gap"]
    yield from (Aggregate(name="", function=own, join=path.main) for own in ages)
    yield from (Aggregate(name="", function=own, join=path.main, window=w) for own in counts for w in windows)


def _unit(own: Attribute, attributes: Sequence[Attribute]) -> str | None:
    """Returns the largest amount of an amount's table, which tends to measure a row's size: the attempts, the price."""
    largest = max((other for other in attributes if other.join == own.join), key=lambda other: other.size)
    return largest.column if own.size and largest is not own else None


def _of_column(path: Path, own: Attribute, windows: Sequence[int | None], unit: str | None) -> Iterator[Aggregate]:
    values: Sequence[str | None] = own.common if own.kind == "category" else [None]
    few = windows[::-2]
    for window in windows[::-1] if own.kind != "category" else few:
        yield from (_of("mean", own, window, value) for value in values)
        if own.kind != "delay":
            yield from (_of("sum", own, window, value) for value in values)
        if unit:
            yield replace(_of("ratio", own, window), per=unit)
    if path.times:
        yield from (_of("latest", own, None, value) for value in values)
    if path.times and not path.lookback and own.kind in ("number", "flag"):
        yield _of("rate", own)
    if own.kind in ("number", "delay"):
        yield from (_of(function, own, window) for window in few for function in ("max", "min"))


def _in_turn(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)


def _name(path: Path, feature: Aggregate, via: str) -> str:
    column = feature.column or path.later
    subject = path.joins[feature.join].table + (f".{column}" if column else "")
    if feature.value is not None:
        phrase = OF_A_VALUE[feature.function].format(f"{subject} = {' '.join(feature.value.split())[:24]}")
    else:
        is_delay = feature.column and feature.column == path.later != path.joins[path.main].time
        phrase = _PHRASES[feature.function].format(f"days to {subject}" if is_delay else subject)
        phrase += f" per {feature.per}" if feature.per else ""
    return fitted(phrase + via, feature.period)
