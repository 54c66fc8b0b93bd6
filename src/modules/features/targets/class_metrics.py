"""The metrics of a classification, its ROC curves and its confusion matrix."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....errors import program_limit_exceeded
from ...data import Array, Categorical
from .base import ErrorDetail, Tally, Target, is_beyond_luck
from .summary import MAX_CLASSES

_MOST_CURVE_POINTS = 100_000
_THINNED_POINTS = 256
_MOST_CLASSES_WITH_CURVES = 20
_SMALLEST_PROBABILITY = 1e-15
# What the report shows.
_MATRIX_CLASSES = 20
_MISTAKES = 10
_CURVES = 10
_CURVE_POINTS = 200


def log_losses(probabilities: Array) -> Array:
    return np.asarray(-np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY)))


@dataclass(frozen=True)
class _Curve:
    """The weight of the positive and of the negative rows at each score, from the lowest score up."""

    scores: Array
    positive: Array
    negative: Array
    coarse: bool = False

    @classmethod
    def of(cls, scores: Array, positive: Array, negative: Array, coarse: bool = False) -> "_Curve":
        if coarse:
            # A fixed grid of log-odds, so that coarse curves still add up.
            clipped = np.clip(scores, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
            scores = 1 / (1 + np.exp(-np.round(np.log(clipped / (1 - clipped)) * 1024) / 1024))
        distinct, places = np.unique(scores, return_inverse=True)
        if len(distinct) > _MOST_CURVE_POINTS and not coarse:
            return cls.of(scores, positive, negative, coarse=True)
        return cls(distinct, np.bincount(places, positive), np.bincount(places, negative), coarse)

    def __add__(self, other: "_Curve") -> "_Curve":
        return _Curve.of(
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.positive, other.positive]),
            np.concatenate([self.negative, other.negative]),
            self.coarse or other.coarse,
        )

    def thinned(self) -> "_Curve":
        """Joins neighbouring scores, in steps of equal length along the curve."""
        if len(self.scores) <= 2 * _THINNED_POINTS:
            return self
        steps = self.positive / (self.positive.sum() or 1) + self.negative / (self.negative.sum() or 1)
        firsts = np.unique(((steps.cumsum() - steps) * _THINNED_POINTS / 2).astype(int), return_index=True)[1]
        middles = (firsts + np.append(firsts[1:], len(steps))) // 2
        positive, negative = (np.add.reduceat(own, firsts) for own in (self.positive, self.negative))
        return _Curve(self.scores[middles], positive, negative)

    def areas(self) -> tuple[float, float]:
        """Returns the area under the ROC curve, and the average precision."""
        positives, negatives = self.positive.sum(), self.negative.sum()
        below = np.cumsum(self.negative) - self.negative / 2
        found, flagged = (np.cumsum(weights[::-1]) for weights in (self.positive, self.positive + self.negative))
        return self.positive @ below / (positives * negatives), self.positive[::-1] @ (found / flagged) / positives


@dataclass(frozen=True)
class ClassTally(Tally):
    """The tally of a classification.

    `counts` has the weight of the actual, the predicted and the correct rows of each class. Its last
    column is for labels that the model does not know.
    """

    counts: Array
    total_loss: float
    top_5: float
    curves: tuple[_Curve, ...]
    positive: int | None

    @classmethod
    def of(
        cls, actual: Array, predicted: Array, probabilities: Array, weights: Array, positive: int | None
    ) -> "ClassTally":
        classes = probabilities.shape[1]
        actual = np.where(actual < 0, classes, actual)
        known = actual < classes
        own = np.where(known, probabilities[np.arange(len(actual)), actual % classes], 0)
        pairs = (actual, weights), (predicted, weights), (actual, weights * (predicted == actual))
        curved = range(classes if classes <= _MOST_CLASSES_WITH_CURVES else 0)
        return cls(
            np.array([np.bincount(index, weight, classes + 1) for index, weight in pairs]),
            float(log_losses(own) @ weights),
            float((known & ((probabilities > own[:, None]).sum(axis=1) < 5)) @ weights),
            tuple(
                _Curve.of(probabilities[:, c], weights * (actual == c), weights * (actual != c))
                for c in (curved if positive is None else [positive])
            ),
            positive,
        )

    def __add__(self, other: "ClassTally") -> "ClassTally":
        curves = tuple(a + b for a, b in zip(self.curves, other.curves, strict=True))
        log_loss, top_5 = self.total_loss + other.total_loss, self.top_5 + other.top_5
        return ClassTally(self.counts + other.counts, log_loss, top_5, curves, self.positive)

    def thinned(self) -> "ClassTally":
        return replace(self, curves=tuple(curve.thinned() for curve in self.curves))

    def metrics(self, *, top_5: bool = False) -> dict[str, float]:
        """The top-5 accuracy is left out where five are all the classes, unless it is asked for."""
        actual, predicted, correct = self.counts
        total = actual.sum()
        averaged = (actual + predicted > 0) if self.positive is None else [self.positive]
        metrics = {
            "loss": self.total_loss / total,
            "accuracy": correct.sum() / total,
            "balanced_accuracy": _ratio(correct, actual)[actual > 0].mean(),
            "precision": _ratio(correct, predicted)[averaged].mean(),
            "recall": _ratio(correct, actual)[averaged].mean(),
            "f1": _ratio(2 * correct, actual + predicted)[averaged].mean(),
        }
        if areas := [curve.areas() for curve in self.curves if curve.positive.any() and curve.negative.any()]:
            metrics["roc_auc"], metrics["pr_auc"] = np.mean(areas, axis=0)
        metrics["log_loss"] = metrics["loss"]
        if top_5 or len(actual) - 1 > 5:
            metrics["top_5_accuracy"] = self.top_5 / total
        return {name: float(value) for name, value in metrics.items()}

    def baseline(self, guess: Sequence[float] | None) -> dict[str, float]:
        actual = self.counts[0] / self.counts[0].sum()
        shares = np.append(guess or actual[:-1], 0)
        predicted = np.arange(len(shares)) == shares.argmax()
        log_loss, top_5 = float(log_losses(shares) @ actual), actual[np.argsort(-shares, kind="stable")[:5]].sum()
        guesses = ClassTally(np.array([actual, predicted, actual * predicted]), log_loss, top_5, (), self.positive)
        if "roc_auc" not in self.metrics():
            return guesses.metrics()
        curved = actual[:-1][actual[:-1] > 0] if self.positive is None else actual[self.positive]
        return guesses.metrics() | {"roc_auc": 0.5, "pr_auc": float(curved.mean())}

    def beats(self, baseline: Mapping[str, float], rows: int) -> bool:
        metrics, guessed = self.metrics(), baseline["log_loss"]
        if metrics["log_loss"] < 0.8 * guessed or is_beyond_luck(guessed - metrics["log_loss"], rows):
            return True
        # Class weights and other losses make poor probabilities of a model that does tell the classes apart.
        counts = self.counts[0][self.counts[0] > 0] * (rows / self.counts[0].sum())
        chance = 1 / len(counts)
        error = chance * math.sqrt(chance * (1 - chance) * (1 / counts).sum())
        return metrics["balanced_accuracy"] > chance + 3 * error

    def score_weights(self) -> list[tuple[Array, Array, Array]]:
        return [(curve.scores, curve.positive, curve.negative) for curve in self.curves]


@dataclass(frozen=True)
class Confusion(ErrorDetail):
    """Rows by their actual and predicted class. A class is its number, or the label if the model does not know it."""

    pairs: Counter[tuple[int | str, int]]

    @classmethod
    def of(cls, target: Target, labels: Categorical, predictions: Array) -> "Confusion":
        found, counts = np.unique(labels.codes.astype(np.int64) * len(target.labels) + predictions, return_counts=True)
        pairs: Counter[tuple[int | str, int]] = Counter()
        for pair, count in zip(found.tolist(), counts.tolist(), strict=True):
            code, predicted = divmod(pair, len(target.labels))
            index = target.index(labels.values[code])
            pairs[labels.values[code] if index < 0 else index, predicted] += count
        return cls(pairs)

    def __add__(self, other: "Confusion") -> "Confusion":
        pairs = self.pairs + other.pairs
        if len({actual for actual, _ in pairs if isinstance(actual, str)}) > MAX_CLASSES:
            raise program_limit_exceeded(
                f"the target has more than {MAX_CLASSES} labels that the model does not know",
                hint="Give rows whose target column holds the model's classes.",
            )
        return Confusion(pairs)

    def labelled(self, target: Target) -> list[tuple[str | None, str | None, int]]:
        """Returns the pairs that occur, in the order of the classes and then of the unknown labels."""
        order = sorted(self.pairs, key=lambda pair: (isinstance(pair[0], str), *pair))
        return [(a if isinstance(a, str) else target.labels[a], target.labels[p], self.pairs[a, p]) for a, p in order]

    def findings(self, tally: ClassTally) -> dict[str, Any]:
        commonest = np.argsort(-tally.counts[0][:-1], kind="stable").tolist()
        classes = sorted(commonest[:_MATRIX_CLASSES])
        places: dict[int | str, int] = {index: place for place, index in enumerate(classes)}
        matrix = [[0] * (len(classes) + 1) for _ in range(len(classes) + 1)]
        for (actual, predicted), count in self.pairs.items():
            matrix[places.get(actual, -1)][places.get(predicted, -1)] += count
        wrong = Counter({(a, p): count for (a, p), count in self.pairs.items() if a != p and isinstance(a, int)})
        mistakes = [(*pair, count) for pair, count in wrong.most_common(_MISTAKES)]
        curves = _curves(tally, commonest[:_CURVES])
        return {"classes": classes, "matrix": matrix, "mistakes": mistakes, "curves": curves}


def _curves(tally: ClassTally, classes: Sequence[int]) -> list[tuple[int, float, list[float], list[float]]]:
    curves = []
    for index, curve in enumerate(tally.curves, tally.positive or 0):
        if index in classes and curve.positive.any() and curve.negative.any():
            rates = [np.cumsum(np.append(0, side[::-1])) / side.sum() for side in (curve.negative, curve.positive)]
            # Points at equal distances along the curve keep its corners.
            along = rates[0] + rates[1]
            kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
            false, true = (rate[kept].round(4).tolist() for rate in rates)
            curves.append((index, float(curve.areas()[0]), false, true))
    return curves


def _ratio(above: Array, below: Array) -> Array:
    return np.asarray(above / np.where(below, below, 1))
