"""Trains many models at once with no averaging: each visits the segments in turn, and takes its whole state along."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from .batches import BatchSource
from .engine import Engine, SegmentWork, TrainingSpec, TrainingState

Item = TypeVar("Item")


@dataclass(eq=False, kw_only=True)
class HoppingModel:
    """A model that visits the segments in turn.

    `batches` has an entry for each segment. A pass is an epoch on each, and `passes` counts those finished.
    """

    spec: TrainingSpec
    state: TrainingState
    batches: Sequence[BatchSource]
    passes: int = 0


def teams(models: Sequence[Item], segments: int) -> list[Sequence[Item]]:
    """Divides models into the smallest teams that keep that many segments busy.

    Only one team's states are in memory at a time, and only its loops need stay traced in the workers.
    """
    starts = range(0, max(len(models) - segments, 0) + 1, segments)
    return [models[start:stop] for start, stop in itertools.pairwise([*starts, len(models)]) if start < stop]


def hop(
    engine: Engine, team: Sequence[HoppingModel], ring: Sequence[int], goes_on: Callable[[HoppingModel], bool]
) -> None:
    """Sends the team round a `ring` of segments. After each of a model's passes, `goes_on` tells whether to repeat.

    Every pass of model `k` starts on `ring[k]`, counting round. A segment takes whichever has waited longest, so
    that it need not wait for a slower one, and the timing decides only when a model trains, never on what.
    """
    queues: list[deque[_Visit]] = [deque() for _ in team[0].batches]
    for place, model in enumerate(team):
        first = place % len(ring)
        queues[ring[first]].append(_Visit(model, [*ring[first:], *ring[:first]]))
    idle = [(team[0].spec, TrainingState(weights=()), batches, 0) for batches in team[0].batches]
    while any(queues):
        visits = [queue[0] if queue else None for queue in queues]
        results = engine.advance([visit.work if visit else idle[i] for i, visit in enumerate(visits)])
        for queue, visit, (state, _) in zip(queues, visits, results, strict=True):
            if visit and visit.take(state):
                queue.popleft()
                if not visit.move_on() or goes_on(visit.model):
                    queues[visit.segment].append(visit)


class _Visit:
    """Where a model is on its route. Each segment has its own seed and count of steps, as in a `TrainingRun`."""

    def __init__(self, model: HoppingModel, route: Sequence[int]) -> None:
        self.model, self._route, self._leg = model, route, 0
        self._arrive()

    @property
    def work(self) -> SegmentWork:
        state = replace(self.model.state, seed=self.model.state.seed + self.segment, step=self._step)
        return self.model.spec, state, self.model.batches[self.segment], self._stop

    def take(self, state: TrainingState) -> bool:
        """Keeps what the segment has trained, and tells whether that ends the epoch there."""
        self._step, self.model.state = state.step, replace(state, seed=self.model.state.seed)
        return self._step >= self._stop

    def move_on(self) -> bool:
        """Goes to the next segment, and tells whether that ended a pass."""
        self._leg = (self._leg + 1) % len(self._route)
        self.model.passes += not self._leg
        self._arrive()
        return not self._leg

    def _arrive(self) -> None:
        self.segment = self._route[self._leg]
        steps = self.model.batches[self.segment].steps
        self._step, self._stop = self.model.passes * steps, (self.model.passes + 1) * steps
