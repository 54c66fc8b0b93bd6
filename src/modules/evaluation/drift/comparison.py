"""Compares a sample of rows with what a version recorded at its fit."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ....errors import shorten
from ...data import Array, Executor, Field, Rows
from ...features.encoding import Encoding
from ...model import Predictor
from ..background import Background, Groups, marginals
from ..importance import sensitivities
from ..sampling import first
from . import clocks
from .distances import LEAST_DISTANCE, Distance, Test, finite_groups, is_known
from .reference import Reference, Signals, null_marks, prediction_signals, shares, signals

# The chance of a false alarm in any column. The tests' bounds are loose, so it is far rarer.
_FALSE_ALARMS = 0.02
# The least share of rows that must differ: in the distribution; in being NULL or unseen; and in the distribution of
# the other values, where most rows have one and the same. Smaller differences are certain only because rows are many.
_LEAST_SHIFT, _LEAST_CHANGE, _LEAST_MINORITY_SHIFT = 0.1, LEAST_DISTANCE, 0.5
# Without validation rows, the prediction's record is flattered by the fit.
_LEAST_UNVALIDATED_SHIFT = 0.25
# A column is important if it has this share of the most important one's importance.
_IMPORTANT = 0.1
# An encoder knows no category of fewer rows than this, and of many categories it may know only the commonest.
_FEWEST_ROWS, _MANY_CATEGORIES = 3, 12
_MOST_NAMED = 5
# In passing, only this share of the rows' texts and images is encoded or parsed a second time, or these few.
_ENCODED_SHARE, _FEWEST_ENCODED, _FEWEST_DERIVED = 0.02, 50, 300


@dataclass(frozen=True, kw_only=True)
class Drift:
    """A row of `drift`. `changes` says in words what has drifted; `values` are for the report."""

    feature: str | None
    changes: tuple[str, ...] = ()
    distance: float | None = None
    null_share: float | None = None
    trained_null_share: float | None = None
    unseen_share: float | None = None
    importance: float | None = None
    # What was recorded, and what was found: numbers, or the counts of categories.
    values: tuple[Groups, Array | Counter[Any]] | None = field(default=None, compare=False)
    # Whether those are of one signal out of several.
    summarised: bool = False
    # The drifted ones among the columns that are derived from this, such as the leaves of an object.
    parts: tuple["Drift", ...] = ()

    @property
    def drifted(self) -> bool | None:
        """None means that the version has recorded nothing to compare with."""
        return None if self.distance is None else bool(self.changes)

    def with_parts(self, parts: Sequence["Drift"]) -> "Drift":
        """The parts' names may be keys of the training rows, so only the report shows them."""
        every, unseen = (self, *parts), [own.unseen_share for own in parts if own.unseen_share is not None]
        return replace(
            self,
            changes=tuple(dict.fromkeys(change for own in every for change in own.changes)),
            distance=max(own.distance or 0.0 for own in every),
            unseen_share=max(unseen, default=None),
            parts=tuple(own for own in parts if own.drifted),
        )

    def with_distance(self, distance: Distance, least: float, change: str) -> "Drift":
        changes = (*self.changes, change) if distance.exceeds(least) and change not in self.changes else self.changes
        return replace(self, distance=max(self.distance or 0.0, distance.share), changes=changes)


