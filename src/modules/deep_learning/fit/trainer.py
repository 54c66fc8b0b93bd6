"""Trains on a dataset until something says stop, measuring and taking checkpoints on the way."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ....errors import numeric_value_out_of_range
from ...features.targets.base import finite
from ...model import Version, Weights, pack_arrays
from ..default_model.fine_tuning import starting_weights
from ..stored.kind import trained_version
from ..training.batches import SpoolBatches
from ..training.engine import Engine, Sums
from ..training.run import EventLog, TrainingRun
from ..training.stopping import Monitor
from . import checkpoints, fingerprints
from .plan import TrainingPlan
from .progress import ProgressTimer
from .request import Checkpoint, Observer

# Checkpoints are ranked on a fixed random sample of each segment's validation rows, of about this size.
_CHECKPOINT_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """An entry of the training log."""

    epoch: int
    step: int
    loss: float
    validation_loss: float | None
    metrics: dict[str, float]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """The weights that a run ends with, and its log. `kept` is the entry that the weights are from."""

    weights: Weights
    log: list[Epoch]
    kept: Epoch
    stop_reason: str


class Trainer:
    """One run of a plan: trains until a stopping rule fires, and keeps the best weights.

    `started` is when the call began, by the monotonic clock.
    """

    def __init__(self, engine: Engine, plan: TrainingPlan, observer: Observer, started: float) -> None:
        self._plan, self._observer, self._started = plan, observer, started
        dataset, schedule = plan.dataset, plan.schedule
        self._validated = dataset.validation_rows > 0
        self._monitor = Monitor(
            schedule.stopping,
            dataset.compile,
            schedule.tolerance,
            dataset.target,
            schedule.averaged_epochs,
            schedule.unsettled_epochs,
        )
        start = engine.keras.initialise(dataset.network, plan.seed, starting_weights(dataset.encoding))
        start = start if plan.start is None else replace(start, weights=plan.start)
        self._run = TrainingRun(engine, plan.spec, start, plan.training)
        self._log: list[Epoch] = []
        self._earlier_seconds = 0.0
        if plan.resumed:
            self._resume(plan.resumed)
        self._events = EventLog(engine, plan.tensorboard)
        self._timer = ProgressTimer(observer, plan.interval, self._run.step)

    def train(self) -> TrainingResult:
        run, monitor, first = self._run, self._monitor, self._run.step
        while not (reason := self._stop_reason(trained=run.step > first)):
            limits = (self._timer.next_checkpoint(run.settled_step), self._plan.limits.max_steps)
            epoch_ended = run.advance(min(filter(None, limits), default=None), self._plan.merges_per_epoch)
            self._check_finite(sum(run.sums, Sums()).loss)
            if epoch_ended:
                weights = monitor.average.add(run.epochs, run.weights)
                self._end_epoch(weights, measure=run.epochs % self._plan.limits.epochs_between_evals == 0)
            self._report()
            if self._timer.checkpoint_is_due(run.step, settled=run.settled):
                self._checkpoint()
        if self._plan.interval and not self._plan.interval.temporary and run.step > self._timer.saved_step:
            self._checkpoint()
        # This comes after the checkpoint, so that a resumed run goes on as if it had never stopped here.
        weights = self._weights()
        if not self._log or self._log[-1].step < run.step or monitor.marks.epoch < self._log[-1].epoch:
            self._log = [entry for entry in self._log if entry.step < run.step]
            self._end_epoch(weights, measure=True)
        kept = self._log[-1]
        if self._plan.schedule.stopping.restore_best_weights and monitor.best_weights is not None:
            weights, kept = monitor.best_weights, next(e for e in self._log if e.epoch == monitor.marks.best_epoch)
        return TrainingResult(weights=weights, log=self._log, kept=kept, stop_reason=reason)

    def _weights(self) -> Weights:
        """Returns what the run would give if it stopped now."""
        run, average = self._run, self._monitor.average
        if average.weights is not None and run.step == run.epochs * self._plan.steps_per_epoch:
            return average.weights
        return average.including(self._epoch(), run.merged())

    def _resume(self, checkpoint: Version) -> None:
        facts = checkpoints.facts(checkpoint)
        fingerprints.check(checkpoint, self._plan.placement, "arguments")
        checkpoints.restore(checkpoint, self._run, self._monitor)
        self._log, self._earlier_seconds = [Epoch(**entry) for entry in facts["log"]], facts["seconds"]
        self._observer.say(f"resuming from step {self._run.step}")

    def _stop_reason(self, *, trained: bool) -> str | None:
        run, limits = self._run, self._plan.limits
        reasons = {
            "stop_threshold": limits.stop_threshold is not None and self._monitor.reached(limits.stop_threshold),
            "max_steps": limits.max_steps is not None and run.settled_step >= limits.max_steps,
            "epochs": run.epochs >= min(self._plan.schedule.epochs, limits.pause_epoch or math.inf),
            "patience": self._monitor.exhausted,
            "time_budget": trained and limits.time_budget is not None and self._elapsed() >= limits.time_budget,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _end_epoch(self, weights: Weights, *, measure: bool) -> None:
        run, monitor, loss = self._run, self._monitor, sum(self._run.sums, Sums()).mean_loss
        measures = self._measure(self._plan.measured, weights) if measure else {}
        self._check_finite(loss, weights)
        if measure:
            monitor.observe(self._epoch(), measures, weights)
            halve_after = self._plan.schedule.halve_after
            if halve_after and not self._plan.spec.controls.schedule and monitor.stalled(halve_after):
                run.scale_learning_rate(0.5)
        entry = Epoch(
            epoch=self._epoch(),
            step=run.step,
            loss=loss,
            validation_loss=measures.get("loss") if self._validated else None,
            metrics=_metrics(measures),
            seconds=self._earlier_seconds + self._elapsed(),
        )
        self._log.append(entry)
        self._events.write(run, entry.epoch, *(({}, measures) if self._validated else (measures, {})))

    def _measure(self, batches: Sequence[SpoolBatches], weights: Weights) -> dict[str, float]:
        if not (self._validated or self._plan.spec.compile.functions[1:] or self._plan.spec.tallied):
            return {"loss": sum(self._run.sums, Sums()).mean_loss}
        measures = self._run.measure(batches, weights)
        self._check_finite(measures["loss"])
        return measures

    def _checkpoint(self) -> None:
        run, plan, dataset, began = self._run, self._plan, self._plan.dataset, time.monotonic()
        self._observer.report("checkpointing")
        weights = self._weights()
        self._check_finite(0, weights)
        sample = []
        for batches in plan.measured:
            size = min(batches.batch_size, 512)
            sample.append(replace(batches, shuffle=True, batch_size=size, steps_per_pass=_CHECKPOINT_ROWS // size))
        measures, seconds = self._measure(sample, weights), self._earlier_seconds + self._elapsed()
        facts: dict[str, object] = {"prints": {**plan.fingerprints, **plan.placement}, "xla": plan.spec.xla}
        facts |= {"fused": dataset.fused, "log": [asdict(entry) for entry in self._log], "seconds": seconds}
        facts |= {"training_rows": dataset.summary.rows, "validation_rows": dataset.validation_rows}
        parts = {
            **trained_version(dataset.network, weights, dataset.encoding, dataset.target).parts,
            **plan.held_out.part(),
            **checkpoints.state_parts(run, self._monitor, facts),
            "samples": pack_arrays(dataset.encoded.samples),
        }
        checkpoint = Checkpoint(
            step=run.step,
            epoch=self._epoch(),
            seconds=seconds,
            loss=sum(run.sums, Sums()).mean_loss,
            validation_loss=measures["loss"] if self._validated else None,
            metrics=_metrics(measures),
            score=score if math.isfinite(score := self._monitor.score(measures)) else None,
            parts=parts,
        )
        self._observer.save(checkpoint)
        self._timer.saved(run.step, time.monotonic() - began)
        self._report()

    def _report(self) -> None:
        run, plan, limits = self._run, self._plan, self._plan.limits
        measured = (entry.validation_loss for entry in reversed(self._log) if entry.validation_loss is not None)
        self._timer.report(
            run.step,
            min(plan.schedule.epochs * plan.steps_per_epoch, limits.max_steps or 2**62),
            None if limits.time_budget is None else limits.time_budget - self._elapsed(),
            min(plan.dataset.summary.rows / plan.steps_per_epoch, plan.schedule.batch_size * len(run.states)),
            epoch=self._epoch(),
            loss=sum(run.sums, Sums()).mean_loss,
            validation_loss=next(measured, None),
        )

    def _epoch(self) -> int:
        """The epoch that the last step was in, from 1."""
        return -(-self._run.step // self._plan.steps_per_epoch)

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _check_finite(self, loss: float, weights: Weights = ()) -> None:
        if not math.isfinite(loss) or not all(np.isfinite(array).all() for array in weights):
            raise numeric_value_out_of_range(
                f"training diverged in epoch {self._epoch()}",
                detail="The loss or the weights are no longer finite, so no version was stored.",
                hint='Lower the learning rate, or clip the gradients with the option "clip_norm".',
            )


def _metrics(measures: Mapping[str, float]) -> dict[str, float]:
    return finite({name: value for name, value in measures.items() if name != "loss"})
