"""What the modules ask of the machinery that holds the rows and runs Keras. The ports implement it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from ....errors import configuration_limit_exceeded, external_routine_exception, out_of_memory
from ...data import Array, Field
from ...data.sources import Job, Result, ShardedTable, Source
from ...model import Weights

# A connection that only scores needs none of these.
if TYPE_CHECKING:
    from ...features.targets.base import OutputSpec, Target
    from ..architecture import Architecture
    from ..architecture.blueprint import Blueprint
    from ..parameters import CompileParams
    from .batches import BatchSource

WORKER_FAILURES = (configuration_limit_exceeded, external_routine_exception, out_of_memory)


@dataclass(frozen=True, kw_only=True)
class RateSchedule:
    """After the warm-up, "cosine" falls to `factor` at step `steps`; the others fall by it every `steps`."""

    kind: str
    warmup_steps: int
    steps: int | None
    factor: float


@dataclass(frozen=True, kw_only=True)
class TrainingControls:
    """The options that change how a training step is taken.

    `frozen` holds the names of layers, or is the number of layers with weights, counted from the input. `penalty` is
    how much the default network's penalty on its weights counts beside the mean loss, and `row_share` how much one
    row of one member does. If it is `paced`, AdamW lets a pretrained layer take smaller steps than the others.
    A `fused` step uses TensorFlow's single kernels for batch normalisation and AdamW and, with no `precision`, the
    processor's bfloat16 if it has that. Any other step is then in float32.
    """

    precision: str | None = None
    accumulate_steps: int = 1
    clip_norm: float | None = None
    schedule: RateSchedule | None = None
    frozen: int | tuple[str, ...] = ()
    penalty: float = 0.0
    row_share: float = 0.0
    fused: bool = False
    paced: bool = False


@dataclass(frozen=True, kw_only=True)
class TrainingSpec:
    """All that defines a compiled training loop. Metrics see `target * scale + center`, in the user's units.

    With a `tallied` target, evaluation also gives the metrics of `metrics.py`.
    """

    architecture: Architecture
    compile: CompileParams
    controls: TrainingControls = TrainingControls()
    xla: bool = False
    center: float = 0.0
    scale: float = 1.0
    tallied: Target | None = None


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """All that changes while one segment trains. The caller owns it; a worker keeps nothing that affects a result."""

    weights: Weights
    optimizer: Sequence[Array] | None = None
    random: Sequence[Array] = ()
    seed: int = 0
    step: int = 0
    rate: float = 1.0


@dataclass(frozen=True)
class Sums:
    """Adds up over steps and segments. `metrics` holds the variables of Keras's metrics, which are sums too."""

    rows: int = 0
    loss: float = 0.0
    metrics: tuple[Array, ...] = ()
    tally: Any = None

    def __add__(self, other: Sums) -> Sums:
        if not self.rows or not other.rows:
            return self if self.rows else other
        metrics = tuple(a + b for a, b in zip(self.metrics, other.metrics, strict=True))
        return Sums(self.rows + other.rows, self.loss + other.loss, metrics, self.tally and self.tally + other.tally)

    @property
    def mean_loss(self) -> float:
        return self.loss / self.rows if self.rows else float("nan")


class Keras(Protocol):
    """The work that needs TensorFlow."""

    def design(self, blueprint: Blueprint) -> str: ...

    def outputs(self, architecture: Architecture) -> tuple[OutputSpec, ...]: ...

    def check(self, compile: CompileParams) -> None:
        """Refuses what Keras would refuse of these parameters whatever the network."""

    def initialise(
        self, architecture: Architecture, seed: int, pretrained: Mapping[str, Weights] | None = None
    ) -> TrainingState:
        """Draws random weights, except for the layers whose `pretrained` ones are given by name."""

    def unflatten(self, architecture: Architecture, flat: bytes) -> Weights:
        """Reads MADlib's `model_weights`."""

    def flatten(self, architecture: Architecture, weights: Weights) -> bytes: ...

    def write_events(self, folder: str, epoch: int, scalars: dict[str, float], weights: Weights) -> None: ...

    def advance(
        self, spec: TrainingSpec, state: TrainingState, batches: BatchSource, stop: int
    ) -> tuple[TrainingState, Sums]:
        """Trains towards step `stop`. It may return early, to let the caller report, which changes no result."""

    def evaluate(self, spec: TrainingSpec, weights: Weights, batches: BatchSource) -> Sums: ...

    def metrics(self, spec: TrainingSpec, sums: Sums) -> dict[str, float]: ...

    def export(self, architecture: Architecture, weights: Weights, samples: Sequence[Array]) -> bytes | None: ...

    def score(
        self, key: str, model: tuple[Architecture, Weights] | None, inputs: Sequence[Array]
    ) -> list[Array] | None:
        """Runs the model known as `key`. Returns None if it must be given the model first."""


# One segment's part of a round: the arguments of `Keras.advance`.
SegmentWork = tuple[TrainingSpec, TrainingState, "BatchSource", int]


class Engine(Protocol):
    """Runs one round over all segments. `work`, `batches` and the results have one entry per segment."""

    @property
    def keras(self) -> Keras:
        """Any one worker."""

    def open(self, source: Source, key: Sequence[Field] = ()) -> ShardedTable:
        """Reads the source, drawing the rows' random numbers from the `key` fields."""

    def divide(self, rows: int) -> int:
        """Settles the segments for that many training rows, and returns how many there are to each shard."""

    def scan(self, source: Source, job: Job[Result]) -> list[Result]:
        """Runs one job on the source without keeping its rows."""

    def advance(self, work: Sequence[SegmentWork]) -> list[tuple[TrainingState, Sums]]:
        """Each segment may train another model. One whose state has reached its stop rests."""

    def evaluate(self, spec: TrainingSpec, weights: Weights, batches: Sequence[BatchSource]) -> list[Sums]: ...


@runtime_checkable
class Merging(Protocol):
    """An engine that leaves the trained weights with their segments, and has `training.merge` applied there."""

    def merge(self, weights: Sequence[Weights], rows: Sequence[int]) -> Weights: ...
