"""Finds the columns that give the target away by themselves.

Each row's target is guessed from the other row that is nearest in one column. That needs no model, fits any shape of
relation, and cannot be fooled by a column whose values all differ. A partial leak tells the target of only some
rows, as a reason for cancelling does, which is filled in once a customer has left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

import numpy as np

from ..data import TEXTS, Array, Categorical, Field, Rows
from ..features.split import hashed
from ..features.targets.base import Target

# A column leaks if it leaves at most this share of the error of guessing from a random row.
_SHARE_LEFT = 0.02
# With fewer rows, or fewer that are not of the commonest class, chance alone could do as well.
_FEWEST_ROWS = 30
_FEWEST_ERRORS = 15
# A partial leak tells the target of at least this share of the rows, or of a class.
_SHARE_TOLD = 0.25
_MOST_VALUES = 50
_NULL = 1e301


@dataclass(frozen=True)
class GuessingErrors:
    """The summed errors of guessing by each column, and from a random row.

    `votes` has the rows of the shards in which each column leaks in part, less those of the other shards.
    """

    by_column: Array
    by_chance: float
    votes: Array

    @classmethod
    def of(cls, fields: Sequence[Field], target: Target, rows: Rows) -> "GuessingErrors":
        """The rows must be in random order."""
        if rows.count < _FEWEST_ROWS:
            return cls(np.zeros(len(fields)), 0.0, np.zeros(len(fields)))
        error_of, by_chance = target.pair_error(values := target.read(rows))
        errors, votes = np.full(len(fields), by_chance), np.full(len(fields), -rows.count)
        for i, field in enumerate(fields):
            if (keys := _keys(field, rows.columns[field])) is not None:
                # A few rows with the very same number are more likely copies of one row than a pattern.
                errors[i] = error_of(_nearest(keys, 1 if field.reading in TEXTS else max(rows.count / 100, 1)))
                copied = (
                    bool(target.labels) and len(np.unique(keys)) <= len(target.labels) + 1 and errors[i] < by_chance / 4
                )
                if copied or _leaks_in_part(field, keys, target, values):
                    votes[i] = rows.count
        return cls(errors, by_chance, votes)

    def __add__(self, other: "GuessingErrors") -> "GuessingErrors":
        return GuessingErrors(*map(add, vars(self).values(), vars(other).values()))

    def leaking(self, fields: Sequence[Field]) -> list[str]:
        return self._names(fields, self.by_column <= _SHARE_LEFT * self.by_chance)

    def partly_leaking(self, fields: Sequence[Field]) -> list[str]:
        return [name for name in self._names(fields, self.votes > 0) if name not in self.leaking(fields)]

    def _names(self, fields: Sequence[Field], marks: Array) -> list[str]:
        if not fields or self.by_chance < _FEWEST_ERRORS:
            return []
        return list(dict.fromkeys(fields[i].name for i in np.flatnonzero(marks).tolist()))


def _leaks_in_part(field: Field, keys: Array, target: Target, values: Array) -> bool:
    """Looks at the rows where the column is filled in, at those where it is blank, and at each of its few values."""
    distinct, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    null = 0 if field.reading in TEXTS else _NULL
    # A blank is NULL, 0, or a default such as "none", which most rows have.
    blanks = set(distinct[np.isin(distinct, (null, 0)) | (counts > len(keys) / 2)].tolist())
    fillings = [keys != blank for blank in blanks] + [~np.isin(keys, list(blanks))] * (len(blanks) > 1)
    if not target.labels:
        amounts, often = np.unique(values, return_counts=True)
        ordinary = values != amounts[often.argmax()]
        if len(amounts) > _MOST_VALUES and (keys == values)[ordinary].mean() >= _SHARE_TOLD:
            return True
        if any(_tells_amount(field, keys[own], target, values[own]) for own in fillings if own.mean() >= _SHARE_TOLD):
            return True
        if ordinary.mean() > 1 - _SHARE_TOLD:
            return False
        # An amount that is often zero has two classes.
        values = ordinary.astype(np.int64)
    if any(_tells_class(own.astype(np.int64), values, _SHARE_TOLD) for own in fillings):
        return True
    few = len(distinct) <= (_MOST_VALUES if field.reading in TEXTS else 6)
    return few and _tells_class(codes, values, 2 * _SHARE_TOLD)


def _tells_amount(field: Field, keys: Array, target: Target, values: Array) -> bool:
    error_of, by_chance = target.pair_error(values)
    nearest = _nearest(keys, 1 if field.reading in TEXTS else max(len(keys) / 100, 1))
    return by_chance >= _FEWEST_ROWS and error_of(nearest) <= _SHARE_LEFT * by_chance


def _tells_class(codes: Array, classes: Array, share: float) -> bool:
    """Tells whether the values that occur with only one class cover that share of it, where chance would mix them."""
    totals = np.bincount(classes)
    table = np.bincount(codes * len(totals) + classes, minlength=(codes.max() + 1) * len(totals)).reshape(
        -1, len(totals)
    )
    sizes, priors = table.sum(axis=1, keepdims=True), totals / len(classes)
    expected = sizes * (1 - priors)
    pure = (sizes - table <= 0.05 * expected) & (expected >= 3)
    # Many rows that lack a rare class are no surprise.
    needed = np.where(priors > 0.6, 0.8, share) * totals
    return bool((((table * pure).sum(axis=0) >= needed) & ((expected * pure).sum(axis=0) >= _FEWEST_ERRORS)).any())


def _keys(field: Field, column: Array | Categorical) -> Array | None:
    """Returns finite numbers by which like values sort together, or None for arrays and images."""
    if isinstance(column, Categorical):
        return hashed(column).astype(np.float64) if field.reading in TEXTS else None
    return np.nan_to_num(column.clip(-1e300, 1e300), nan=_NULL) if column.ndim == 1 else None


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
