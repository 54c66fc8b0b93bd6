"""The default networks' layers. Importing this module registers them with Keras.

Those defined here are of format 1, whose members share their large matrices, as in TabM.
Between these layers a tensor is [rows, members, units].
"""

import math
from typing import Any

import keras
from keras import initializers, ops

from .encoder_layers import ENCODER_LAYERS
from .fold_layers import FOLD_LAYERS

_FREQUENCIES = 12
_FREQUENCY_DEVIATION = 0.3
# Adam moves every weight at one pace. A gate is stored divided by this, so that it moves that much faster.
_GATE_SCALE = 3.0

# Each is the weight of a penalty against the loss summed over all rows, so they matter less as a table grows.
_GATE_PENALTIES = (0.375, 6.0)
_WAVE_PENALTY = 0.3
_KERNEL_PENALTY = 0.2
_LINEAR_PENALTY = 2.0
_CATEGORY_PENALTY = 1.0


@keras.saving.register_keras_serializable(package="pgfit")
class MemberInputs(keras.Layer):
    """Gives each member the features times gates of its own, which start as 1 or -1.

    Each of the first `numbers` features also gets an embedding of `width` values, mixed from waves of learned
    frequency and phase as in RealMLP. It passes through that feature's gate.
    """

    def __init__(self, members: int, numbers: int = 0, width: int = 1, **options: Any) -> None:
        super().__init__(**options)
        self.members, self.numbers, self.width = members, numbers, width

    def build(self, shape: Any) -> None:
        self.gates = self.add_weight(name="gates", shape=(self.members, shape[-1]), initializer=_signs)
        if self.numbers:
            waves, mixing = (self.numbers, 1, _FREQUENCIES), (self.numbers, _FREQUENCIES, self.width)
            self.frequencies = self.add_weight(
                name="frequencies", shape=waves, initializer=_normal(_FREQUENCY_DEVIATION)
            )
            self.phases = self.add_weight(name="phases", shape=waves, initializer=initializers.RandomUniform(-0.5, 0.5))
            self.mixing = self.add_weight(name="mixing", shape=mixing, initializer=_normal(0.1 / _FREQUENCIES**0.5))

    def call(self, features: Any) -> Any:
        gates = self.gates * _GATE_SCALE
        if self.numbers:
            numbers = ops.expand_dims(ops.transpose(features[:, : self.numbers]), 2)
            waves = ops.cos(numbers * (self.frequencies * math.tau) + self.phases * math.tau)
            embedded = ops.transpose(ops.matmul(waves, self.mixing), (1, 2, 0))
            features = ops.concatenate([features, ops.reshape(embedded, (-1, self.width * self.numbers))], 1)
            gates = ops.concatenate([gates, *[gates[:, : self.numbers]] * self.width], 1)
        return ops.expand_dims(features, 1) * gates

    def penalty(self) -> Any:
        """Closes the gates of useless features: reluctantly for the first member, and readily for the last."""
        strengths = ops.exp(ops.linspace(*map(math.log, _GATE_PENALTIES), self.members))
        gates = ops.mean(ops.sum(ops.abs(self.gates), 1) * strengths) * _GATE_SCALE
        return gates + _WAVE_PENALTY * ops.sum(ops.abs(self.mixing)) if self.numbers else gates

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], self.members, shape[-1] + self.numbers * self.width

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "members": self.members, "numbers": self.numbers, "width": self.width}


@keras.saving.register_keras_serializable(package="pgfit")
class MemberDense(keras.Layer):
    """A ReLU layer with one kernel for all members, and a bias for each."""

    def __init__(self, units: int, **options: Any) -> None:
        super().__init__(**options)
        self.units = units

    def build(self, shape: Any) -> None:
        _, members, width = shape
        self.kernel = self.add_weight(name="kernel", shape=(width, self.units), initializer=_normal(width**-0.5))
        self.bias = self.add_weight(name="bias", shape=(members, self.units), initializer=_normal(0.1))

    def call(self, hidden: Any) -> Any:
        product = ops.matmul(ops.reshape(hidden, (-1, hidden.shape[-1])), self.kernel)
        return ops.relu(ops.reshape(product, (-1, *self.bias.shape)) + self.bias)

    def penalty(self) -> Any:
        return _KERNEL_PENALTY * ops.sum(ops.square(self.kernel))

    def compute_output_shape(self, shape: Any) -> Any:
        return *shape[:2], self.units

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}


@keras.saving.register_keras_serializable(package="pgfit")
class MemberOutputs(keras.Layer):
    """Takes the members' hidden values and the features, and gives the mean of the members' predictions.

    Each member has a head of its own, and adds one linear model of the features that all share. In training the result
    has a row for each member of each row instead, so that every member gets a loss of its own.
    """

    def __init__(self, units: int, activation: Any = None, bias_initializer: Any = "zeros", **options: Any) -> None:
        super().__init__(**options)
        self.units, self.activation = units, keras.activations.get(activation)
        self.bias_initializer = initializers.get(bias_initializer)

    def build(self, shapes: Any) -> None:
        (_, self.members, width), (_, features) = shapes
        self.kernel = self.add_weight(name="kernel", shape=(self.members, width, self.units), initializer="zeros")
        self.linear = self.add_weight(name="linear", shape=(features, self.units), initializer="zeros")
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer=self.bias_initializer)

    def call(self, inputs: Any, training: bool = False) -> Any:
        hidden, features = inputs
        scores = ops.matmul(ops.transpose(hidden, (1, 0, 2)), self.kernel) + (
            ops.matmul(features, self.linear) + self.bias
        )
        if training:
            # The activation comes last, so that a cross-entropy finds the logits behind it.
            return self.activation(ops.reshape(scores, (-1, self.units)))
        return ops.mean(self.activation(scores), 0)

    def penalty(self) -> Any:
        heads = ops.sum(ops.square(self.kernel)) / self.members
        return _KERNEL_PENALTY * heads + _LINEAR_PENALTY * ops.sum(ops.square(self.linear))

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[0][0], self.units

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "bias_initializer": initializers.serialize(self.bias_initializer),
        }


LAYERS = (MemberDense, MemberInputs, MemberOutputs, *FOLD_LAYERS, *ENCODER_LAYERS)


def members_of(output: Any) -> int:
    """Returns how many rows a model's output has in training for each row of its input."""
    layer = output._keras_history.operation
    return layer.members if isinstance(layer, MemberOutputs) else 1


def penalty(model: Any) -> Any:
    """Returns what the default network's weights add to the loss summed over all rows."""
    own = [layer.penalty() for layer in model.layers if isinstance(layer, MemberInputs | MemberDense | MemberOutputs)]
    tables = [layer.embeddings for layer in model.layers if isinstance(layer, keras.layers.Embedding)]
    return sum(own + [_CATEGORY_PENALTY * ops.sum(ops.square(table)) for table in tables])


def _normal(deviation: float) -> Any:
    return initializers.RandomNormal(stddev=deviation)


def _signs(shape: Any, dtype: Any = None) -> Any:
    return ops.sign(_normal(1.0)(shape, dtype)) / _GATE_SCALE
