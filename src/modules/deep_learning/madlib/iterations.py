"""`madlib_keras_fit`'s run: an iteration visits every buffer, then the segments' weights are merged."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ....errors import UserError
from ...model import Weights
from ..parameters import CompileParams, FitParams
from ..training.batches import SpoolBatches
from ..training.engine import Engine, TrainingSpec, TrainingState
from ..training.run import EventLog, TrainingRun, measure, pays_to_compile
from ..training.stopping import Monitor, monitored
from .buffers import Buffers

_KERAS_BATCH_SIZE = 32
# Each segment's training buffers, and its validation buffers if there are any.
Tables = tuple[Sequence[Buffers], Sequence[Buffers] | None]


@dataclass(frozen=True, kw_only=True)
class IterationPlan:
    """How long a model trains, with `frequency` iterations between two measurements."""

    fit: FitParams
    iterations: int
    frequency: int


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """The loss and then each metric after one iteration, on the training and the validation rows."""

    iteration: int
    seconds: float
    training: dict[str, float]
    validation: dict[str, float] | None


@dataclass(frozen=True)
class TrainedModel:
    """The result of `madlib_keras_fit`, with each segment's optimizer state."""

    weights: Weights
    optimizers: list[Weights]
    history: list[Measurement]


def check_fit(fit: FitParams, compile: CompileParams, targets: Sequence[Sequence[int]], *, validated: bool) -> None:
    if rule := fit.early_stopping:
        monitored(rule.monitor, compile)
        if rule.monitor.lower().startswith("val_") and not (validated or fit.validation_split):
            raise UserError(
                f'EarlyStopping cannot monitor "{rule.monitor}" without validation rows',
                hint="Give a validation table or a validation_split, or use monitor='loss'.",
            )
    _class_weights(fit, targets)


class IterationRun:
    """One model's iterations, however it trains: its `batches`, when it is measured, and when it stops."""

    def __init__(self, engine: Engine, spec: TrainingSpec, tables: Tables, plan: IterationPlan, started: float) -> None:
        """A measurement's seconds are counted from `started`, on the monotonic clock."""
        fit, (training, validation) = plan.fit, tables
        if fit.validation_split:
            training, held_out = zip(*(buffers.split(fit.validation_split) for buffers in training), strict=True)
            validation = validation or held_out
        self.batches = [_batches(buffers, fit) for buffers in training]
        steps = max(source.steps for source in self.batches)
        if not steps:
            raise UserError("validation_split leaves no rows to train on", hint="Lower it, or pack larger buffers.")
        self.spec = replace(spec, xla=pays_to_compile(spec.architecture, steps * plan.iterations))
        self._engine, self._plan, self._started = engine, plan, started
        self._training, self._validation = training, validation
        self._monitor = fit.early_stopping and Monitor(fit.early_stopping, spec.compile)
        self._iteration = 0
        self._history: list[Measurement] = []

    @property
    def ended(self) -> bool:
        return self._iteration == self._plan.iterations or bool(self._monitor and self._monitor.exhausted)

    def end_iteration(self, weights: Weights) -> Measurement | None:
        """Ends an iteration that left those weights, and measures them if that is due."""
        self._iteration += 1
        if self._iteration % self._plan.frequency and not self.ended and not self._monitor:
            return None
        training = self._measure(weights, self._training)
        validation = self._measure(weights, self._validation) if self._validation else None
        seconds = time.monotonic() - self._started
        latest = Measurement(iteration=self._iteration, seconds=seconds, training=training, validation=validation)
        self._history.append(latest)
        if self._monitor:
            on_validation = self._monitor.rule.monitor.lower().startswith("val_")
            self._monitor.observe(self._iteration, (on_validation and validation) or training, weights)
        return latest

    def result(self) -> tuple[Weights | None, list[Measurement]]:
        """Returns an earlier iteration's weights, if EarlyStopping restores them, and the history to keep."""
        best, last, frequency, monitor = None, self._iteration, self._plan.frequency, self._monitor
        if monitor and monitor.rule.restore_best_weights and 0 < monitor.marks.best_epoch < last:
            best, last = monitor.best_weights, monitor.marks.best_epoch
        history = [m for m in self._history if m.iteration <= last]
        return best, [m for m in history if m.iteration == last or m.iteration % frequency == 0]

    def _measure(self, weights: Weights, table: Sequence[Buffers]) -> dict[str, float]:
        return measure(self._engine, self.spec, weights, [buffers.in_order() for buffers in table])


def train(
    engine: Engine,
    spec: TrainingSpec,
    start: TrainingState,
    optimizers: Sequence[Weights] | None,
    tables: Tables,
    plan: IterationPlan,
    say: Callable[[str], None],
) -> TrainedModel:
    """`optimizers` has each segment's earlier state."""
    iterations = IterationRun(engine, spec, tables, plan, time.monotonic())
    run = TrainingRun(engine, iterations.spec, start, iterations.batches)
    events = EventLog(engine, plan.fit.tensorboard)
    if optimizers:
        run.states = [replace(state, optimizer=own or None) for state, own in zip(run.states, optimizers, strict=True)]
    while not iterations.ended:
        began = time.monotonic()
        run.epoch()
        latest = iterations.end_iteration(run.weights)
        events.write(run, run.epochs, latest.training if latest else {}, (latest and latest.validation) or {})
        say(report(run.epochs, time.monotonic() - began, latest))
    best, history = iterations.result()
    if best is not None:
        return TrainedModel(best, [], history)
    return TrainedModel(run.weights, [state.optimizer or [] for state in run.states], history)


def report(iteration: int, seconds: float, measurement: Measurement | None) -> str:
    sides = {"training": measurement.training, "validation": measurement.validation} if measurement else {}
    return f"iteration {iteration} took {seconds:.2f} s" + "".join(
        f"; {side} " + ", ".join(f"{name} {value:.6g}" for name, value in values.items())
        for side, values in sides.items()
        if values
    )


def _batches(buffers: Buffers, fit: FitParams) -> SpoolBatches:
    return SpoolBatches(
        spool=buffers.spool,
        blocks=buffers.blocks,
        batch_size=fit.batch_size or _KERAS_BATCH_SIZE,
        repeats=(fit.epochs or 1) - fit.initial_epoch,
        shuffle=fit.shuffle,
        steps_per_pass=fit.steps_per_epoch,
        class_weights=_class_weights(fit, buffers.spool.targets) if buffers.spool.rows else None,
    )


def _class_weights(fit: FitParams, targets: Sequence[Sequence[int]]) -> tuple[float, ...] | None:
    if fit.class_weight is None:
        return None
    if len(targets) != 1 or len(targets[0]) != 1:
        raise UserError("class_weight needs a model with one flat output", hint="Leave it out.")
    # A target of one value holds the number of its class.
    slots = range(targets[0][0] if targets[0][0] > 1 else 100_000)
    keys = {} if isinstance(fit.class_weight, str) else {str(key): weight for key, weight in fit.class_weight.items()}
    if not keys or not all(key.isdecimal() and int(key[:9]) in slots for key in keys):
        raise UserError(
            "class_weight must be a dictionary by class number",
            detail="Classes are numbered from 0, in the order of the class values in the packed table's summary.",
            hint="For example: class_weight={0: 1, 1: 5}.",
        )
    return tuple(keys.get(str(slot), 1.0) for slot in range(max(map(int, keys)) + 2))
