"""Finds rows that belong together: copies of one row, or the rows of one entity.

A key is judged on pairs of rows that share it: on how well their residuals agree, whether they have the very same
target, and how many of their features are alike. A category such as a store has an effect too, but new rows will be
of the same stores, so to keep those apart would hide what the model has rightly learned.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data import Array, Field
from . import names
from .arrivals import MOST_ROWS_EACH, Arrivals
from .near_copies import NearCopies, find_near_copies
from .survey import Survey, SurveyColumn, combined

_FEWEST_PAIRS = 10
_FEWEST_GROUPS = 30
_FEWEST_NAMED_GROUPS = 10
_MOST_COLUMNS_LEFT_OUT = 20


@dataclass(frozen=True)
class Grouping:
    """The rows of a survey, grouped by the `fields`, whose values make the `key`, or are `near` each other."""

    fields: tuple[Field, ...]
    key: SurveyColumn
    arrivals: Arrivals
    features: Sequence[Field]
    residuals: Array
    is_whole_row: bool = False
    near: NearCopies | None = None

    @property
    def survey(self) -> Survey:
        return self.arrivals.survey

    @cached_property
    def entity(self) -> names.Entity | None:
        if len(self.fields) > 1 or self.near or len(self.key.counts) < _FEWEST_NAMED_GROUPS or not self._shared:
            return None
        return self.arrivals.entity(self.fields[0], self.pairs, self.size, len(self.alike))

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """Each row with the next of its group."""
        order = np.argsort(self.key.codes, kind="stable")
        same = (np.diff(self.key.codes[order]) == 0) & ~np.isnan(self.key.numbers[order[1:]])
        return order[:-1][same], order[1:][same]

    @cached_property
    def size(self) -> float:
        """The rows in the source of a row's group, on average."""
        return 1 + self.key.collisions * (self.survey.count - 1) / self.survey.share

    @cached_property
    def effect(self) -> float:
        """The share of the residuals' variance that a group's rows have in common, or 0 if luck explains it."""
        return self._shared if len(self.key.counts) >= _FEWEST_GROUPS or self.entity else 0.0

    @cached_property
    def _shared(self) -> float:
        counts = self.key.counts
        if self.size < 1.03:
            return 0.0
        if len(self.pairs[0]) < _FEWEST_PAIRS or counts[self.key.codes[self.pairs[0]]].max() > len(self.pairs[0]) / 3:
            return 0.0
        if np.square(self.residuals[self.pairs[0]]).mean() < 0.4 * np.square(self.residuals).mean():
            # It is the easy rows that repeat, and there is little to gain by remembering them.
            return 0.0
        products = (self.residuals[self.pairs[0]] * self.residuals[self.pairs[1]]).sum(axis=1)
        return self._correlation(self.residuals) if products.sum() > 3.5 * math.sqrt(products @ products) else 0.0

    @cached_property
    def same_target(self) -> float:
        return self._agreement(SurveyColumn.of(self.survey.target.astype(np.float64)))

    @cached_property
    def alike(self) -> list[SurveyColumn]:
        """The other features that hardly change within a group."""
        return [
            own
            for own in self._others
            if self._agreement(own) > 0.8 or (own.numeric and self._correlation(own.ranks) > 0.9)
        ]

    @cached_property
    def _others(self) -> list[SurveyColumn]:
        others = (self.survey.columns[field] for field in self.features if field not in self.fields)
        return [column for column in others if len(column.counts) > 1]

    def flatters(self) -> bool:
        """Tells whether a model would be measured on what it has learned by heart, and new rows would not repeat."""
        if self.effect < 0.05:
            return False
        if self.near:
            # Large groups are dense regions of the data, in which new rows will fall as well.
            sizes = self.key.counts[self.key.codes[self.pairs[0]]]
            return self.effect > 0.15 and bool((sizes > MOST_ROWS_EACH).mean() < 0.2)
        if len(self.fields) > 1 or self.is_whole_row:
            columns = [self.survey.columns[field] for field in self.fields if field in self.survey.columns]
            by_chance = math.prod(column.collisions for column in columns)
            unlikely = self.key.collisions > 3 * by_chance or any(column.is_precise for column in columns)
            return self.same_target > 0.7 and unlikely
        if self.fields[0] not in self.features:
            return self.entity in ("subject", "other")
        labelled, small, alike = self.same_target > 0.9, self.size <= MOST_ROWS_EACH, len(self.alike)
        mostly_alike = alike >= max(len(self._others) / 2, 1)
        if self.entity == "subject":
            return True
        if self.entity == "other":
            return (labelled and (small or alike > 0)) or (small and (alike > 1 or mostly_alike))
        if self.entity == "fixture":
            return labelled and mostly_alike and alike > 1
        precise = sum(column.is_precise for column in (self.key, *self.alike))
        if labelled:
            return precise > 0 or alike > 2
        # Snapshots come in like numbers. Neighbours share a distance only here and there, and towns differ in size.
        even = self.size >= 2 and self.key.counts.var() < 2 * self.key.counts.mean()
        return bool(precise > 1 and small and even and mostly_alike and self.effect > 0.3)

    def _agreement(self, column: SurveyColumn) -> float:
        """Cohen's kappa of the pairs' values."""
        first, second = (column.codes[rows] for rows in self.pairs)
        by_chance = float(column.counts[first].mean() - 1) / (self.survey.count - 1)
        return (float((first == second).mean()) - by_chance) / max(1 - by_chance, 1e-9)

    def _correlation(self, centred: Array) -> float:
        first, second = (centred[rows] for rows in self.pairs)
        return float(2 * (first * second).sum() / max((first**2 + second**2).sum(), 1e-300))


