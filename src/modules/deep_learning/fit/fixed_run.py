"""A run of a fixed number of steps on batches that are drawn at random, with progress and checkpoints."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field

from ....errors import UserError, numeric_value_out_of_range
from ...model import Version, Weights
from ..default_model import schedule
from ..parameters import EarlyStopping
from ..training.batches import BatchSource
from ..training.engine import Engine, Sums, TrainingSpec, TrainingState
from ..training.run import TrainingRun
from ..training.stopping import Monitor
from . import checkpoints, fingerprints
from .fingerprints import Fingerprint
from .progress import ProgressTimer
from .request import Checkpoint, CheckpointInterval, Observer, StopRules
from .trainer import Epoch, TrainingResult


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """How a run is steered. It goes on from the checkpoint `resumed`, which must have the same `fingerprints`."""

    observer: Observer
    limits: StopRules = field(default_factory=StopRules)
    interval: CheckpointInterval | None = None
    resumed: Version | None = None
    fingerprints: Fingerprint = field(default_factory=dict)


class FixedRun(ABC):
    """Trains every segment on the same source of batches, each with a seed of its own, and keeps the last weights."""

    def __init__(
        self,
        engine: Engine,
        spec: TrainingSpec,
        start: TrainingState,
        batches: BatchSource,
        steps: int,
        request: RunRequest,
    ) -> None:
        self._batches, self._steps, self._request, self._started = batches, steps, request, time.monotonic()
        segments = engine.divide(0)
        self._fingerprints = {**request.fingerprints, "segments": str(segments)}
        self._run = TrainingRun(engine, spec, start, [batches] * segments)
        self._merges = schedule.merges_per_epoch(batches.steps, segments)
        self.monitor, self._earlier_seconds = Monitor(EarlyStopping(patience=0), spec.compile), 0.0
        self._log: list[Epoch] = []
        if resumed := request.resumed:
            fingerprints.check(resumed, self._fingerprints, "arguments")
            checkpoints.restore(resumed, self._run, self.monitor)
            facts = checkpoints.facts(resumed)
            self._log, self._earlier_seconds = [Epoch(**entry) for entry in facts["log"]], facts["seconds"]
            request.observer.say(f"resuming from step {self._run.step}")
        self._timer = ProgressTimer(request.observer, request.interval, self._run.step)

    @abstractmethod
    def version(self, weights: Weights) -> Version:
        """Returns the parts of a checkpoint that make a version of it."""

    def validation_loss(self, run: TrainingRun) -> float | None:
        return None

    def epoch_ended(self, run: TrainingRun) -> None:  # noqa: B027
        pass

    def diverged(self, step: int) -> UserError:
        return numeric_value_out_of_range(
            f"training diverged by step {step}",
            detail="The loss is no longer finite, so no version was stored.",
            hint='Give another "seed".',
        )

    @property
    def rows_seen(self) -> int:
        return sum(state.step for state in self._run.states) * self._batches.batch_size

    def train(self) -> TrainingResult:
        run, timer, first, limits = self._run, self._timer, self._run.step, self._request.limits
        last = min(self._steps, limits.max_steps or self._steps)
        while run.settled_step < last and (run.step == first or self._time_left() > 0):
            if run.advance(min(timer.next_checkpoint(run.settled_step) or last, last), self._merges):
                self._log.append(self._measured())
                self.epoch_ended(run)
            timer.report(
                run.step,
                last,
                limits.time_budget and self._time_left(),
                self._batches.batch_size * len(run.states),
                epoch=self._epoch(),
                loss=self._finite(sum(run.sums, Sums()).mean_loss),
                validation_loss=self._log[-1].validation_loss if self._log else None,
            )
            if timer.checkpoint_is_due(run.step, settled=run.settled):
                self._checkpoint()
        if self._request.interval and run.step > timer.saved_step:
            self._checkpoint()
        log = [*(entry for entry in self._log if entry.step < run.step), self._measured()]
        reason = "steps" if run.step >= self._steps else "max_steps" if run.step >= last else "time_budget"
        return TrainingResult(weights=run.merged(), log=log, kept=log[-1], stop_reason=reason)

    def _measured(self) -> Epoch:
        run = self._run
        if self._log and self._log[-1].step == run.step:
            return self._log[-1]
        loss, validation_loss = self._finite(sum(run.sums, Sums()).mean_loss), self.validation_loss(run)
        return Epoch(
            epoch=self._epoch(),
            step=run.step,
            loss=loss,
            validation_loss=validation_loss and self._finite(validation_loss),
            metrics={},
            seconds=self._earlier_seconds + time.monotonic() - self._started,
        )

    def _checkpoint(self) -> None:
        began, observer = time.monotonic(), self._request.observer
        observer.report("checkpointing")
        now = self._measured()
        facts = {"prints": self._fingerprints, "log": [asdict(entry) for entry in self._log], "seconds": now.seconds}
        facts |= {"training_rows": self.rows_seen, "validation_rows": None}
        version = self.version(self._run.merged())
        parts = {**version.parts, **checkpoints.state_parts(self._run, self.monitor, facts)}
        observer.save(Checkpoint(**asdict(now), score=now.validation_loss, parts=parts, kind=version.kind.name))
        self._timer.saved(now.step, time.monotonic() - began)

    def _epoch(self) -> int:
        return -(-self._run.step // self._batches.steps)

    def _time_left(self) -> float:
        return (self._request.limits.time_budget or math.inf) - (time.monotonic() - self._started)

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise self.diverged(self._run.step)
        return loss
