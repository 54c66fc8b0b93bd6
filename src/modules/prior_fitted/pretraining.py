"""Trains a network on synthetic tasks, on the one training loop."""

import json
from dataclasses import replace

from ...errors import UserError, numeric_value_out_of_range
from ..deep_learning.fit.fixed_run import FixedRun, RunRequest
from ..deep_learning.parameters import CompileParams, Function, Optimizer
from ..deep_learning.training.engine import Engine, RateSchedule, TrainingControls, TrainingSpec
from ..deep_learning.training.run import TrainingRun, pays_to_compile
from ..model import Version, Weights
from . import kinds
from .config import PretrainingConfig

# Rows whose target is -1 are no queries. Over bars, this is the loss of a bar distribution but for a constant.
LOSS = Function.of("SparseCategoricalCrossentropy", from_logits=True, ignore_class=-1)
_VALIDATION_TASKS = 128


def fingerprint(config: PretrainingConfig) -> dict[str, str]:
    stated = {key: value for key, value in config.stated.items() if key != "time_budget"}
    return {f'"{key}" in config': json.dumps(value, sort_keys=True) for key, value in stated.items()}


class Pretraining(FixedRun):
    """An epoch is a twentieth of the steps. After each, the loss is measured on tasks that are never trained on."""

    def __init__(self, engine: Engine, config: PretrainingConfig, request: RunRequest) -> None:
        self._config, tasks, spec = config, config.tasks, _spec(config)
        self._held_out = [replace(tasks, steps=-(-min(_VALIDATION_TASKS, config.steps) // tasks.batch_size))]
        engine.divide(0)
        # Evaluation draws its tasks with the seed 0, and each segment adds its number to this one.
        start = replace(engine.keras.initialise(spec.architecture, config.seed), seed=(config.seed + 1) << 16)
        super().__init__(engine, spec, start, tasks, config.steps, replace(request, fingerprints=fingerprint(config)))

    def version(self, weights: Weights) -> Version:
        return kinds.unconverted(self._config.tasks.design, self._config.stated, weights)

    def validation_loss(self, run: TrainingRun) -> float:
        return run.measure(self._held_out, run.merged())["loss"]

    def diverged(self, step: int) -> UserError:
        return numeric_value_out_of_range(
            f"pretraining diverged by step {step}",
            detail="The loss is no longer finite, so no version was stored.",
            hint='Lower "learning_rate".',
        )


def _spec(config: PretrainingConfig) -> TrainingSpec:
    design = config.tasks.design
    architecture = design.architecture("training")
    optimizer = Optimizer("AdamW", {"learning_rate": config.learning_rate, "beta_2": 0.98, "weight_decay": 0.01})
    return TrainingSpec(
        architecture=architecture,
        compile=CompileParams(optimizer=optimizer, losses=(LOSS,)),
        controls=TrainingControls(
            precision=design.precision,
            accumulate_steps=config.accumulate_steps,
            clip_norm=1.0,
            schedule=RateSchedule(kind="cosine", warmup_steps=config.warmup_steps, steps=config.steps, factor=0.0),
        ),
        xla=pays_to_compile(architecture, config.steps),
    )
