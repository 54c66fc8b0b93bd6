"""What a model predicts, a class or a quantity, and how that maps to and from the network's output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import ClassVar

import numpy as np

from ...data.collation import Difference, folded
from ...data.rows import Array, Field, Reading, Rows

NO_LABEL = -1
UNKNOWN_LABEL = -2


def is_label(text: str | None, numeric: bool) -> bool:
    """In a column of numbers, NaN and the infinities stand for a missing label, as NULL does."""
    return text is not None and not (numeric and text in ("NaN", "Infinity", "-Infinity"))


def label_key(label: str, numeric: bool, ignored: Sequence[Difference] = ()) -> object:
    """Returns what makes two labels the same class: 1, 1.0 and 1.00 are one number."""
    if ignored:
        return folded(label, ignored)
    try:
        return value if numeric and (value := Decimal(label)).is_finite() else label
    except InvalidOperation:
        return label


@dataclass(frozen=True, kw_only=True)
class Classification:
    """`labels` are texts that cast to the SQL `type`. Of two classes, `positive` is predicted from `threshold` on."""

    task: ClassVar[str] = "classification"
    column: str
    type: str
    labels: tuple[str | None, ...]
    numeric: bool = False
    positive: int | None = None
    threshold: float = 0.5
    logits: bool = False
    ignored: tuple[Difference, ...] = ()

    @property
    def field(self) -> Field:
        return Field(self.column, "text")

    def index(self, label: str | None) -> int:
        if label is None:
            return self.labels.index(None) if None in self.labels else NO_LABEL
        otherwise = UNKNOWN_LABEL if is_label(label, self.numeric) else NO_LABEL
        return self._indexes.get(label_key(label, self.numeric, self.ignored), otherwise)

    def read(self, rows: Rows) -> Array:
        column = rows.coded(self.field)
        return np.array([self.index(label) for label in column.values], np.int64)[column.codes]

    def usable(self, classes: Array) -> Array:
        return classes >= 0

    def encode(self, classes: Array) -> Array:
        return classes

    def decode(self, output: Array) -> Array:
        """Returns each row's probabilities, in the order of the labels."""
        scores = output.reshape(len(output), -1)[:, : len(self.labels)].astype(np.float64)
        if scores.shape[1] == 1:
            scores = np.concatenate([np.zeros_like(scores) if self.logits else 1 - scores, scores], axis=1)
        if self.logits:
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities: Array = scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-300)
        return probabilities

    def decode_row(self, output: Sequence[float]) -> list[float]:
        """Is `decode` for one row, in plain Python."""
        scores = output[: len(self.labels)]
        if len(scores) == 1:
            scores = [0 if self.logits else 1 - scores[0], scores[0]]
        if self.logits:
            highest = max(scores)
            scores = [math.exp(score - highest) for score in scores]
        total = max(sum(scores), 1e-300)
        return [score / total for score in scores]

    def decide_row(self, probabilities: Sequence[float]) -> int:
        if self.positive is None:
            return probabilities.index(max(probabilities))
        return self.positive if probabilities[self.positive] >= self.threshold else 1 - self.positive

    def decide(self, probabilities: Array) -> Array:
        if self.positive is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)

    @cached_property
    def _indexes(self) -> dict[object, int]:
        known = ((i, label) for i, label in enumerate(self.labels) if label is not None)
        return {label_key(label, self.numeric, self.ignored): i for i, label in known}


@dataclass(frozen=True, kw_only=True)
class Regression:
    """The network learns `(value - center) / scale`."""

    task: ClassVar[str] = "regression"
    column: str
    type: str
    reading: Reading = "number"
    center: float = 0.0
    scale: float = 1.0

    @property
    def field(self) -> Field:
        return Field(self.column, self.reading)

    def read(self, rows: Rows) -> Array:
        values: Array = rows.columns[self.field]
        return values

    def usable(self, values: Array) -> Array:
        return np.isfinite(values)

    def encode(self, values: Array) -> Array:
        return ((values - self.center) / self.scale)[:, None]

    def decode(self, output: Array) -> Array:
        return output.reshape(len(output)).astype(np.float64) * self.scale + self.center

    def decode_row(self, output: Sequence[float]) -> list[float]:
        return [output[0] * self.scale + self.center]


Target = Classification | Regression
