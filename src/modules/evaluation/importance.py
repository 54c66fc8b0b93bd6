"""How much each column matters: what happens to the predictions when its values are shuffled among the rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.rows import Array, Rows
from ..data.sources import Executor
from ..features.encoding import Encoding
from ..model.predictor import Predictor
from ..model.version import Version
from .background import Background
from .sampling import Reservoir, rows_that_fit

_REPEATS = 5


class Importance(NamedTuple):
    feature: str
    importance: float
    stddev: float


@dataclass(frozen=True)
class PermutationLosses:
    """Losses times the `rows` that a shard's sample stands for: as they are, and for each repeat and column.

    They are long doubles, which hold the square of any float8.
    """

    rows: int = 0
    plain: Array | float = 0.0
    shuffled: Array | float = 0.0

    def __add__(self, other: "PermutationLosses") -> "PermutationLosses":
        return PermutationLosses(self.rows + other.rows, self.plain + other.plain, self.shuffled + other.shuffled)

    def importances(self, version: Version) -> list[Importance]:
        """Returns by how much the log loss or the RMSE rises, most first."""
        power = version.target.loss_power
        rises = np.power(self.shuffled / self.rows, power) - np.power(self.plain / self.rows, power)
        return _ranked(version.encoding, rises.mean(axis=0), rises.std(axis=0, ddof=1))


@dataclass(frozen=True)
class PermuteColumns:
    """Shuffles within a sample of the whole shard, because the neighbours in a sorted table are too much alike."""

    version: Version

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> PermutationLosses:
        predictor, target = Predictor(self.version), self.version.target
        reservoir = Reservoir(_sample_size(predictor, 5000))
        for rows in chunks:
            reservoir.add(rows, target.usable(target.read(rows)))
        if not reservoir.seen:
            return PermutationLosses()
        sample, random = reservoir.sample(), np.random.default_rng(1)
        actual, weights = target.read(sample), np.ones(sample.count)

        def loss(predictions: Array) -> Array:
            total = target.tally(actual, predictions, weights).total_loss
            return np.asarray(total, np.longdouble) * (reservoir.seen / sample.count)

        shuffled = [list(map(loss, _shuffled(predictor, sample, random, executor))) for _ in range(_REPEATS)]
        return PermutationLosses(reservoir.seen, loss(predictor.predict(sample, executor)), np.array(shuffled))


def sensitivities(predictor: Predictor, background: Background, executor: Executor) -> list[Importance]:
    """Needs no rows: returns how far the prediction moves on made-up ones, for the columns that vary in them."""
    random = np.random.default_rng(1)
    rows = background.rows(predictor.encoding, _sample_size(predictor, 500), random)
    plain = predictor.predict(rows, executor)
    moves = [
        abs(moved - plain).reshape(rows.count, -1).max(axis=1).mean()
        for moved in _shuffled(predictor, rows, random, executor)
    ]
    ranked = _ranked(predictor.encoding, moves, [0.0] * len(moves))
    return [each for each in ranked if each.feature in background.columns]


def _sample_size(predictor: Predictor, most: int) -> int:
    return rows_that_fit(predictor, max(40 * most // max(len(predictor.encoding.fields), 40), most // 10))


def _shuffled(predictor: Predictor, rows: Rows, random: np.random.Generator, executor: Executor) -> Iterator[Array]:
    for field in predictor.encoding.fields:
        column = rows.columns[field][random.permutation(rows.count)]
        yield predictor.predict(Rows(rows.count, rows.columns | {field: column}), executor)


def _ranked(encoding: Encoding, means: Iterable[float], deviations: Iterable[float]) -> list[Importance]:
    names = (field.name for field in encoding.fields)
    return sorted(map(Importance, names, map(float, means), map(float, deviations)), key=lambda each: -each.importance)
