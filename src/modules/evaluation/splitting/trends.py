"""Tells whether a target moves with time, by comparing its mean in periods of equal numbers of rows."""

import math
from collections.abc import Sequence

import numpy as np

from ...data import Array
from .survey import SurveyColumn

# Few periods show a trend, and many a cycle or a random walk.
_PERIODS = (3, 8, 40)
_ROWS_PER_PERIOD = 10
# A level that wanders unnoticed makes the standard errors far too small. There are many more slopes to pass by luck.
_STANDARD_ERRORS, _STANDARD_ERRORS_OF_SLOPES = 3, 4
_SMALLEST_SHARE = 0.005
_MOST_FEATURES = 20


def movement(
    time: SurveyColumn, response: Array, residuals: Array, features: Sequence[SurveyColumn], groups: Array | None
) -> float:
    """Returns the largest share of variance that the periods explain beyond luck, or 0.

    That is the variance of the target, of its residuals, or of their slope in one of the features.
    """
    slopes = [
        residuals * own.ranks[:, None] for own in features[:_MOST_FEATURES] if own.numeric or len(own.counts) == 2
    ]
    tests = [(values, periods, _STANDARD_ERRORS) for values in (response, residuals) for periods in _PERIODS]
    tests += [(values, _PERIODS[0], _STANDARD_ERRORS_OF_SLOPES) for values in slopes]
    return max(
        _explained(values, ((time.ranks + 0.5) * periods).astype(int), groups, margin)
        for values, periods, margin in tests
    )


def _explained(values: Array, periods: Array, groups: Array | None, margin: float) -> float:
    if groups is not None:
        # The rows that a group has in a period are one observation.
        _, first, cells = np.unique(groups * max(_PERIODS) + periods, return_index=True, return_inverse=True)
        values, periods = _sums(values, cells) / np.bincount(cells)[:, None], periods[first]
    counts, centred = np.bincount(periods), values - values.mean(axis=0)
    freedom, squares = np.count_nonzero(counts) - 1, np.square(centred)
    total = float(squares.sum())
    # Where a few rows hold all the variance, as with a rare class, only they count.
    if not (freedom and total) or total**2 / np.square(squares.sum(axis=1)).sum() < _ROWS_PER_PERIOD * freedom / 3:
        return 0.0
    share = float((np.square(_sums(centred, periods)).sum(axis=1) / np.maximum(counts, 1)).sum()) / total
    # Wilson and Hilferty's approximation makes a chi-squared ratio normal.
    spread = 2 / (9 * freedom)
    beyond_luck = (share * len(values) / freedom) ** (1 / 3) - 1 + spread > margin * math.sqrt(spread)
    share -= freedom / len(values)
    return share if beyond_luck and share > _SMALLEST_SHARE else 0.0


def _sums(values: Array, cells: Array) -> Array:
    return np.stack([np.bincount(cells, column) for column in values.T], axis=1)
