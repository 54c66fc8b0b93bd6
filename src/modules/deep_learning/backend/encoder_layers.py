"""The layers behind a pretrained encoder: a linear map of its vectors, or its own upper layers, which are trained."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from ...model.conformity import built
from ...pretrained.design import Design, Pooling
from .fold_layers import FoldText

_register = keras.saving.register_keras_serializable(package="pgfit")

_DROPOUT = 0.1
_MASKED = -1e9


@_register
class FoldVector(FoldText):
    """A linear map, for each member, of a frozen encoder's vector of `categories` values."""

    def call(self, vector: Any) -> Any:
        return ops.reshape(ops.matmul(vector, self.table), (-1, self.members, self.width))


@_register
class EncoderLayers(keras.Layer):
    """An encoder's layers from the `first` on, and its pooling. It takes the states below, with zeros as padding.

    Under the default optimizer its weights learn at that `pace`, since they need far smaller steps than new ones.
    """

    def __init__(self, design: Mapping[str, Any], first: int, pace: float, **options: Any) -> None:
        super().__init__(**options)
        self.design, self.first, self.pace = design, first, pace
        network = built(Design, dict(design), "design").network
        network.check()
        self._network, self._seeds = network, keras.random.SeedGenerator()
        # The shapes depend on the lengths of a batch's texts.
        self.supports_jit = False

    def build(self, shape: Any) -> None:
        shapes = self._network.upper_shapes(self.first)
        self._names = tuple(shapes)
        self.own = [self.add_weight(name=name, shape=shapes[name], initializer="zeros") for name in shapes]
        for weight in self.own:
            weight.pace = self.pace

    def call(self, states: Any, training: bool = False) -> Any:
        network, weights = self._network, dict(zip(self._names, self.own, strict=True))
        operations = _Grid(weights) if network.spatial else _Tokens(weights, states, self._seeds if training else None)
        x = operations.taken(states)
        for number in range(self.first, network.depth):
            x = network.layer(operations, x, number)
        return tf.ensure_shape(network.vector(operations, x), (None, network.width))

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], self._network.width

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "design": self.design, "first": self.first, "pace": self.pace}


class _Grid:
    """The `Operations` of TensorFlow, on images with their channels last."""

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._weights = weights

    def taken(self, states: Any) -> Any:
        return states

    def linear(self, x: Any, name: str) -> Any:
        kernel, bias = self._pair(name)
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)

    def norm(self, x: Any, name: str, epsilon: float) -> Any:
        scale, bias = self._pair(name)
        x -= tf.reduce_mean(x, -1, keepdims=True)
        return tf.nn.bias_add(x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + epsilon) * scale, bias)

    def attention(self, x: Any, name: str, heads: int) -> Any:
        raise TypeError("a grid has no tokens to attend to")

    def convolution(self, x: Any, name: str, size: int, stride: int) -> Any:
        (kernel, bias), margin = self._pair(name), [size // 2] * 2
        return tf.nn.bias_add(tf.nn.conv2d(tf.pad(x, [[0, 0], margin, margin, [0, 0]]), kernel, stride, "VALID"), bias)

    def residual(self, x: Any, change: Any) -> Any:
        return x + change

    def gelu(self, x: Any) -> Any:
        return x * (0.5 + 0.5 * tf.math.erf(x * 0.5**0.5))

    def relu(self, x: Any) -> Any:
        return tf.nn.relu(x)

    def pooled(self, x: Any, pooling: Pooling) -> Any:
        return tf.reduce_mean(x, (1, 2))

    def _pair(self, name: str) -> tuple[Any, Any]:
        kernel, bias = (tf.convert_to_tensor(self._weights[f"{name}.{own}"]) for own in ("kernel", "bias"))
        return kernel, bias


class _Tokens(_Grid):
    """The same on one matrix of all the batch's tokens, so that padding costs nothing outside the attention."""

    def __init__(self, weights: Mapping[str, Any], states: Any, seeds: Any) -> None:
        super().__init__(weights)
        # Even a NULL has a first token.
        used = tf.cast(tf.reduce_max(tf.abs(states[:, 1:]), 2) > 0, tf.float32)
        self._lengths = 1 + tf.cast(tf.reduce_sum(used, 1), tf.int32)
        self._longest, self._seeds = tf.reduce_max(self._lengths), seeds
        positions = tf.range(self._longest)[None]
        real = positions < self._lengths[:, None]
        self._mask = tf.cast(real, tf.float32)
        self._real = tf.cast(tf.where(tf.reshape(real, (-1,)))[:, 0], tf.int32)
        self._starts = tf.cumsum(self._lengths) - self._lengths
        self._places = self._starts[:, None] + positions * tf.cast(real, tf.int32)

    def taken(self, states: Any) -> Any:
        return self._unpadded(states[:, : self._longest], states.shape[-1])

    def attention(self, x: Any, name: str, heads: int) -> Any:
        packed, width = self.linear(x, name), self._weights[f"{name}.kernel"].shape[0]
        size = width // heads
        apart = tf.reshape(tf.gather(packed, self._places), (-1, self._longest, 3, heads, size))
        queries, keys, values = tf.unstack(tf.transpose(apart, (2, 0, 3, 1, 4)), 3)
        scores = tf.matmul(queries * size**-0.5, keys, transpose_b=True) + (_MASKED * (1 - self._mask))[:, None, None]
        return self._unpadded(tf.transpose(tf.matmul(tf.nn.softmax(scores), values), (0, 2, 1, 3)), width)

    def residual(self, x: Any, change: Any) -> Any:
        return x + (change if self._seeds is None else keras.random.dropout(change, _DROPOUT, seed=self._seeds))

    def pooled(self, x: Any, pooling: Pooling) -> Any:
        if pooling == "first":
            return tf.gather(x, self._starts)
        # The padding repeats the first token, which changes no maximum.
        padded, mask = tf.gather(x, self._places), self._mask[:, :, None]
        return (
            tf.reduce_max(padded, 1) if pooling == "max" else tf.reduce_sum(padded * mask, 1) / tf.reduce_sum(mask, 1)
        )

    def _unpadded(self, x: Any, width: int) -> Any:
        return tf.gather(tf.reshape(x, (-1, width)), self._real)


ENCODER_LAYERS = (EncoderLayers, FoldVector)