def groupings(
    arrivals: Arrivals, features: Sequence[Field], others: Sequence[Field], residuals: Array
) -> list[Grouping]:
    """Returns the keys to consider. `others` are identifiers that are no features."""
    survey = arrivals.survey
    surveyed = [field for field in features if field in survey.columns]

    def by(fields: Sequence[Field], key: SurveyColumn, whole: bool = False, near: NearCopies | None = None) -> Grouping:
        return Grouping(tuple(fields), key, arrivals, surveyed, residuals, whole, near)

    def key_of(hashes: Array) -> SurveyColumn:
        return SurveyColumn(hashes, np.zeros(survey.count), False)

    single = (field for field in (*others, *surveyed) if field.reading != "datetime")
    return [
        *(by([field], survey.columns[field]) for field in single),
        by(features, key_of(survey.whole), True),
        *(by(own, key_of(combined([survey.columns[field] for field in own]))) for own in _lasting(survey, surveyed)),
        *(by(own.fields, key_of(own.groups), near=own) for own in find_near_copies(survey, surveyed, residuals)),
    ]


def _lasting(survey: Survey, features: Sequence[Field]) -> Iterator[list[Field]]:
    """Gives sets of features that may stay the same from one snapshot of an entity to the next."""
    repeating = [f for f in features if f.reading != "datetime" and len(survey.columns[f].counts) < 0.7 * survey.count]
    if 1 < len(repeating) < len(features):
        yield repeating
    if 2 < len(repeating) <= _MOST_COLUMNS_LEFT_OUT:
        yield from ([field for field in repeating if field != changing] for changing in repeating)


def widest(candidates: Sequence[Grouping]) -> Grouping | None:
    """Returns the one that keeps the most rows together, of those that would flatter. An identifier is preferred."""
    flattering = [grouping for grouping in candidates if grouping.flatters()]
    most = max((len(grouping.pairs[0]) for grouping in flattering), default=0)
    wide = [grouping for grouping in flattering if len(grouping.pairs[0]) >= 0.9 * most]
    return min(
        wide, key=lambda own: (not own.entity, bool(own.near), not own.is_whole_row, -len(own.key.counts)), default=None
    )
