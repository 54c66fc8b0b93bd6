"""Distances between a recorded distribution and a sample. Each is a share of rows, and is tested against chance."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...data import Array
from ...features.encoders.categories import is_other
from ..background import Groups

# A smaller distance never counts, so it is spared the test.
LEAST_DISTANCE = 0.05
_MOST_CATEGORIES = 20
_FEWEST_IN_A_CATEGORY = 10


class Distance(NamedTuple):
    """`certain` tells that chance does not explain it."""

    share: float = 0.0
    certain: bool = False

    def exceeds(self, least: float) -> bool:
        return self.certain and self.share >= least


@dataclass(frozen=True)
class Test:
    """Compares two samples by their likelihood ratio. Chance passes it less than once in exp(`surprise`) times."""

    surprise: float

    def shares(self, recorded: float, rows: int, found: float, count: int) -> Distance:
        """Compares the share `recorded` of so many `rows` with the share `found` of `count`."""
        if abs(found - recorded) < LEAST_DISTANCE:
            return Distance(abs(found - recorded))
        return self.counts(np.array([recorded, 1 - recorded]) * rows, np.array([found, 1 - found]) * count)

    def excess(self, most: float, rows: int, found: float, count: int) -> Distance:
        return self.shares(most, rows, found, count) if found > most else Distance()

    def counts(self, recorded: Array, found: Array) -> Distance:
        """Returns the total variation distance."""
        if not (recorded.sum() and found.sum()):
            return Distance()
        freedom = max(int(np.count_nonzero(recorded + found)) - 1, 1)
        # Laurent and Massart's bound on the tail of the chi-squared distribution, halved as the log ratio is.
        bound = freedom / 2 + math.sqrt(freedom * self.surprise) + self.surprise
        distance = abs(recorded / recorded.sum() - found / found.sum()).sum() / 2
        return Distance(float(distance), bool(_log_ratio(np.array([recorded, found])) > bound))

    def categories(self, recorded: Mapping[Any, int], found: Counter[Any]) -> Distance:
        """Rare and unknown categories count as one, since which of them an encoder knows is a matter of luck."""
        common = Counter(recorded).most_common(_MOST_CATEGORIES)
        keys = [key for key, count in common if count >= _FEWEST_IN_A_CATEGORY and is_known(key)]
        sides = ([*(own.get(key, 0) for key in keys), sum(own.values())] for own in (recorded, found))
        return self.counts(*(np.array([*own[:-1], own[-1] - sum(own[:-1])], np.float64) for own in sides))

    def numbers(self, recorded: Groups, values: Array, slack: int = 0) -> Distance:
        """Returns the Kolmogorov-Smirnov distance that is sure, although only the means of runs were recorded.

        No more rows lay below a mean than its own and the earlier runs have, and no fewer up to it than the earlier
        ones. Up to `slack` of the recorded rows may not belong to them.
        """
        means, sizes = finite_groups(recorded)
        values = np.sort(values[np.isfinite(values)])
        if not (len(means) and len(values)):
            return Distance()
        rows, ends = int(sizes.sum()), sizes.cumsum()
        # A mean of equal values is only nearly their value, and a column may have changed between real and float8.
        near = np.minimum(abs(means) * 1e-7, (means[-1] / 2 - means[0] / 2) * 1e-3 + abs(means) * 1e-12)
        below, up_to = np.searchsorted(values, means - near), np.searchsorted(values, means + near, "right")
        most = np.concatenate([ends + slack, rows - ends + sizes + slack]).clip(max=rows) / rows
        found = np.concatenate([below, len(values) - up_to]) / len(values)
        beyond = np.maximum(found, most)
        if (distance := float((beyond - most).max())) < LEAST_DISTANCE:
            return Distance(distance)
        tables = np.array([np.array([most, 1 - most]) * rows, np.array([beyond, 1 - beyond]) * len(values)])
        surest = int(_log_ratio(tables).argmax())
        return Distance(distance, self.counts(*tables[..., surest]).certain)


def is_known(category: object) -> bool:
    return category is not None and not is_other(category)


def finite_groups(recorded: Groups) -> tuple[Array, Array]:
    """Returns the means, and their numbers of rows."""
    finite = recorded[:-1] if recorded and recorded[-1][0] is None else recorded
    means, sizes = zip(*finite, strict=True) if finite else ((), ())
    return np.array(means, np.float64), np.array(sizes, np.int64)


def _log_ratio(tables: Array) -> Array:
    """Takes counts by sample and by bin, on the first two axes."""
    expected = tables.sum(axis=0) * tables.sum(axis=1, keepdims=True) / tables.sum(axis=(0, 1))
    filled = tables > 0
    return np.asarray((tables * np.log(np.where(filled, tables, 1) / np.where(filled, expected, 1))).sum(axis=(0, 1)))
