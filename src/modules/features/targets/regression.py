"""Regression: a model predicts one number."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np

from ....errors import UserError
from ...data import TEXTS, Array, Field, Reading, Rows
from ...data.moments import Moments
from ...data.notations import DecimalMark
from . import quantiles
from .base import ErrorDetail, Loss, OutputColumn, OutputSpec, Tally, Target, finite, is_beyond_luck
from .summary import TargetColumn, TargetSummary, as_values, constant_target, label_key

_MOST_WHOLE_NUMBER_CLASSES = 20
# These losses depend only on the difference between target and prediction, so the target can be standardised.
_DIFFERENCE_LOSSES = ("MeanSquaredError", "MeanAbsoluteError", "Huber", "LogCosh")
_UNBOUNDED_POSITIVE = ("relu", "softplus", "exponential")
_FARTHEST_FLOOR = 30
_CELLS = 64
_LARGEST = 1e150

# Whether it is for early rows, whether it is for known entities, and the bands and their errors.
Familiar = tuple[bool, bool, tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class ValueSummary:
    """The moments and the lowest of the training rows' values."""

    moments: Moments
    lowest: float

    def __add__(self, other: "ValueSummary") -> "ValueSummary":
        return ValueSummary(self.moments + other.moments, min(self.lowest, other.lowest))

    @property
    def mean(self) -> float:
        return float(self.moments.mean)

    @property
    def deviation(self) -> float:
        return float(self.moments.deviation)


