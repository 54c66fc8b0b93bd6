"""Turns a parsed optimizer and the training controls into Keras's optimizer."""

from typing import Any

import keras
import tensorflow as tf

from ..parameters import Optimizer
from ..training.engine import TrainingControls
from .controls import scheduled
from .fused import FusedAdamW

_NO_CONTROLS = TrainingControls()


class _LearningRate(keras.optimizers.schedules.LearningRateSchedule):
    """The learning rate: Keras 2's `decay` and the schedule, times a factor that may change between steps."""

    def __init__(self, base: float, decay: float, factor: Any, controls: TrainingControls) -> None:
        self._base, self._decay, self._factor, self._controls = base, decay, factor, controls

    def __call__(self, updates: Any) -> Any:
        rate, updates = self._base * self._factor, tf.cast(updates, tf.float32)
        if self._controls.schedule:
            rate *= scheduled(self._controls.schedule, updates * self._controls.accumulate_steps)
        return rate / (1 + self._decay * updates) if self._decay else rate


class RMSprop(keras.optimizers.RMSprop):
    """Keras 2's RMSprop. Without momentum, epsilon follows the square root, which matters for small gradients."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if self.momentum:
            super().update_step(gradient, variable, learning_rate)
            return
        index, gradient = self._get_variable_index(variable), tf.convert_to_tensor(gradient)
        spread = _moving_average(self._velocities[index], tf.square(gradient), self.rho)
        if self.centered:
            spread -= tf.square(_moving_average(self._average_gradients[index], gradient, self.rho))
        variable.assign_sub(learning_rate * gradient / (tf.sqrt(spread) + self.epsilon))


class Nadam(keras.optimizers.Nadam):
    """Keras 2's Nadam, whose momentum warms up at the rate `schedule_decay`, where Keras 3 has 1."""

    def __init__(self, schedule_decay: float = 0.004, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._schedule_decay = schedule_decay

    def _backend_update_step(self, gradients: Any, variables: Any, learning_rate: Any) -> None:
        step = tf.cast(self.iterations + 1, tf.float32)
        now, following = (self.beta_1 * (1 - 0.5 * 0.96 ** (self._schedule_decay * t)) for t in (step, step + 1))
        product = self._u_product * now
        self._u_product.assign(product)
        for gradient, variable in zip(map(tf.convert_to_tensor, gradients), variables, strict=True):
            index = self._get_variable_index(variable)
            mean = _moving_average(self._momentums[index], gradient, self.beta_1)
            squares = _moving_average(self._velocities[index], tf.square(gradient), self.beta_2)
            spread = squares / (1 - self.beta_2**step)
            ahead = following * mean / (1 - product * following) + (1 - now) * gradient / (1 - product)
            variable.assign_sub(learning_rate * ahead / (tf.sqrt(spread) + self.epsilon))


def _moving_average(average: Any, value: Any, decay: float) -> Any:
    blended = decay * average.value + (1 - decay) * value
    average.assign(blended)
    return blended


# The optimizers whose formulas Keras 3 changed, as Keras 2 had them. MADlib's scripts were tuned on these.
_KERAS_2 = {"RMSprop": RMSprop, "Nadam": Nadam}


def make_optimizer(optimizer: Optimizer, factor: Any, controls: TrainingControls = _NO_CONTROLS) -> Any:
    arguments: dict[str, Any] = dict(optimizer.arguments)
    base = arguments.pop("learning_rate", 0.01 if optimizer.name == "SGD" else 0.001)
    arguments["learning_rate"] = _LearningRate(base, arguments.pop("decay", 0), factor, controls)
    if controls.accumulate_steps > 1:
        arguments["gradient_accumulation_steps"] = controls.accumulate_steps
    if controls.clip_norm:
        arguments["global_clipnorm"] = controls.clip_norm
    legacy = (optimizer.keras_2 or "schedule_decay" in arguments) and optimizer.name in _KERAS_2
    fused = controls.row_share or controls.paced or controls.fused
    if optimizer.name == "AdamW" and fused and not arguments.get("amsgrad"):
        made = FusedAdamW(**arguments)
        made.row_share = controls.row_share
    else:
        made = (_KERAS_2[optimizer.name] if legacy else getattr(keras.optimizers, optimizer.name))(**arguments)
    return keras.optimizers.LossScaleOptimizer(made) if controls.precision == "mixed_float16" else made
