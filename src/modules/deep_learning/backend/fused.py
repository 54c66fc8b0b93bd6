"""Steps of training that one kernel of TensorFlow does, where Keras goes over the same values a dozen times.

They round differently from Keras's own, so a run either has them from its first step or never.
"""

from typing import Any

import keras
import tensorflow as tf


class FusedBatchNormalization(keras.layers.BatchNormalization):
    """Normalises a batch of images, with the channels last."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not (training and self.trainable):
            return super().call(inputs, training, mask)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for average, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.assign_add((1 - self.momentum) * (value - average.value))
        return outputs


class FusedAdamW(keras.optimizers.AdamW):
    """Keras's AdamW, for the weights whose gradients are dense."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if self.amsgrad or isinstance(gradient, tf.IndexedSlices):
            super().update_step(gradient, variable, learning_rate)
            return
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=self._trainable_variables[index].value.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def fuse(model: Any) -> None:
    """Changes the copy of a network that trains. The stored one keeps Keras's layers."""
    for layer in model.layers:
        if type(layer) is not keras.layers.BatchNormalization or layer.compute_dtype != "float32":
            continue
        if layer.input_spec.ndim == 4 and layer.axis in (-1, 3) and layer.scale and layer.center and not layer.renorm:
            layer.__class__ = FusedBatchNormalization
