"""Measures the candidates with the best predictions, and picks the best measured."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from ...errors import UserError, external_routine_exception, shorten
from .dimensions import identity
from .space import Config
from .trials import Validity

# Takes a configuration and the best value so far. Returns a value, or the reason why there is none.
Measuring = Callable[[Config, float | None], float | str]

_BLOCK = 256


class NoWinner(UserError):
    """Every candidate was invalid or failed."""


@dataclass(frozen=True)
class Winner:
    """The best measured candidate. `measured` counts the measurements that succeeded."""

    config: Config
    value: float
    predicted: float
    measured: int
    failed: int


def winner(
    ranked: Iterable[tuple[Config, float]],
    shape: Config,
    measure: Measuring,
    valid: Validity | None,
    top_k: int,
    sign: int,
) -> Winner:
    """The functions see each candidate together with the shape."""
    best, measured, failed, error = None, 0, 0, ""
    for config, predicted in _eligible(iter(ranked), shape, valid):
        value = measure(config | shape, best and best[1])
        if isinstance(value, str):
            failed, error = failed + 1, value
            continue
        if best is None or sign * value < sign * best[1]:
            best = config, value, predicted
        if (measured := measured + 1) == top_k:
            break
    if best:
        return Winner(*best, measured, failed)
    if not failed:
        raise NoWinner("no candidate is valid", hint="Check the validity function and the shape.")
    raise NoWinner(
        f"all {failed} candidates have failed",
        sqlstate=external_routine_exception,
        detail=f"The last error was: {shorten(error, 300)}",
        hint="Try the measure by itself.",
    )


def _eligible(
    ranked: Iterator[tuple[Config, float]], shape: Config, valid: Validity | None
) -> Iterator[tuple[Config, float]]:
    """Yields each valid candidate once."""
    seen: set[str] = set()
    while block := list(itertools.islice(ranked, _BLOCK)):
        allowed = itertools.compress(block, valid([config | shape for config, _ in block])) if valid else block
        for config, predicted in allowed:
            if (key := identity(config)) not in seen:
                seen.add(key)
                yield config, predicted
