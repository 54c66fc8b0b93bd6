"""Trains one configuration, for good or up to an epoch from which it may go on later."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ....errors import UserError, numeric_value_out_of_range, program_limit_exceeded
from ...model import Version
from ...tuning import TrialRecord, checked, identity
from ..fit.dataset import Dataset
from ..fit.plan import plan_training
from ..fit.request import Checkpoint, CheckpointInterval, FitRequest
from ..fit.trainer import Trainer, TrainingResult
from ..stored.kind import TRAINED
from ..training.engine import WORKER_FAILURES
from . import hyperparameters
from .slots import WorkerSlot

# These can be the fault of a configuration. Any other error, such as a cluster's, would only come again.
_OF_A_TRIAL = (*WORKER_FAILURES, numeric_value_out_of_range, program_limit_exceeded)
_ONLY_AT_THE_END = CheckpointInterval(steps=2**62)


@dataclass(frozen=True)
class TrialResult:
    dataset: Dataset
    request: FitRequest
    outcome: TrainingResult


@dataclass(frozen=True)
class TrialState:
    """A trial between two rounds.

    `place` is the trial's position in the search. `paused` is the checkpoint of one that may go on.
    """

    place: int
    record: TrialRecord
    trained: TrialResult | None = None
    paused: Version | None = None


@dataclass(frozen=True)
class TrialRunner:
    """Trains trials on one dataset. `deadline` is by the monotonic clock."""

    dataset: Dataset
    request: FitRequest
    metric: str
    deadline: float | None

    @property
    def late(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def train(self, before: TrialState, epochs: int | None, pause: int | None, slot: WorkerSlot) -> TrialState:
        """Trains for `epochs`, or until `pause`. When time is up, any trial but the first comes back as it was."""
        record, began, keeper = before.record, time.monotonic(), _Keeper(before.paused)
        if self.late and (before.place or before.paused):
            return before
        if record.seconds is None:
            record = replace(record, started_at=datetime.now(UTC), seconds=0)
        slot.admit(identity(record.config | {"learning_rate": None}))
        try:
            dataset, request = hyperparameters.applied(record.config, self.dataset, self.request, slot.engine.keras)
            request = replace(
                request,
                fit=replace(request.fit, epochs=epochs or request.fit.epochs),
                limits=replace(request.limits, time_budget=self.deadline and self.deadline - began, pause_epoch=pause),
                interval=_ONLY_AT_THE_END if pause else None,
                resumed=before.paused,
            )
            outcome = Trainer(slot.engine, plan_training(request, dataset, {}), keeper, began).train()
        except UserError as error:
            if error.sqlstate not in _OF_A_TRIAL:
                raise
            result: float | str = error.message
            if error.sqlstate in WORKER_FAILURES:
                result = f"{error.message}. {error.detail}".rstrip(". ")
                slot.renew()
            trained = None
        else:
            last, kept = outcome.log[-1], outcome.kept
            trained = TrialResult(dataset, replace(request, resumed=None), outcome)
            result = checked(kept.validation_loss if self.metric == "loss" else kept.metrics.get(self.metric))
            record = replace(record, epochs=last.epoch, steps=last.step)
        record = record.finished(result, seconds=(record.seconds or 0) + time.monotonic() - began)
        if record.state == "failed":
            return TrialState(before.place, record)
        record = replace(record, state="pruned") if pause else record
        return TrialState(before.place, record, trained, keeper.checkpoint)


@dataclass
class _Keeper:
    """The `Observer` of a trial, which has nothing to say."""

    checkpoint: Version | None

    def say(self, message: str) -> None:
        pass

    def report(self, phase: str, **figures: float | None) -> None:
        pass

    def save(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = Version(checkpoint.parts, TRAINED)
