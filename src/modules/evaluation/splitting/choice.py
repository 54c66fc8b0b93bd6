"""Chooses between a split at random, by groups, by time, and by both."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as default
from typing import cast

import numpy as np

from ....errors import listing
from ...data import Array, Field
from ...data.links import Links
from ...data.notations import is_blank
from ...features.encoders.base import Feature
from ...features.encoders.written import Written, WrittenTime, as_numbers, as_times
from ...features.split import SplitBy
from . import entities, names, trends
from .arrivals import Arrivals, Declared
from .entities import Grouping
from .near_copies import NearCopies
from .residuals import residuals, responses
from .survey import Survey

_FEWEST_ROWS = 40
_TEXTS_TRIED = 1000
_MOST_CANDIDATES, _MOST_UNNAMED = 20, 5
# A later date stands for "never".
_YEAR_2200 = 7.3e9
# From here on a number is a date in digits, or counts the seconds since 1970.
_YEAR_AND_MONTH = 190_000


@dataclass(frozen=True)
class SplitCandidates:
    """The columns that may tell a row's time, and the identifiers that are no features. They are read with those.

    `declared` is what the catalog says of these and of the features. If an earlier version has `settled` the split, it
    is the one that is `kept`.
    """

    times: tuple[Field, ...] = ()
    identifiers: tuple[Field, ...] = ()
    declared: Mapping[Field, Declared] = default(default_factory=dict)
    settled: bool = False
    kept: SplitBy | None = None

    @property
    def fields(self) -> tuple[Field, ...]:
        return *self.times, *self.identifiers, *(self.kept.fields if self.kept else ())


@dataclass(frozen=True)
class SplitChoice:
    """A split, which is at random without `by`, and the `reason` for it.

    The `identifier` is a feature that says nothing about new rows, since they are of other entities. If the groups
    are `near` copies, the split lacks their links, which take the whole table. `is_entity` if one column names them,
    which `is_sole_mark` if no other feature tells a group's rows.
    """

    by: SplitBy | None
    reason: str
    identifier: Field | None = None
    near: NearCopies | None = None
    is_entity: bool = False
    is_sole_mark: bool = False


def choose_split(
    survey: Survey, features: Sequence[Field], candidates: SplitCandidates, classes: int, fraction: float
) -> SplitChoice:
    if survey.count < _FEWEST_ROWS:
        return SplitChoice(None, "there are too few to tell whether that flatters the model")
    orders = {
        field: cast(WrittenTime, own).order or "MDY"
        for field, own in survey.parsers.items()
        if own.outputs[0].reading == "datetime"
    }
    times = [own for own in candidates.times if _dates_rows(survey, own, own.reading == "datetime" or own in orders)]
    plain = [survey.columns[field] for field in features if field in survey.columns and field not in times]
    response = responses(survey.target, classes)
    rest = residuals(response, [column for column in plain if column.numeric or column.collisions > 0.05])
    groupings = entities.groupings(Arrivals(survey, times, candidates.declared), features, candidates.identifiers, rest)
    groupings = [own for own in groupings if own.is_whole_row or own.near or orders.keys().isdisjoint(own.fields)]
    grouping = entities.widest(groupings)
    groups = grouping.key.codes if grouping else None
    moved = {
        field: share
        for field in times
        if _can_hold_out(survey, _latest(survey, field, fraction), classes, fraction)
        and (share := trends.movement(survey.columns[field], response, rest, plain, groups))
    }
    time = max(moved, key=lambda field: (survey.is_ordered_by(field), moved[field]), default=None)
    order = orders.get(time) if time else None
    if time and not (grouping and _outlasts(grouping, _latest(survey, time, fraction))):
        return SplitChoice(SplitBy(time, order=order), "the target moves with time")
    if grouping is None:
        return SplitChoice(None, _why_at_random(groupings))
    copies = grouping.is_whole_row and not grouping.entity
    reason = "some rows are copies of others" if copies else "the rows of a group are alike, and so is their target"
    reason = "some rows are nearly the same as others, and so is their target" if grouping.near else reason
    identifies = grouping.entity and grouping.same_target > 0.9 and len(features) > 1
    return SplitChoice(
        SplitBy(time, grouping.fields, order=order, links=Links() if grouping.near else None),
        "the target moves with time, and " * bool(time) + reason,
        grouping.fields[0] if identifies and grouping.fields[0] in features else None,
        grouping.near,
        bool(grouping.entity),
        bool(grouping.entity) and grouping.fields[0] in features and not (identifies or grouping.alike),
    )


def with_texts_read(survey: Survey) -> Survey:
    """Turns the texts that are dates, times or numbers into numbers."""
    parsers: dict[Field, Written] = {}
    for field, texts in survey.texts.items():
        feature, counts = (
            Feature(field, guessed=True),
            Counter(own for own in texts[:_TEXTS_TRIED] if not is_blank(own)),
        )
        if counts and (found := as_times(feature, counts) or as_numbers(feature, counts)):
            parsers[field] = cast(Written, found[0].derivations[0])
    return survey.parsed(parsers)


def _dates_rows(survey: Survey, field: Field, is_moment: bool) -> bool:
    """A number such as "year" may as well describe a car, unless the rows are stored in its order."""
    column = survey.columns[field]
    if not column.numeric or len(column.counts) < 3 or np.isnan(column.numbers).mean() > 0.1:
        return False
    if is_moment:
        return bool((column.numbers > _YEAR_2200).mean() < 0.01)
    if np.nanmax(column.numbers) <= names.cycle(field.name):
        return not survey.steps[field].all()
    return survey.is_ordered_by(field) or bool(np.nanmin(column.numbers) > _YEAR_AND_MONTH)


def _latest(survey: Survey, time: Field, fraction: float) -> Array:
    numbers = survey.columns[time].numbers
    ranks, counts = np.unique(-numbers[~np.isnan(numbers)], return_counts=True)
    return np.asarray(-numbers <= ranks[abs(counts.cumsum()[:-1] / counts.sum() - fraction).argmin()])


def _can_hold_out(survey: Survey, held_out: Array, classes: int, fraction: float) -> bool:
    """Both sides need enough rows and, if there are classes, enough that are not of the commonest."""
    if not fraction / 4 <= held_out.mean() <= fraction + 0.2:
        return False
    sides = (np.unique(survey.target[side], return_counts=True)[1] for side in (held_out, ~held_out))
    return all(counts.sum() - counts.max() >= (5 if classes else 1) for counts in sides)


def _outlasts(grouping: Grouping, latest: Array) -> bool:
    """Tells whether groups still flatter under a split by time. To know a customer from earlier rows is fair."""
    first, second = (latest[rows] for rows in grouping.pairs)
    straddling = (first != second).sum() > 0.1 * (first | second).sum()
    return bool(straddling) and (grouping.same_target > 0.7 or grouping.entity == "subject")


def _why_at_random(groupings: Sequence[Grouping]) -> str:
    reason = "no copies, entities or trend were found that would flatter the model"
    if known := [own.fields[0].name for own in groupings if own.entity and own.effect > 0.2]:
        reason += f'. The metrics hold for known values of {listing(known)}; for new ones, give "split_by"'
    return reason


def candidates_among(
    times: Sequence[Field], others: Sequence[Field], declared: Mapping[Field, Declared]
) -> SplitCandidates:
    """Takes the columns of dates, numbers and text, and those of whole numbers and of text that are no features.

    Of the `others`, a text is only read if it is named or declared like an identifier, since it may be very long.
    """
    dating = [own for own in times if names.may_date_rows(own.name, is_number=own.reading == "number")]
    dating.sort(key=lambda own: own.reading == "text")
    likely = [own for own in others if own in declared or names.entity(own.name)]
    numbers = [own for own in others if own.reading == "number" and own not in likely][:_MOST_UNNAMED]
    return SplitCandidates(tuple(dating[:_MOST_CANDIDATES]), (*likely[:_MOST_CANDIDATES], *numbers), declared)
