"""`madlib_keras_fit_multiple_model`'s run: many models on the same buffers, of which only a few are in memory."""

import math
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ...data.spool import ScratchFile
from ...model.serialization import Weights
from ..parameters import FitParams
from ..training.engine import Engine, TrainingSpec, TrainingState
from ..training.hopping import HoppingModel, hop, teams
from ..training.tensorboard import EventLog
from .configurations import Configuration
from .iterations import IterationPlan, IterationRun, Measurement, Tables, report


@dataclass(eq=False, kw_only=True)
class CandidateModel:
    """One model. `start` and `parked` are places in the contest's file: of weights to begin with, and of its state."""

    key: int
    configuration: Configuration
    spec: TrainingSpec
    fit: FitParams
    tables: Tables
    start: range | None = None
    parked: range | None = None
    history: list[Measurement] = field(default_factory=list)

    @property
    def loss(self) -> float:
        """Ranks the entries. One that has diverged comes last."""
        latest = self.history[-1]
        loss = (latest.validation or latest.training)["loss"]
        return loss if math.isfinite(loss) else math.inf


class MultiModelRun:
    def __init__(self, engine: Engine, file: ScratchFile, seed: int, say: Callable[[str], None]) -> None:
        self._engine, self._file, self._seed, self._say = engine, file, seed, say
        self._started = time.monotonic()

    def park(self, weights: Weights, optimizer: Weights | None = None) -> range:
        """Returns a `start` for an entry."""
        return self._park(TrainingState(weights=weights, optimizer=optimizer))

    def state(self, entry: CandidateModel) -> TrainingState:
        if entry.parked:
            return self._fetch(entry.parked)
        state = self._engine.keras.initialise(entry.spec.architecture, (self._seed + entry.key) % 2**30)
        if entry.start:
            start = self._fetch(entry.start)
            return replace(state, weights=start.weights, optimizer=start.optimizer)
        return state

    def train(self, entries: Sequence[CandidateModel], iterations: int, frequency: int, before: int = 0) -> None:
        """Trains each entry on from where it is. The iterations are numbered on from `before`."""
        segments = ring(entries[0].tables)
        for team in teams(entries, len(segments)):
            self._train(team, segments, iterations, frequency, before)

    def _train(
        self, team: Sequence[CandidateModel], ring: Sequence[int], iterations: int, frequency: int, before: int
    ) -> None:
        members = {}
        for entry in team:
            plan = IterationPlan(fit=entry.fit, iterations=iterations, frequency=frequency)
            course = IterationRun(self._engine, entry.spec, entry.tables, plan, self._started)
            traveller = HoppingModel(spec=course.spec, state=self.state(entry), batches=course.batches, passes=before)
            members[traveller] = entry, course
        began = dict.fromkeys(members, time.monotonic())

        def goes_on(traveller: HoppingModel) -> bool:
            (entry, course), number, weights = members[traveller], traveller.passes, traveller.state.weights
            latest = course.conclude(weights)
            if latest:
                events = EventLog(self._engine, entry.fit.tensorboard)
                events.write_folder(entry.key, number, latest.training, latest.validation or {}, weights)
            self._say(f"mst_key {entry.key}: {report(number, time.monotonic() - began[traveller], latest)}")
            began[traveller] = time.monotonic()
            return not course.ended

        hop(self._engine, list(members), ring, goes_on)
        for traveller, (entry, course) in members.items():
            best, history = course.outcome()
            state = traveller.state if best is None else replace(traveller.state, weights=best, optimizer=None)
            entry.parked = self._park(state)
            entry.history += [replace(own, iteration=before + own.iteration) for own in history]

    def _park(self, state: TrainingState) -> range:
        start = self._file.size
        self._file.append(pickle.dumps(state, pickle.HIGHEST_PROTOCOL))
        return range(start, self._file.size)

    def _fetch(self, place: range) -> TrainingState:
        state: TrainingState = pickle.loads(self._file.read(place.start, len(place)))
        return state


def ring(tables: Tables) -> list[int]:
    """Returns the segments that have training rows."""
    return [segment for segment, buffers in enumerate(tables[0]) if buffers.spool.rows]
