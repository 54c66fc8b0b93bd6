"""MADlib's `model_weights`: all of a model's arrays in `get_weights()` order, joined as float32."""

from collections.abc import Iterator
from math import prod
from typing import Any

import keras
import numpy as np

from ....errors import data_error
from .legacy import CuDNNGRU, CuDNNLSTM


def load(model: keras.Model, flat: bytes) -> None:
    slices = _slices(model)
    sizes = [part.size for part in slices]
    if len(flat) != 4 * sum(sizes):
        raise data_error(
            "model weights do not match the architecture",
            detail=f"Expected {4 * sum(sizes)} bytes for {sum(sizes)} weights, but found {len(flat)} bytes.",
            hint="Use the weights of a model with this architecture, joined as float32.",
        )
    for part, values in zip(slices, np.split(np.frombuffer(flat, "<f4"), np.cumsum(sizes, dtype=int)), strict=False):
        part.write(values)


def dump(model: keras.Model) -> bytes:
    return b"".join(np.asarray(part.read(), "<f4").tobytes() for part in _slices(model))


class _Slice:
    """A variable's slice of the flat weights."""

    def __init__(self, variable: Any) -> None:
        self.variable, self.size = variable, prod(variable.shape)

    def read(self) -> Any:
        return self.variable.numpy()

    def write(self, values: np.ndarray) -> None:
        self.variable.assign(values.reshape(self.variable.shape).astype(self.variable.dtype))


class _CuDNNKernel(_Slice):
    """A kernel in cuDNN's layout, which fills each gate's block of columns with the transpose of that block."""

    def __init__(self, variable: Any, gates: int) -> None:
        super().__init__(variable)
        self.gates = gates

    def read(self) -> Any:
        return np.hstack([block.T.reshape(block.shape) for block in np.hsplit(super().read(), self.gates)])

    def write(self, values: np.ndarray) -> None:
        blocks = np.hsplit(values.reshape(self.variable.shape), self.gates)
        super().write(np.hstack([block.reshape(block.shape[::-1]).T for block in blocks]))


class _CuDNNBias(_Slice):
    """An LSTM's bias in cuDNN's layout, which has two. Only their sum matters."""

    def __init__(self, variable: Any) -> None:
        super().__init__(variable)
        self.size *= 2

    def read(self) -> Any:
        return np.tile(super().read() / 2, 2)

    def write(self, values: np.ndarray) -> None:
        super().write(values.reshape(2, -1).sum(axis=0))


def _slices(model: keras.Model) -> list[_Slice]:
    variables = _keras_2_order(model) if getattr(model, "keras_2", False) else model.weights
    slices = {id(variable): _Slice(variable) for variable in variables}
    for layer in model._flatten_layers():
        if isinstance(layer, CuDNNGRU | CuDNNLSTM):
            cell, gates = layer.cell, 4 if isinstance(layer, CuDNNLSTM) else 3
            slices |= {id(kernel): _CuDNNKernel(kernel, gates) for kernel in (cell.kernel, cell.recurrent_kernel)}
            if isinstance(layer, CuDNNLSTM):
                slices[id(cell.bias)] = _CuDNNBias(cell.bias)
    return list(slices.values())


def _keras_2_order(layer: keras.Layer) -> Iterator[Any]:
    """A model lists its layers' weights in turn. Any other layer lists its trainable weights first."""
    if isinstance(layer, keras.Model):
        for child in layer.layers:
            yield from _keras_2_order(child)
    else:
        weights = _keras_2_order(layer.layer) if isinstance(layer, keras.layers.TimeDistributed) else layer.weights
        yield from sorted(weights, key=lambda variable: not variable.trainable) if layer.trainable else weights
