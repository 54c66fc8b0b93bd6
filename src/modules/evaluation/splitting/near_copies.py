"""Finds rows that are nearly the same although no value is: jittered numbers, edited texts, retouched images.

Rows are points, and pairs of them are counted by distance. In any smooth distribution that count grows at least in
proportion to the distance. Where it stalls, the closer pairs are near-copies, if their targets agree too.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from ...data import Array, Executor, Field, Rows, ShardedTable
from ...data.hashing import mix
from ...data.links import Links
from ...features.encoders.written import Written
from ...features.split import Split
from . import sketches
from .survey import Survey, TakeSurvey, combined

_PROBES = 1000
_MOST_COPIES = 60
_MOST_TRIED_ALONE = 3
_DISTANCES_AT_ONCE = 1 << 22
# In standard deviations. Single precision cannot tell shorter distances apart.
_RADII = 0.01 * 1.08 ** np.arange(90)
_SHELLS = (1.25, 1.6, 3.0)
_FEWEST_PAIRS = 20
_NULL = -3.0


@dataclass(frozen=True)
class _Axis:
    """Places a column's values, with a variance of about 1. Without a `scale` they are categories."""

    field: Field
    center: float = 0.0
    scale: float = 0.0
    is_media: bool = False

    @classmethod
    def of(cls, survey: Survey, field: Field) -> "_Axis | None":
        """Leaves out what tells rows apart but describes none: times, keys and unique names."""
        column = survey.columns[field]
        known = column.numbers[~np.isnan(column.numbers)].clip(-1e100, 1e100)
        if field in survey.sketches:
            return cls(field, 0, float(np.sqrt(survey.sketches[field].var(axis=0, dtype=float).sum())) or 1, True)
        if len(column.counts) < 2 or not len(known) or field.reading == "datetime":
            return None
        if not column.numeric:
            if known.mean() > 0.5 and len(column.counts) > _MOST_COPIES and field in survey.texts:
                return cls(field, 0, 1, True)
            return cls(field) if len(column.counts) < 0.7 * survey.count else None
        if column.collisions == 0 and not (known % 1).any() and np.ptp(known) < 2 * survey.count / survey.share:
            return None
        return cls(field, float(np.median(known)), float(known.clip(*np.quantile(known, [0.02, 0.98])).std()) or 1)

    def points(self, survey: Survey) -> Array:
        column = survey.columns[self.field]
        if self.field in survey.sketches:
            return np.asarray(survey.sketches[self.field] / self.scale)
        if self.is_media:
            return sketches.of_texts(survey.texts[self.field].tolist())
        if not self.scale:
            return np.asarray(mix(column.hashes).view(np.int16).reshape(-1, 4) * (math.sqrt(3) / 2**16), np.float32)
        scaled = np.arcsinh(((column.numbers - self.center) / self.scale).clip(-1e3, 1e3))
        return np.asarray(np.nan_to_num(scaled, nan=_NULL)[:, None], np.float32)


@dataclass(frozen=True)
class NearCopies:
    """A survey's rows as `points` along some `axes`, with the `keys` of their values and the number of their group.

    Rows within the `radius` of each other are of one group.
    """

    axes: tuple[_Axis, ...]
    radius: float
    points: Array
    keys: Array
    groups: Array

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(axis.field for axis in self.axes)

    def links(self, table: ShardedTable, split: Split, survey: Survey, earlier: Links | None) -> Links:
        """Of a table that is larger than the survey, it links the rows that are near one of the survey's."""
        if survey.share >= 1:
            return Links.of(self.keys, self.groups, earlier, complete=True)
        found = reduce(add, table.run(_Link(self, TakeSurvey(split, self.fields, compares=True), survey.parsers)))
        keys, groups = map(np.concatenate, zip(*found, strict=True))
        return Links.of(keys, groups, earlier, complete=False)


@dataclass(frozen=True)
class _Link:
    """The job that gives the keys of the rows that are near one of the `copies`, and the group of that."""

    copies: NearCopies
    job: TakeSurvey
    parsers: Mapping[Field, Written]

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> list[tuple[Array, Array]]:
        found, copies = [], self.copies
        for rows in chunks:
            if (survey := self.job([rows], executor)) and survey.count:
                survey = survey.parsed(self.parsers)
                points = np.hstack([axis.points(survey) for axis in copies.axes])
                nearest = np.concatenate([own.argmin(axis=1) for _, own in _squares(points, copies.points)])
                near = np.linalg.norm(points - copies.points[nearest], axis=1) <= copies.radius
                found.append((_keys(survey, copies.axes)[near], copies.groups[nearest[near]]))
        return found


def find_near_copies(survey: Survey, features: Sequence[Field], residuals: Array) -> Iterator[NearCopies]:
    """Tries all the features, then all but those that vary freely among close rows, and then texts and arrays alone."""
    axes = filter(None, (_Axis.of(survey, field) for field in features if field in survey.columns))
    placed = {axis: axis.points(survey) for axis in axes}
    media = [(axis,) for axis in placed if axis.is_media]
    tried = list(dict.fromkeys([tuple(placed), *media[:_MOST_TRIED_ALONE]]))
    for chosen in tried:
        if len(chosen) < 2 and chosen not in media:
            continue
        keys = _keys(survey, chosen)
        # Exact copies count once. The rows stay in their random order.
        rows = np.sort(np.unique(keys, return_index=True)[1])
        if len(rows) < 2 * _FEWEST_PAIRS:
            continue
        parts = {axis: placed[axis][rows] for axis in chosen}
        pairs = _Pairs.of(np.hstack(list(parts.values())))
        if (radius := pairs.gap(survey.share)) and pairs.are_copies(radius, parts, residuals[rows]):
            groups = _components(points := np.hstack(list(parts.values())), radius)
            order = np.argsort(keys[rows])
            places = order[np.searchsorted(keys[rows][order], keys)]
            yield NearCopies(chosen, radius, points[places], keys, groups[places])
        elif chosen is tried[0] and len(chosen) > len(steady := pairs.steady(parts)) >= max(2 * len(chosen) / 3, 3):
            tried.append(steady)


