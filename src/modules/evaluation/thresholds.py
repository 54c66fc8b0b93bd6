"""What each threshold of a classifier flags: the trade-off, the lift and calibration curves, and advice on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...errors import shorten
from ..data import Array, Rows
from ..features.targets.base import Tally, Target
from .evaluate import Evaluate
from .standard_errors import SUFFIX

_CALIBRATION_BINS = 12
# A class is rare below this share of the rows, and a threshold flags almost none of it below this recall.
_RARE, _ALMOST_NONE = 0.25, 0.2
# The metrics that follow from the threshold.
_DECIDED = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")


def _grid(digits: int) -> Array:
    """Returns the probabilities whose distance from 0 or from 1 has that many significant digits."""
    steps = np.arange(10 ** (digits - 1), 10**digits)
    small = np.concatenate([steps / 10.0 ** (digits + zeros) for zeros in range(6)])
    return np.unique(np.concatenate([[0, 1], small, 1 - small]).round(12))


_FINE, _LISTED, _HUNDREDTHS = _grid(3), _grid(2), np.arange(1, 100) / 100


class TradeOff(NamedTuple):
    """A row of `thresholds`. A figure is None where it would divide by zero."""

    threshold: float
    flagged: float
    precision: float | None
    recall: float | None
    f1: float | None
    lift: float | None


@dataclass(frozen=True)
class ScoreCounts:
    """The weight of the `positive` and the `negative` rows, and the weighted `sums` of their probabilities.

    They are counted in the cells of a fixed grid, of which `floors` has the lower ends of those that hold rows. So they
    add up in bounded memory, and are exact for any threshold on the grid.
    """

    floors: list[float]
    positive: list[float]
    negative: list[float]
    sums: list[float]

    @classmethod
    def of(cls, target: Target, scores: Array, positive: Array, negative: Array) -> "ScoreCounts":
        grid, scores = np.union1d(_FINE, [threshold_of(target) or 0.0]), np.nan_to_num(scores).clip(0, 1)
        floors = grid[np.searchsorted(grid, scores, "right") - 1]
        return cls._merged(floors, positive, negative, scores * (positive + negative))

    @classmethod
    def of_tally(cls, target: Target, tally: Tally) -> "ScoreCounts | None":
        """With more than two classes, each row counts once for each class."""
        weights = tally.score_weights()
        return cls.of(target, *map(np.concatenate, zip(*weights, strict=True))) if weights else None

    @classmethod
    def _merged(cls, floors: Array, *weights: Array) -> "ScoreCounts":
        distinct, places = np.unique(floors, return_inverse=True)
        return cls(distinct.tolist(), *(np.bincount(places, own).tolist() for own in weights))

    def __add__(self, other: "ScoreCounts") -> "ScoreCounts":
        return self._merged(*map(np.array, map(list.__add__, vars(self).values(), vars(other).values())))

    def __post_init__(self) -> None:
        if not 0 < len(self.floors) == len(self.positive) == len(self.negative) == len(self.sums):
            raise ValueError("the counts of scores differ in length")

    @property
    def total(self) -> float:
        return sum(self.positive) + sum(self.negative)

    def at(self, thresholds: Sequence[float] | Array) -> list[TradeOff]:
        found, wrong = self._flagged(thresholds)
        positives, total = sum(self.positive), self.total
        return [
            TradeOff(
                threshold,
                flagged,
                _ratio(hits, flagged),
                _ratio(hits, positives),
                _ratio(2 * hits, flagged + positives),
                _ratio(hits * total, flagged * positives),
            )
            for threshold, hits, flagged in zip(
                map(float, thresholds), found.tolist(), (found + wrong).tolist(), strict=True
            )
        ]

    def table(self, current: float) -> list[TradeOff]:
        """Lists every hundredth, the `current` and the best threshold, and finer ones where they flag other rows."""
        flagged = sum(self._flagged(_LISTED))
        finer = _LISTED[1:-1][np.diff(flagged)[:-1] != 0]
        return self.at(np.unique([*_HUNDREDTHS, *finer, current, self.best().threshold]))

    def best(self) -> TradeOff:
        """Returns the threshold of the best F1, with as few digits as it takes."""
        found, wrong = self._flagged(thresholds := np.concatenate([_HUNDREDTHS, _LISTED, _FINE]))
        scores = found / np.maximum(found + wrong + sum(self.positive), 1e-300)
        return self.at([thresholds[scores.argmax()]])[0]

    def confusion(self, threshold: float) -> Array | None:
        """Returns the weights by actual and predicted class, negative first, unless the threshold divides a cell."""
        floor = _FINE[np.searchsorted(_FINE, threshold, "right") - 1]
        if threshold != floor and any(floor <= own <= threshold for own in self.floors):
            return None
        (found,), (wrong,) = self._flagged([threshold])
        return np.array([[sum(self.negative) - wrong, wrong], [sum(self.positive) - found, found]]).clip(0)

    def lift_curve(self) -> list[tuple[float, float]]:
        """Returns the share of the rows that are flagged, and the lift. The first few rows are too few to tell."""
        total = self.total
        points = [(row.flagged / total, row.lift) for row in self.at(self.floors[::-1]) if row.lift is not None]
        points = [point for point in points if point[0] >= 0.01]
        return points[:: len(points) // 200 + 1] + points[-1:]

    def calibration(self) -> list[tuple[float, float]]:
        """Returns the mean probability and the share of positive rows, in bins that are neither wide nor crowded."""
        weights = np.add(self.positive, self.negative)
        along = (weights.cumsum() - weights / 2) / self.total + np.array(self.floors)
        bins = (along * _CALIBRATION_BINS / 2).astype(int)
        weight, sums, positive = (np.bincount(bins, own) for own in (weights, self.sums, self.positive))
        filled = weight > self.total / 500
        return list(zip((sums[filled] / weight[filled]).tolist(), positive[filled] / weight[filled], strict=True))

    def _flagged(self, thresholds: Sequence[float] | Array) -> tuple[Array, Array]:
        places = np.searchsorted(self.floors, thresholds)
        found, wrong = (np.append(np.cumsum(own[::-1])[::-1], 0)[places] for own in (self.positive, self.negative))
        return found, wrong


class CountScores(Evaluate):
    """An evaluation of a model of two classes, whose tally is a `ScoreCounts`."""

    def measure(self, target: Target, rows: Rows, predictions: Array, weights: Array) -> ScoreCounts:
        is_positive = target.read(rows) == target.positive
        return ScoreCounts.of(target, predictions[:, target.positive], weights * is_positive, weights * ~is_positive)


def threshold_of(target: Target) -> float | None:
    return target.output_columns[0].threshold


def advice(target: Target, counts: ScoreCounts | None) -> str | None:
    """Returns the notice for a threshold that flags almost none of a rare class, which may be the negative one."""
    if counts is None or target.positive is None or (threshold := threshold_of(target)) is None:
        return None
    thresholds, rare = np.concatenate([[threshold], _HUNDREDTHS, _LISTED, _FINE]), target.positive
    (found, wrong), cases, others = counts._flagged(thresholds), sum(counts.positive), sum(counts.negative)
    if others < cases:
        found, wrong, cases, rare = others - wrong, cases - found, others, 1 - rare
    if not 0 < cases < _RARE * counts.total:
        return None
    f1 = 2 * found / (found + wrong + cases)
    if found[0] >= _ALMOST_NONE * cases or not (best := f1.argmax()):
        return None
    label = shorten(str(target.labels[rare]))
    return (
        f'the threshold {threshold:g} flags {max(found[0], 0) / cases:.0%} of the rare class "{label}". '
        f"The best F1, {f1[best]:.2g}, is at the threshold {thresholds[best]:.12g}, which flags "
        f"{found[best] / cases:.0%}; see thresholds and set_threshold"
    )


def redecided(metrics: Mapping[str, float], confusion: Array | None) -> dict[str, float]:
    """Returns the metrics for another threshold. Without its `confusion`, those that it changes are left out.

    So are their standard errors, in either case.
    """
    decided = {}
    if confusion is not None:
        actual, flagged, hits = confusion.sum(axis=1), confusion[:, 1].sum(), confusion[1, 1]
        decided = {
            "accuracy": confusion.trace() / actual.sum(),
            "balanced_accuracy": (confusion.diagonal()[actual > 0] / actual[actual > 0]).mean(),
            "precision": _ratio(hits, flagged) or 0,
            "recall": _ratio(hits, actual[1]) or 0,
            "f1": _ratio(2 * hits, flagged + actual[1]) or 0,
        }
    names = {name: name.removeprefix("training_") for name in metrics}
    kept = {name: own for name, own in names.items() if own in decided or own.removesuffix(SUFFIX) not in _DECIDED}
    return {name: float(decided.get(own, metrics[name])) for name, own in kept.items()}


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None
