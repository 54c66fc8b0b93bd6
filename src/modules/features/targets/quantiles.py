"""Turns a prediction and the predicted size of its error into quantiles, by how the errors on unseen rows fell."""

from collections.abc import Sequence

import numpy as np

from ...data import Array

# The log-odds of the shares whose quantiles are kept. Stored versions rely on them.
_LEVELS = np.linspace(-6, 6, 49)
_ROWS_PER_BAND = 150
_MOST_BANDS = 10
_CORRECTIONS = 2
# Between these shares of a band's predictions, its quantiles hold unblended.
_CORE = (0.1, 0.9)


def by_band(predictions: Array, errors: Array, weights: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Returns the two ends of each band's core of predictions, and the quantiles of the errors at each end.

    Skew and a floor make the errors of low predictions another shape than those of high ones. Quantiles that changed
    evenly from band to band would follow a common value of the target, and cover all its rows or none. `at` blends
    them between the cores, so each is corrected until it cuts off its share of the band that way too.
    """
    count = min(max(int((len(errors) / _ROWS_PER_BAND) ** 0.5 + 0.6), 1), _MOST_BANDS)
    bands = np.array_split(np.argsort(predictions, kind="stable"), count)
    ends = np.concatenate([np.quantile(predictions[band], _CORE) for band in bands])
    table = np.array([_quantiles(errors[band], weights[band], _LEVELS) for band in bands])
    for place, level in enumerate(_LEVELS):
        # In the far tails, a few rows would decide the correction.
        for _ in range(_CORRECTIONS if count > 1 and len(errors) / count > 10 * np.exp(abs(level)) else 0):
            left = errors - np.interp(predictions, ends, table[:, place].repeat(2))
            table[:, place] += [_quantiles(left[band], weights[band], level) for band in bands]
    return tuple(ends.tolist()), tuple(np.sort(table).repeat(2, axis=0).ravel().tolist())


def at(bands: Sequence[float], errors: Sequence[float], predictions: Array, shares: Sequence[float]) -> Array:
    """Returns a row of errors for each prediction. Beyond the levels, the tails are exponential.

    A version that was never calibrated, as one made of a checkpoint, has the errors of a logistic distribution.
    """
    table = np.reshape(errors or _LEVELS / np.log(4), (-1, len(_LEVELS)))
    odds = np.log(shares) - np.log1p(-np.array(shares))
    beyond, slopes = odds - odds.clip(_LEVELS[0], _LEVELS[-1]), (table[:, -1] - table[:, 0]) / np.ptp(_LEVELS)
    found = np.array([np.interp(odds, _LEVELS, band) for band in table]) + np.outer(slopes, beyond)
    return np.stack([np.interp(predictions, bands or [0.0], own) for own in found.T], axis=1)


def check(bands: Sequence[float], errors: Sequence[float]) -> None:
    if len(errors) != len(bands) * len(_LEVELS):
        raise ValueError("its quantiles are incomplete")


def _quantiles(errors: Array, weights: Array, levels: Array) -> Array:
    """Of n equal rows, a new one falls below the k-th in k of n + 1 cases."""
    order = np.argsort(errors)
    errors, weights, mean = errors[order], weights[order], weights.mean()
    shares = (weights.cumsum() - weights / 2 + mean / 2) / (weights.sum() + mean)
    odds = np.log(shares / (1 - shares))
    slope = np.ptp(errors) / max(np.ptp(odds), 1)
    return np.asarray(np.interp(levels, odds, errors) + slope * (levels - levels.clip(odds[0], odds[-1])))
