"""Builds the Keras model of a checked architecture, by calling the constructors of the classes that it names."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from operator import attrgetter
from typing import Any

import keras
import numpy as np

from ....errors import UserError
from ..architecture import Architecture
from ..architecture.checks import MAX_VALUES, MAX_WEIGHTS, show, too_large
from ..architecture.graph import Constant, InputPort, LayerCall, Network, ObjectSpec, Shape, TensorRef, find, specs
from . import legacy
from .layers import LAYERS
from .runtime.accelerators import avoid_cudnn_for_masks
from .runtime.failures import reason
from .transformer import InContextTransformer

_MODULES = {
    "layer": keras.layers,
    "legacy": legacy,
    "initializer": keras.initializers,
    "regularizer": keras.regularizers,
    "constraint": keras.constraints,
}
_OWN_LAYERS = {layer.__name__: layer for layer in (InContextTransformer, *LAYERS)}
_ACTIVATIONS = {"keras_2_hard_sigmoid": legacy.keras_2_hard_sigmoid, "ops.gelu": keras.ops.gelu}
_KEEPS_ACTIVATION = re.compile(
    r"\w*Dropout(\dD)?|ActivityRegularization|Cast|ExpandDims|Flatten|Identity|Permute|Reshape|Squeeze|Transpose"
    r"|FoldMean|identity|reshape|squeeze|expand_dims|cast|transpose"
)
_NAMED_ACTIVATIONS = {
    name.replace("_", ""): name
    for name in ("softmax", "log_softmax", "sigmoid", "tanh", "softplus", "relu", "leaky_relu", "prelu", "elu")
}


def build(architecture: Architecture) -> keras.Model:
    """Returns a model that takes and gives one tensor or a flat list of them, and whose outputs are float32."""
    if architecture.inputs[0].shape is None:
        raise UserError("architecture declares no input shape", hint="Start the model with an Input layer.")
    builder = _Builder(architecture)
    with _counting_weights(), warnings.catch_warnings(action="ignore"), _building("the model"):
        model = builder.network(architecture.network, None)
    for layer in builder.frozen:
        layer.trainable = False
    avoid_cudnn_for_masks(model)
    model.keras_2 = architecture.keras_2
    return model


class _Builder:
    def __init__(self, architecture: Architecture) -> None:
        masking = (spec.kind == "Masking" or spec.options.get("mask_zero") for spec in specs(architecture.network))
        self.keras_2_masks = architecture.keras_2 and any(masking)
        self.shared: dict[int, Any] = {}
        self.frozen: list[Any] = []

    def network(self, network: Network, shapes: Sequence[Shape] | None) -> keras.Model:
        """Builds the outermost model, or a nested one for the shapes that it is first called with."""
        names: set[str] = set()
        given = shapes if shapes and len(shapes) == len(network.inputs) else [None] * len(network.inputs)
        inputs = [
            keras.Input(_input_shape(port, shape), dtype=port.dtype, name=_unique(port.name, names))
            for port, shape in zip(network.inputs, given, strict=True)
        ]
        made = {(port.name, 0): [tensor] for port, tensor in zip(network.inputs, inputs, strict=True)}
        layers: dict[str, Any] = {}
        for call in network.calls:
            part = network.layers[call.layer]
            with _building(f"layer {show(part.name or getattr(part, 'kind', 'model'))}"):
                tensors = [made[ref.layer, ref.call][ref.output] for ref in call.sources]
                made[call.layer, call.index] = self._call(call, part, tensors, layers, names)
        outputs = [made[ref.layer, ref.call][ref.output] for ref in network.outputs]
        if shapes is None and any(tensor.dtype != "float32" for tensor in outputs):
            outputs = [keras.ops.cast(tensor, "float32") for tensor in outputs]
        return keras.Model(_single(inputs), _single(outputs), name=_unique(network.name or "model", set()))

    def _call(
        self, call: LayerCall, part: ObjectSpec | Network, tensors: list[Any], layers: dict[str, Any], names: set[str]
    ) -> list[Any]:
        if isinstance(part, ObjectSpec) and part.kind == "TensorFlowOp":
            results = self._tensorflow_op(part, call, _unique(part.name or "op", names))(tensors)
        else:
            if call.layer not in layers:
                first = tensors[: len(list(find(TensorRef, call.args[:1])))]
                layers[call.layer] = self._layer(part, [tensor.shape[1:] for tensor in first], names)
            args, kwargs = self._value([call.args, call.kwargs], dict(zip(call.sources, tensors, strict=True)))
            if isinstance(part, Network) and args:
                args[0] = _single(keras.tree.flatten(args[0]))
            elif isinstance(part, ObjectSpec) and part.kind == "GetItem" and isinstance(args[-1], list):
                args[-1] = tuple(args[-1])
            if self.keras_2_masks and kwargs.get("initial_state") is not None and "mask" not in kwargs:
                wrapper = legacy.MaskedWithState(layers[call.layer], name=_unique(f"{part.name}_masked", names))
                results = wrapper(keras.tree.flatten([args, kwargs.pop("initial_state")]), **kwargs)
            else:
                results = layers[call.layer](*args, **kwargs)
            activation = getattr(layers[call.layer], "activation", None)
            if isinstance(activation, keras.Layer) and not activation.built:
                activation.build(results.shape)
        outputs: list[Any] = keras.tree.flatten(results)
        for tensor in outputs:
            if self.keras_2_masks:
                # Masks then travel with the tensors at run time. As nodes of the graph they would reorder its layers.
                tensor._keras_mask = None
            if prod(axis or 1 for axis in tensor.shape) > MAX_VALUES:
                raise too_large("values in one row", MAX_VALUES)
            if any(axis is not None and axis < 1 for axis in tensor.shape):
                raise ValueError(f"its output would have the empty shape {tensor.shape}")
        return outputs

    def _layer(self, part: ObjectSpec | Network, shapes: Sequence[Shape], names: set[str]) -> Any:
        if part.shared_id is not None and part.shared_id in self.shared:
            return self.shared[part.shared_id]
        if isinstance(part, Network):
            layer = self.network(part, shapes)
            layer.name = _unique(part.name or "model", names)
        else:
            layer = self._construct(part, shapes, _unique(part.name or part.kind.lower(), names))
        if part.frozen:
            self.frozen.append(layer)
        if part.shared_id is not None:
            self.shared[part.shared_id] = layer
        return layer

    def _construct(self, spec: ObjectSpec, shapes: Sequence[Shape], name: str) -> Any:
        inner = [shape[1:] for shape in shapes] if spec.kind == "TimeDistributed" else shapes
        options = {key: self._value(value, {}, inner) for key, value in spec.options.items()}
        if spec.family == "op":
            operation = attrgetter(f"src.{options.pop('module')}.{spec.kind}")(keras)(**options)
            operation.name = name
            return operation
        if self.keras_2_masks and spec.kind in legacy.MERGES:
            return legacy.MaskedMerge(spec.kind, name=name, **options)
        if self.keras_2_masks and spec.kind == "MultiHeadAttention":
            return legacy.MaskedMultiHeadAttention(name=name, **options)
        layer = (_OWN_LAYERS.get(spec.kind) or getattr(_MODULES[spec.family], spec.kind))(name=name, **options)
        if self.keras_2_masks and isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional):
            # Keras 3.16 ends a mask at a recurrent layer, so the next one in a stack would read the padding.
            layer.supports_masking = True
        elif self.keras_2_masks and spec.kind in ("Normalization", "Rescaling"):
            layer.supports_masking = False
        return layer

    def _tensorflow_op(self, spec: ObjectSpec, call: LayerCall, name: str) -> Any:
        placeholders = {ref: {"tensor": at} for at, ref in enumerate(call.sources)}
        args, kwargs = self._value([call.args, call.kwargs], placeholders)
        if "constants" in spec.options:
            args = args[0] if isinstance(args[0], list) else args
            for position, constant in sorted(spec.options["constants"].items()):
                args.insert(int(position), self._value(constant, {}))
        return legacy.TensorFlowOp(spec.options["function"], args, kwargs, name=name)

    def _value(self, value: Any, tensors: dict[TensorRef, Any], shapes: Sequence[Shape] = ()) -> Any:
        match value:
            case TensorRef():
                return tensors[value]
            case Constant():
                return np.array(value.value, value.dtype)
            case ObjectSpec(family="activation"):
                return _ACTIVATIONS.get(value.kind) or getattr(keras.activations, value.kind)
            case ObjectSpec(family="initializer" | "regularizer" | "constraint"):
                return getattr(_MODULES[value.family], value.kind)(**self._value(value.options, {}))
            case ObjectSpec() | Network():
                return self._layer(value, shapes, set())
            case dict():
                return {key: self._value(item, tensors, shapes) for key, item in value.items()}
            case list() | tuple():
                return type(value)(self._value(item, tensors, shapes) for item in value)
        return value


def _input_shape(port: InputPort, given: Shape | None) -> Shape | None:
    """Returns an input's shape, where what a nested model is given overrides the sizes that it recorded."""
    if given is None or port.shape is None:
        return port.shape if given is None else given
    if len(given) != len(port.shape):
        return port.shape if given == (*port.shape, 1) or port.shape == (*given, 1) else given
    return tuple(declared and (actual or declared) for declared, actual in zip(port.shape, given, strict=True))


