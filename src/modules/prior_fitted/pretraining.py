"""Trains a network on synthetic tasks, on the one training loop."""

import json
import math
import time
from dataclasses import asdict, replace

from ...errors import numeric_value_out_of_range
from ..deep_learning.default_model import schedule
from ..deep_learning.fit import checkpoints, fingerprints
from ..deep_learning.fit.progress import ProgressTimer
from ..deep_learning.fit.request import Checkpoint, CheckpointInterval, Observer, StopRules
from ..deep_learning.fit.trainer import Epoch, TrainingResult
from ..deep_learning.parameters import CompileParams, EarlyStopping, Function, Optimizer
from ..deep_learning.training.engine import Engine, RateSchedule, Sums, TrainingControls, TrainingSpec
from ..deep_learning.training.run import TrainingRun, pays_to_compile
from ..deep_learning.training.stopping import Monitor
from ..model import Version
from . import kinds
from .config import PretrainingConfig

# Rows whose target is -1 are no queries. Over bars, this is the loss of a bar distribution but for a constant.
LOSS = Function.of("SparseCategoricalCrossentropy", from_logits=True, ignore_class=-1)
_VALIDATION_TASKS = 128


def fingerprint(config: PretrainingConfig) -> dict[str, str]:
    stated = {key: value for key, value in config.stated.items() if key != "time_budget"}
    return {f'"{key}" in config': json.dumps(value, sort_keys=True) for key, value in stated.items()}


class Pretraining:
    """An epoch is a twentieth of the steps. After each, the loss is measured on tasks that are never trained on."""

    def __init__(
        self,
        engine: Engine,
        config: PretrainingConfig,
        limits: StopRules,
        interval: CheckpointInterval | None,
        resumed: Version | None,
        to: Observer,
    ) -> None:
        self._config, self._limits, self._observer, self._started = config, limits, to, time.monotonic()
        tasks, segments = config.tasks, engine.divide(0)
        self._fingerprints = fingerprint(config) | {"segments": str(segments)}
        if resumed:
            fingerprints.check(resumed, self._fingerprints, "arguments")
        spec = _spec(config)
        start = engine.keras.initialise(spec.architecture, config.seed)
        # Evaluation draws its tasks with the seed 0, and each segment adds its number to this one.
        self._run = TrainingRun(engine, spec, replace(start, seed=(config.seed + 1) << 16), [tasks] * segments)
        self._held_out = [replace(tasks, steps=-(-min(_VALIDATION_TASKS, config.steps) // tasks.batch_size))]
        self._merges = schedule.merges_per_epoch(tasks.steps, segments)
        self._monitor, self._earlier_seconds = Monitor(EarlyStopping(patience=0), spec.compile), 0.0
        self._log: list[Epoch] = []
        if resumed:
            checkpoints.restore(resumed, self._run, self._monitor)
            facts = checkpoints.facts(resumed)
            self._log, self._earlier_seconds = [Epoch(**entry) for entry in facts["log"]], facts["seconds"]
            to.say(f"resuming from step {self._run.step}")
        self._timer = ProgressTimer(to, interval, self._run.step)

    @property
    def tasks_seen(self) -> int:
        return sum(state.step for state in self._run.states) * self._config.tasks.batch_size

    def train(self) -> TrainingResult:
        run, timer, first = self._run, self._timer, self._run.step
        last = min(self._config.steps, self._limits.max_steps or self._config.steps)
        while run.settled_step < last and (run.step == first or self._time_left() > 0):
            if run.advance(min(timer.next_checkpoint(run.settled_step) or last, last), self._merges):
                self._log.append(self._measured())
            timer.report(
                run.step,
                last,
                self._limits.time_budget and self._time_left(),
                self._config.tasks.batch_size * len(run.states),
                epoch=self._epoch(),
                loss=self._finite(sum(run.sums, Sums()).mean_loss),
                validation_loss=self._log[-1].validation_loss if self._log else None,
            )
            if timer.checkpoint_is_due(run.step, settled=run.settled):
                self._checkpoint()
        if run.step > timer.saved_step:
            self._checkpoint()
        log = [*(entry for entry in self._log if entry.step < run.step), self._measured()]
        reason = "steps" if run.step >= self._config.steps else "max_steps" if run.step >= last else "time_budget"
        return TrainingResult(weights=run.merged(), log=log, kept=log[-1], stop_reason=reason)

    def _measured(self) -> Epoch:
        run = self._run
        if self._log and self._log[-1].step == run.step:
            return self._log[-1]
        return Epoch(
            epoch=self._epoch(),
            step=run.step,
            loss=self._finite(sum(run.sums, Sums()).mean_loss),
            validation_loss=self._finite(run.measure(self._held_out, run.merged())["loss"]),
            metrics={},
            seconds=self._earlier_seconds + time.monotonic() - self._started,
        )

    def _checkpoint(self) -> None:
        began = time.monotonic()
        self._observer.report("checkpointing")
        now = self._measured()
        facts = {"prints": self._fingerprints, "log": [asdict(entry) for entry in self._log], "seconds": now.seconds}
        facts |= {"training_rows": self.tasks_seen, "validation_rows": None}
        version = kinds.unconverted(self._config.tasks.design, self._config.stated, self._run.merged())
        parts = {**version.parts, **checkpoints.state_parts(self._run, self._monitor, facts)}
        self._observer.save(Checkpoint(**asdict(now), score=now.validation_loss, parts=parts, kind=version.kind.name))
        self._timer.saved(now.step, time.monotonic() - began)

    def _epoch(self) -> int:
        return -(-self._run.step // self._config.tasks.steps)

    def _time_left(self) -> float:
        return (self._limits.time_budget or math.inf) - (time.monotonic() - self._started)

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise numeric_value_out_of_range(
                f"pretraining diverged by step {self._run.step}",
                detail="The loss is no longer finite, so no version was stored.",
                hint='Lower "learning_rate".',
            )
        return loss


def _spec(config: PretrainingConfig) -> TrainingSpec:
    design = config.tasks.design
    architecture = design.architecture("training")
    optimizer = Optimizer("AdamW", {"learning_rate": config.learning_rate, "beta_2": 0.98, "weight_decay": 0.01})
    return TrainingSpec(
        architecture=architecture,
        compile=CompileParams(optimizer=optimizer, losses=(LOSS,)),
        controls=TrainingControls(
            precision=design.precision,
            accumulate_steps=config.accumulate_steps,
            clip_norm=1.0,
            schedule=RateSchedule(kind="cosine", warmup_steps=config.warmup_steps, steps=config.steps, factor=0.0),
        ),
        xla=pays_to_compile(architecture, config.steps),
    )
