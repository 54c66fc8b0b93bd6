"""How a version does on some rows, in enough detail for the report and small enough to store."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..data.rows import Array, Rows
from ..features.targets.base import Classification, Target
from ..features.targets.metrics import ClassTally, Tally, finite
from .baseline import guessed
from .confusion import Confusion
from .evaluate import Evaluate, Evaluation
from .residuals import Residuals

_MATRIX_CLASSES = 20
_MISTAKES = 10
_CURVES = 10
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Diagnosis:
    tally: Tally
    detail: Confusion | Residuals

    def __add__(self, other: "Diagnosis") -> "Diagnosis":
        return Diagnosis(self.tally + other.tally, self.detail + other.detail)  # type: ignore[operator]

    def metrics(self, *, top_5: bool = False) -> dict[str, float]:
        return self.tally.metrics(top_5=top_5)


class Diagnose(Evaluate):
    """An evaluation whose tally is a `Diagnosis`."""

    def measure(self, target: Target, rows: Rows, predictions: Array, weights: Array) -> Diagnosis:
        tally = super().measure(target, rows, predictions, weights)
        if isinstance(target, Classification):
            return Diagnosis(tally, Confusion.of(target, rows, predictions))
        return Diagnosis(tally, Residuals.of(target.read(rows), predictions))


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Classes are given by number.

    `matrix` has a row and a column for each of the commonest `classes`, and a last of each for all others. `mistakes`
    are the commonest, as actual, predicted and count. A curve is a class, its area, and the rates of false and of true
    positives. A residual is a prediction, its error, and the rows near that.
    """

    rows: int
    metrics: dict[str, float]
    baseline: dict[str, float]
    classes: list[int] = field(default_factory=list)
    matrix: list[list[int]] = field(default_factory=list)
    mistakes: list[tuple[int, int, int]] = field(default_factory=list)
    curves: list[tuple[int, float, list[float], list[float]]] = field(default_factory=list)
    residuals: list[tuple[float, float, int]] = field(default_factory=list)

    @classmethod
    def of(cls, evaluation: Evaluation, guess: Sequence[float] | None) -> "Findings":
        tally, detail = evaluation.tally.tally, evaluation.tally.detail
        rows, metrics, baseline = evaluation.rows, finite(evaluation.metrics()), guessed(tally, guess)
        if isinstance(detail, Residuals):
            cells = zip(*(detail.corners + detail.steps / 2).T.tolist(), detail.counts.tolist(), strict=True)
            return cls(rows=rows, metrics=metrics, baseline=baseline, residuals=list(cells))
        commonest = np.argsort(-tally.counts[0][:-1], kind="stable").tolist()
        classes = sorted(commonest[:_MATRIX_CLASSES])
        wrong = Counter({(a, p): count for (a, p), count in detail.pairs.items() if a != p and isinstance(a, int)})
        return cls(
            rows=rows,
            metrics=metrics,
            baseline=baseline,
            classes=classes,
            matrix=_matrix(detail, classes),
            mistakes=[(*pair, count) for pair, count in wrong.most_common(_MISTAKES)],
            curves=_curves(tally, commonest[:_CURVES]),
        )


def _matrix(confusion: Confusion, classes: Sequence[int]) -> list[list[int]]:
    places: dict[int | str, int] = {index: place for place, index in enumerate(classes)}
    matrix = [[0] * (len(classes) + 1) for _ in range(len(classes) + 1)]
    for (actual, predicted), count in confusion.pairs.items():
        matrix[places.get(actual, -1)][places.get(predicted, -1)] += count
    return matrix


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
