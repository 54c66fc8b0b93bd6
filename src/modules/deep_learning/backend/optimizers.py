"""Turns a parsed optimizer and the training controls into Keras's optimizer."""

from typing import Any

import keras
import tensorflow as tf

from ..parameters import Optimizer
from ..training.engine import TrainingControls
from . import legacy_optimizers
from .controls import scheduled

_NO_CONTROLS = TrainingControls()
_DEFAULT_RATES = {"SGD": 0.01}


class _Rate(keras.optimizers.schedules.LearningRateSchedule):
    """Keras 2's `decay` and the schedule, times a factor that the caller may change between steps."""

    def __init__(self, base: float, decay: float, factor: Any, controls: TrainingControls) -> None:
        self._base, self._decay, self._factor, self._controls = base, decay, factor, controls

    def __call__(self, updates: Any) -> Any:
        rate, updates = self._base * self._factor, tf.cast(updates, tf.float32)
        if self._controls.schedule:
            rate *= scheduled(self._controls.schedule, updates * self._controls.accumulate_steps)
        return rate / (1 + self._decay * updates) if self._decay else rate


def make_optimizer(optimizer: Optimizer, factor: Any, controls: TrainingControls = _NO_CONTROLS) -> Any:
    arguments: dict[str, Any] = dict(optimizer.arguments)
    base = arguments.pop("learning_rate", _DEFAULT_RATES.get(optimizer.name, 0.001))
    arguments["learning_rate"] = _Rate(base, arguments.pop("decay", 0), factor, controls)
    if controls.accumulate_steps > 1:
        arguments["gradient_accumulation_steps"] = controls.accumulate_steps
    if controls.clip_norm:
        arguments["global_clipnorm"] = controls.clip_norm
    legacy = (optimizer.keras_2 or "schedule_decay" in arguments) and optimizer.name in ("RMSprop", "Nadam")
    made = getattr(legacy_optimizers if legacy else keras.optimizers, optimizer.name)(**arguments)
    return keras.optimizers.LossScaleOptimizer(made) if controls.precision == "mixed_float16" else made
