"""Measures how unusual rows are, from a group of numbers for each column.

| View        | Finds                                 | Measures                                                   |
| neighbours  | rare combinations of any columns      | the mean distance to the nearest of some reference rows    |
| marginal    | rare values                           | each column's distance from its mean, or the density there |
| conditional | values that do not go with the others | each column's error in a regression on all the others      |

The first ranks real tables best, but one odd column among many is lost in it. So the other two add to the score where
they are far out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..data import Array

_REFERENCE_ROWS, _NEIGHBOURS = 2048, 48
_KNOTS = (0.2, 0.4, 0.6, 0.8)
_MOST_WITH_KNOTS = 128
_DENSITY_POINTS = 256
_RIDGE = 0.1
# A squared distance counts in full up to about this size, and by its logarithm beyond.
_SOFT_LIMIT = 64
# Each view's weight, and from how many deviations on it counts once more.
_WEIGHTS, _FAR_OUT = np.array([1, 0.15, 0.05]), np.array([np.inf, 3, 3])
_ROWS_AT_ONCE = 512
# Scores that are this close are equal, whatever the rounding of a batch.
_TOLERANCE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Detector:
    """What a fit has learned. The groups of numbers begin at `starts`, and `scalars` are the places of plain numbers.

    `densities` has a grid and a surprise on it for each of these. The `regression` takes the numbers and their
    distances from the `knots`, and gives the residuals. `weights`, `lows` and `scales` standardise the squares of the
    numbers and of the residuals. `typical` has each view's mean by group, and `levels` the median and the spread of its
    total. `scores` are those of the training rows, in order.
    """

    starts: Array
    scalars: Array
    center: Array
    scale: Array
    reference: Array
    densities: Array
    knots: Array
    regression: Array
    weights: Array
    lows: Array
    scales: Array
    typical: Array
    levels: Array
    scores: Array

    @classmethod
    def fitted(cls, values: Array, starts: Array, scalars: Array) -> "Detector":
        """The rows must be in random order."""
        rows, widths, none = len(values), np.diff([*starts, values.shape[1]]), np.zeros(0)
        center = values.mean(axis=0)
        # A column counts by the mean distance between two of its values. So a long tail does not hide the rest of it.
        apart = np.sqrt(np.add.reduceat((values - np.roll(values, 1, axis=0)) ** 2, starts, axis=1)).mean(axis=0)
        deviation = np.sqrt(np.add.reduceat(values.var(axis=0), starts))
        scale = np.repeat(np.where(deviation > 1e-9, np.maximum(apart, deviation / 5), 1), widths)
        values = (values - center) / scale
        knots = np.quantile(values[:, scalars[:_MOST_WITH_KNOTS]], _KNOTS, axis=0).T
        regression = _regression(terms := _terms(values, scalars, knots), starts, widths, scalars[: len(knots)])
        squares = np.array([values, terms @ regression]) ** 2
        weights = 1 / (squares.mean(axis=1) + np.array([[0.2 / rows], [1e-3]]) / np.repeat(widths, widths))
        sums = np.add.reduceat(squares * weights[:, None], starts, axis=2)
        low, high = np.quantile(sums, [0.16, 0.84], axis=1)
        # A sum of many squares is far from zero, and varies more than one square does.
        varying = np.maximum(np.add.reduceat(values.var(axis=0) > 0, starts, dtype=int), 1)
        detector = cls(
            starts=starts,
            scalars=scalars,
            center=center,
            scale=scale,
            reference=values[:_REFERENCE_ROWS].copy(),
            densities=np.array([_density(values[:, place]) for place in scalars]).reshape(-1, 2, _DENSITY_POINTS),
            knots=knots,
            regression=regression,
            weights=weights,
            lows=np.where(varying > 1, low, 0),
            scales=np.maximum((high - low) / 2, np.sqrt(varying)),
            typical=none,
            levels=none,
            scores=none,
        )
        totals = detector._totals(values)
        low, median, high = np.quantile(totals, [0.1, 0.5, 0.9], axis=0)
        spread = np.maximum(np.maximum((high - low) / 2.56, totals.std(axis=0) / 4), 0.01)
        typical = detector._by_group(values[:_ROWS_AT_ONCE]).mean(axis=1)
        detector = replace(detector, typical=typical, levels=np.array([median, spread]))
        return replace(detector, scores=np.sort(detector._weighed(totals).sum(axis=1)))

    def percentiles(self, values: Array) -> Array:
        """Returns the share of the training rows that are less unusual.

        Between two of their scores it rises evenly, and beyond the last still a little, so that it ranks all rows.
        """
        scores, known = self._weighed(self._totals((values - self.center) / self.scale)).sum(axis=1), self.scores
        below = np.searchsorted(known, scores - _TOLERANCE)
        lower, upper = known[np.maximum(below - 1, 0)], known[np.minimum(below, len(known) - 1)]
        short = np.where(upper - scores > _TOLERANCE, (upper - scores) / np.maximum(upper - lower, _TOLERANCE), 0)
        short = np.where(below == len(known), 0.01 / (1 + abs(scores - lower)), short)
        return np.asarray(np.maximum(below - short, 0) / len(known))

    def contributions(self, values: Array) -> Array:
        """Returns each group's part in the difference between a row's percentile and one half."""
        percentiles, values = self.percentiles(values), (values - self.center) / self.scale
        totals, pieces = self._totals(values), range(0, len(values), _ROWS_AT_ONCE)
        excess = np.concatenate([self._by_group(values[i : i + _ROWS_AT_ONCE]) for i in pieces], axis=1)
        excess -= self.typical[:, None]
        # A view's parts keep their proportions, and grow as it does where it is far out.
        deviations = (totals - self.levels[0]) / self.levels[1]
        slopes = (_WEIGHTS + np.maximum(1 - _FAR_OUT / np.maximum(deviations, 1e-9), 0)) / self.levels[1]
        parts = np.einsum("vrg,rv->rg", excess, slopes)
        return np.asarray(
            parts * (np.maximum(abs(percentiles - 0.5), 0.1) / np.maximum(abs(parts.sum(axis=1)), 0.25))[:, None]
        )

    def _weighed(self, totals: Array) -> Array:
        deviations = (totals - self.levels[0]) / self.levels[1]
        return np.asarray(_WEIGHTS * deviations + np.maximum(deviations - _FAR_OUT, 0))

    def _totals(self, values: Array) -> Array:
        """Returns the three views of each row."""
        totals = []
        for start in range(0, len(values), _ROWS_AT_ONCE):
            piece = values[start : start + _ROWS_AT_ONCE]
            nearest = np.partition(self._squared_distances(piece), self._neighbours, axis=1)[:, : self._neighbours]
            totals.append(np.column_stack([np.sqrt(nearest).mean(axis=1), *self._surprises(piece).sum(axis=2)]))
        return np.concatenate(totals)

    def _by_group(self, values: Array) -> Array:
        """Returns each group's part in each view of each row."""
        squares = self._squared_distances(values)
        places = np.argpartition(squares, self._neighbours, axis=1)[:, : self._neighbours]
        # A distance is the sum of its squares, each divided by the distance.
        weights, distances = np.zeros_like(squares), np.sqrt(np.take_along_axis(squares, places, axis=1))
        np.put_along_axis(weights, places, (distances > 0) / np.maximum(distances, 1e-9) / self._neighbours, axis=1)
        parts = values**2 * weights.sum(axis=1)[:, None] - 2 * values * (weights @ self.reference)
        parts += weights @ self.reference**2
        return np.array([np.add.reduceat(parts, self.starts, axis=1), *self._surprises(values)])

    def _squared_distances(self, values: Array) -> Array:
        """A row is not its own neighbour, so that a training row is as unusual as a new one of its kind."""
        lengths = (values**2).sum(axis=1)[:, None]
        squares = np.column_stack([values, lengths, np.ones(len(values))]) @ self._augmented
        squares[squares < 1e-10 * (1 + lengths)] = 0
        rows, nearest = np.arange(len(values)), squares.argmin(axis=1)
        squares[rows, nearest] = np.where(squares[rows, nearest], squares[rows, nearest], np.inf)
        return np.asarray(squares)

    def _surprises(self, values: Array) -> Array:
        """Returns the marginal and the conditional surprise, by row and by group."""
        squares = np.array([values, _terms(values, self.scalars, self.knots) @ self.regression]) ** 2
        sums = np.add.reduceat(squares * self.weights[:, None], self.starts, axis=2)
        sizes = np.maximum(sums - self.lows[:, None], 0) / self.scales[:, None]
        for place, group, density in zip(
            self.scalars, np.searchsorted(self.starts, self.scalars), self.densities, strict=True
        ):
            sizes[0, :, group] = np.maximum(sizes[0, :, group], np.interp(values[:, place], *density))
        return np.asarray(np.log1p(sizes / _SOFT_LIMIT) * _SOFT_LIMIT)

    @property
    def _neighbours(self) -> int:
        return min(_NEIGHBOURS, max(len(self.reference) // 8, 1))

    @cached_property
    def _augmented(self) -> Array:
        """Makes squared distances one product of matrices."""
        return np.vstack([-2 * self.reference.T, np.ones(len(self.reference)), (self.reference**2).sum(axis=1)])


def _terms(values: Array, scalars: Array, knots: Array) -> Array:
    """Returns what the regression takes: the numbers, their distances from the knots, and a one."""
    bent = abs(values[:, scalars[: len(knots)], None] - knots).reshape(len(values), knots.size)
    return np.column_stack([values, bent, np.ones(len(values))])


def _regression(terms: Array, starts: Array, widths: Array, bent: Array) -> Array:
    """Returns the matrix that gives each group's residuals in a ridge regression on the terms of all other groups.

    One inverse of the terms' covariance gives all those regressions.
    """
    count, mean = int(widths.sum()), terms[:, :-1].mean(axis=0)
    groups = np.repeat(np.arange(len(starts)), widths)
    groups = np.concatenate([groups, np.repeat(groups[bent], len(_KNOTS))])
    centred = terms[:, :-1] - mean
    covariance = centred.T @ centred / len(terms)
    ridge = _RIDGE + np.count_nonzero(covariance.diagonal()) / len(terms) / 2
    precision = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))
    matrix = np.empty((len(mean), count))
    for group, (start, stop) in enumerate(pairwise([*starts, count])):
        own = np.flatnonzero(groups == group)
        matrix[:, start:stop] = np.linalg.solve(precision[np.ix_(own, own)], precision[own]).T[:, : stop - start]
    return np.vstack([matrix, -mean @ matrix])


def _density(values: Array) -> Array:
    """Returns a grid, and on it a surprise that is high in the gaps between a number's usual values."""
    counts, edges = np.histogram(values, _DENSITY_POINTS)
    grid = (edges[1:] + edges[:-1]) / 2
    width = max(values.std() * len(values) ** -0.2 / 3, edges[1] - edges[0])
    density = np.exp(-(((grid[:, None] - grid) / width) ** 2) / 2) @ counts
    return np.array([grid, np.log(density.max() / np.maximum(density, 0.01)) ** 2 / 2 * bool(values.std())])
