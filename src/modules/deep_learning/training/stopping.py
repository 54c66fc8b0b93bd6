"""Watches a measurement from epoch to epoch, remembers the best weights, and says when to stop."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ....errors import UserError, shorten, suggest
from ...features.targets.base import Target
from ...features.targets.registry import TARGETS
from ...model import Weights
from ..parameters import CompileParams, EarlyStopping

_HIGHER_IS_BETTER = ("acc", "auc", "precision", "recall", "f1", "r2", "iou", "true", "sensitivity", "specificity")
_TALLIED = tuple(name for target in TARGETS.values() for name in target.metric_names)


@dataclass
class MonitorState:
    """What a checkpoint keeps of a `Monitor`. Scores are lowest at their best; `mark` is that of the last progress."""

    best: float = math.inf
    mark: float = math.inf
    latest: float = math.inf
    best_epoch: int = 0
    progress_epoch: int = 0
    stall_epoch: int = 0
    epoch: int = 0


class WeightAverage:
    """A moving average of the weights at the ends of epochs. It smooths out the noise of the last few batches."""

    def __init__(self, epochs: float) -> None:
        self._decay = math.exp(-1 / epochs) if epochs else 0.0
        self.weights: Weights | None = None

    def including(self, epoch: int, weights: Weights) -> Weights:
        """Returns what the average would be if that epoch, counted from 1, ended with these weights."""
        if self.weights is None:
            return weights
        # The first epochs are far from the later ones, and are forgotten sooner.
        decay = min(self._decay, (epoch - 1) / (epoch + 2))
        return [new + decay * (old - new) for old, new in zip(self.weights, weights, strict=True)]

    def add(self, epoch: int, weights: Weights) -> Weights:
        averaged = self.including(epoch, weights)
        self.weights = averaged if self._decay else None
        return averaged


class Monitor:
    """Early stopping: follows one metric from epoch to epoch, and remembers the best weights.

    A change counts as progress if it exceeds `min_delta` and is at least `tolerance` of the value.
    Given the target, it can also follow the metrics of `evaluate`. The first `unsettled_epochs` yield to any later one.
    """

    def __init__(
        self,
        rule: EarlyStopping,
        compile: CompileParams,
        tolerance: float = 0.0,
        target: Target | None = None,
        averaged_epochs: float = 0.0,
        unsettled_epochs: int = 0,
    ) -> None:
        self.rule, self._tolerance, self._unsettled = rule, tolerance, unsettled_epochs
        self._name = monitored(rule.monitor, compile, tallied=target is not None)
        self._sign = -1 if rule.mode == "max" or (rule.mode == "auto" and higher_is_better(self._name)) else 1
        self.marks, self.average = MonitorState(), WeightAverage(averaged_epochs)
        self.best_weights: Weights | None = None

    def score(self, measures: Mapping[str, float]) -> float:
        return self._sign * measures.get(self._name, math.nan)

    def observe(self, epoch: int, measures: Mapping[str, float], weights: Weights) -> None:
        if self._name not in measures:
            raise UserError(f'"{self._name}" is not defined on these validation rows', hint="Monitor another metric.")
        marks, score = self.marks, self.score(measures)
        marks.epoch, marks.latest = epoch, score
        if 0 < marks.best_epoch <= self._unsettled:
            marks.best = marks.mark = math.inf
        if score < marks.best:
            marks.best, marks.best_epoch, self.best_weights = score, epoch, weights
        if score + max(self.rule.min_delta, self._tolerance * abs(score)) < marks.mark:
            marks.mark, marks.progress_epoch = score, epoch

    def stalled(self, epochs: int) -> bool:
        """Is true once for every so many epochs without progress."""
        marks = self.marks
        if stalled := marks.epoch - max(marks.progress_epoch, marks.stall_epoch) >= epochs:
            marks.stall_epoch = marks.epoch
        return stalled

    def reached(self, threshold: float) -> bool:
        return self.marks.latest <= self._sign * threshold

    @property
    def exhausted(self) -> bool:
        return self.marks.epoch - self.marks.progress_epoch >= max(self.rule.patience, 1)


def higher_is_better(name: str) -> bool:
    return any(word in name.lower() for word in _HIGHER_IS_BETTER)


def monitored(monitor: str, compile: CompileParams, *, tallied: bool = False) -> str:
    """Returns the name of the measurement to watch, or refuses one that there will not be."""
    names = {name.lower(): name for name in (*_TALLIED * tallied, *_compiled(compile))}
    if (name := names.get(monitor.lower().removeprefix("val_"))) is None:
        raise UserError(
            f'cannot monitor "{shorten(monitor)}"',
            detail="It is not the loss, nor a metric that is measured after each epoch.",
            hint=suggest(monitor.removeprefix("val_"), names.values()),
        )
    return name


def needs_tally(monitor: str, compile: CompileParams, target: Target) -> bool:
    """Tells whether the monitored metric is one of `evaluate`'s, which Keras does not measure."""
    name = monitored(monitor, compile, tallied=True)
    if name not in (*_compiled(compile), *target.metric_names):
        raise UserError(f'cannot monitor "{name}" in {target.task}', hint='Monitor another metric, or set "task".')
    return name not in _compiled(compile)


def _compiled(compile: CompileParams) -> list[str]:
    return ["loss", *(m.arguments.get("name") or m.written for m in compile.metrics + compile.weighted_metrics)]
