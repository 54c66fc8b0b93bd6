"""Decides which configurations train and for how long, and keeps the weights of only those that still matter."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ....errors import shorten
from ...tuning import Search, TrialRecord, hyperband
from ..fit.request import Observer
from ..training.stopping import higher_is_better
from .slots import WorkerSlot, in_order
from .trials import TrialRunner, TrialState

_ETA = 3
# The first round of the longest bracket is no shorter than a 27th of its last.
_MAX_RESOURCE = 27
# Without feedback, a slot may take this many more trials while it waits for a slow one.
_AHEAD = 4
# The configurations that all the brackets start with.
ONE_PASS = sum(rung.configurations for rung in hyperband.schedule(_MAX_RESOURCE, _ETA) if not rung.index)


class Tuner:
    """Runs the trials of one search. A value times `sign` is a loss. `planned` is how many trials there may be."""

    def __init__(
        self, slots: Sequence[WorkerSlot], runner: TrialRunner, search: Search, observer: Observer, planned: int
    ) -> None:
        self._slots, self._runner, self._search = slots, runner, search
        self._observer, self._planned = observer, planned
        self.sign = -1 if higher_is_better(runner.metric) else 1
        self._records: list[TrialRecord] = []
        self.best: TrialState | None = None

    @property
    def records(self) -> list[TrialRecord]:
        """The trials that ran. Any for which no time was left are at the end, and are left out."""
        return [record for record in self._records if record.state != "running"]

    def run(self, trials: int, *, baseline: bool) -> None:
        """Trains each configuration to its end. The baseline is the one that changes nothing."""
        first = [self._begin(TrialRecord(config={}, origin="baseline"))] if baseline else []
        for _ in self._train(itertools.chain(first, self._proposals(trials))):
            pass

    def run_hyperband(self, trials: int, epochs: int) -> None:
        """Goes through the brackets, again if need be, until that many configurations have been drawn."""
        units = min(epochs, _MAX_RESOURCE)
        for rungs in itertools.cycle(hyperband.by_bracket(hyperband.schedule(units, _ETA))):
            count, before = min(rungs[0].configurations, trials), len(self._records)
            # With too few trials left for a whole bracket, every rung shrinks in proportion.
            shrunk = [replace(rung, configurations=max(count // _ETA**rung.index, 1)) for rung in rungs]
            bracket = hyperband.Bracket(shrunk, self._proposals(count))
            for rung in shrunk:
                stop = round(rung.resource * epochs / units)
                trained = self._train(bracket.candidates, epochs, stop if stop < epochs else None)
                bracket.promote((trial for trial in trained if trial.paused), self._loss)
                if self._should_stop():
                    break
            trials -= (drawn := len(self._records) - before)
            if not drawn:
                return

    def _proposals(self, count: int) -> Iterator[TrialState]:
        for _ in range(count):
            if self._records and self._should_stop():
                return
            if not (configs := self._search.ask([record.trial(self.sign) for record in self._records])):
                return
            yield self._begin(TrialRecord(config=configs[0]))

    def _begin(self, record: TrialRecord) -> TrialState:
        self._records.append(record)
        return TrialState(len(self._records) - 1, record)

    def _train(
        self, trials: Iterable[TrialState], epochs: int | None = None, pause: int | None = None
    ) -> Iterator[TrialState]:
        """Yields each trial once it has trained to its end, or to the epoch `pause`."""
        jobs = (partial(self._runner.train, trial, epochs, pause) for trial in trials)
        ahead = len(self._slots) * (1 if self._search.strategy == "tpe" else _AHEAD)
        for trial in in_order(self._slots, jobs, ahead):
            self._observe(trial)
            yield trial

    def _observe(self, trial: TrialState) -> None:
        record = self._records[trial.place] = trial.record
        shown = f"trial {trial.place + 1}, {shorten(json.dumps(record.config), 200)}"
        if record.error:
            self._observer.say(f"{shown}, failed: {record.error}")
        elif trial.trained and self.best and trial.place == self.best.place:
            self.best = trial
        elif trial.trained and self._loss(trial) < self._loss(self.best):
            self.best = trial
            self._observer.say(f"{shown}, is the best so far: {self._runner.metric} {record.value:.6g}")
        self._observer.report("searching", step=trial.place + 1, max_steps=self._planned)

    def _should_stop(self) -> bool:
        threshold = self._runner.request.limits.stop_threshold
        return self._runner.late or (threshold is not None and self._loss(self.best) <= self.sign * threshold)

    def _loss(self, trial: TrialState | None) -> float:
        return math.inf if trial is None or trial.record.value is None else self.sign * trial.record.value