@dataclass(frozen=True, kw_only=True)
class Regression(Target):
    """A number, which the network learns as `(value - center) / scale`.

    The default model has the quantiles of its `errors` for each of some `bands` of predictions. Rows are `familiar`,
    and have those of their own, if their `time` is before `until`, if their `entity` is known, or both.
    """

    task = "regression"
    stored_name = "Quantity"
    reads_value = True
    unusable = "NULL, NaN or infinite"
    guessing = "always guessing the mean"
    metric_names = ("rmse", "mae", "r2")
    headline_metric = "rmse"
    loss_power = 0.5
    answers = ("prediction", "value", "quantile")
    functions = "predict_value"

    column: str
    type: str
    reading: Reading = "number"
    mark: DecimalMark = "."
    factors: tuple[tuple[str, float], ...] = ()
    center: float = 0.0
    scale: float = 1.0
    non_negative: bool = False
    bands: tuple[float, ...] = ()
    errors: tuple[float, ...] = ()
    time: Field | None = None
    until: float = 0.0
    entity: Field | None = None
    familiar: tuple[Familiar, ...] = ()

    @classmethod
    def choose(cls, column: TargetColumn, summary: TargetSummary, task: str | None) -> Self | None:
        if not column.value or task not in (None, cls.task) or (task is None and _looks_like_classes(column, summary)):
            return None
        summary.check_enough(column, summary.finite)
        reading, mark, factors = column.value.reading, column.mark, column.factors
        return cls(column=column.name, type=column.value_type, reading=reading, mark=mark, factors=factors)

    def describe(self) -> str:
        return f'regression of "{self.column}"' + ", which is numbers in text" * (self.reading == "text")

    def usable_rows(self, summary: TargetSummary) -> int:
        return summary.finite

    def continued(self, found: Target) -> Target:
        return replace(self, column=found.column, type=found.type)

    @property
    def field(self) -> Field:
        return Field(self.column, self.reading)

    def read(self, rows: Rows) -> Array:
        return as_values(rows.columns[self.field], self.mark, self.factors)

    def usable(self, values: Array) -> Array:
        return np.isfinite(values)

    def summarise(self, values: Array) -> ValueSummary:
        # The square of a large float8 needs the wider type.
        return ValueSummary(Moments.of(values.astype(np.longdouble)), float(values.min(initial=math.inf)))

    def check_trained(self, trained: ValueSummary, say: Callable[[str], None], *, split_by: bool) -> None:
        if trained.deviation <= 1e-17 * abs(trained.mean):
            raise constant_target(self.column, f"{trained.mean:g}")

    def encode(self, values: Array) -> Array:
        return ((values - self.center) / self.scale)[:, None]

    def decode_labels(self, encoded: Array) -> Array:
        return self.decode(encoded)

    def head(self, loss: str | None) -> tuple[int, str]:
        return 1, "softplus" if loss in ("Poisson", "MeanSquaredLogarithmicError") else "linear"

    def initial_output(self, trained: ValueSummary, units: int) -> tuple[float, ...]:
        return (0.0,)

    def default_loss(self, output: OutputSpec) -> str:
        return "MeanSquaredError"

    def compiled(
        self, loss: Loss, output: OutputSpec, trained: ValueSummary | None
    ) -> tuple[Target, Mapping[str, Any]]:
        if "Crossentropy" in str(loss.builtin) and output.activation != "sigmoid":
            raise UserError(
                f'loss "{loss.written}" is for classes, but "{self.column}" is being predicted as a number',
                hint="Give task => 'classification', or a loss such as mse.",
            )
        target = self._scaled(loss, output, trained) if trained else self
        if "delta" in loss.arguments:
            return target, {**loss.arguments, "delta": loss.arguments["delta"] / target.scale}
        return target, loss.arguments

    def _scaled(self, loss: Loss, output: OutputSpec, trained: ValueSummary) -> Target:
        if loss.builtin in _DIFFERENCE_LOSSES and output.activation == "linear":
            return self.standardised(trained)
        scalable = loss.builtin in (*_DIFFERENCE_LOSSES, "MeanAbsolutePercentageError", "Poisson")
        if scalable and output.activation in ("linear", *_UNBOUNDED_POSITIVE):
            return replace(self, scale=math.hypot(trained.mean, trained.deviation))
        return self

    def standardised(self, trained: ValueSummary) -> Target:
        return replace(self, center=trained.mean, scale=trained.deviation)

    def bounded(self, trained: ValueSummary) -> Target:
        return replace(self, non_negative=trained.lowest >= 0)

    def floor(self, trained: ValueSummary, loss: str | None) -> tuple[float, float] | None:
        # A floor that lies very far below would only cost the network's float32 its precision.
        far = trained.mean > _FARTHEST_FLOOR * trained.deviation
        if trained.lowest < 0 or far or loss not in (None, *_DIFFERENCE_LOSSES):
            return None
        # The more skewed an amount is, the more of its range has effects that multiply.
        variation = trained.deviation / trained.mean
        return -1 / variation, round(min(max(variation**2 / 2, 0.02), 1), 2)

    def check(self) -> None:
        quantiles.check(self.bands, self.errors)
        for *_, bands, errors in self.familiar:
            quantiles.check(bands, errors)
        if len(self.familiar) > 3:
            raise ValueError("it has too many sets of quantiles")
        if self.time and self.time.reading in (*TEXTS, "array", "image"):
            raise ValueError("its time is no number")
        if self.scale <= 0 or self.reading in ("json", "array", "image"):
            raise ValueError("the target is no quantity")

    def decode(self, output: Array) -> Array:
        values = output.reshape(len(output)).astype(np.float64) * self.scale + self.center
        return np.maximum(values, 0) if self.non_negative else values

    def decode_row(self, output: Sequence[float]) -> list[float]:
        value = output[0] * self.scale + self.center
        return [max(value, 0.0) if self.non_negative else value]

    def answer(self, result: str, prediction: Sequence[float], label: str) -> str:
        return repr(prediction[0])

    def predicted(self, predictions: Array) -> Array:
        return predictions

    @property
    def output_columns(self) -> tuple[OutputColumn, ...]:
        return (OutputColumn("prediction", is_value=True),)

    def with_errors(
        self,
        predictions: Array,
        errors: Array,
        weights: Array,
        *,
        before: tuple[Field, float] | None = None,
        known: Field | None = None,
    ) -> Target:
        bands, found = quantiles.by_band(predictions, errors, weights)
        if not (before or known):
            return replace(self, bands=bands, errors=found, time=None, entity=None, familiar=())
        (time, until), own = before or (self.time, self.until), (bool(before), bool(known), bands, found)
        return replace(self, time=time, until=until, entity=known or self.entity, familiar=(*self.familiar, own))

    def quantiles(self, rows: Rows, known: Array, outputs: Array, spreads: Array, shares: Sequence[float]) -> Array:
        errors = quantiles.at(self.bands, self.errors, outputs, shares)
        early = rows.columns[self.time] < self.until if self.time and self.time in rows.columns else False
        for if_early, if_known, bands, own in self.familiar:
            if (suits := (early >= if_early) & (known >= if_known)).any():
                errors[suits] = quantiles.at(bands, own, outputs[suits], shares)
        return np.asarray(outputs[:, None] + spreads[:, None] * errors)

    def tally(self, actual: Array, predictions: Array, weights: Array) -> Tally:
        wide = actual.astype(np.longdouble)
        errors = wide - predictions
        return RegressionTally(Moments.of(wide, weights), abs(errors) @ weights, errors**2 @ weights)

    def row_losses(self, actual: Array, predictions: Array) -> Array:
        return np.square(actual.astype(np.longdouble) - predictions)

    def error_detail(self, rows: Rows, predictions: Array) -> ErrorDetail:
        return Residuals.of(self.read(rows), predictions)

    def guess_sums(self, values: Array, weights: Array) -> Array:
        return np.array([values.astype(np.longdouble) @ weights])

    def pair_error(self, values: Array) -> tuple[Callable[[Array], float], float]:
        # Ranks keep a few far values from deciding. Scaled so, two random ones differ by 1 in the mean square.
        ordered = np.sort(values)
        ranks = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / len(values) * 1.5**0.5
        return lambda others: float(np.square(ranks - ranks[others]).sum()), 2 * len(values) * float(ranks.var())


