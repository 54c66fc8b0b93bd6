"""Trials, and the filter that passes only valid configurations which have not been tried."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .dimensions import identity
from .space import Config

# Checks many configurations at once, since a call may be a round trip to a database.
Validity = Callable[[Sequence[Config]], Sequence[bool]]

_MAX_CACHED = 100_000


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
