"""The training run: rounds of steps on every segment, the merge of their weights, and its log for TensorBoard."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...model import Weights
from ..architecture import Architecture
from ..parameters import TensorBoard
from .batches import BatchSource
from .engine import Engine, Merging, Sums, TrainingSpec, TrainingState

# Compiling takes about as long as this many steps save, or a third as many of the default ensemble in larger batches.
_STEPS_THAT_REPAY_XLA, _SMALL_BATCH = 3000, 32


def pays_to_compile(architecture: Architecture, steps: int, batch_size: int = 0) -> bool:
    """Decides on XLA by rule, because a choice by timing would make results vary. Its CPU convolutions are slow."""
    worth = 3 if architecture.folds and batch_size > _SMALL_BATCH else 1
    return steps * worth >= _STEPS_THAT_REPAY_XLA and not architecture.convolutional


def merge(weights: Sequence[Weights], rows: Sequence[int]) -> Weights:
    """Returns the mean of the segments' weights, each counted by its rows."""
    trained = [(arrays, count) for arrays, count in zip(weights, rows, strict=True) if count]
    if len(trained) < 2:
        return trained[0][0] if trained else weights[0]
    total = sum(rows)
    return [
        np.asarray(sum(arrays[i].astype(np.float64) * (count / total) for arrays, count in trained), first.dtype)
        for i, first in enumerate(weights[0])
    ]


class TrainingRun:
    """Owns the state of every segment. Optimizer and random state stay with their segment; weights are shared.

    Steps are counted on the segment that has the most in an epoch, and the others keep pace in proportion.
    """

    def __init__(
        self, engine: Engine, spec: TrainingSpec, start: TrainingState, batches: Sequence[BatchSource]
    ) -> None:
        self._engine, self._spec, self._batches = engine, spec, batches
        self._lead = max(range(len(batches)), key=lambda i: batches[i].steps)
        self._merge = engine.merge if isinstance(engine, Merging) else merge
        self._restored = False
        self.states = [
            replace(start, seed=start.seed + i, random=[state + i for state in start.random])
            for i in range(len(batches))
        ]
        # The finished epochs, and the merges so far in the next one.
        self.epochs = self.part = 0
        # For each segment, the sums of the latest epoch and the rows trained since the last merge.
        self.sums, self.unmerged = [Sums()] * len(batches), [0] * len(batches)
        # The last step that all segments are known to have reached.
        self.settled_step = 0

    @property
    def weights(self) -> Weights:
        """Are the shared ones after an epoch; see `merged` for any other time."""
        return self.states[0].weights

    @property
    def step(self) -> int:
        return self.states[self._lead].step

    @property
    def settled(self) -> bool:
        return self.step == self.settled_step

    def restore(
        self, states: list[TrainingState], sums: list[Sums], unmerged: list[int], position: Sequence[int]
    ) -> None:
        self.states, self.sums, self.unmerged, self._restored = states, sums, unmerged, any(unmerged)
        self.epochs, self.part, self.settled_step = position

    def scale_learning_rate(self, factor: float) -> None:
        self.states = [replace(state, rate=state.rate * factor) for state in self.states]

    def merged(self) -> Weights:
        """Returns the mean of the segments' weights as they are now, and leaves them as they are."""
        # An engine that merges on the segments does not have restored weights there.
        return (merge if self._restored else self._merge)([state.weights for state in self.states], self.unmerged)

    def advance(self, limit: int | None = None, merges: int = 1) -> bool:
        """Trains for a few seconds at most, and not past step `limit`. Tells whether that ended an epoch."""
        sizes, lead = [source.steps for source in self._batches], self._lead
        if not self.part and not any(self.unmerged):
            self.sums = [Sums()] * len(sizes)
        ends = [size * self.epochs + size * (self.part + 1) // merges for size in sizes]
        stops = ends
        if limit is not None and limit < ends[lead]:
            stops = [min(end, size * limit // sizes[lead]) for end, size in zip(ends, sizes, strict=True)]
        work = [(self._spec, *own) for own in zip(self.states, self._batches, stops, strict=True)]
        for i, (state, sums) in enumerate(self._engine.advance(work)):
            self.states[i] = state
            self.unmerged[i] += sums.rows
            self.sums[i] += sums
        if any(state.step < stop for state, stop in zip(self.states, stops, strict=True)):
            return False
        self.settled_step = stops[lead]
        if stops is not ends:
            return False
        merged = self.merged()
        self.states = [replace(state, weights=merged) for state in self.states]
        self.unmerged, self._restored, self.part = [0] * len(sizes), False, (self.part + 1) % merges
        self.epochs += not self.part
        return not self.part

    def epoch(self) -> None:
        """Trains for a whole epoch, with one merge at its end."""
        while not self.advance():
            pass

    def measure(self, batches: Sequence[BatchSource], weights: Weights | None = None) -> dict[str, float]:
        return measure(self._engine, self._spec, self.weights if weights is None else weights, batches)


def measure(engine: Engine, spec: TrainingSpec, weights: Weights, batches: Sequence[BatchSource]) -> dict[str, float]:
    """Returns the loss, then each compiled metric, over all the rows and in inference mode."""
    sums = sum(engine.evaluate(spec, weights, batches), Sums())
    compiled = {"loss": sums.mean_loss}
    if sums.metrics:
        compiled |= engine.keras.metrics(spec, replace(sums, tally=None))
    tallied = sums.tally.metrics() if sums.tally else {}
    return compiled | {name: value for name, value in tallied.items() if name not in compiled}


class EventLog:
    """Decides what goes to TensorBoard after an epoch. A segment's folder is `log_dir` with its number appended."""

    def __init__(self, engine: Engine, wanted: TensorBoard | None) -> None:
        self._engine, self._wanted = engine, wanted

    def write(self, run: TrainingRun, epoch: int, training: dict[str, float], validation: dict[str, float]) -> None:
        for segment, sums in enumerate(run.sums):
            own = training | ({"loss": sums.mean_loss} if sums.rows else {})
            self.write_folder(segment, epoch, own, validation, run.weights)

    def write_folder(
        self, number: int, epoch: int, training: dict[str, float], validation: dict[str, float], weights: Weights
    ) -> None:
        if self._wanted is None:
            return
        folder, every = f"{self._wanted.log_dir}{number}", self._wanted.histogram_freq
        histograms = weights if every and epoch % every == 0 else ()
        self._engine.keras.write_events(f"{folder}/train", epoch, training, histograms)
        if validation:
            self._engine.keras.write_events(f"{folder}/validation", epoch, validation, ())
