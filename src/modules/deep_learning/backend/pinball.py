"""The loss of a network that gives quantiles for each of several steps."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


class MaskedPinball(keras.losses.Loss):
    """The mean pinball loss of the quantiles on the output's last axis. A target is a value and its weight."""

    def __init__(self, quantiles: Sequence[float]) -> None:
        super().__init__(name="masked_pinball")
        self._quantiles = tuple(quantiles)

    def call(self, target: Any, output: Any) -> Any:
        errors, shares = target[..., :1] - output, tf.constant(self._quantiles, output.dtype)
        return target[..., 1] * tf.reduce_mean(tf.maximum(shares * errors, (shares - 1) * errors), axis=-1)
