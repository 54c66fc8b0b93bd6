"""Trials, their records, and the filter that passes only valid configurations which have not been tried."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from .dimensions import identity
from .space import Config

# Checks many configurations at once, since a call may be a round trip to a database.
Validity = Callable[[Sequence[Config]], Sequence[bool]]

_MAX_CACHED = 100_000
SIGNS = {"minimize": 1, "maximize": -1}
_MAX_ERROR_LENGTH = 1000


@dataclass(frozen=True)
class Trial:
    """A configuration and its loss, of which lower is better. With no loss and no failure, it is still running."""

    config: Config
    loss: float | None = None
    failed: bool = False
    # False for a baseline, and for a result that was measured elsewhere.
    proposed: bool = True

    @property
    def finished(self) -> bool:
        return self.failed or self.loss is not None


class DuplicateFilter:
    """Rejects configurations that are in the history or invalid. It caches the validity function's answers."""

    def __init__(self, history: Iterable[Trial], valid: Validity | None) -> None:
        self._taken = {identity(trial.config) for trial in history}
        self._valid, self.constrained = valid, valid is not None
        self._validity: dict[str, bool] = {}

    def allows(self, configs: Sequence[Config]) -> list[bool]:
        if self._valid is None:
            return [True] * len(configs)
        if len(self._validity) > _MAX_CACHED:
            self._validity.clear()
        keys = [identity(config) for config in configs]
        if new := {key: config for key, config in zip(keys, configs, strict=True) if key not in self._validity}:
            self._validity.update(zip(new, self._valid(list(new.values())), strict=True))
        return [self._validity[key] for key in keys]

    def take(self, configs: Iterable[Config], most: int = 1) -> list[Config]:
        """Returns the first configurations that are new and valid, which are then no longer new."""
        new = {key: config for config in configs if (key := identity(config)) not in self._taken}
        chosen = [key for key, allowed in zip(new, self.allows(list(new.values())), strict=True) if allowed][:most]
        self._taken.update(chosen)
        return [new[key] for key in chosen]


@dataclass(frozen=True, kw_only=True)
class TrialRecord:
    """A trial as it is kept and shown: with its value in the study's own direction, and how it came about."""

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
