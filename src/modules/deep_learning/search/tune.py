"""`tune` from start to end: the table is read once, many networks train on it, and the best becomes a version."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ....errors import UserError, data_error, external_routine_exception, program_limit_exceeded
from ...data import Source
from ...tuning import Search, Space, TrialRecord
from ..default_model import ensemble
from ..fit import fit
from ..fit.dataset import prepare
from ..fit.plan import with_image_defaults
from ..fit.request import FitRequest, Observer
from ..training.stopping import monitored
from .hyperparameters import DEFAULT_GRID, check_space, default_space, has_plain_networks
from .slots import WorkerSlot
from .trials import TrialRunner, TrialState
from .tuner import ONE_PASS, Tuner

STRATEGIES = ("grid", "random", "tpe", "hyperband")
MAX_TRIALS = 10_000
_DEFAULT_TRIALS = 20


@dataclass(frozen=True)
class TuningRequest:
    """Making one checks it. None stands for the default."""

    request: FitRequest
    space: Any
    strategy: str
    wanted_trials: int | None

    def __post_init__(self) -> None:
        if self.space is not None:
            check_space(Space.parse(self.space), self.request)
            self.search(self.space)
        if self.strategy == "hyperband" and self.request.fit.epochs in (1, 2):
            raise UserError('strategy "hyperband" needs at least 3 epochs', hint='Raise "epochs".')
        if self.trials > MAX_TRIALS:
            raise program_limit_exceeded(
                f"the grid has more than {MAX_TRIALS} configurations",
                hint='Narrow it, or use the strategy "tpe" or "hyperband".',
            )

    @property
    def trials(self) -> int:
        if self.wanted_trials:
            return self.wanted_trials
        if self.strategy == "grid":
            return Space.parse(self.space or DEFAULT_GRID).size or 0
        return ONE_PASS if self.strategy == "hyperband" else _DEFAULT_TRIALS

    def search(self, space: Any) -> Search:
        strategy = "random" if self.strategy == "hyperband" else self.strategy
        return Search(space=Space.parse(space), strategy=strategy, seed=self.request.seed)


@dataclass(frozen=True, kw_only=True)
class TuningResult:
    fitted: fit.FitResult
    space: Any
    metric: str
    direction: str
    records: list[TrialRecord]


def tune(
    slots: Sequence[WorkerSlot], source: Source, validation: Source | None, plan: TuningRequest, observer: Observer
) -> TuningResult:
    engine, budget = slots[0].engine, plan.request.limits.time_budget
    deadline = budget and time.monotonic() + budget
    request = plan.request
    if plan.space and has_plain_networks(Space.parse(plan.space)):
        # A plain network has no folds, so all trials are then measured on rows that are held out.
        request = replace(request, fit=replace(request.fit, validation_split=request.validation_fraction))
    dataset, request, _ = fit.read(engine, source, validation, request, observer)
    request = with_image_defaults(request, dataset)
    if not dataset.validation_rows:
        raise data_error(
            "there are no validation rows to compare the trials on",
            hint='Give a "validation" source, or raise "validation_fraction".',
        )
    space = plan.space or (DEFAULT_GRID if plan.strategy == "grid" else default_space(dataset.summary.rows, request))
    metric = monitored(request.limits.monitor or "loss", request.compile, tallied=True)
    runner, baseline = TrialRunner(dataset, request, metric, deadline), plan.space is None
    tuner = Tuner(slots, runner, plan.search(space), observer, plan.trials + baseline)
    observer.report("searching")
    if plan.strategy == "hyperband":
        tuner.run(0, baseline=baseline)
        tuner.run_hyperband(plan.trials, request.fit.epochs or ensemble.epochs(dataset.summary.rows))
    else:
        tuner.run(plan.trials, baseline=baseline)
    if not (tuner.best and (best := tuner.best.trained)):
        raise external_routine_exception(
            f"all {len(tuner.records)} trials have failed",
            detail=f"The last error was: {tuner.records[-1].error}",
            hint="Try lower learning rates or smaller networks.",
        )
    unstated = validation is None and plan.request.fit.validation_split is None
    if unstated and best.dataset.network.folds and not dataset.split.crossed and not runner.late:
        observer.say("training the best configuration again, on all rows")
        whole = replace(runner, dataset=prepare(engine, dataset.source, None, plan.request, lambda _: None))
        again = whole.train(TrialState(0, tuner.best.record), None, None, slots[0]).trained
        best = again if again and again.outcome.stop_reason != "time_budget" else best
    observer.report("finishing")
    fitted = fit.finish(engine, best.dataset, best.request, best.outcome)
    direction = "minimize" if tuner.sign > 0 else "maximize"
    return TuningResult(fitted=fitted, space=space, metric=metric, direction=direction, records=tuner.records)
