"""Shares out one prediction's difference from the average among the columns, by their Shapley values.

A path starts at a background row and takes over the explained row's values one column at a time, in a random order.
A column contributes the mean of the steps that the prediction makes at its turn.
"""

import numpy as np

from ..data import Array, Executor, Rows
from ..model import Predictor
from .background import Background
from .sampling import joined, rows_that_fit

_PREDICTIONS = 8192
_FEWEST_STARTS, _MOST_STARTS = 8, 512


def contributions(
    predictor: Predictor, background: Background, row: Rows, output: int | None, executor: Executor
) -> list[tuple[str, float]]:
    """Explains the value, or the probability of class `output`: by default the positive one, or else the predicted.

    The largest contributions come first.
    """
    target, names = predictor.target, [field.name for field in predictor.encoding.fields]
    prediction = predictor.predict(row, executor).reshape(-1)
    if output is None:
        output = int(prediction.argmax()) if target.positive is None else target.positive
    difference = prediction[output] - background.average[output]
    steps = _steps(predictor, background, row, output, executor) if len(names) > 1 else np.zeros((1, 1))
    shares = steps.mean(axis=0)
    # The background's own average is not quite that of real rows. Where a column has only NULL to stand for it, that
    # is the cause; otherwise it is that real columns depend on each other, and those that move the prediction answer.
    blank = np.array([name not in background.columns for name in names])
    moves = abs(steps).mean(axis=0)
    weights = next(each for each in (moves * blank, blank, moves, np.ones(len(names))) if each.any())
    shares += (difference - shares.sum()) * (weights / weights.sum())
    return sorted(zip(names, shares.tolist(), strict=True), key=lambda pair: -abs(pair[1]))


def _steps(predictor: Predictor, background: Background, row: Rows, output: int, executor: Executor) -> Array:
    """Returns each column's step on each path."""
    fields, random = predictor.encoding.fields, np.random.default_rng(0)
    length, at_once = len(fields) + 1, rows_that_fit(predictor, _PREDICTIONS)
    count = min(max(at_once // (2 * length), _FEWEST_STARTS), _MOST_STARTS)
    # The explained row comes last, at the place `count`.
    both = joined([background.rows(predictor.encoding, count, random), row])
    # Each start is walked in one order and in its reverse, which is exact where at most two columns interact.
    forward = random.permuted(np.tile(np.arange(len(fields)), (count, 1)), axis=1)
    turns = np.concatenate([forward, len(fields) - 1 - forward])
    predictions = []
    for first in range(0, len(turns) * length, at_once):
        path, taken = np.divmod(np.arange(first, min(first + at_once, len(turns) * length)), length)
        columns = {
            field: both.columns[field][np.where(turns[path, i] < taken, count, path % count)]
            for i, field in enumerate(fields)
        }
        predictions.append(predictor.predict(Rows(len(path), columns), executor).reshape(len(path), -1)[:, output])
    return np.take_along_axis(np.diff(np.concatenate(predictions).reshape(len(turns), length)), turns, axis=1)
