"""The strategies that learn nothing from results."""

from collections.abc import Sequence

import numpy as np

from ...errors import UserError, program_limit_exceeded
from .space import Config, Space
from .trials import DuplicateFilter, Trial

# After so many configurations in a row that are invalid or taken, a search gives up.
MAX_MISSES = 50_000
_BLOCK = 4096


def grid(space: Space, history: Sequence[Trial], duplicates: DuplicateFilter, count: int) -> list[Config]:
    last = next((trial for trial in reversed(history) if trial.proposed), None)
    start = last_hit = space.index(last.config) + 1 if last else 0
    size, block = space.size or 0, count
    found: list[Config] = []
    while len(found) < count and start < size:
        # A grid's invalid configurations lie together, so long stretches of them are no sign that it is all invalid.
        if start - last_hit > 20 * MAX_MISSES:
            raise _too_sparse(20 * MAX_MISSES)
        stop = min(start + block, size)
        if new := duplicates.take(map(space.nth, range(start, stop)), count - len(found)):
            found, last_hit = found + new, stop
        start, block = stop, min(4 * block, _BLOCK)
    return found


def random(space: Space, seed: int, first: int, duplicates: DuplicateFilter, count: int) -> list[Config]:
    """Draws for the trials from position `first` on. Each has its own stream, so batches change nothing."""
    found: list[Config] = []
    while len(found) < count and (new := _draw(space, np.random.default_rng([seed, first + len(found)]), duplicates)):
        found += new
    return found


def _draw(space: Space, generator: np.random.Generator, duplicates: DuplicateFilter) -> list[Config]:
    size, block, misses = space.size, 1, 0
    while misses < MAX_MISSES:
        if new := duplicates.take(space.configs(generator.random((block, len(space.dimensions))))):
            return new
        misses, block = misses + block, min(4 * block, _BLOCK)
        if size and size <= min(4 * misses, 4 * MAX_MISSES):
            # Little is left, and only a look at everything can tell that nothing is.
            return duplicates.take(map(space.nth, generator.permutation(size).tolist()))
    raise _too_sparse(MAX_MISSES)


def _too_sparse(misses: int) -> UserError:
    return program_limit_exceeded(
        f"found no new valid configuration among {misses} in a row",
        hint="Check the validity function, or narrow the space to where it holds.",
    )
