"""Shares out a prediction's difference from the average among the columns, by their Shapley values.

A path starts at a background row and takes over the explained row's values one column at a time, in a random order.
A column contributes the mean of the steps that the prediction makes at its turn.
"""

from dataclasses import dataclass

import numpy as np

from ..data import Array, Executor, Rows
from ..model import Predictor
from .background import Background
from .sampling import first, joined, rows_that_fit

_PREDICTIONS = 8192
_FEWEST_STARTS, _MOST_STARTS = 8, 512
# The reasons of a table's rows take this many times fewer predictions for each.
_QUICKER = 72
_CALIBRATION_ROWS = 256


def contributions(
    predictor: Predictor, background: Background, row: Rows, output: int | None, executor: Executor
) -> list[tuple[str, float]]:
    """Explains the value, or the probability of class `output`: by default the positive one, or else the predicted.

    The largest contributions come first.
    """
    names, prediction = [field.name for field in predictor.encoding.fields], predictor.predict(row, executor)
    count = rows_that_fit(predictor, _PREDICTIONS) // (2 * len(names) + 2)
    paths = _Paths.drawn(predictor, background, min(max(count, _FEWEST_STARTS), _MOST_STARTS))
    outputs = _explained(predictor, prediction) if output is None else np.array([output])
    shares = paths.shares(row, prediction, outputs, 0, executor)[0]
    return sorted(zip(names, shares.tolist(), strict=True), key=lambda pair: -abs(pair[1]))


class Reasons:
    """Estimates the contributions of many rows from a few paths, which are the same for all of them.

    So their few starts err alike for every row. That error is measured once, on background rows, whose true
    contributions are zero in the mean, and is taken off. For a model that is a sum over its columns, none is left.
    """

    def __init__(self, predictor: Predictor, background: Background, executor: Executor) -> None:
        self._predictor, self.fields = predictor, predictor.encoding.fields
        pairs = rows_that_fit(predictor, _PREDICTIONS) // _QUICKER // (2 * len(self.fields) + 2)
        self._paths = _Paths.drawn(predictor, background, max(pairs, 1))
        rows = background.rows(
            predictor.encoding, rows_that_fit(predictor, _CALIBRATION_ROWS), np.random.default_rng(1)
        )
        if len(self.fields) > 1 and predictor.contributions(first(rows, 1)) is None:
            self._errors = self._paths.mean_steps(rows, executor)
        else:
            self._errors = np.zeros((len(self.fields), predictor.target.width))

    def largest(self, rows: Rows, predictions: Array, count: int, executor: Executor) -> Array:
        """Returns for each row the positions of that many columns, and then their contributions, the largest first."""
        outputs, start, found = _explained(self._predictor, predictions), 0, []
        for piece in rows.pieces(self._paths.rows_at_once):
            own, start = slice(start, start + piece.count), start + piece.count
            shares = self._paths.shares(piece, predictions[own], outputs[own], self._errors.T[outputs[own]], executor)
            places = np.argsort(-abs(shares), axis=1, kind="stable")[:, :count]
            found.append(np.concatenate([places, np.take_along_axis(shares, places, axis=1)], axis=1))
        return np.concatenate(found)


def _explained(predictor: Predictor, predictions: Array) -> Array:
    """Returns each row's positive class, or else its predicted one."""
    predicted, positive = predictions.reshape(len(predictions), -1).argmax(axis=1), predictor.target.positive
    return np.asarray(predicted if positive is None else np.full_like(predicted, positive))


@dataclass(frozen=True)
class _Paths:
    """Some paths: their `starts`, and for each the `turns` of the columns."""

    predictor: Predictor
    background: Background
    starts: Rows
    turns: Array

    @classmethod
    def drawn(cls, predictor: Predictor, background: Background, pairs: int) -> "_Paths":
        random, columns = np.random.default_rng(0), len(predictor.encoding.fields)
        starts = background.rows(predictor.encoding, pairs, random)
        # Each start is walked in one order and in its reverse, which is exact where at most two columns interact.
        forward = random.permuted(np.tile(np.arange(columns), (pairs, 1)), axis=1)
        return cls(predictor, background, starts, np.concatenate([forward, columns - 1 - forward]))

    @property
    def rows_at_once(self) -> int:
        return max(rows_that_fit(self.predictor, _PREDICTIONS) // (self.turns.size + len(self.turns)), 1)

    def shares(self, rows: Rows, predictions: Array, outputs: Array, errors: Array | int, executor: Executor) -> Array:
        """Returns each row's contributions to one of its `outputs`, which add up to its difference from the average."""
        predictor, background = self.predictor, self.background
        if (own := predictor.contributions(rows)) is None:
            steps = self._steps(rows, outputs, executor)[..., 0] if self.turns.shape[1] > 1 else np.zeros((1, 1, 1))
            shares, moves = steps.mean(axis=1) - errors, abs(steps).mean(axis=1)
            varying = background.varying(predictor.encoding)
            blank = np.array([field.name not in varying for field in predictor.encoding.fields])
        else:
            shares, moves, blank = np.zeros_like(own), own, np.zeros(own.shape[1], bool)
        # The background's own average is not quite that of real rows. Where a column has only NULL to stand for it,
        # that is the cause; otherwise it is that real columns depend on each other, and those that move it answer.
        weights = np.ones(moves.shape)
        for better in (moves, np.broadcast_to(blank, moves.shape), moves * blank):
            weights = np.where(better.any(axis=1, keepdims=True), better, weights)
        explained = predictions.reshape(rows.count, -1)[np.arange(rows.count), outputs]
        remainders = explained - np.array(background.average)[outputs] - shares.sum(axis=1)
        return np.asarray(shares + remainders[:, None] * (weights / weights.sum(axis=1, keepdims=True)))

    def mean_steps(self, rows: Rows, executor: Executor) -> Array:
        """Returns the mean over the rows and the paths, by column and by output."""
        steps = (self._steps(piece, None, executor) for piece in rows.pieces(self.rows_at_once))
        return np.asarray(sum(own.mean(axis=1).sum(axis=0) for own in steps) / rows.count)

    def _steps(self, rows: Rows, outputs: Array | None, executor: Executor) -> Array:
        """Returns the steps by row, path, column and output. That is one of the `outputs` for each row, or all."""
        predictor, turns, starts = self.predictor, self.turns, self.starts.count
        shape, both = (
            (rows.count, len(turns), turns.shape[1] + 1),
            joined([self.starts, first(rows, rows.count)]),
        )
        total, at_once, predictions = int(np.prod(shape)), rows_that_fit(predictor, _PREDICTIONS), []
        for begin in range(0, total, at_once):
            row, path, turn = np.unravel_index(np.arange(begin, min(begin + at_once, total)), shape)
            own, start = starts + row, path % starts
            columns = {
                field: both.columns[field][np.where(turns[path, i] < turn, own, start)]
                for i, field in enumerate(predictor.encoding.fields)
            }
            found = predictor.predict(Rows(len(row), columns), executor).reshape(len(row), -1)
            predictions.append(found if outputs is None else found[np.arange(len(row)), outputs[row], None])
        steps = np.diff(np.concatenate(predictions).reshape(*shape, -1), axis=2)
        return np.take_along_axis(steps, turns[None, :, :, None], axis=2)
