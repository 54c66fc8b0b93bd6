"""Tells from a table's values that a column is overwritten after its row's time.

Each test takes a sample of a column: numbers with NaN for NULL, or texts with None.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..data import Array
from .ranks import ranks

_FEWEST_ROWS, _MOST_VALUES = 10, 12
_BLOCKS, _FEWEST_BLOCKS, _SETTLED = (20, 50, 200), 6, 0.85


def goes_with(column: Array, marked: Array) -> bool:
    """Tells a column with a value whose rows are all `marked` while most others are not, or the other way round."""
    for rows in filter(_is_split, _groups(column)):
        fewer, more = sorted([marked[rows].mean(), marked[~rows].mean()])
        error = marked.std() * np.sqrt(1 / rows.sum() + 1 / (~rows).sum())
        if more > 0.98 and more - fewer > max(0.5, 4 * error):
            return True
    return False


def is_unsettled(column: Array) -> bool:
    """Takes rows in the order of their times, and tells whether the newest are unlike any earlier run of as many.

    So it is with a status that is "pending" for some days, and with a counter that starts at zero.
    """
    settled = int(_SETTLED * len(column))
    for size in (size for size in _BLOCKS if settled >= _FEWEST_BLOCKS * size):
        for rows in _groups(column):
            newest, earlier = rows[-size:].sum(), rows[settled % size : settled].reshape(-1, size).sum(axis=1)
            if newest >= 2 * earlier.max() + 6 or 3 * newest + 6 <= earlier.min():
                return True
        if column.dtype != object and (column >= 0).all():
            earlier = np.median(column[settled % size : settled].reshape(-1, size), axis=1)
            if 3 * np.median(column[-size:]) < earlier.min():
                return True
    return False


def follows(column: Array, aggregates: Sequence[tuple[Array, Array]]) -> bool:
    """Tells a column that is made of its row's children, given aggregates of all of them and of a random half.

    A lasting trait, such as the size of a shop, orders the rows nearly as well by the half as by all. A running total
    orders them perfectly by all, and only so.
    """
    forms = [(rows.astype(float), 20, 0.01) for rows in _groups(column) if _is_split(rows)]
    if column.dtype != object and len(np.unique(column[~np.isnan(column)])) > _MOST_VALUES:
        forms.append((column, 4, 0.001))
    for values, factor, margin in forms:
        for whole, half in aggregates:
            if (known := np.isfinite(values + whole + half)).sum() >= 3 * _FEWEST_ROWS:
                own = ranks(values[known]).astype(float)
                near, far = _disorder(own, whole[known]), _disorder(own, half[known])
                if near < 0.03 and factor * near + margin < far:
                    return True
    return False


def rewritten(transactions: Array, times: Array) -> Array:
    """Takes rows in the order of their times, and marks those that were last written after a row of a later time."""
    oldest = np.append(np.minimum.accumulate(transactions[::-1])[::-1], np.inf)
    return np.asarray(transactions > oldest[np.searchsorted(times, times, side="right")])


def _groups(column: Array) -> Iterator[Array]:
    """Marks the rows of NULL, and those of each value if there are few, or else of zero."""
    absent = np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
    yield absent
    values = np.unique(column[~absent])
    yield from (column == value for value in (values if len(values) <= _MOST_VALUES else [0]))


def _is_split(rows: Array) -> bool:
    return bool(_FEWEST_ROWS <= rows.sum() <= len(rows) - _FEWEST_ROWS)


def _disorder(order: Array, values: Array) -> float:
    """One less the size of the Gini correlation: 0 if the values put those ranks in order, and 1 if not at all."""
    most = np.sort(order) @ (2.0 * np.arange(len(order)) + 1 - len(order))
    return float(1 - abs(order @ ranks(values)) / most) if most else 1.0
