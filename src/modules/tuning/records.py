"""A trial as it is kept and shown: with its value in the study's own direction, and how it came about."""

import json
import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from .space import Config
from .trials import Trial

SIGNS = {"minimize": 1, "maximize": -1}
_MAX_ERROR_LENGTH = 1000


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    config: Config
    state: Literal["running", "complete", "pruned", "failed"] = "running"
    origin: Literal["proposed", "baseline", "added"] = "proposed"
    value: float | None = None
    error: str | None = None
    epochs: int | None = None
    steps: int | None = None
    seconds: float | None = None
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def trial(self, sign: int) -> Trial:
        loss = None if self.value is None else sign * self.value
        return Trial(self.config, loss, failed=self.state == "failed", proposed=self.origin == "proposed")

    def finished(self, result: float | str, **facts: Any) -> "TrialRecord":
        """The result is a value, or the reason why there is none."""
        if isinstance(result, str):
            return replace(self, state="failed", error=result[:_MAX_ERROR_LENGTH], **facts)
        return replace(self, state="complete", value=result, **facts)


def checked(value: float | str | None) -> float | str:
    """Only a finite number is a success. In JSON, NaN and the infinities are text."""
    number = None if value is None else float(value)
    if number is not None and math.isfinite(number):
        return number
    return f"the value is {'NULL' if number is None else json.dumps(number)}"