class DriftCheck:
    """Compares rows with a version's record. A version of format 1 has a `background`, but no `reference`."""

    def __init__(self, encoding: Encoding, background: Background, reference: Reference | None) -> None:
        self._encoding, self._background, self._reference = encoding, background, reference
        self._test = Test(math.log((len(encoding.read_fields) + 1) / _FALSE_ALARMS))
        self._importances = reference.importances if reference else None

    def table(self, rows: Rows, predictor: Predictor, executor: Executor) -> list[Drift]:
        """Returns the drifted columns and then the others, each by importance, and lastly the prediction."""
        prediction = Drift(feature=None)
        if self._reference and (recorded := self._reference.prediction):
            found = prediction_signals(predictor.predict(rows, executor))
            prediction = self._with_signals(prediction, recorded, found)
        return [*self._ranked(self._columns(rows, rows.count), lambda: predictor, executor), prediction]

    def warning(self, rows: Rows, seen: int, predictor: Callable[[], Predictor], executor: Executor) -> str | None:
        """Names the important columns that have drifted. The `rows` are a sample of the `seen` ones."""
        names = _important(self._importances) if self._importances else None
        columns = self._columns(rows, max(int(_ENCODED_SHARE * seen), _FEWEST_ENCODED), names)
        if not any(column.drifted for column in columns):
            return None
        ranked = self._ranked(columns, predictor, executor)
        names = _important(self._importances or {})
        named = [
            f'"{shorten(str(column.feature))}" ({", ".join(column.changes)})'
            for column in ranked
            if column.drifted and column.feature in names
        ]
        more = f" and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
        return ", ".join(named[:_MOST_NAMED]) + more or None

    def _ranked(self, columns: Iterable[Drift], predictor: Callable[[], Predictor], executor: Executor) -> list[Drift]:
        if self._importances is None:
            found = sensitivities(predictor(), self._background, executor)
            self._importances = shares({each.feature: each.importance for each in found})
        known = self._importances
        weighed = (replace(column, importance=known.get(str(column.feature))) for column in columns)
        return sorted(weighed, key=lambda column: (not column.drifted, -(column.importance or 0)))

    def _columns(self, rows: Rows, most_encoded: int, names: Set[str] | None = None) -> list[Drift]:
        """Compares the source's columns of those `names`, or else all."""
        encoding = self._encoding
        read = [own for own in encoding.read_fields if names is None or encoding.sources[own].name in names]
        known = self._reference.signals if self._reference else {}
        recorded = {own.name: known[own.name] for own in read if own.name in known}
        if encoding.derivations:
            rows = encoding.derived(first(rows, max(most_encoded, _FEWEST_DERIVED)))
        encoders = [own for own in encoding.encoders if not set(own.fields).isdisjoint(read)]
        listed, nulls = marginals(encoders, rows), null_marks(encoding, rows)
        encoded = signals(encoding, first(rows, most_encoded), recorded) if recorded else {}
        parts: dict[str, list[Drift]] = {encoding.sources[own].name: [] for own in read}
        for own in read:
            column = self._nulls(own.name, nulls[own.name])
            if (groups := self._background.columns.get(own.name)) and own.name in listed:
                found = listed[own.name]
                column = replace(column, values=(groups, found))
                if isinstance(found, Counter):
                    column = self._with_categories(column, own, dict(groups), found)
                else:
                    column = self._with_numbers(column, own, groups, found)
            elif own.name in encoded:
                column = self._with_signals(column, recorded[own.name], encoded[own.name])
            parts[encoding.sources[own].name].append(column)
        return [
            own[0] if [part.feature for part in own] == [name] else self._nulls(name, nulls[name]).with_parts(own)
            for name, own in parts.items()
        ]

    def _nulls(self, name: str, nulls: Array) -> Drift:
        column = Drift(feature=name, null_share=(share := float(nulls.mean())))
        if self._reference:
            count, rows = self._reference.nulls.get(name, 0), self._reference.rows
        else:
            groups = self._background.columns.get(name, [])
            count, rows = sum(size for value, size in groups if value is None), sum(size for _, size in groups)
        if not rows:
            return column
        distance = self._test.shares(count / rows, rows, share, len(nulls))
        change = f"{'more' if share > count / rows else 'fewer'} NULLs"
        return replace(column, trained_null_share=count / rows).with_distance(distance, _LEAST_CHANGE, change)

    def _with_numbers(self, column: Drift, own: Field, groups: Groups, values: Array) -> Drift:
        (means, sizes), test, rows = finite_groups(groups), self._test, sum(size for _, size in groups)
        # Besides NULL, an encoder may have no number for a value: an infinity, a sentinel, a text that is none.
        lost = max(float(np.mean(~np.isfinite(values))) - (column.null_share or 0), 0)
        most = max(1 - sizes.sum() / rows - (column.trained_null_share or 0), 0)
        if not len(means):
            return column
        finite, is_clock = values[np.isfinite(values)], own in self._clocks
        with np.errstate(over="ignore"):
            span = means[-1] - means[0]
            far = clocks.is_no_time(means, finite) if is_clock else abs(finite - means[0] - span / 2) > 1.5 * span
        if span or is_clock:
            # Only a row of the first or the last run can have been that far out.
            lost, most = lost + far.sum() / len(values), min(most + (sizes[0] + sizes[-1]) / rows / 2, 1)
        unseen = test.excess(most, rows, min(lost, 1), len(values))
        column = replace(column, unseen_share=float(lost)).with_distance(unseen, _LEAST_CHANGE, "values out of range")
        if is_clock:
            return column
        filled = len(finite) / len(values)
        shift = test.numbers(groups, finite)
        column = column.with_distance(shift._replace(share=shift.share * filled), _LEAST_SHIFT, "another distribution")
        mode = means[len(means) // 2]
        if len(means) / 2 < np.count_nonzero(usual := abs(means - mode) <= abs(mode) * 1e-7) < len(means):
            # An amount that is mostly zero has its unit in the other rows. Two of their runs may hold zeros too.
            rest = list(zip(means[~usual], sizes[~usual], strict=True))
            shift = test.numbers(rest, finite[abs(finite - mode) > abs(mode) * 1e-7], slack=int(sizes.max()))
            if shift.exceeds(_LEAST_MINORITY_SHIFT):
                column = column.with_distance(
                    Distance(float(sizes[~usual].sum() / rows), True), 0, "another distribution"
                )
        return column

    def _with_categories(self, column: Drift, own: Field, recorded: dict[Any, int], found: Counter[Any]) -> Drift:
        def others(counts: Iterable[tuple[Any, int]], total: int, null_share: float | None) -> float:
            """NULL is among the other values, unless the encoder knows it."""
            share = sum(count for value, count in counts if not is_known(value)) / total
            return max(share - (null_share or 0), 0)

        rows, count = sum(recorded.values()), found.total()
        column = replace(column, unseen_share=(share := others(found.items(), count, column.null_share)))
        if own in self._clocks:
            return column
        barely = _barely_known(recorded)
        most = min(others(recorded.items(), rows, column.trained_null_share) + barely / rows, 1)
        column = column.with_distance(self._test.excess(most, rows, share, count), _LEAST_CHANGE, "new categories")
        shift = self._test.categories(recorded, found)
        # New categories and NULLs change the distribution too, which need not be said twice.
        column = column.with_distance(shift, math.inf if column.changes else _LEAST_SHIFT, "another distribution")
        if own.reading != "number" or column.changes:
            return column
        # Numbers that are read as codes may move among the rarer values too.
        groups, now = (_known_numbers(counts) for counts in (recorded, found))
        shift = self._test.numbers(groups, np.repeat(*finite_groups(now)), slack=barely)
        return column.with_distance(shift, _LEAST_SHIFT, "another distribution")

    def _with_signals(self, column: Drift, recorded: Signals, found: Array) -> Drift:
        """A signal has drifted only if it is like that of no side of the split."""
        test, farthest = Test(self._test.surprise + math.log(len(recorded))), -1.0
        for sides, values in zip(recorded, found.T, strict=False):
            sides = [groups for groups in sides if len(finite_groups(groups)[0]) > 1]
            if distances := [test.numbers(groups, values) for groups in sides]:
                distance = Distance(min(own.share for own in distances), all(own.certain for own in distances))
                least = _LEAST_SHIFT if len(sides) > 1 or column.feature else _LEAST_UNVALIDATED_SHIFT
                column = column.with_distance(distance, least, "another distribution")
                if distance.share > farthest:
                    column, farthest = (
                        replace(column, values=(sides[0], values), summarised=len(recorded) > 1),
                        distance.share,
                    )
        return column

    @cached_property
    def _clocks(self) -> set[Field]:
        typical = {
            name: [value for value, _ in groups if is_known(value)] for name, groups in self._background.columns.items()
        }
        fields, clock = self._encoding.read_fields, self._reference and self._reference.clock
        related = self._encoding.related
        named = {clock, *(own.name for own in (related.features if related else ()) if own.ages)}
        return {own for own in fields if own.name in named or clocks.is_clock(own, typical.get(own.name, ()))}


def _important(importances: Mapping[str, float]) -> set[str]:
    least = _IMPORTANT * max(importances.values(), default=0)
    return {name for name, importance in importances.items() if importance >= least}


def _known_numbers(counts: Mapping[Any, int]) -> Groups:
    return sorted((value, size) for value, size in counts.items() if isinstance(value, float) and is_known(value))


def _barely_known(recorded: Mapping[Any, int]) -> int:
    """Counts the rows whose category would be unknown but for them. As many more new rows have an unknown one."""
    sizes = [size for value, size in recorded.items() if is_known(value)]
    is_cut = _MANY_CATEGORIES <= len(sizes) < len(recorded)
    most = max(_FEWEST_ROWS, min(sizes) + 1 if is_cut else 0)
    return sum(size for size in sizes if size <= most)
