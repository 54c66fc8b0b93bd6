"""The target of a forecaster."""

from dataclasses import dataclass

from .regression import Regression


@dataclass(frozen=True, kw_only=True)
class Horizon(Regression):
    """A number in each of the coming periods. `fit_forecast` makes it, so it is no task of `fit`."""

    task = "forecasting"
    stored_name = "Horizon"
    guessing = "seasonal naive, which repeats the latest season"
    metric_names = ("mase", "wape", "coverage")
    headline_metric = "mase"
