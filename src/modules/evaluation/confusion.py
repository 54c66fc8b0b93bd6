"""Counts how often each class is taken for each other."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...errors import PROGRAM_LIMIT_EXCEEDED, UserError
from ..data.rows import Array, Rows
from ..features.target_summary import MAX_CLASSES
from ..features.targets.base import Classification, Target
from .evaluate import Evaluate


@dataclass(frozen=True)
class Confusion:
    """Rows by their actual and predicted class. A class is its number, or the label if the model does not know it."""

    pairs: Counter[tuple[int | str, int]]

    @classmethod
    def of(cls, target: Classification, rows: Rows, probabilities: Array) -> "Confusion":
        labels = rows.coded(target.field)
        found, counts = np.unique(
            labels.codes.astype(np.int64) * len(target.labels) + target.decide(probabilities), return_counts=True
        )
        pairs: Counter[tuple[int | str, int]] = Counter()
        for pair, count in zip(found.tolist(), counts.tolist(), strict=True):
            code, predicted = divmod(pair, len(target.labels))
            index = target.index(labels.values[code])
            pairs[labels.values[code] if index < 0 else index, predicted] += count
        return cls(pairs)

    def __add__(self, other: "Confusion") -> "Confusion":
        pairs = self.pairs + other.pairs
        if len({actual for actual, _ in pairs if isinstance(actual, str)}) > MAX_CLASSES:
            raise UserError(
                f"the target has more than {MAX_CLASSES} labels that the model does not know",
                sqlstate=PROGRAM_LIMIT_EXCEEDED,
                hint="Give rows whose target column holds the model's classes.",
            )
        return Confusion(pairs)

    def labelled(self, target: Classification) -> list[tuple[str | None, str | None, int]]:
        """Returns the pairs that occur, in the order of the classes and then of the unknown labels."""
        order = sorted(self.pairs, key=lambda pair: (isinstance(pair[0], str), *pair))
        return [(a if isinstance(a, str) else target.labels[a], target.labels[p], self.pairs[a, p]) for a, p in order]


class CountConfusions(Evaluate):
    def measure(self, target: Target, rows: Rows, predictions: Array, weights: Array) -> Confusion:
        assert isinstance(target, Classification)
        return Confusion.of(target, rows, predictions)
