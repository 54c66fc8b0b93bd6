"""The loss of a network that gives quantiles and a mean for each of several steps."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


class MaskedPinball(keras.losses.Loss):
    """The mean pinball loss of the quantiles on the output's last axis, and the squared error of the mean after them.

    A target is a value and a weight for the quantiles, and then another pair for the mean.
    """

    def __init__(self, quantiles: Sequence[float]) -> None:
        super().__init__(name="masked_pinball")
        self._quantiles = tuple(quantiles)

    def call(self, target: Any, output: Any) -> Any:
        errors, shares = target[..., :1] - output[..., :-1], tf.constant(self._quantiles, output.dtype)
        pinball = tf.reduce_mean(tf.maximum(shares * errors, (shares - 1) * errors), axis=-1)
        return target[..., 1] * pinball + target[..., 3] * tf.square(target[..., 2] - output[..., -1])
