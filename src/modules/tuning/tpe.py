"""The tree-structured Parzen estimator, from Optuna."""

from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from . import sampling
from .space import Config, Space
from .trials import DuplicateFilter, Trial

# So many results are drawn at random before there is anything to learn from.
_STARTUP = 10
_MAX_SAMPLES = 8

optuna.logging.set_verbosity(optuna.logging.ERROR)


def propose(space: Space, seed: int, history: Sequence[Trial], duplicates: DuplicateFilter, count: int) -> list[Config]:
    points = space.points(trial.config for trial in history)
    known = [(trial, point) for trial, point in zip(history, points, strict=True) if not np.isnan(point).any()]
    if sum(trial.finished for trial, _ in known) < _STARTUP:
        return sampling.random(space, seed, len(history), duplicates, count)

    # Optuna sees places, not values. Unordered choices are their positions.
    sizes = {name: None if d.ordered else d.size for name, d in space.dimensions.items()}
    distributions: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(range(size)) if size else FloatDistribution(0, 1) for name, size in sizes.items()
    }
    own_seed = int(np.random.default_rng([seed, len(history)]).integers(2**32))
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=own_seed, n_startup_trials=0))
    for trial, point in known:
        params = {
            name: int(place * size) if size else min(place, 1.0)
            for (name, size), place in zip(sizes.items(), point.tolist(), strict=True)
        }
        study.add_trial(create_trial(state=_state(trial), value=trial.loss, params=params, distributions=distributions))

    def sample() -> list[Config]:
        # A proposal stays running, even if it is refused, and Optuna steers away from running trials.
        params = study.ask(distributions).params
        point = [(params[name] + 0.5) / size if size else params[name] for name, size in sizes.items()]
        return duplicates.take(space.configs(np.array([point])))

    found: list[Config] = []
    for position in range(len(history), len(history) + count):
        new = next(filter(None, (sample() for _ in range(_MAX_SAMPLES))), None)
        if not (new := new or sampling.random(space, seed, position, duplicates, 1)):
            break
        found += new
    return found


def _state(trial: Trial) -> TrialState:
    # Optuna ignores failed trials, and would keep proposing their like. It ranks pruned ones last.
    if trial.failed:
        return TrialState.PRUNED
    return TrialState.COMPLETE if trial.finished else TrialState.RUNNING
