"""Finds the columns that give the target away by themselves.

Each row's target is guessed from the other row that is nearest in one column. That needs no model, fits any shape of
relation, and cannot be fooled by a column whose values all differ.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import TEXTS, Array, Categorical, Field, Rows
from ..features.split import hashed
from ..features.targets.base import Target

# A column leaks if it leaves at most this share of the error of guessing from a random row.
_SHARE_LEFT = 0.02
# With fewer rows, or fewer that are not of the commonest class, chance alone could do as well.
_FEWEST_ROWS = 30
_FEWEST_ERRORS = 15


@dataclass(frozen=True)
class GuessingErrors:
    """The summed errors of guessing by each column, and from a random row."""

    by_column: Array
    by_chance: float

    @classmethod
    def of(cls, fields: Sequence[Field], target: Target, rows: Rows) -> "GuessingErrors":
        """The rows must be in random order."""
        if rows.count < _FEWEST_ROWS:
            return cls(np.zeros(len(fields)), 0.0)
        error_of, by_chance = target.pair_error(target.read(rows))
        errors = np.full(len(fields), by_chance)
        for i, field in enumerate(fields):
            if (keys := _keys(field, rows.columns[field])) is not None:
                # A few rows with the very same number are more likely copies of one row than a pattern.
                errors[i] = error_of(_nearest(keys, 1 if field.reading in TEXTS else max(rows.count / 100, 1)))
        return cls(errors, by_chance)

    def __add__(self, other: "GuessingErrors") -> "GuessingErrors":
        return GuessingErrors(self.by_column + other.by_column, self.by_chance + other.by_chance)

    def leaking(self, fields: Sequence[Field]) -> list[str]:
        """A model's only column is meant to tell its target."""
        if len(fields) < 2 or self.by_chance < _FEWEST_ERRORS:
            return []
        return [fields[i].name for i in np.flatnonzero(self.by_column <= _SHARE_LEFT * self.by_chance).tolist()]


def _keys(field: Field, column: Array | Categorical) -> Array | None:
    """Returns finite numbers by which like values sort together, or None for arrays and images."""
    if isinstance(column, Categorical):
        return hashed(column).astype(np.float64) if field.reading in TEXTS else None
    return np.nan_to_num(column.clip(-1e300, 1e300), nan=1e301) if column.ndim == 1 else None


def _nearest(keys: Array, telling: float) -> Array:
    """Pairs each row with one of its own value if more than `telling` rows have that, or else of the nearest value."""
    order = np.argsort(keys, kind="stable")
    values, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    outside = np.repeat(np.where(gaps[:-1] <= gaps[1:], starts - 1, starts + counts), counts)
    starts, counts = np.repeat(starts, counts), np.repeat(counts, counts)
    inside = starts + (np.arange(len(keys)) - starts + 1) % counts
    nearest = np.empty_like(order)
    nearest[order] = order[np.where(counts > telling, inside, outside)]
    return nearest
