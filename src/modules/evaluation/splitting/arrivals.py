"""Tells whether new rows will bring new values of a column, as of patients, or known ones, as of stores.

The catalog, the rows' times and the order in which they are stored each say something of that. A name only settles
what they leave open.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...data import Array, Field
from . import names
from .survey import Survey, SurveyColumn

# An entity with more rows than this is known well enough to be a category.
MOST_ROWS_EACH = 50
_LATEST = 0.2


@dataclass(frozen=True)
class Declared:
    """What the catalog says of a column: that it is an enum, or a foreign key to a `table` of about that many `rows`.

    It `owns_rows` if a unique key numbers the rows of each of its values, as (patient, visit) does.
    """

    table: str | None = None
    rows: float = 0
    is_enum: bool = False
    owns_rows: bool = False


@dataclass(frozen=True)
class Arrivals:
    """A survey with the columns that date its rows, and what is `declared` of its columns."""

    survey: Survey
    times: Sequence[Field]
    declared: Mapping[Field, Declared]

    def entity(self, field: Field, pairs: tuple[Array, Array], size: float, attributes: int) -> names.Entity | None:
        """Takes pairs of rows with one value, the rows of a value, and how many other features go with it."""
        column, declared = self.survey.columns[field], self.declared.get(field, Declared())
        if declared.is_enum:
            return "fixture"
        named = names.entity(field.name)
        if declared.table and named in (None, "other"):
            named = names.entity(declared.table) or "other"
        if field in self.times or field.reading not in ("number", "text") or np.nansum(column.numbers % 1):
            return named
        turnover = self._turnover(column, pairs)
        if turnover is not None and turnover > 0.5:
            return "subject"
        if size > MOST_ROWS_EACH:
            return "fixture" if named and turnover is not None else named
        if named == "fixture" or turnover is not None:
            return named
        # Rows that were drawn one by one would leave many values with a single row, and groups of uneven sizes.
        counts, share = column.counts, self.survey.share
        regular = counts.var() < 0.9 * counts.mean()
        sampled = share >= 1 and (counts == 1).mean() < 0.1 and declared.rows > 3 * len(counts)
        in_runs = self.survey.comes_in_runs(field) and (regular or attributes > 1)
        return "subject" if declared.owns_rows or sampled or in_runs else named

    def _turnover(self, column: SurveyColumn, pairs: tuple[Array, Array]) -> float | None:
        """Returns the share of the latest rows whose value is new, beyond that of rows at random.

        It is None unless a time changes within groups: the day on which a store opened says nothing of its sales.
        """
        shares = []
        for time in (self.survey.columns[field] for field in self.times):
            if len(pairs[0]) and (time.codes[pairs[0]] != time.codes[pairs[1]]).mean() > 0.5:
                latest = time.ranks > min(0.5 - _LATEST, time.ranks.max() - 1e-9)
                by_chance = _unseen(column, np.arange(len(latest)) < latest.sum())
                shares.append((_unseen(column, latest) - by_chance) / max(1 - by_chance, 0.02))
        return max(shares, default=None)


def _unseen(column: SurveyColumn, chosen: Array) -> float:
    return float((np.bincount(column.codes[~chosen], minlength=len(column.counts))[column.codes[chosen]] == 0).mean())