def _looks_like_classes(column: TargetColumn, summary: TargetSummary) -> bool:
    labels = summary.sorted_labels(column)
    if not 0 < len(labels) <= min(_MOST_WHOLE_NUMBER_CLASSES, summary.finite / 3):
        return False
    return all(isinstance(key := label_key(label, True), Decimal) and key == int(key) for label in labels)


@dataclass(frozen=True)
class RegressionTally(Tally):
    """The target's moments and the summed absolute and squared errors, as long doubles, which can square any float8."""

    actual: Moments
    absolute: Array
    total_loss: Array

    def __add__(self, other: "RegressionTally") -> "RegressionTally":
        absolute, squared = self.absolute + other.absolute, self.total_loss + other.total_loss
        return RegressionTally(self.actual + other.actual, absolute, squared)

    def metrics(self, *, top_5: bool = False) -> dict[str, float]:
        total, squared = self.actual.count, self.total_loss
        metrics = {"loss": squared / total, "rmse": np.sqrt(squared / total), "mae": self.absolute / total}
        if self.actual.squares:
            metrics["r2"] = 1 - squared / self.actual.squares
        return {name: float(value) for name, value in metrics.items()}

    def baseline(self, guess: Sequence[float] | None) -> dict[str, float]:
        variance = self.actual.squares / self.actual.count
        squared = variance + (self.actual.mean - (guess[0] if guess else self.actual.mean)) ** 2
        return finite({"rmse": float(np.sqrt(squared))} | ({"r2": float(1 - squared / variance)} if variance else {}))

    def beats(self, baseline: Mapping[str, float], rows: int) -> bool:
        ratio = self.metrics()["rmse"] / baseline["rmse"] if baseline.get("rmse") else math.inf
        return ratio < 0.9 or is_beyond_luck(-math.log(ratio), rows)


@dataclass(frozen=True)
class Residuals(ErrorDetail):
    """A scatter plot that adds up: counts of rows on a grid, which grows coarser as they spread.

    `corners` has the lowest prediction and residual of each cell that holds rows, and `steps` a cell's size.
    """

    corners: Array
    counts: Array
    steps: Array

    @classmethod
    def of(cls, actual: Array, predicted: Array) -> "Residuals":
        actual, predicted = (np.nan_to_num(values).clip(-_LARGEST, _LARGEST) for values in (actual, predicted))
        points = np.stack([predicted, actual - predicted], axis=1)
        return cls._binned(points, np.ones(len(points)), np.maximum(abs(points).max(axis=0) * 2.0**-40, 1 / _LARGEST))

    def __add__(self, other: "Residuals") -> "Residuals":
        corners, counts = np.concatenate([self.corners, other.corners]), np.concatenate([self.counts, other.counts])
        return self._binned(corners, counts, np.maximum(self.steps, other.steps))

    @classmethod
    def _binned(cls, points: Array, counts: Array, finest: Array) -> "Residuals":
        # With powers of two, each cell of a finer grid lies within one of a coarser.
        steps = 2.0 ** np.ceil(np.log2(np.maximum(np.ptp(points, axis=0) / _CELLS, finest)))
        cells = np.floor(points / steps)
        _, first, places = np.unique(cells[:, 0] + 1j * cells[:, 1], return_index=True, return_inverse=True)
        return cls(cells[first] * steps, np.bincount(places, counts).astype(np.int64), steps)

    def findings(self, tally: Tally) -> dict[str, Any]:
        return {"residuals": list(zip(*(self.corners + self.steps / 2).T.tolist(), self.counts.tolist(), strict=True))}
