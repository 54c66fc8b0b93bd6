"""Decides which configurations train and for how long, and keeps the weights of only those that still matter."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ....errors import shorten
from ...tuning import Search, hyperband
from ...tuning.records import TrialRecord
from .slots import WorkerSlot, in_order
from .trials import TrialRunner, TrialState

_ETA = 3
# The first round of the longest bracket is no shorter than a 27th of its last.
_MOST_UNITS = 27
# Without feedback, a lane may take this many more trials while it waits for a slow one.
_AHEAD = 4


def _brackets(epochs: int) -> list[list[tuple[int, int]]]:
    """Returns, for each round of each bracket, how many configurations it has and the epoch to which they train."""
    units = min(epochs, _MOST_UNITS)
    return [
        [(rung.configurations, round(rung.resource * epochs / units)) for rung in rungs]
        for _, rungs in itertools.groupby(hyperband.schedule(units, _ETA), lambda rung: rung.bracket)
    ]


ONE_PASS = sum(rounds[0][0] for rounds in _brackets(_MOST_UNITS))


class Tuner:
    """`sign` makes a loss of a value. `report` is told how many trials have begun."""

    def __init__(
        self,
        slots: Sequence[WorkerSlot],
        trainer: TrialRunner,
        search: Search,
        sign: int,
        say: Callable[[str], None],
        report: Callable[[int], None],
    ) -> None:
        self._slots, self._trainer, self._search, self._sign = slots, trainer, search, sign
        self._say, self._report = say, report
        self._records: list[TrialRecord] = []
        self.best: TrialState | None = None

    @property
    def records(self) -> list[TrialRecord]:
        """Those for which no time was left are all at the end, and are left out."""
        return [record for record in self._records if record.state != "running"]

    def run(self, trials: int, *, baseline: bool) -> None:
        """Trains each configuration to its end. The baseline is the one that changes nothing."""
        first = [self._begin(TrialRecord(config={}, origin="baseline"))] if baseline else []
        self._round(itertools.chain(first, self._proposals(trials)))

    def run_hyperband(self, trials: int, epochs: int) -> None:
        """Goes through the brackets, again if need be, until that many configurations have been drawn."""
        for rounds in itertools.cycle(_brackets(epochs)):
            count, before = min(rounds[0][0], trials), len(self._records)
            attempts: Iterable[TrialState] = self._proposals(count)
            for _, stop in rounds:
                count = max(count // _ETA, 1)
                attempts = self._round(attempts, epochs, stop if stop < epochs else None, count)
            trials -= (drawn := len(self._records) - before)
            if not drawn:
                return

    def _proposals(self, count: int) -> Iterator[TrialState]:
        for _ in range(count):
            if self._records and self._over():
                return
            if not (configs := self._search.ask([record.trial(self._sign) for record in self._records])):
                return
            yield self._begin(TrialRecord(config=configs[0]))

    def _begin(self, record: TrialRecord) -> TrialState:
        self._records.append(record)
        return TrialState(len(self._records) - 1, record)

    def _round(
        self, attempts: Iterable[TrialState], epochs: int | None = None, pause: int | None = None, keep: int = 0
    ) -> list[TrialState]:
        """Trains the attempts. If they are to pause at an epoch, returns the `keep` best of them."""
        jobs = (partial(self._trainer.train, attempt, epochs, pause) for attempt in attempts)
        ahead = len(self._slots) * (1 if self._search.strategy == "tpe" else _AHEAD)
        leaders: list[TrialState] = []
        for attempt in in_order(self._slots, jobs, ahead):
            self._observe(attempt)
            if pause and attempt.paused:
                leaders = sorted([*leaders, attempt], key=self._loss)[:keep]
        return [] if self._over() else leaders

    def _observe(self, attempt: TrialState) -> None:
        record = self._records[attempt.place] = attempt.record
        shown = f"trial {attempt.place + 1}, {shorten(json.dumps(record.config), 200)}"
        if record.error:
            self._say(f"{shown}, failed: {record.error}")
        elif attempt.trained and self.best and attempt.place == self.best.place:
            self.best = attempt
        elif attempt.trained and self._loss(attempt) < self._loss(self.best):
            self.best = attempt
            self._say(f"{shown}, is the best so far: {self._trainer.metric} {record.value:.6g}")
        self._report(attempt.place + 1)

    def _over(self) -> bool:
        threshold = self._trainer.request.limits.stop_threshold
        return self._trainer.late or (threshold is not None and self._loss(self.best) <= self._sign * threshold)

    def _loss(self, attempt: TrialState | None) -> float:
        return math.inf if attempt is None or attempt.record.value is None else self._sign * attempt.record.value
