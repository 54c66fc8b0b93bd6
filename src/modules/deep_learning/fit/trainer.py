"""Trains on a dataset until something says stop, measuring and taking checkpoints on the way."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ....errors import NUMERIC_VALUE_OUT_OF_RANGE, UserError
from ...features.targets.base import Classification
from ...features.targets.metrics import finite
from ...model.version import Version, Weights, pack_arrays
from ..default_model import objective
from ..default_model import schedule as scheduling
from ..training.batches import SpoolBatches, in_order
from ..training.engine import Engine, Sums, TrainingSpec
from ..training.run import TrainingRun, pays_to_compile
from ..training.stopping import Monitor
from ..training.tensorboard import EventLog
from . import checkpoints, fingerprints
from .dataset import Dataset
from .holdout import HeldOut
from .progress import ProgressTimer
from .request import Checkpoint, FitRequest, Observer

# Checkpoints are ranked on a fixed random sample of each segment's validation rows, of about this size.
_CHECKPOINT_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class Epoch:
    epoch: int
    step: int
    loss: float
    validation_loss: float | None
    metrics: dict[str, float]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """`kept` is the entry of the log that the weights are from."""

    weights: Weights
    log: list[Epoch]
    kept: Epoch
    stop_reason: str


class Trainer:
    """`started` is when the call began, by the monotonic clock."""

    def __init__(
        self,
        engine: Engine,
        dataset: Dataset,
        request: FitRequest,
        prints: Mapping[str, str],
        observer: Observer,
        started: float,
    ) -> None:
        self._dataset, self._request, self._observer, self._started = dataset, request, observer, started
        fit, limits, encoded = request.fit, request.limits, dataset.encoded
        self._validated = dataset.validation_rows > 0
        self._plan = scheduling.schedule(
            dataset.network,
            fit,
            [spool.rows for spool in encoded.training],
            limits.patience,
            limits.max_steps,
            own_optimizer=request.compile.optimizer is None,
            validated=self._validated,
        )
        by_class = objective.class_weights(fit, dataset.target, dataset.summary)
        training = [
            SpoolBatches(
                spool=spool,
                batch_size=self._plan.batch_size,
                shuffle=fit.shuffle,
                steps_per_pass=fit.steps_per_epoch,
                most_chunk_steps=request.steps_per_execution,
                class_weights=by_class,
                augment=dataset.augmentation,
            )
            for spool in encoded.training
        ]
        measured = encoded.validation if self._validated else encoded.training
        self._measured = [in_order(spool, class_weights=by_class) for spool in measured]
        rule = replace(self._plan.stopping, monitor=limits.monitor) if limits.monitor else self._plan.stopping
        self._watch = Monitor(rule, dataset.compile, self._plan.tolerance, dataset.target, self._plan.averaged_epochs)
        self._steps_per_epoch = max(source.steps for source in training)
        self._merges = scheduling.merges_per_epoch(self._steps_per_epoch, len(training))
        self._spec = self._make_spec()
        self._facts = {"prints": {**prints, **self._placement(len(training))}, "xla": self._spec.xla}
        start = engine.keras.initialise(dataset.network, request.seed)
        self._run = TrainingRun(
            engine,
            self._spec,
            replace(start, weights=request.parent.network()[1]) if request.parent else start,
            training,
        )
        self._log: list[Epoch] = []
        self._earlier_seconds = 0.0
        if request.resumed:
            self._resume(request.resumed)
        self._events = EventLog(engine, fit.tensorboard)
        self._timer = ProgressTimer(observer, request.interval, self._run.step)

    def train(self) -> TrainingResult:
        run, watch, first = self._run, self._watch, self._run.step
        while not (reason := self._stop_reason(trained=run.step > first)):
            limits = (self._timer.next_checkpoint(run.settled_step), self._request.limits.max_steps)
            epoch_ended = run.advance(min(filter(None, limits), default=None), self._merges)
            self._check_finite(sum(run.sums, Sums()).loss)
            if epoch_ended:
                weights = watch.average.add(run.epochs, run.weights)
                self._end_epoch(weights, measure=run.epochs % self._request.limits.epochs_between_evals == 0)
            self._report()
            if self._timer.checkpoint_is_due(run.step, settled=run.settled):
                self._checkpoint()
        if self._request.interval and run.step > self._timer.saved_step:
            self._checkpoint()
        # This comes after the checkpoint, so that a resumed run goes on as if it had never stopped here.
        weights = self._weights()
        if not self._log or self._log[-1].step < run.step or watch.marks.epoch < self._log[-1].epoch:
            self._log = [entry for entry in self._log if entry.step < run.step]
            self._end_epoch(weights, measure=True)
        if self._plan.stopping.restore_best_weights and watch.best_weights is not None:
            weights, kept = watch.best_weights, next(e for e in self._log if e.epoch == watch.marks.best_epoch)
        else:
            kept = self._log[-1]
        return TrainingResult(weights=weights, log=self._log, kept=kept, stop_reason=reason)

    def _weights(self) -> Weights:
        """Returns what the run would give if it stopped now."""
        run, average = self._run, self._watch.average
        if average.weights is not None and run.step == run.epochs * self._steps_per_epoch:
            return average.weights
        return average.including(self._epoch(), run.merged())

    def _make_spec(self) -> TrainingSpec:
        dataset, request, target = self._dataset, self._request, self._dataset.target
        controls = replace(
            request.controls,
            schedule=request.controls.schedule or self._plan.rate,
            penalty=1 / dataset.summary.rows if dataset.network.ensemble else 0.0,
        )
        if controls.schedule and controls.schedule.kind == "cosine" and not controls.schedule.steps:
            steps = self._plan.epochs * self._steps_per_epoch if request.fit.epochs else request.limits.max_steps
            controls = replace(controls, schedule=replace(controls.schedule, steps=steps))
        xla = pays_to_compile(dataset.network, self._plan.likely_epochs * self._steps_per_epoch)
        return TrainingSpec(
            architecture=dataset.network,
            compile=dataset.compile,
            controls=controls,
            xla=checkpoints.facts(request.resumed)["xla"] if request.resumed else xla,
            center=0.0 if isinstance(target, Classification) else target.center,
            scale=1.0 if isinstance(target, Classification) else target.scale,
            tallied=target if self._watch.needs_tally else None,
        )

    def _placement(self, segments: int) -> dict[str, str]:
        schedule = self._spec.controls.schedule
        return {"segments": str(segments), "the length of the schedule": str(schedule and schedule.steps)}

    def _resume(self, checkpoint: Version) -> None:
        facts = checkpoints.facts(checkpoint)
        fingerprints.check(facts["prints"], self._placement(len(self._run.states)), "arguments")
        checkpoints.restore(checkpoint, self._run, self._watch)
        self._log, self._earlier_seconds = [Epoch(**entry) for entry in facts["log"]], facts["seconds"]
        self._observer.say(f"resuming from step {self._run.step}")

    def _stop_reason(self, *, trained: bool) -> str | None:
        run, limits = self._run, self._request.limits
        reasons = {
            "stop_threshold": limits.stop_threshold is not None and self._watch.reached(limits.stop_threshold),
            "max_steps": limits.max_steps is not None and run.settled_step >= limits.max_steps,
            "epochs": run.epochs >= min(self._plan.epochs, limits.pause_epoch or math.inf),
            "patience": self._watch.exhausted,
            "time_budget": trained and limits.time_budget is not None and self._elapsed() >= limits.time_budget,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    def _end_epoch(self, weights: Weights, *, measure: bool) -> None:
        run, watch, loss = self._run, self._watch, sum(self._run.sums, Sums()).mean_loss
        measures = self._measure(self._measured, weights) if measure else {}
        self._check_finite(loss, weights)
        if measure:
            watch.observe(self._epoch(), measures, weights)
            if self._plan.halve_after and not self._spec.controls.schedule and watch.stalled(self._plan.halve_after):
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
        if not (self._validated or self._spec.compile.functions[1:] or self._spec.tallied):
            return {"loss": sum(self._run.sums, Sums()).mean_loss}
        measures = self._run.measure(batches, weights)
        self._check_finite(measures["loss"])
        return measures

    def _checkpoint(self) -> None:
        run, dataset, began = self._run, self._dataset, time.monotonic()
        self._observer.report("checkpointing")
        weights = self._weights()
        self._check_finite(0, weights)
        sample = [
            replace(
                b, shuffle=True, batch_size=(size := min(b.batch_size, 512)), steps_per_pass=_CHECKPOINT_ROWS // size
            )
            for b in self._measured
        ]
        measures, seconds = self._measure(sample, weights), self._earlier_seconds + self._elapsed()
        facts = self._facts | {"log": [asdict(entry) for entry in self._log], "seconds": seconds}
        facts |= {"training_rows": dataset.summary.rows, "validation_rows": dataset.validation_rows}
        parts = {
            **Version.of(dataset.network, weights, dataset.encoding, dataset.target, None).parts,
            **HeldOut.by(self._request, dataset.split).part(),
            **checkpoints.state_parts(run, self._watch, facts),
            "samples": pack_arrays(dataset.encoded.samples),
        }
        checkpoint = Checkpoint(
            step=run.step,
            epoch=self._epoch(),
            seconds=seconds,
            loss=sum(run.sums, Sums()).mean_loss,
            validation_loss=measures["loss"] if self._validated else None,
            metrics=_metrics(measures),
            score=score if math.isfinite(score := self._watch.score(measures)) else None,
            parts=parts,
        )
        self._observer.save(checkpoint)
        self._timer.saved(run.step, time.monotonic() - began)
        self._report()

    def _report(self) -> None:
        run, limits = self._run, self._request.limits
        self._timer.report(
            run.step,
            min(self._plan.epochs * self._steps_per_epoch, limits.max_steps or 2**62),
            None if limits.time_budget is None else limits.time_budget - self._elapsed(),
            min(self._dataset.summary.rows / self._steps_per_epoch, self._plan.batch_size * len(run.states)),
            epoch=self._epoch(),
            loss=sum(run.sums, Sums()).mean_loss,
            validation_loss=next(
                (e.validation_loss for e in reversed(self._log) if e.validation_loss is not None), None
            ),
        )

    def _epoch(self) -> int:
        """The epoch that the last step was in, from 1."""
        return -(-self._run.step // self._steps_per_epoch)

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _check_finite(self, loss: float, weights: Weights = ()) -> None:
        if not math.isfinite(loss) or not all(np.isfinite(array).all() for array in weights):
            raise UserError(
                f"training diverged in epoch {self._epoch()}",
                sqlstate=NUMERIC_VALUE_OUT_OF_RANGE,
                detail="The loss or the weights are no longer finite, so no version was stored.",
                hint='Lower the learning rate, or clip the gradients with the option "clip_norm".',
            )


def _metrics(measures: Mapping[str, float]) -> dict[str, float]:
    return finite({name: value for name, value in measures.items() if name != "loss"})
