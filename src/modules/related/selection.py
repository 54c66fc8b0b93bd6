"""Chooses the useful candidates: those that boosted trees gain more from than from shuffled copies of them."""

import zlib
from collections.abc import Collection, Sequence

import numpy as np
import xgboost

from ..data import Array, Categorical
from .ranks import ranks

MOST_CHOSEN, _FEWEST_CHOSEN = 64, 4
_SHUFFLED, _MOST_CLASSES, _ROUNDS = 24, 6, 120
# A feature whose ranks follow the time this closely will have other values when the model is used. A running total
# surely will, so less is suspicious there. Such a feature must add this share to what all the steady ones gain.
_MOST_TREND, _MOST_GROWTH, _WORTH_A_TREND = 0.4, 0.1, 0.03
_TREES = {"max_depth": 4, "eta": 0.08, "max_bin": 32, "colsample_bynode": 0.25, "subsample": 0.7, "nthread": 1}


def choose(
    candidates: Sequence[Array | Categorical],
    own: Sequence[Array | Categorical],
    target: Array,
    *,
    classes: bool,
    times: Array,
    totals: Collection[int] = (),
    seed: int,
) -> list[int]:
    """Returns the places of the chosen candidates, of which the `totals` sum up all the past.

    `own` are the source's columns, which the model has anyway.
    """
    labels, random = _labels(target, classes), np.random.default_rng(seed)
    columns = [_numbers(column, labels) for column in candidates]
    trends = _trends(columns, times)
    steady = [place for place, trend in trends.items() if trend < (_MOST_GROWTH if place in totals else _MOST_TREND)]
    moving = [place for place in trends if place not in steady]
    others = [*(_numbers(column, labels) for column in own), ranks(times).astype(np.float32)]
    guesses = np.zeros_like(labels) + labels.mean(axis=0)
    chosen: dict[int, float] = {}
    gained = 0.0
    # The second round can gain only what the first has left, which has had the time itself to go by.
    for places in (steady, moving):
        if places:
            shuffled = [random.permutation(columns[place]) for place in random.choice(places, _SHUFFLED)]
            gains, guesses = _boosted(
                [*(columns[place] for place in places), *shuffled, *others], labels, guesses, seed
            )
            floor = np.quantile(gains[len(places) :][:_SHUFFLED], 0.9) + _WORTH_A_TREND * gained
            ranked = np.argsort(-gains[: len(places)], kind="stable").tolist()
            chosen |= {
                places[i]: gains[i]
                for n, i in enumerate(ranked)
                if gains[i] > floor or n + len(chosen) < _FEWEST_CHOSEN
            }
            gained = gains.sum()
    return sorted(sorted(chosen, key=lambda place: -chosen[place])[:MOST_CHOSEN])


def _boosted(columns: Sequence[Array], labels: Array, guesses: Array, seed: int) -> tuple[Array, Array]:
    """Returns what each column gains over the guesses, and the better guesses."""
    settings = _TREES | {"seed": seed % 2**31, "min_child_weight": min(max(len(labels) // 200, 2), 50), "verbosity": 0}
    matrix = np.stack(columns, axis=1)
    rows = xgboost.QuantileDMatrix(matrix, labels, base_margin=guesses, max_bin=_TREES["max_bin"], nthread=1)
    trees = xgboost.train(settings, rows, _ROUNDS)
    gains = trees.get_score(importance_type="total_gain")
    return np.array([gains.get(f"f{i}", 0.0) for i in range(len(columns))]), trees.predict(rows).reshape(labels.shape)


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


def _trends(columns: Sequence[Array], times: Array) -> dict[int, float]:
    """Returns each column's rank correlation with the time. It leaves out constants, and repeats of an earlier one."""
    clock, seen, trends = ranks(times), set(), {}
    for place, column in enumerate(columns):
        order = ranks(np.nan_to_num(column, nan=-np.inf))
        if order.any() and (digest := zlib.crc32(order.data)) not in seen:
            seen.add(digest)
            trends[place] = abs(np.corrcoef(order, clock)[0, 1]) if clock.any() else 0.0
    return trends
