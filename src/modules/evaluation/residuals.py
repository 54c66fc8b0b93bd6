"""A scatter plot that adds up: counts of rows on a grid, which grows coarser as they spread."""

from dataclasses import dataclass

import numpy as np

from ..data.rows import Array

_CELLS = 64
_LARGEST = 1e150


@dataclass(frozen=True)
class Residuals:
    """`corners` has the lowest prediction and residual of each cell that holds rows, and `steps` a cell's size."""

    corners: Array
    counts: Array
    steps: Array

    @classmethod
    def of(cls, actual: Array, predicted: Array) -> "Residuals":
        actual, predicted = (np.nan_to_num(values).clip(-_LARGEST, _LARGEST) for values in (actual, predicted))
        points = np.stack([predicted, actual - predicted], axis=1)
        return cls._binned(points, np.ones(len(points)), np.maximum(abs(points).max(axis=0) * 2.0**-40, 1 / _LARGEST))

    def __add__(self, other: "Residuals") -> "Residuals":
        corners, counts = np.concatenate([self.corners, other.corners]), np.concatenate([self.counts, other.counts])
        return self._binned(corners, counts, np.maximum(self.steps, other.steps))

    @classmethod
    def _binned(cls, points: Array, counts: Array, finest: Array) -> "Residuals":
        # With powers of two, each cell of a finer grid lies within one of a coarser.
        steps = 2.0 ** np.ceil(np.log2(np.maximum(np.ptp(points, axis=0) / _CELLS, finest)))
        cells = np.floor(points / steps)
        _, first, places = np.unique(cells[:, 0] + 1j * cells[:, 1], return_index=True, return_inverse=True)
        return cls(cells[first] * steps, np.bincount(places, counts).astype(np.int64), steps)
