"""Tunes a network's style by gradient on validation rows. All its other weights stay as they are."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..data import Array
from ..data.spool import Chunk
from ..deep_learning.architecture.transformer import TransformerDesign
from ..deep_learning.parameters import CompileParams, Optimizer
from ..deep_learning.training.engine import Engine, TrainingControls, TrainingSpec, TrainingState
from ..deep_learning.training.run import TrainingRun
from ..model import Version, unpack_arrays
from .ensemble import Context, Member, members
from .inputs import task_targets
from .pretraining import LOSS

_STEPS = 60
_LEARNING_RATE = 0.04


@dataclass(frozen=True)
class _Validations:
    """Each step asks the next member about as many of the validation rows as its task has room for."""

    design: TransformerDesign
    members: list[Member]
    validation: Context
    batch_size = chunk_steps = 1
    steps = _STEPS

    def chunks(self, seed: int, start: int, stop: int) -> Iterator[Chunk]:
        size, values, labels = self.design.rows, self.validation.values, self.validation.labels
        for step in range(start, stop):
            member = self.members[step % len(self.members)]
            asked = np.random.default_rng([seed, step]).permutation(len(labels))[: size - len(member.known)]
            both = np.concatenate([member.known, member.labels(labels[asked])])
            targets = task_targets(self.design, both, len(member.known), size)
            yield Chunk((member.task(size, values[asked])[None],), (targets[None],), np.ones(1, np.float32))


def tuned_style(
    engine: Engine, network: Version, context: Context, validation: Context, classes: int, seed: int
) -> Array:
    design = TransformerDesign.of(network)
    compile = CompileParams(optimizer=Optimizer("Adam", {"learning_rate": _LEARNING_RATE}), losses=(LOSS,))
    controls = TrainingControls(precision=design.precision)
    spec = TrainingSpec(architecture=design.architecture("tuning"), compile=compile, controls=controls)
    start = TrainingState(weights=unpack_arrays(network.parts["weights"]), seed=seed)
    run = TrainingRun(engine, spec, start, [_Validations(design, members(design, context, classes), validation)])
    run.epoch()
    # Pretraining has shown the network no style beyond these.
    return run.weights[0].clip(-1, 1)
