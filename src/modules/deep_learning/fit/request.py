"""What a fit is asked to do, and how it talks to whoever asked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ...data import Field
from ...evaluation.splitting.choice import SplitCandidates
from ...features.encoders.base import Feature
from ...features.split import SplitBy
from ...features.targets.base import Target
from ...features.targets.summary import TargetColumn
from ...model import Version
from ...pretrained.columns import EncoderChoice
from ...related import Related
from ..architecture import Architecture
from ..parameters import CompileParams, FitParams
from ..stored.kind import TRAINED
from ..training.batches import Augmentation
from ..training.engine import TrainingControls

Say = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class StopRules:
    """When to stop, besides the epochs. `max_steps` counts from the first step of the run, resumed or not."""

    max_steps: int | None = None
    time_budget: float | None = None
    patience: int | None = None
    monitor: str | None = None
    stop_threshold: float | None = None
    epochs_between_evals: int = 1
    # Stops a run that is planned for more epochs, so that it can be resumed as if it had never stopped.
    pause_epoch: int | None = None


@dataclass(frozen=True)
class CheckpointInterval:
    """When to take checkpoints. With neither, one is taken every minute, or less often if they are slow to write.

    `temporary` checkpoints only let an interrupted run go on, so none is taken at its end.
    """

    steps: int | None = None
    seconds: float | None = None
    temporary: bool = False


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A run at one step. `score` is lowest for the best. `parts` are a version's, and what the run needs to go on."""

    step: int
    epoch: int
    seconds: float
    loss: float | None
    validation_loss: float | None
    metrics: dict[str, float]
    score: float | None
    parts: Mapping[str, bytes] = field(repr=False)
    kind: str = TRAINED.name


@dataclass(frozen=True)
class Champion:
    """The deployed version, which the new one is measured against. Unless that is `required`, it is where it can be.

    `key` are the columns that chose its validation rows, if the source still has them.
    """

    version: Version
    key: tuple[Field, ...]
    required: bool


@dataclass(frozen=True, kw_only=True)
class FitRequest:
    """What the user has asked of a fit, with its columns and versions found.

    `network` is Keras's, or layer widths, or None for the default.
    `parent` gives the encoding and the weights to start from, `resumed` is where to go on, and `live` is the deployed
    version's target, whose task and positive class hold unless the request has its own. `columns` are all the source's.
    """

    features: tuple[Feature, ...]
    target: TargetColumn
    key: tuple[Field, ...]
    weight: Field | None
    task: str | None
    network: Architecture | tuple[int, ...] | None
    compile: CompileParams
    fit: FitParams
    controls: TrainingControls
    limits: StopRules
    steps_per_execution: int | None
    validation_fraction: float
    positive_class: str | None
    threshold: float | None
    seed: int
    split_by: SplitBy | None = None
    # With these, the fit chooses its own split.
    split_candidates: SplitCandidates | None = None
    keep_outliers: bool = False
    image_size: tuple[int, int] | None = None
    augment: Augmentation | None = None
    interval: CheckpointInterval | None = None
    parent: Version | None = None
    resumed: Version | None = None
    live: Target | None = None
    champion: Champion | None = None
    columns: tuple[str, ...] = ()
    related: Related | None = None
    encoders: Mapping[str, EncoderChoice] = field(default_factory=dict)


class Observer(Protocol):
    """Receives a run's notices, progress and checkpoints."""

    def say(self, message: str) -> None: ...

    def report(self, phase: str, **figures: float | None) -> None:
        """Shows what the fit is doing now."""

    def save(self, checkpoint: Checkpoint) -> None: ...
