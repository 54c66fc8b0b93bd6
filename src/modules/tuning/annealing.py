"""Looks for configurations of a low predicted cost by simulated annealing, without enumerating the space."""

from collections.abc import Sequence

import numpy as np

from ..data import Array
from . import cost_model, sampling
from .dimensions import Range
from .space import Config, Space
from .trials import DuplicateFilter, Trial

_CHAINS = 64
_STEPS = 100
# Costs are ranks from 0 to 1, so one temperature suits every study.
_TEMPERATURE = 0.05
# Every tenth trial is random, to show the model what it would not look at.
_RANDOM_EVERY = 10


def propose(
    space: Space,
    seed: int,
    history: Sequence[Trial],
    duplicates: DuplicateFilter,
    count: int,
    *,
    plan_size: int,
    earlier: Sequence[Trial],
) -> list[Config]:
    finished = [trial for trial in history if trial.finished]
    stages = [[trial for trial in earlier if trial.finished], finished[: len(finished) - len(finished) % plan_size]]
    if not any(trial.loss is not None for stage in stages for trial in stage):
        return sampling.random(space, seed, len(history), duplicates, count)

    generator = np.random.default_rng([seed, len(history)])
    starts = _starts(space, stages[1] or stages[0], generator)
    points = _anneal(space, cost_model.fit(space, seed, stages), starts, duplicates, generator)
    candidates = (space.configs(point[None]) for point in points)
    found: list[Config] = []
    for position in range(len(history), len(history) + count):
        new = next(filter(None, map(duplicates.take, candidates)), None) if (position + 1) % _RANDOM_EVERY else None
        if not (new := new or sampling.random(space, seed, position, duplicates, 1)):
            break
        found += new
    return found


def _starts(space: Space, trials: Sequence[Trial], generator: np.random.Generator) -> Array:
    """Half of the chains start at the best trials, which are known to be valid however few configurations are."""
    best = sorted(trials, key=lambda trial: np.inf if trial.loss is None else trial.loss)[: _CHAINS // 2]
    starts = generator.random((_CHAINS, len(space.dimensions)))
    known = space.points(trial.config for trial in best)
    starts[: len(known)] = np.where(np.isnan(known), starts[: len(known)], known)
    return starts


def _anneal(
    space: Space, cost: cost_model.Cost, points: Array, duplicates: DuplicateFilter, generator: np.random.Generator
) -> Array:
    """Returns the valid points that the chains have looked at: the best of each chain, the second best, and so on."""
    # A point between two values of a small dimension would be scored as neither.
    dimensions = space.dimensions.values()
    cells = np.array([np.inf if isinstance(d, Range) and d.log else d.size or np.inf for d in dimensions])
    ordered = np.array([dimension.ordered for dimension in dimensions])
    finite, chains = np.isfinite(cells), np.arange(len(points))

    def evaluate(candidates: Array) -> Array:
        sizes = cells[finite]
        candidates[:, finite] = (np.minimum(np.floor(candidates[:, finite] * sizes), sizes - 1) + 0.5) / sizes
        allowed = duplicates.allows(space.configs(candidates)) if duplicates.constrained else True
        return np.where(allowed, cost(candidates), np.inf)

    costs = evaluate(points)
    seen, seen_costs = [], []
    for temperature in np.linspace(_TEMPERATURE, 0, _STEPS):
        moved, changed = points.copy(), generator.integers(len(cells), size=len(points))
        signs = generator.choice([-1, 1], len(points))
        steps = signs * np.maximum(generator.exponential(0.1, len(points)), 1 / cells[changed])
        near = ordered[changed] & (generator.random(len(points)) < 0.5)
        stepped = (points[chains, changed] + steps).clip(0, 1)
        moved[chains, changed] = np.where(near, stepped, generator.random(len(points)))
        moved_costs = evaluate(moved)
        seen.append(moved)
        seen_costs.append(moved_costs)
        # A chain that is still among invalid points wanders until it finds a valid one.
        accepted = moved_costs <= costs + temperature * generator.exponential(size=len(points))
        points, costs = np.where(accepted[:, None], moved, points), np.where(accepted, moved_costs, costs)

    all_costs = np.array(seen_costs)
    order = np.lexsort((all_costs.ravel(), all_costs.argsort(axis=0, kind="stable").argsort(axis=0).ravel()))
    return np.asarray(np.concatenate(seen)[order[np.isfinite(all_costs.ravel()[order])]])