def _keys(survey: Survey, axes: Sequence[_Axis]) -> Array:
    return combined([survey.columns[axis.field] for axis in axes])


def _squares(points: Array, others: Array) -> Iterator[tuple[int, Array]]:
    """Gives the squared distances to the `others`, for some points at a time, with the place of the first."""
    center = others.mean(axis=0)
    points, others = points - center, others - center
    left = np.column_stack([-2 * points, np.square(points).sum(axis=1), np.ones_like(points[:, 0])])
    right = np.column_stack([others, np.ones_like(others[:, 0]), np.square(others).sum(axis=1)])
    step = max(_DISTANCES_AT_ONCE // len(others), 1)
    return ((start, left[start : start + step] @ right.T) for start in range(0, len(points), step))


def _within(points: Array, others: Array, radius: float) -> Iterator[tuple[Array, Array, Array]]:
    """Gives the places of the two rows of each pair that is so close, and their squared distance."""
    for start, squares in _squares(points, others):
        places = np.flatnonzero(squares <= radius**2)
        first, second = np.divmod(places, len(others))
        yield first + start, second, squares.ravel()[places]


def _components(points: Array, radius: float) -> Array:
    """Numbers the sets of points that steps of that length connect."""
    labels = np.arange(len(points))
    for first, second, _ in _within(points, points, radius):
        while (apart := labels[first] != labels[second]).any():
            first, second = first[apart], second[apart]
            ends = labels[first], labels[second]
            np.minimum.at(labels, np.maximum(*ends), np.minimum(*ends))
            while (labels != (roots := labels[labels])).any():
                labels = roots
    return labels


@dataclass(frozen=True)
class _Pairs:
    """Each of the `first` rows, which are the `probes`, with every `second` within its `reach`, nearest first."""

    first: Array
    second: Array
    distances: Array
    probes: int
    reach: float

    @classmethod
    def of(cls, points: Array) -> "_Pairs":
        probes, some = points[:_PROBES], next(_squares(points[:50], points))[1].ravel()
        rank = int(len(some) * min(3 * _MOST_COPIES / len(points), 0.5))
        reach = math.sqrt(max(float(np.partition(some, rank)[rank]), 0))
        # Where very many rows coincide, there is nothing to find, and their pairs would fill the memory.
        found = _within(probes[: _PROBES if reach > _RADII[0] else 1], points, reach)
        first, second, squares = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(squares)
        order = order[first[order] != second[order]]
        return cls(first[order], second[order], np.sqrt(squares[order].clip(0)), len(probes), reach)

    def gap(self, share: float) -> float | None:
        """Returns the distance around which pairs are clearly fewer than even points on a line would give."""
        inside, best = np.searchsorted(self.distances, _RADII), (4.0, 0.0)
        possible = (inside >= _FEWEST_PAIRS) & (inside <= _MOST_COPIES * share * self.probes)
        for factor in _SHELLS:
            shell, by_chance = np.searchsorted(self.distances, factor * _RADII) - inside, (factor - 1) * inside
            scores = (by_chance - shell) / np.sqrt((factor - 1) * (inside + shell) + 1)
            scores *= possible & (factor * _RADII <= self.reach) & (shell < 0.7 * by_chance)
            best = max(best, (float(scores.max()), float(_RADII[scores.argmax()]) * math.sqrt(factor)))
        return best[1] or None

    def are_copies(self, radius: float, parts: Mapping[_Axis, Array], residuals: Array) -> bool:
        """Their targets must agree better than those of the next closest rows, as those of a smooth function do not.

        Nor may they be next to each other on a grid, where a gap lies between any two steps.
        """
        close = int(np.searchsorted(self.distances, radius))
        first, second = self.first[:close], self.second[:close]
        changed = sum((1 + axis.is_media) * (own[first] != own[second]).any(axis=1) for axis, own in parts.items())
        gaps = np.square(residuals[self.first] - residuals[self.second]).sum(axis=1)
        # A probe with no other row in reach is compared with any row.
        beyond = np.square(residuals - np.roll(residuals, 1, axis=0)).sum(axis=1)[: self.probes]
        probes, nearest = np.unique(self.first[close:], return_index=True)
        beyond[probes] = gaps[close:][nearest]
        return bool(np.mean(changed) > 1.5 and gaps[:close].mean() < 0.8 * beyond[first].mean())

    def steady(self, parts: Mapping[_Axis, Array]) -> tuple[_Axis, ...]:
        """Returns the axes along which a row and its nearest differ no more than along most."""
        if not len(nearest := np.unique(self.first, return_index=True)[1]):
            return ()
        first, second = self.first[nearest], self.second[nearest]
        steps = np.array([np.quantile(np.square(own[first] - own[second]).sum(axis=1), 0.7) for own in parts.values()])
        usual = np.quantile(steps[steps > 0], 0.4, method="lower") if steps.any() else 0
        return tuple(axis for axis, step in zip(parts, steps, strict=True) if step <= 5 * usual)
