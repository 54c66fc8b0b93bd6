"""`madlib_keras_automl`'s two methods. Each chooses configurations from a grid, and has them trained."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ....values import invalid, whole
from ...tuning import Config, Search, Trial, hyperband
from ..parameters.literals import parse_items
from .configurations import Configuration, check_count
from .grids import Grid
from .multi_model import CandidateModel, MultiModelRun, training_segments

MakeCandidate = Callable[[int, Configuration], CandidateModel]
DEFAULT_PARAMS = {"hyperband": "R=6, eta=3, skip_last=0", "hyperopt": "num_configs=20, num_iterations=5, algorithm=tpe"}


@dataclass(frozen=True, kw_only=True)
class AutomlResult:
    """The models that were tried, with the last rung of each under Hyperband. `frequency` is the last round's."""

    models: list[CandidateModel]
    rungs: dict[CandidateModel, hyperband.Rung]
    frequency: int


@dataclass(frozen=True)
class Hyperband:
    """Successive halving of random configurations, with `frequency` iterations between two measurements."""

    rungs: Sequence[hyperband.Rung]
    frequency: int | None

    @property
    def configurations(self) -> int:
        return sum(rung.configurations for rung in self.rungs if not rung.index)

    def search(self, run: MultiModelRun, prepare: MakeCandidate, grid: Grid, seed: int) -> AutomlResult:
        models = [prepare(key, own) for key, own in enumerate(grid.sample(self.configurations, seed), 1)]
        waiting, offset = iter(models), 0
        brackets = [
            hyperband.Bracket(rungs, list(itertools.islice(waiting, rungs[0].configurations)))
            for rungs in hyperband.by_bracket(self.rungs)
        ]
        reached: dict[CandidateModel, hyperband.Rung] = {}
        # Each step starts one more bracket. Rungs equally far from their brackets' ends are equally long, and so
        # train together.
        for step in range(len(brackets)):
            due = brackets[: step + 1]
            length = due[0].rungs[0].resource
            frequency = min(self.frequency or length, length)
            run.train([model for bracket in due for model in bracket.candidates], length, frequency, offset)
            for bracket in due:
                reached |= dict.fromkeys(bracket.candidates, bracket.rungs[0])
                bracket.promote(bracket.candidates, lambda model: model.loss)
            offset += length
        return AutomlResult(models=models, rungs=reached, frequency=self.frequency or frequency)


@dataclass(frozen=True, kw_only=True)
class Hyperopt:
    """TPE or random search, which proposes one configuration for each segment at a time."""

    configurations: int
    iterations: int
    frequency: int
    tpe: bool

    def search(self, run: MultiModelRun, prepare: MakeCandidate, grid: Grid, seed: int) -> AutomlResult:
        strategy = Search(space=grid.space, strategy="tpe" if self.tpe else "random", seed=seed)
        random = np.random.default_rng(seed)
        tried: dict[Configuration, tuple[Config, CandidateModel]] = {}

        def propose() -> CandidateModel | None:
            # The search cannot know that points which differ only in another optimizer's arguments are the same.
            asked = strategy.ask([_trial(*own) for own in tried.values()])
            point = asked[0] if asked and grid.at(asked[0]) not in tried else grid.draw(random, tried)
            if point is None:
                return None
            model = prepare(len(tried) + 1, grid.at(point))
            tried[model.configuration] = point, model
            return model

        proposals = itertools.islice(iter(propose, None), self.configurations)
        for first in proposals:
            batch = [first, *itertools.islice(proposals, len(training_segments(first.tables)) - 1)]
            run.train(batch, self.iterations, self.frequency)
        return AutomlResult(models=[model for _, model in tried.values()], rungs={}, frequency=self.frequency)


def method(name: str, params: str, frequency: int | None) -> Hyperband | Hyperopt:
    """Reads `automl_params`, in which any key may be left to its default."""
    defaults = parse_items("automl_params", DEFAULT_PARAMS[name], None)
    items = defaults | parse_items("automl_params", params, defaults)
    what = 'argument "metrics_compute_frequency"'
    chosen: Hyperband | Hyperopt
    if name == "hyperband":
        max_resource, eta = whole("R", items["r"]), whole("eta", items["eta"])
        rungs = hyperband.schedule(max_resource, eta, whole("skip_last", items["skip_last"], 0))
        chosen = Hyperband(rungs, None if frequency is None else whole(what, frequency))
    else:
        if (algorithm := str(items["algorithm"]).lower()) not in ("tpe", "rand"):
            raise invalid("algorithm", items["algorithm"], "tpe or rand")
        iterations = whole("num_iterations", items["num_iterations"])
        chosen = Hyperopt(
            configurations=whole("num_configs", items["num_configs"]),
            iterations=iterations,
            frequency=iterations if frequency is None else whole(what, frequency, high=iterations),
            tpe=algorithm == "tpe",
        )
    check_count(chosen.configurations)
    return chosen


def _trial(point: Config, model: CandidateModel) -> Trial:
    if not model.history:
        return Trial(point)
    return Trial(point, model.loss) if math.isfinite(model.loss) else Trial(point, failed=True)
