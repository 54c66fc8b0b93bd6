"""`madlib_keras_automl`'s two methods. Each chooses configurations from a grid, and has a contest train them."""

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
from .multi_model import CandidateModel, MultiModelRun, ring

Enter = Callable[[int, Configuration], CandidateModel]
DEFAULT_PARAMS = {"hyperband": "R=6, eta=3, skip_last=0", "hyperopt": "num_configs=20, num_iterations=5, algorithm=tpe"}


@dataclass(frozen=True, kw_only=True)
class AutomlResult:
    """`rungs` has the last that each entry reached, if the method has rungs. `frequency` is the last round's."""

    entries: list[CandidateModel]
    rungs: dict[CandidateModel, hyperband.Rung]
    frequency: int


@dataclass(frozen=True)
class Hyperband:
    rungs: Sequence[hyperband.Rung]
    frequency: int | None

    @property
    def configurations(self) -> int:
        return sum(rung.configurations for rung in self.rungs if not rung.index)

    def run(self, contest: MultiModelRun, enter: Enter, grid: Grid, seed: int) -> AutomlResult:
        entries = [enter(key, own) for key, own in enumerate(grid.sample(self.configurations, seed), 1)]
        waiting, before = iter(entries), 0
        brackets: dict[int, list[CandidateModel]] = {}
        reached: dict[CandidateModel, hyperband.Rung] = {}
        # The rungs that are equally far from the end of their brackets are equally long, and train together.
        for distance in sorted({rung.bracket - rung.index for rung in self.rungs}, reverse=True):
            due = [rung for rung in self.rungs if rung.bracket - rung.index == distance]
            for rung in due:
                ranked = sorted(brackets[rung.bracket], key=lambda entry: entry.loss) if rung.index else waiting
                brackets[rung.bracket] = list(itertools.islice(ranked, rung.configurations))
                reached |= dict.fromkeys(brackets[rung.bracket], rung)
            length = due[0].resource
            frequency = min(self.frequency or length, length)
            contest.train([entry for rung in due for entry in brackets[rung.bracket]], length, frequency, before)
            before += length
        return AutomlResult(entries=entries, rungs=reached, frequency=self.frequency or frequency)


@dataclass(frozen=True, kw_only=True)
class Hyperopt:
    configurations: int
    iterations: int
    frequency: int
    tpe: bool

    def run(self, contest: MultiModelRun, enter: Enter, grid: Grid, seed: int) -> AutomlResult:
        search = Search(space=grid.space, strategy="tpe" if self.tpe else "random", seed=seed)
        random = np.random.default_rng(seed)
        tried: dict[Configuration, tuple[Config, CandidateModel]] = {}

        def propose() -> CandidateModel | None:
            # The search cannot know that points which differ only in another optimizer's arguments are the same.
            asked = search.ask([_trial(*own) for own in tried.values()])
            point = asked[0] if asked and grid.at(asked[0]) not in tried else grid.draw(random, tried)
            if point is None:
                return None
            entry = enter(len(tried) + 1, grid.at(point))
            tried[entry.configuration] = point, entry
            return entry

        proposals = itertools.islice(iter(propose, None), self.configurations)
        for first in proposals:
            batch = [first, *itertools.islice(proposals, len(ring(first.tables)) - 1)]
            contest.train(batch, self.iterations, self.frequency)
        return AutomlResult(entries=[entry for _, entry in tried.values()], rungs={}, frequency=self.frequency)


def method(name: str, params: str, frequency: int | None) -> Hyperband | Hyperopt:
    """Reads `automl_params`, in which any key may be left to its default."""
    defaults = parse_items("automl_params", DEFAULT_PARAMS[name], None)
    items = defaults | parse_items("automl_params", params, defaults)
    what = 'argument "metrics_compute_frequency"'
    chosen: Hyperband | Hyperopt
    if name == "hyperband":
        most, eta, skipped = (
            whole("R", items["r"]),
            whole("eta", items["eta"]),
            whole("skip_last", items["skip_last"], 0),
        )
        chosen = Hyperband(
            hyperband.schedule(most, eta, skipped), None if frequency is None else whole(what, frequency)
        )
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


def _trial(point: Config, entry: CandidateModel) -> Trial:
    if not entry.history:
        return Trial(point)
    return Trial(point, entry.loss) if math.isfinite(entry.loss) else Trial(point, failed=True)
