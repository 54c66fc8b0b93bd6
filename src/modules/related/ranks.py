"""Ranks, for correlations that no outlier decides."""

import numpy as np

from ..data import Array


def ranks(values: Array) -> Array:
    """Equal values share their mean rank, and the mean of all is 0."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((2 * counts.cumsum() - counts - len(values))[places], np.int32)
