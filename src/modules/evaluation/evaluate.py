"""Measures a version on labelled rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Array, Executor, Rows
from ..features.split import Split
from ..features.targets.base import Tally, Target
from ..model import Predictor, Version


@dataclass(frozen=True)
class Evaluation:
    """A tally, with the counts of the rows measured, those without a target, and those of an unknown label."""

    tally: Any = None
    rows: int = 0
    unlabelled: int = 0
    unknown: int = 0

    def __add__(self, other: "Evaluation") -> "Evaluation":
        total = self.tally + other.tally if self.rows and other.rows else self.tally or other.tally
        unlabelled, unknown = self.unlabelled + other.unlabelled, self.unknown + other.unknown
        return Evaluation(total, self.rows + other.rows, unlabelled, unknown)

    def metrics(self, *, top_5: bool = False) -> dict[str, float]:
        measured: Tally = self.tally
        return measured.metrics(top_5=top_5)


@dataclass(frozen=True)
class Evaluate:
    """The job that measures a version on all labelled rows or, given a split, on one side of it: 1 is validation."""

    version: Version
    split: Split | None = None
    side: int = 1

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Evaluation:
        predictor = Predictor(self.version)
        return sum((self._of(predictor, rows, executor) for rows in chunks), Evaluation())

    def measure(self, target: Target, rows: Rows, predictions: Array, weights: Array) -> Any:
        """Returns the tally of some rows. A subclass may give anything else that adds up."""
        return target.tally(target.read(rows), predictions, weights)

    def _of(self, predictor: Predictor, rows: Rows, executor: Executor) -> Evaluation:
        target = predictor.target
        if self.split:
            rows = rows.where(self.split.sides(rows)[self.side])
        actual = target.read(rows)
        labelled = target.labelled(actual)
        measured, unknown = rows.where(labelled), int((labelled & ~target.usable(actual)).sum())
        if not measured.count:
            return Evaluation(unlabelled=rows.count)
        weights = self.split.weights(measured) if self.split else np.ones(measured.count)
        judges = self.split.judges(measured) if self.split and self.side else None
        counted = self.measure(target, measured, predictor.predict(measured, executor, judges), weights)
        return Evaluation(counted, measured.count, rows.count - measured.count, unknown)
