"""A space with a strategy: the one thing that callers ask for configurations."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import UserError, listing
from . import sampling
from .space import Config, Space
from .trials import DuplicateFilter, Trial, Validity

STRATEGIES = ("grid", "random", "tpe", "model")
DEFAULT_PLAN_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class Search:
    """Proposes configurations of a space by one strategy."""

    space: Space
    strategy: str
    seed: int
    valid: Validity | None = None
    # These two are for `model`: the results between two fits, and the trials of a study to start from.
    plan_size: int = DEFAULT_PLAN_SIZE
    earlier: Sequence[Trial] = ()

    def __post_init__(self) -> None:
        if self.strategy == "grid" and self.space.size is None:
            continuous = listing(name for name, dimension in self.space.dimensions.items() if dimension.size is None)
            raise UserError(
                'strategy "grid" cannot search a continuous range',
                detail=f"These are continuous: {continuous}.",
                hint='Give a list of choices, or add a "step".',
            )

    def ask(self, history: Sequence[Trial], count: int = 1) -> list[Config]:
        """Returns valid configurations that are not in the history, and fewer only if the space has no more."""
        found = self._propose(history, DuplicateFilter(history, self.valid), count)
        if not found and not history:
            raise UserError("no configuration of the space is valid", hint="Check the validity function and the space.")
        return found

    def _propose(self, history: Sequence[Trial], duplicates: DuplicateFilter, count: int) -> list[Config]:
        # Optuna and XGBoost are slow to load, so only the strategy that needs one loads it.
        if self.strategy == "tpe":
            from . import tpe

            return tpe.propose(self.space, self.seed, history, duplicates, count)
        if self.strategy == "model":
            from . import annealing

            return annealing.propose(
                self.space, self.seed, history, duplicates, count, plan_size=self.plan_size, earlier=self.earlier
            )
        if self.strategy == "grid":
            return sampling.grid(self.space, history, duplicates, count)
        return sampling.random(self.space, self.seed, len(history), duplicates, count)
