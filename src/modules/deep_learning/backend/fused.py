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
    """Keras's AdamW without AMSGrad, in which a weight may have a `pace` and a `damping` of its own.

    Adam takes as long a step for a row's faint evidence about a rare category as for a strong one, and then lets the
    penalty undo it as fast. With a large epsilon, `damping` times `row_share`, steps follow the gradient's size.
    """

    row_share = 0.0

    def _apply_weight_decay(self, variables: Any) -> None:
        """Keras would compute the rate's schedule anew for each weight, which is a quarter of a small graph."""
        if self.weight_decay:
            share = self.learning_rate * self.weight_decay
            for variable in variables:
                variable.value.assign_sub(variable.value * tf.cast(share, variable.dtype))

    def _backend_update_step(self, gradients: Any, variables: Any, learning_rate: Any) -> None:
        step = tf.cast(self.iterations + 1, tf.float32)
        betas = {"beta1": tf.constant(self.beta_1, tf.float32), "beta2": tf.constant(self.beta_2, tf.float32)}
        betas |= {f"{name}_power": beta**step for name, beta in betas.items()}
        for gradient, variable in zip(gradients, variables, strict=True):
            index = self._get_variable_index(variable)
            rate = learning_rate * variable.pace if hasattr(variable, "pace") else learning_rate
            tf.raw_ops.ResourceApplyAdam(
                var=variable.value.handle,
                m=self._momentums[index].value.handle,
                v=self._velocities[index].value.handle,
                lr=tf.cast(rate, variable.dtype),
                epsilon=max(self.epsilon, getattr(variable, "damping", 0.0) * self.row_share),
                grad=tf.convert_to_tensor(gradient),
                **{name: tf.cast(own, variable.dtype) for name, own in betas.items()},
            )


def fuse(model: Any) -> None:
    """Changes the copy of a network that trains. The stored one keeps Keras's layers."""
    for layer in model.layers:
        if type(layer) is not keras.layers.BatchNormalization or layer.compute_dtype != "float32":
            continue
        if layer.input_spec.ndim == 4 and layer.axis in (-1, 3) and layer.scale and layer.center and not layer.renorm:
            layer.__class__ = FusedBatchNormalization
