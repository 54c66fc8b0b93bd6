"""How a version does on some rows, in enough detail for the report and small enough to store."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..data import Array, Rows
from ..features.targets.base import ErrorDetail, Tally, Target, finite
from .evaluate import Evaluate, Evaluation
from .standard_errors import Uncertainty


@dataclass(frozen=True)
class Diagnosis:
    """A tally, with the detail of the errors and, on a fit's validation rows, the uncertainty of its metrics."""

    tally: Tally
    detail: ErrorDetail
    uncertainty: Uncertainty | None = None

    def __add__(self, other: "Diagnosis") -> "Diagnosis":
        uncertainty = self.uncertainty and other.uncertainty and self.uncertainty + other.uncertainty
        return Diagnosis(self.tally + other.tally, self.detail + other.detail, uncertainty)

    def metrics(self, *, top_5: bool = False) -> dict[str, float]:
        return self.tally.metrics(top_5=top_5)


class Diagnose(Evaluate):
    """An evaluation whose tally is a `Diagnosis`."""

    def measure(self, target: Target, rows: Rows, predictions: Array, weights: Array) -> Diagnosis:
        tally, detail = super().measure(target, rows, predictions, weights), target.error_detail(rows, predictions)
        return Diagnosis(
            tally, detail, Uncertainty.of(self.split, rows, predictions) if self.split and self.side else None
        )


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The metrics on some rows, those of the trivial guess, and the errors in detail. Classes are given by number.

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
        metrics, baseline = finite(evaluation.metrics()), tally.baseline(guess)
        if uncertainty := evaluation.tally.uncertainty:
            metrics |= finite(uncertainty.standard_errors())
        return cls(rows=evaluation.rows, metrics=metrics, baseline=baseline, **detail.findings(tally))
