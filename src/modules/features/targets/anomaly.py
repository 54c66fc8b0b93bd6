"""Anomaly detection, which has no target column: a model says how unusual a row is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ....errors import feature_not_supported
from ...data import Array, Rows
from .regression import Regression
from .summary import TargetColumn, TargetSummary


@dataclass(frozen=True, kw_only=True)
class Anomaly(Regression):
    """The share of the training rows that are less unusual. It is written and shown as any number is."""

    task = "anomaly"
    stored_name = "Anomaly"
    answers = ("prediction", "value")  # type: ignore[assignment]

    column: str = ""
    type: str = "double precision"

    @classmethod
    def choose(cls, column: TargetColumn, summary: TargetSummary, task: str | None) -> Self | None:
        if task == cls.task:
            raise feature_not_supported(
                "an anomaly model has nothing to tune", hint="Use fit, with NULL as the target."
            )
        return None

    def describe(self) -> str:
        return "anomaly detection"

    def read(self, rows: Rows) -> Array:
        return np.zeros(rows.count)
