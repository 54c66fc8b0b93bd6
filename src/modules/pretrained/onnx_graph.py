"""Writes an encoder's ONNX form from its checked design. None is ever stored, so no role can supply one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ..data import Array
from .design import Network, Pooling

_OPSET, _IR_VERSION = 20, 9
_INPUT = "input_0"


def onnx_form(network: Network, weights: Mapping[str, Array], layers: int | None) -> bytes:
    """Gives the states after that many layers, or else the vectors. The texts of a batch must be of one length."""
    graph = _Graph(weights, network.spatial)
    x = network.stem(graph, graph.taken(network.width))
    for number in range(network.depth if layers is None else layers):
        x = network.layer(graph, x, number)
    x = network.vector(graph, x) if layers is None else graph.as_given(x)
    return graph.finished(x, ["rows", "height", "width", 3] if network.spatial else ["rows", "tokens", network.width])


class _Graph:
    """The `StemOperations` of ONNX, on the names of tensors.

    Images have their channels first. All of a batch's tokens are one matrix, so that a product takes its bias along.
    """

    def __init__(self, weights: Mapping[str, Array], spatial: bool) -> None:
        self._weights, self._spatial = weights, spatial
        self._model = ModelProto(ir_version=_IR_VERSION, opset_import=[helper.make_opsetid("", _OPSET)])
        self._graph = self._model.graph

    def node(self, operation: str, *inputs: str | Array, **attributes: Any) -> str:
        output = f"node_{len(self._graph.node)}"
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        self._graph.node.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def taken(self, width: int) -> str:
        if self._spatial:
            return self.node("Transpose", _INPUT, perm=(0, 3, 1, 2))
        return self.node("Reshape", _INPUT, np.array([-1, width]))

    def as_given(self, x: str) -> str:
        """Undoes `taken`."""
        if self._spatial:
            return self.node("Transpose", x, perm=(0, 2, 3, 1))
        return self.node("Reshape", x, self.node("Shape", _INPUT))

    def finished(self, output: str, input_shape: list[Any]) -> bytes:
        graph = self._graph
        graph.name = "pgfit"
        graph.node.append(helper.make_node("Identity", [output], ["output_0"]))
        graph.input.append(helper.make_tensor_value_info(_INPUT, TensorProto.FLOAT, input_shape))
        graph.output.append(helper.make_tensor_value_info("output_0", TensorProto.FLOAT, None))
        return bytes(self._model.SerializeToString())

    def linear(self, x: str, name: str) -> str:
        return self.node("Gemm", x, *self._pair(name))

    def norm(self, x: str, name: str, epsilon: float) -> str:
        return self.node("LayerNormalization", x, *self._pair(name), epsilon=float(epsilon))

    def attention(self, x: str, name: str, heads: int) -> str:
        kernels, biases = (np.split(own, 3, axis=-1) for own in self._pair(name))
        size = (width := len(biases[0])) // heads
        shape = self.node("Concat", self.node("Shape", _INPUT, end=2), np.array([heads, size]), axis=0)

        def by_head(product: str) -> str:
            return self.node("Transpose", self.node("Reshape", product, shape), perm=(0, 2, 1, 3))

        scale = np.float32(size**-0.5)
        queries = by_head(self.node("Gemm", x, kernels[0] * scale, biases[0] * scale))
        # The keys' bias adds the same to all of a query's scores, which the softmax ignores.
        keys = self.node("Transpose", by_head(self.node("MatMul", x, kernels[1])), perm=(0, 1, 3, 2))
        values = by_head(self.node("Gemm", x, kernels[2], biases[2]))
        mixed = self.node("MatMul", self.node("Softmax", self.node("MatMul", queries, keys)), values)
        return self.node("Reshape", self.node("Transpose", mixed, perm=(0, 2, 1, 3)), np.array([-1, width]))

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
        x = x if self._spatial else self.as_given(x)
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
