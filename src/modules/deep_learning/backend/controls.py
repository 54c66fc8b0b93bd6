"""Applies the training controls to a model and its optimizer."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from ....errors import UserError, suggest
from ..training.engine import RateSchedule

# Layers that gain from 16 bits, and those between them. The others go on in float32, and cast what they are given.
_MIXED = re.compile(r"\w*(Dense|Conv\w*|LSTM\w*|GRU\w*|RNN\w*|Attention|Pooling\dD|Normalization|ReLU)|Activation|Add")


def freeze(model: Any, frozen: int | Sequence[str]) -> None:
    """Takes layers' names, or the number of layers with weights to freeze from the input on."""
    layers = list(_layers(model))
    weighted = [layer for layer in layers if layer.weights and not isinstance(layer, keras.Model)]
    names = [layer.name for layer in layers if layer.weights]
    for name in () if isinstance(frozen, int) else frozen:
        if name not in (layer.name for layer in layers):
            raise UserError(f'cannot freeze "{name}": the network has no such layer', hint=suggest(name, names))
    for layer in weighted[:frozen] if isinstance(frozen, int) else [layer for layer in layers if layer.name in frozen]:
        layer.trainable = False
    if frozen and not model.trainable_weights:
        raise UserError(
            "every layer is frozen", hint=f"Leave at least one of the {len(weighted)} with weights to train."
        )


def mix_precision(model: Any, policy: str) -> None:
    """The last layer with weights, and all after it, stay in float32, so that the loss does."""
    layers = [layer for layer in _layers(model) if not isinstance(layer, keras.Model)]
    weighted = [index for index, layer in enumerate(layers) if layer.weights]
    for outer in layers[weighted[0] : weighted[-1]] if weighted and policy != "float32" else ():
        if _MIXED.fullmatch(type(outer).__name__) and type(outer) is not keras.layers.Normalization:
            for layer in outer._flatten_layers():
                layer.dtype_policy = policy


def scheduled(schedule: RateSchedule, step: Any) -> Any:
    """Returns the factor of the learning rate at a step, which counts from 0."""
    after = tf.maximum(step - schedule.warmup_steps, 0.0)
    factor = tf.minimum((step + 1) / schedule.warmup_steps, 1.0) if schedule.warmup_steps else 1.0
    if schedule.kind == "cosine":
        done = tf.minimum(after / max((schedule.steps or 0) - schedule.warmup_steps, 1), 1.0)
        return factor * (schedule.factor + (1 - schedule.factor) * (1 + tf.cos(math.pi * done)) / 2)
    if schedule.kind == "constant":
        return factor
    periods = after / schedule.steps
    return factor * schedule.factor ** (tf.floor(periods) if schedule.kind == "step" else periods)


def _layers(model: Any) -> Iterator[Any]:
    for layer in model.layers:
        yield layer
        if isinstance(layer, keras.Model):
            yield from _layers(layer)
