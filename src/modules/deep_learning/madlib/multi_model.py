"""`madlib_keras_fit_multiple_model`'s run: many models on the same buffers, of which only a few are in memory."""

import math
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ...data.spool import ScratchFile
from ...model import Weights
from ..parameters import FitParams
from ..training.engine import Engine, TrainingSpec, TrainingState
from ..training.hopping import HoppingModel, hop, teams
from ..training.run import EventLog
from .configurations import Configuration
from .iterations import IterationPlan, IterationRun, Measurement, Tables, report


@dataclass(eq=False, kw_only=True)
class CandidateModel:
    """One of the models. Its initial weights (`start`) and latest state (`saved`) are byte ranges of a scratch file."""

    key: int
    configuration: Configuration
    spec: TrainingSpec
    fit: FitParams
    tables: Tables
    start: range | None = None
    saved: range | None = None
    history: list[Measurement] = field(default_factory=list)

    @property
    def loss(self) -> float:
        """The loss that ranks the models. One that has diverged comes last."""
        latest = self.history[-1]
        loss = (latest.validation or latest.training)["loss"]
        return loss if math.isfinite(loss) else math.inf


class MultiModelRun:
    """Trains models a group at a time by model hopping, and keeps the others' states in a scratch file."""

    def __init__(self, engine: Engine, file: ScratchFile, seed: int, say: Callable[[str], None]) -> None:
        self._engine, self._file, self._seed, self._say = engine, file, seed, say
        self._started = time.monotonic()

    def save_start(self, weights: Weights, optimizer: Weights | None = None) -> range:
        """Writes initial weights to the scratch file, and returns them as a model's `start`."""
        return self._spill(TrainingState(weights=weights, optimizer=optimizer))

    def state(self, model: CandidateModel) -> TrainingState:
        if model.saved:
            return self._load(model.saved)
        state = self._engine.keras.initialise(model.spec.architecture, (self._seed + model.key) % 2**30)
        if model.start:
            start = self._load(model.start)
            return replace(state, weights=start.weights, optimizer=start.optimizer)
        return state

    def train(self, models: Sequence[CandidateModel], iterations: int, frequency: int, offset: int = 0) -> None:
        """Trains each model on from where it is. The iterations are numbered on from `offset`."""
        segments = training_segments(models[0].tables)
        for group in teams(models, len(segments)):
            self._train(group, segments, iterations, frequency, offset)

    def _train(
        self, group: Sequence[CandidateModel], ring: Sequence[int], iterations: int, frequency: int, offset: int
    ) -> None:
        runs = {}
        for model in group:
            plan = IterationPlan(fit=model.fit, iterations=iterations, frequency=frequency)
            run = IterationRun(self._engine, model.spec, model.tables, plan, self._started)
            hopping = HoppingModel(spec=run.spec, state=self.state(model), batches=run.batches, passes=offset)
            runs[hopping] = model, run
        began = dict.fromkeys(runs, time.monotonic())

        def after_pass(hopping: HoppingModel) -> bool:
            (model, run), number, weights = runs[hopping], hopping.passes, hopping.state.weights
            if latest := run.end_iteration(weights):
                events = EventLog(self._engine, model.fit.tensorboard)
                events.write_folder(model.key, number, latest.training, latest.validation or {}, weights)
            self._say(f"mst_key {model.key}: {report(number, time.monotonic() - began[hopping], latest)}")
            began[hopping] = time.monotonic()
            return not run.ended

        hop(self._engine, list(runs), ring, after_pass)
        for hopping, (model, run) in runs.items():
            best, history = run.result()
            state = hopping.state if best is None else replace(hopping.state, weights=best, optimizer=None)
            model.saved = self._spill(state)
            model.history += [replace(own, iteration=offset + own.iteration) for own in history]

    def _spill(self, state: TrainingState) -> range:
        start = self._file.size
        self._file.append(pickle.dumps(state, pickle.HIGHEST_PROTOCOL))
        return range(start, self._file.size)

    def _load(self, extent: range) -> TrainingState:
        state: TrainingState = pickle.loads(self._file.read(extent.start, len(extent)))
        return state


def training_segments(tables: Tables) -> list[int]:
    """Returns the segments that have training rows."""
    return [segment for segment, buffers in enumerate(tables[0]) if buffers.spool.rows]
