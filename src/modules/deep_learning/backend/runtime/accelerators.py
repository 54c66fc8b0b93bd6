"""Keeps a network off the GPU kernels that would refuse it, or give other answers than a CPU."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

# Their GPU kernels raise an error when deterministic operations are on, as they are on every accelerator.
_NONDETERMINISTIC_ON_GPU = frozenset({"AdjustContrastv2", "Bincount", "DenseBincount", "ResizeNearestNeighborGrad"})


def avoid_cudnn_for_masks(model: keras.Model) -> None:
    """Gives a masked LSTM or GRU the general loop. cuDNN takes only masks that pad on the right and leave a step."""
    for layer in _cudnn_layers(model):
        layer.inner_loop = functools.partial(_inner_loop, layer)


def avoid_cudnn(model: keras.Model) -> None:
    for layer in _cudnn_layers(model):
        layer.use_cudnn = False


def deterministic(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function that is to be traced, so that operations with no deterministic GPU kernel run on the CPU."""

    def placed(*arguments: Any) -> Any:
        with tf.compat.v1.get_default_graph().device(_device_for):
            return step(*arguments)

    return placed if tf.config.list_logical_devices("GPU") else step


@contextmanager
def full_precision() -> Iterator[None]:
    """Turns off TensorFloat-32, with which recent NVIDIA cards round the factors of a product to 10 bits."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def _cudnn_layers(model: keras.Model) -> list[Any]:
    return [layer for layer in model._flatten_layers() if isinstance(layer, keras.layers.LSTM | keras.layers.GRU)]


def _inner_loop(layer: Any, sequences: Any, initial_state: Any, mask: Any, training: bool = False) -> Any:
    # Only a call knows whether it has a mask, which may have come with the tensor or as an argument.
    kind = type(layer) if keras.tree.flatten(mask)[0] is None else keras.layers.RNN
    return kind.inner_loop(layer, sequences, initial_state, mask, training)


def _device_for(operation: Any) -> Any:
    return "/device:CPU:0" if operation.type in _NONDETERMINISTIC_ON_GPU else operation.device
