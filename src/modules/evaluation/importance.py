"""How much each column matters: what happens to the predictions when its values are shuffled among the rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..data import Array, Executor, Rows
from ..features.encoding import Encoding
from ..model import Predictor
from .background import Background
from .sampling import Sample, first, rows_that_fit

_REPEATS = 5


class Importance(NamedTuple):
    feature: str
    importance: float
    stddev: float


def labelled_sample(predictor: Predictor) -> Sample:
    """Returns the job that draws the rows to shuffle. Neighbours in a sorted table or a shard are too much alike."""
    return Sample(_sample_size(predictor, 5000), predictor.target)


def permutation_importances(predictor: Predictor, sample: Rows, executor: Executor) -> list[Importance]:
    """Returns by how much the log loss or the RMSE rises, most first."""
    target, random = predictor.target, np.random.default_rng(1)

    def loss(predictions: Array) -> Array:
        total = target.tally(target.read(sample), predictions, np.ones(sample.count)).total_loss
        # A long double holds the square of any float8.
        return np.asarray((np.asarray(total, np.longdouble) / sample.count) ** target.loss_power)

    shuffled = [list(map(loss, _shuffled(predictor, sample, random, executor))) for _ in range(_REPEATS)]
    rises: Array = np.array(shuffled) - loss(predictor.predict(sample, executor))
    return _ranked(predictor.encoding, rises.mean(axis=0), rises.std(axis=0, ddof=1))


def sensitivities(predictor: Predictor, background: Background, executor: Executor) -> list[Importance]:
    """Needs no rows: returns how far the prediction moves on made-up ones, for the columns that vary in them."""
    rows = background.rows(predictor.encoding, rows_that_fit(predictor, 500), np.random.default_rng(0))
    moves = movements(predictor, rows, executor)
    ranked = _ranked(predictor.encoding, moves, [0.0] * len(moves))
    varying = background.varying(predictor.encoding)
    return [each for each in ranked if each.feature in varying]


def movements(predictor: Predictor, rows: Rows, executor: Executor) -> Array:
    """Returns how far the prediction moves in the mean when each column is shuffled among the first of the rows."""
    rows = first(rows, _sample_size(predictor, rows.count) or 1)
    plain, moved = predictor.predict(rows, executor), _shuffled(predictor, rows, np.random.default_rng(1), executor)
    return np.array([abs(own - plain).reshape(rows.count, -1).max(axis=1).mean() for own in moved])


def _sample_size(predictor: Predictor, most: int) -> int:
    return rows_that_fit(predictor, max(40 * most // max(len(predictor.encoding.fields), 40), most // 10))


def _shuffled(predictor: Predictor, rows: Rows, random: np.random.Generator, executor: Executor) -> Iterator[Array]:
    for field in predictor.encoding.fields:
        column = rows.columns[field][random.permutation(rows.count)]
        yield predictor.predict(Rows(rows.count, rows.columns | {field: column}), executor)


def _ranked(encoding: Encoding, means: Iterable[float], deviations: Iterable[float]) -> list[Importance]:
    names = (field.name for field in encoding.fields)
    return sorted(map(Importance, names, map(float, means), map(float, deviations)), key=lambda each: -each.importance)
