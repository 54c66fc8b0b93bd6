"""The stopping rules of `optimize`."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

# While its baseline is unbeaten, a run may take this many times its trials.
_MAX_TRIALS_FACTOR = 3


@dataclass(frozen=True, kw_only=True)
class Goal:
    """When a run stops. `target` is a loss, and a trial is progress only if it gains more than `min_improvement`."""

    trials: int
    min_improvement: float = 0.0
    patience: int | None = None
    target: float | None = None
    time_budget: float | None = None


class Progress:
    """Follows one run, which starts from the losses of earlier ones."""

    def __init__(self, goal: Goal, earlier: Iterable[float | None] = (), baseline: float | None = None) -> None:
        self._goal, self._baseline, self._began = goal, baseline, time.monotonic()
        self.best = self._best_at_last_gain = min((loss for loss in earlier if loss is not None), default=math.inf)
        self.trials = self._last_gain = 0

    @property
    def left(self) -> int:
        """The most trials that the run may still take."""
        goal = self._goal
        unbeaten = self._baseline is not None and self.best >= self._baseline - goal.min_improvement
        return goal.trials * (_MAX_TRIALS_FACTOR if unbeaten else 1) - self.trials

    def observe(self, loss: float | None, *, baseline: bool = False) -> None:
        if baseline:
            self._baseline = loss
        else:
            self.trials += 1
        if loss is not None:
            self.best = min(self.best, loss)
            if loss < self._best_at_last_gain - self._goal.min_improvement:
                self._best_at_last_gain, self._last_gain = loss, self.trials

    def stop_reason(self) -> str | None:
        goal = self._goal
        reasons = {
            "stop_threshold": goal.target is not None and self.best <= goal.target,
            "trials": self.left <= 0,
            "patience": goal.patience is not None and self.trials - self._last_gain >= goal.patience,
            "time_budget": goal.time_budget is not None and time.monotonic() - self._began >= goal.time_budget,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)
