"""The second pass over a source: what the training rows hold, in memory that does not grow with the table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..data import Array, Executor, Rows
from .encoders.base import ColumnProfile, ColumnSummary, Feature, derived
from .encoders.registry import summary_for
from .split import Split

SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class TrainingSummary:
    """The number and the weight of the training rows, and the summary of each column and of the target."""

    rows: int
    columns: tuple[ColumnSummary, ...]
    target: Any
    weight: float

    def __add__(self, other: "TrainingSummary") -> "TrainingSummary":
        columns = tuple(map(add, self.columns, other.columns))
        return TrainingSummary(self.rows + other.rows, columns, self.target + other.target, self.weight + other.weight)

    def profiles(self, features: Sequence[Feature]) -> list[ColumnProfile]:
        return [ColumnProfile(feature, own, self.rows) for feature, own in zip(features, self.columns, strict=True)]


@dataclass(frozen=True)
class Summarise:
    """The job that summarises the training rows, keeping the `sampled` share of them to take quantiles from."""

    features: tuple[Feature, ...]
    split: Split
    sampled: float

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> TrainingSummary | None:
        with np.errstate(all="ignore"):
            parts = (self._of(rows.where(self.split.sides(rows)[0])) for rows in chunks)
            return reduce(lambda total, part: part if total is None else total + part, parts, None)

    def _of(self, rows: Rows) -> TrainingSummary:
        rows, sampled = derived(rows, Feature.derivations_of(self.features)), is_sampled(rows, self.sampled)
        columns = tuple(summary_for(feature).of(feature, rows, sampled) for feature in self.features)
        target, weight = self.split.target, float(self.split.weights(rows).sum())
        return TrainingSummary(rows.count, columns, target.summarise(target.read(rows)), weight)


def is_sampled(rows: Rows, share: float) -> Array:
    assert rows.draws is not None
    # The low digits of a draw say nothing about the row's side.
    return np.asarray(rows.draws * 2.0**20 % 1 < share)
