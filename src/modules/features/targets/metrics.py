"""Measures predictions against the truth. A tally adds up over chunks and segments, in bounded memory."""

import math
from dataclasses import dataclass

import numpy as np

from ...data.moments import Moments
from ...data.rows import Array
from .base import Classification, Regression, Target

_MOST_CURVE_POINTS = 100_000
_MOST_CLASSES_WITH_CURVES = 20
_SMALLEST_PROBABILITY = 1e-15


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

    def areas(self) -> tuple[float, float]:
        """Returns the area under the ROC curve, and the average precision."""
        positives, negatives = self.positive.sum(), self.negative.sum()
        below = np.cumsum(self.negative) - self.negative / 2
        found, flagged = (np.cumsum(weights[::-1]) for weights in (self.positive, self.positive + self.negative))
        return self.positive @ below / (positives * negatives), self.positive[::-1] @ (found / flagged) / positives


@dataclass(frozen=True)
class ClassTally:
    """`counts` has the weight of the actual, the predicted and the correct rows of each class.

    Its last column is for labels that the model does not know.
    """

    counts: Array
    log_loss: float
    top_5: float
    curves: tuple[_Curve, ...]
    positive: int | None

    @classmethod
    def of(cls, target: Classification, actual: Array, probabilities: Array, weights: Array) -> "ClassTally":
        classes, predicted = len(target.labels), target.decide(probabilities)
        actual = np.where(actual < 0, classes, actual)
        known = actual < classes
        own = np.where(known, probabilities[np.arange(len(actual)), actual % classes], 0)
        pairs = (actual, weights), (predicted, weights), (actual, weights * (predicted == actual))
        curved = range(classes if classes <= _MOST_CLASSES_WITH_CURVES else 0)
        return cls(
            np.array([np.bincount(index, weight, classes + 1) for index, weight in pairs]),
            float(-np.log(np.maximum(own, _SMALLEST_PROBABILITY)) @ weights),
            float((known & ((probabilities > own[:, None]).sum(axis=1) < 5)) @ weights),
            tuple(
                _Curve.of(probabilities[:, c], weights * (actual == c), weights * (actual != c))
                for c in (curved if target.positive is None else [target.positive])
            ),
            target.positive,
        )

    def __add__(self, other: "ClassTally") -> "ClassTally":
        curves = tuple(a + b for a, b in zip(self.curves, other.curves, strict=True))
        log_loss, top_5 = self.log_loss + other.log_loss, self.top_5 + other.top_5
        return ClassTally(self.counts + other.counts, log_loss, top_5, curves, self.positive)

    def metrics(self, *, top_5: bool = False) -> dict[str, float]:
        """The top-5 accuracy is left out where five are all the classes, unless it is asked for."""
        actual, predicted, correct = self.counts
        total = actual.sum()
        averaged = (actual + predicted > 0) if self.positive is None else [self.positive]
        metrics = {
            "loss": self.log_loss / total,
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


@dataclass(frozen=True)
class QuantityTally:
    """The sums are long doubles, which hold the square of any float8."""

    actual: Moments
    absolute: Array
    squared: Array

    @classmethod
    def of(cls, actual: Array, predicted: Array, weights: Array) -> "QuantityTally":
        wide = actual.astype(np.longdouble)
        errors = wide - predicted
        return cls(Moments.of(wide, weights), abs(errors) @ weights, errors**2 @ weights)

    def __add__(self, other: "QuantityTally") -> "QuantityTally":
        return QuantityTally(self.actual + other.actual, self.absolute + other.absolute, self.squared + other.squared)

    def metrics(self, *, top_5: bool = False) -> dict[str, float]:
        total = self.actual.count
        metrics = {"loss": self.squared / total, "rmse": np.sqrt(self.squared / total), "mae": self.absolute / total}
        if self.actual.squares:
            metrics["r2"] = 1 - self.squared / self.actual.squares
        return {name: float(value) for name, value in metrics.items()}


Tally = ClassTally | QuantityTally


def tally(target: Target, actual: Array, predictions: Array, weights: Array) -> Tally:
    if isinstance(target, Regression):
        return QuantityTally.of(actual, predictions, weights)
    return ClassTally.of(target, actual, predictions, weights)


def row_losses(target: Target, actual: Array, predictions: Array) -> Array:
    """Returns each row's squared error or log loss."""
    if isinstance(target, Regression):
        return np.square(actual.astype(np.longdouble) - predictions)
    own = np.where(actual >= 0, predictions[np.arange(len(actual)), actual], 0)
    losses: Array = -np.log(np.maximum(own, _SMALLEST_PROBABILITY))
    return losses


def finite(metrics: dict[str, float]) -> dict[str, float]:
    """Leaves out what JSON cannot hold."""
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def _ratio(above: Array, below: Array) -> Array:
    ratios: Array = above / np.where(below, below, 1)
    return ratios
