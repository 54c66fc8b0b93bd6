"""Turns a task's values into the network's inputs, by the statistics of its context alone.

Pretraining and scoring share this code. Values come with one row of the array for each column of the table.
"""

import numpy as np

from ..data import Array
from ..deep_learning.architecture.transformer import CHANNELS, TransformerDesign

_FARTHEST = 5.0
_WAVES = np.pi * np.arange(2, 5, dtype=np.float32)[:, None]
# A curve that adds less than this share of variance to those before it fades out, and is not blown up.
_RIDGE = 0.05


class CellEncoder:
    """Describes each value by `CHANNELS` numbers.

    The first is its position: the mean of its standard score and its rank. The second is its score after the columns
    have been decorrelated. The rest are made uncorrelated within the column from the score, the rank, three waves over
    the rank, a mark for NULL or NaN, and a signed mark for an infinity.
    """

    def __init__(self, context: Array) -> None:
        known = [np.sort(own) if len(own := column[np.isfinite(column)]) else np.zeros(1) for column in context]
        self._ranks = [(k, (k.searchsorted(k) + k.searchsorted(k, "right")) / (2 * len(k))) for k in known]
        self._low, self._high = (np.array([[k[end]] for k in known]) for end in (0, -1))
        self._center = np.array([[k.mean()] for k in known])
        self._scale = np.array([[k.std() if k[0] < k[-1] else np.inf] for k in known])
        curves, (columns, rows) = self._curves(context), context.shape
        self._mean = curves.mean(axis=2, keepdims=True)
        curves -= self._mean
        moments = curves @ curves.transpose(0, 2, 1) / rows + _RIDGE * np.eye(CHANNELS - 2)
        self._within = np.linalg.inv(np.linalg.cholesky(moments)).astype(np.float32)
        variances, axes = np.linalg.eigh(curves[:, 0] @ curves[:, 0].T / rows)
        self._between = (axes / np.sqrt(variances + 0.02 + columns / (2 * rows))) @ axes.T

    def cells(self, values: Array, features: int) -> Array:
        """Returns a row for each row of the table, with zeros for the columns that it lacks."""
        curves = self._curves(values) - self._mean
        cells = np.zeros((CHANNELS, features, values.shape[1]), np.float32)
        own = cells[:, : len(values)]
        own[0] = (curves[:, 0] + curves[:, 1]) / 2
        own[1] = self._between @ curves[:, 0]
        own[2:] = (self._within @ curves).transpose(1, 0, 2)
        return cells.reshape(CHANNELS * features, -1).T

    def _curves(self, values: Array) -> Array:
        missing, infinite = np.isnan(values), np.isinf(values)
        filled = np.where(missing, self._center, np.where(infinite, values.clip(self._low, self._high), values))
        ranks = np.array([np.interp(own, *knots) for own, knots in zip(filled, self._ranks, strict=True)], np.float32)
        curves = np.empty((len(values), CHANNELS - 2, values.shape[1]), np.float32)
        curves[:, 0] = ((filled - self._center) / self._scale).clip(-_FARTHEST, _FARTHEST)
        curves[:, 1] = ranks * np.sqrt(np.float32(12))
        curves[:, 2:5] = np.cos(ranks[:, None] * _WAVES) * np.sqrt(np.float32(2))
        curves[:, 5] = 2 * missing
        curves[:, 6] = np.copysign(2 * infinite, filled - self._center)
        return curves


def task_rows(design: TransformerDesign, cells: Array, labels: Array, style: Array, rows: int) -> Array:
    """Pads to `rows`. The first rows are the context, and have `labels`: class numbers, or standard scores."""
    task = np.zeros((rows, design.row_width), np.float32)
    task[: len(cells), : design.cells] = cells
    context = task[: len(labels), design.cells :]
    if design.classifies:
        context[np.arange(len(labels)), labels] = 1
    else:
        scores = labels.clip(design.borders[0], design.borders[-1])
        context[:, : design.labels] = np.transpose([scores / 2, np.tanh(2 * scores), abs(scores) / 2, scores > 0])
    context[:, design.labels] = 1
    task[:, design.row_width - design.styles :] = style
    return task


def task_targets(design: TransformerDesign, labels: Array, known: int, rows: int) -> Array:
    """Returns each query's class or bar. It is -1, and so left out of the loss, for all other rows."""
    targets = np.full((rows, 1), -1, np.float32)
    asked = labels[known:]
    if design.classifies:
        # The network gives no chance to a class that its context lacks.
        targets[known : len(labels), 0] = np.where(np.isin(asked, labels[:known]), asked, -1)
    else:
        targets[known : len(labels), 0] = design.borders[1:-1].searchsorted(asked)
    return targets
