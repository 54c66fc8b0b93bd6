"""Standard errors of metrics, by a jackknife that leaves out one block of rows at a time.

A block holds whole groups, or one period, so rows that depend on each other do not count as independent.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import add

import numpy as np

from ..data import Array, Rows
from ..features.split import Split
from ..features.targets.base import Tally, Target

MAIN_METRICS = ("accuracy", "f1", "roc_auc", "pr_auc", "log_loss", "rmse", "mae", "r2")
SUFFIX = "_se"
_BLOCKS = 32
# The folds of a cross-validation train on each other's rows, a member differs from the ensemble that is deployed, and
# the latest rows may be of a calm time. The jackknife sees none of that.
_WIDENING = 1.25


@dataclass(frozen=True)
class Blocks:
    """The tally of each block of rows, by the block's number."""

    tallies: dict[int, Tally]

    @classmethod
    def of(cls, target: Target, rows: Rows, predictions: Array, weights: Iterable[Array]) -> "Blocks":
        """Takes for each block the weight that every row has in it."""
        actual, parts = target.read(rows), ((number, own, own > 0) for number, own in enumerate(weights))
        return cls({n: target.tally(actual[i], predictions[i], own[i]).thinned() for n, own, i in parts if i.any()})

    def __add__(self, other: "Blocks") -> "Blocks":
        both = {n: (own + other.tallies[n]).thinned() for n, own in self.tallies.items() if n in other.tallies}
        return Blocks(self.tallies | other.tallies | both)

    def standard_errors(self) -> dict[str, float]:
        tallies = [self.tallies[number] for number in sorted(self.tallies)]
        if (count := len(tallies)) < 2:
            return {}
        before, after = list(accumulate(tallies[:-1])), list(accumulate(tallies[:0:-1]))[::-1]
        without = [own.metrics() for own in (after[0], *map(add, before[:-1], after[1:]), before[-1])]
        # An estimate from few blocks is itself uncertain, as Student's t has it.
        widening = (count - 1) / (count - 3) if count > 3 else 4
        with np.errstate(all="ignore"):
            return {
                name: math.sqrt(widening * (count - 1) * float(np.var([own[name] for own in without])))
                for name in MAIN_METRICS
                if all(name in own for own in without)
            }


@dataclass(frozen=True)
class Uncertainty:
    """The validation rows in blocks of whole `groups`, and in `periods`. `single` ignores any groups."""

    groups: Blocks
    single: Blocks
    periods: Blocks
    cross_validated: bool

    @classmethod
    def of(cls, split: Split, rows: Rows, predictions: Array) -> "Uncertainty":
        def blocks(numbers: Array) -> Blocks:
            return Blocks.of(split.target, rows, predictions, (weights * (numbers == n) for n in range(_BLOCKS)))

        by, none, weights, draws = split.by, Blocks({}), split.weights(rows), split.draws(rows)
        periods = blocks(np.searchsorted(split.periods, by.ranks(rows))) if by and split.periods else none
        crossed = split.crossed
        if by and by.groups:
            return cls(blocks(_block(draws)), blocks(_block(replace(split, by=None).draws(rows))), periods, crossed)
        if not split.counted:
            return cls(blocks(_block(draws)), none, periods, crossed)
        # The observations that a row stands for are independent, so they are dealt out one by one.
        random = np.random.default_rng(draws.view(np.uint64).sum())
        dealt = random.multinomial(weights.clip(1, 2**53).astype(np.int64), [1 / _BLOCKS] * _BLOCKS)
        return cls(Blocks.of(split.target, rows, predictions, dealt.T.astype(np.float64)), none, periods, crossed)

    def __add__(self, other: "Uncertainty") -> "Uncertainty":
        blocks = self.groups + other.groups, self.single + other.single, self.periods + other.periods
        return Uncertainty(*blocks, self.cross_validated)

    def standard_errors(self) -> dict[str, float]:
        errors, over_time = self.groups.standard_errors(), self.periods.standard_errors()
        # What changes with time does not average out, so the time to come may differ as much as one period does.
        ahead = math.sqrt(len(self.periods.tallies) + 1)
        widening = _WIDENING if self.cross_validated or over_time else 1
        return {
            name + SUFFIX: widening * math.hypot(error, ahead * over_time.get(name, 0))
            for name, error in errors.items()
        }

    def independent_share(self, metric: str) -> float:
        """Returns what a row is worth beside an independent one."""
        single = self.single.standard_errors().get(metric)
        grouped = single and self.groups.standard_errors().get(metric)
        return min(single / grouped, 1) ** 2 if single and grouped else 1.0


@dataclass(frozen=True)
class BlockMean:
    """The weighted `sums` of a number, and the `weights`, in each block of whole groups."""

    sums: Array
    weights: Array

    @classmethod
    def of(cls, split: Split, rows: Rows, values: Array) -> "BlockMean":
        blocks, weights = _block(split.draws(rows)), split.weights(rows) * np.isfinite(values)
        sums = np.zeros(_BLOCKS, values.dtype)
        np.add.at(sums, blocks, np.where(weights, values, 0) * weights)
        return cls(sums, np.bincount(blocks, weights, _BLOCKS))

    def __add__(self, other: "BlockMean") -> "BlockMean":
        return BlockMean(self.sums + other.sums, self.weights + other.weights)

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / (self.weights.sum() or 1))

    @property
    def standard_error(self) -> float:
        if (count := np.count_nonzero(self.weights)) < 2:
            return math.inf
        squares = np.square(self.sums - self.mean * self.weights).sum()
        return float(np.sqrt(squares * count / (count - 1)) / self.weights.sum())


def _block(draws: Array) -> Array:
    """The low digits of a draw say nothing about the row's side or fold."""
    return (draws * 2.0**30 % 1 * _BLOCKS).astype(np.int64)
