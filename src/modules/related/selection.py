"""Chooses the useful candidates: those that boosted trees gain more from than from shuffled copies of them."""

from collections.abc import Sequence

import numpy as np
import xgboost

from ..data import Array, Categorical

MOST_CHOSEN, _FEWEST_CHOSEN = 64, 4
_SHUFFLED, _MOST_CLASSES, _ROUNDS = 24, 6, 120
# A feature whose ranks follow time this closely, such as a running total, has other values when the model is used.
_MOST_TREND = 0.4
_TREES = {"max_depth": 4, "eta": 0.08, "max_bin": 32, "colsample_bynode": 0.25, "subsample": 0.7, "nthread": 1}


def choose(
    candidates: Sequence[Array | Categorical],
    own: Sequence[Array | Categorical],
    target: Array,
    *,
    classes: bool,
    times: Array | None,
    seed: int,
) -> list[int]:
    """Returns the places of the chosen candidates. `own` are the source's columns, which the model has anyway."""
    labels = _labels(target, classes)
    columns = [_numbers(column, labels) for column in candidates]
    usable = _usable(columns, times)
    if len(usable) <= _FEWEST_CHOSEN:
        return usable
    random = np.random.default_rng(seed)
    shuffled = [random.permutation(columns[place]) for place in random.choice(usable, _SHUFFLED)]
    matrix = np.stack([*(columns[place] for place in usable), *shuffled, *(_numbers(c, labels) for c in own)], axis=1)
    settings = _TREES | {"seed": seed % 2**31, "min_child_weight": min(max(len(target) // 200, 2), 50), "verbosity": 0}
    rows = xgboost.QuantileDMatrix(matrix, labels, max_bin=_TREES["max_bin"], nthread=1)
    scores = xgboost.train(settings, rows, _ROUNDS).get_score(importance_type="total_gain")
    gains = np.array([scores.get(f"f{place}", 0.0) for place in range(len(usable) + _SHUFFLED)])
    gains, chance = gains[: len(usable)], np.quantile(gains[len(usable) :], 0.9)
    count = min(max(int((gains > chance).sum()), _FEWEST_CHOSEN), MOST_CHOSEN)
    return sorted(usable[place] for place in np.argsort(-gains, kind="stable")[:count])


def _labels(target: Array, classes: bool) -> Array:
    """Returns a column for each common class, or one of numbers whose outliers are drawn in."""
    if classes:
        values, counts = np.unique(target, return_counts=True)
        common = values[np.argsort(-counts, kind="stable")][: min(max(len(values) - 1, 1), _MOST_CLASSES)]
        return np.asarray(target[:, None] == common, np.float32)
    clipped = target.clip(*np.quantile(target, [0.002, 0.998]))
    return np.asarray((clipped - clipped.mean()) / (clipped.std() or 1))[:, None]


def _numbers(column: Array | Categorical, labels: Array) -> Array:
    """A common category becomes the mean of its rows' first label, which lets a tree split any set of them off."""
    if not isinstance(column, Categorical):
        return np.where(np.isfinite(column), column.clip(-1e30, 1e30), np.nan).astype(np.float32)
    counts = np.bincount(column.codes)
    means = np.bincount(column.codes, labels[:, 0]) / np.maximum(counts, 1)
    return np.where(counts >= max(len(labels) / 200, 5), means, np.nan).astype(np.float32)[column.codes]


def _usable(columns: Sequence[Array], times: Array | None) -> list[int]:
    """Leaves out what is constant, what repeats an earlier column, and what mostly tells the time."""
    clock = _ranks(times) if times is not None and times.min() < times.max() else None
    seen, usable = set(), []
    for place, column in enumerate(columns):
        ranks = _ranks(np.nan_to_num(column, nan=-np.inf))
        if ranks.any() and (digest := ranks.tobytes()) not in seen:
            seen.add(digest)
            if clock is None or abs(np.corrcoef(ranks, clock)[0, 1]) < _MOST_TREND:
                usable.append(place)
    return usable


def _ranks(values: Array) -> Array:
    """Equal values share their mean rank, and the mean of all is 0."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((2 * counts.cumsum() - counts - len(values))[places], np.int32)
