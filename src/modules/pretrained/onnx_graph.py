"""Writes an encoder's ONNX form from its checked design. None is ever stored, so no role can supply one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ..data import Array
from .design import Network, Pooling

_OPSET, _IR_VERSION = 20, 9


def onnx_form(network: Network, weights: Mapping[str, Array], layers: int | None) -> bytes:
    """Gives the states after that many layers, or else the vectors. The texts of a batch must be of one length."""
    graph, x = _Graph(weights, network.spatial), "input_0"
    x = network.stem(graph, graph.node("Transpose", x, perm=(0, 3, 1, 2)) if network.spatial else x)
    for number in range(network.depth if layers is None else layers):
        x = network.layer(graph, x, number)
    if layers is None:
        x = network.vector(graph, x)
    elif network.spatial:
        x = graph.node("Transpose", x, perm=(0, 2, 3, 1))
    return graph.finished(x, ["rows", "height", "width", 3] if network.spatial else ["rows", "tokens", network.width])


class _Graph:
    """The `StemOperations` of ONNX, on the names of tensors."""

    def __init__(self, weights: Mapping[str, Array], spatial: bool) -> None:
        self._weights, self._spatial = weights, spatial
        self._model = ModelProto(ir_version=_IR_VERSION, opset_import=[helper.make_opsetid("", _OPSET)])
        self._graph = self._model.graph

    def node(self, operation: str, *inputs: str | Array, **attributes: Any) -> str:
        output = f"node_{len(self._graph.node)}"
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        self._graph.node.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def finished(self, output: str, input_shape: list[Any]) -> bytes:
        graph = self._graph
        graph.name = "pgfit"
        graph.node.append(helper.make_node("Identity", [output], ["output_0"]))
        graph.input.append(helper.make_tensor_value_info("input_0", TensorProto.FLOAT, input_shape))
        graph.output.append(helper.make_tensor_value_info("output_0", TensorProto.FLOAT, None))
        return bytes(self._model.SerializeToString())

    def linear(self, x: str, name: str) -> str:
        kernel, bias = self._pair(name)
        return self.node("Add", self.node("MatMul", x, kernel), bias)

    def norm(self, x: str, name: str, epsilon: float) -> str:
        return self.node("LayerNormalization", x, *self._pair(name), epsilon=float(epsilon))

    def attention(self, x: str, name: str, heads: int) -> str:
        kernels, biases = (np.split(own, 3, axis=-1) for own in self._pair(name))
        size = (width := len(biases[0])) // heads

        def by_head(part: int, *order: int) -> str:
            product = self.node("MatMul", x, kernels[part])
            # The keys' bias adds the same to all of a query's scores, which the softmax ignores.
            product = product if part == 1 else self.node("Add", product, biases[part])
            return self.node("Transpose", self.node("Reshape", product, np.array([0, 0, heads, size])), perm=order)

        scores, values = self.node("MatMul", by_head(0, 0, 2, 1, 3), by_head(1, 0, 2, 3, 1)), by_head(2, 0, 2, 1, 3)
        shares = self.node("Softmax", self.node("Mul", scores, np.array(size**-0.5, np.float32)))
        mixed = self.node("Transpose", self.node("MatMul", shares, values), perm=(0, 2, 1, 3))
        return self.node("Reshape", mixed, np.array([0, 0, width]))

    def convolution(self, x: str, name: str, size: int, stride: int) -> str:
        kernel, bias = self._pair(name)
        return self.node("Conv", x, kernel.transpose(3, 2, 0, 1), bias, strides=[stride] * 2, pads=[size // 2] * 4)

    def max_pool(self, x: str) -> str:
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def residual(self, x: str, change: str) -> str:
        # ONNX Runtime would fuse an Add with the norm after it, into an operator that takes longer than the two.
        return self.node("Add" if self._spatial else "Sum", change, x)

    def gelu(self, x: str) -> str:
        return self.node("Gelu", x)

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def pooled(self, x: str, pooling: Pooling) -> str:
        if pooling == "first":
            return self.node("Gather", x, np.array(0), axis=1)
        # The order of a sum varies with the batch's size, which in 64 bits leaves no trace.
        axes, x = np.array([2, 3] if self._spatial else [1]), self.node("Cast", x, to=TensorProto.DOUBLE)
        x = self.node("ReduceMean" if pooling == "mean" else "ReduceMax", x, axes, keepdims=0)
        return self.node("Cast", x, to=TensorProto.FLOAT)

    def _pair(self, name: str) -> tuple[Array, Array]:
        return self._weights[f"{name}.kernel"], self._weights[f"{name}.bias"]

    def _constant(self, array: Array) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name