def _unique(name: str, taken: set[str]) -> str:
    """Returns a name that Keras 3 and TensorFlow accept, which "conv1/bn" is not, and that is new in its model."""
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", name[:200]).lstrip("_-") or "layer"
    chosen, count = name, 0
    while chosen in taken:
        count += 1
        chosen = f"{name}_{count}"
    taken.add(chosen)
    return chosen


def _single(tensors: list[Any]) -> Any:
    return tensors[0] if len(tensors) == 1 else tensors


@contextmanager
def _counting_weights() -> Iterator[None]:
    """Refuses the weight that would pass the limit, before it is allocated. Keras has no hook for that."""
    add_weight, total = keras.Layer.add_weight, 0

    def counted(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        nonlocal total
        total += prod(kwargs.get("shape") or (args[0] if args and not isinstance(args[0], str) else ()))
        if total > MAX_WEIGHTS:
            raise too_large("weights", MAX_WEIGHTS)
        return add_weight(layer, *args, **kwargs)

    keras.Layer.add_weight = counted
    try:
        yield
    finally:
        keras.Layer.add_weight = add_weight


@contextmanager
def _building(what: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        # Keras wraps an error raised inside a layer in a new one, with the original's text in bold.
        if isinstance(error.__context__, UserError):
            raise error.__context__ from None
        raise UserError(
            f"{what} of the architecture cannot be built",
            detail=f"Keras reports: {reason(error)}.",
            hint="Check the layer's options and the shape of its input.",
        ) from None


def last_activation(tensor: Any, outer: Sequence[tuple[Any, Any]] = ()) -> str:
    """Follows a tensor back to an activation. `outer` holds the enclosing nested models, with their calls."""
    operation, call, position = tensor._keras_history
    node = operation._inbound_nodes[call]
    if isinstance(operation, keras.layers.InputLayer) and outer:
        model, node = outer[-1]
        position = next(at for at, port in enumerate(model.inputs) if port is tensor)
        return last_activation(node.input_tensors[position], outer[:-1])
    while isinstance(operation, keras.layers.Wrapper):
        operation = operation.layer
    if isinstance(operation, keras.Model):
        return last_activation(operation.outputs[position], [*outer, (operation, node)])
    activation = getattr(operation, "activation", None)
    if activation is not None and not isinstance(activation, keras.Layer):
        name: str = activation.__name__.removeprefix("keras_2_")
        if name != "linear" or not isinstance(operation, keras.layers.Activation):
            return name
        return last_activation(node.input_tensors[0], outer)
    kind = getattr(operation, "function", type(activation or operation).__name__).rpartition(".")[2]
    if _KEEPS_ACTIVATION.fullmatch(kind):
        return last_activation(node.input_tensors[0], outer)
    return _NAMED_ACTIVATIONS.get(kind.lower().replace("_", ""), "linear")
