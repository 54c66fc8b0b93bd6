"""Reads models and layers into a `Network`. Keras never sees the JSON: only what is read here gets built."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from . import allowed, values, wiring
from .checks import MAX_CALLS, expect, malformed, refused, show, too_large
from .graph import InputPort, LayerCall, Network, ObjectSpec, Shape, TensorRef, find
from .upgrade import IGNORED, upgrade, upgrade_call

_SIZES = frozenset(
    {"units", "filters", "input_dim", "output_dim", "num_heads", "key_dim", "value_dim", "head_dim", "n"}
    | {"num_query_heads", "num_key_value_heads", "num_tokens", "depth_multiplier", "height", "width", "lora_rank"}
    | {"members"}
)
_SUBLAYERS = frozenset({"layer", "backward_layer", "cell", "cells"})
_OP_MODULE = re.compile(r"keras\.src\.(ops\.\w+|activations\.activations)")
SHAPE_KEYS = ("batch_shape", "batch_input_shape")


@dataclass(frozen=True)
class Reader:
    """Reads the JSON that one `version` of Keras wrote."""

    version: tuple[int, int]

    def model(self, entry: dict[str, Any]) -> Network:
        kind = values.class_name(entry)
        if kind not in allowed.MODELS:
            raise refused(f"model class {show(kind)}", hint="Use a Sequential or a functional model.")
        config = model_config(entry)
        entries = [expect(item, dict, "a layer") for item in expect(config.get("layers"), list, "a model's layers")]
        if len(entries) > MAX_CALLS:
            raise too_large("layers", MAX_CALLS)
        network = self._sequence(entry, entries) if kind == "Sequential" else self._graph(config, entries)
        if not network.calls:
            raise malformed("A model has no layers.")
        # Keras writes a frozen model's flag on its layers too; where they differ, some were thawed afterwards.
        frozen = config.get("trainable") is False and not any(layer.frozen for layer in network.layers.values())
        return replace(network, name=_name(config), frozen=frozen, shared_id=_shared_id(entry))

    def _sequence(self, model: dict[str, Any], entries: list[dict[str, Any]]) -> Network:
        declared = [entry for entry in entries[:1] if values.class_name(entry) == "InputLayer"]
        layers = [self.layer(entry) for entry in entries[len(declared) :]]
        port = _port(declared[0], "input") if declared else InputPort("input", _implied_shape(model, entries, layers))
        names = [port.name, *(f"{port.name} {position}" for position in range(len(layers)))]
        calls = tuple(LayerCall(name, 0, [TensorRef(source)], {}) for source, name in pairwise(names))
        return Network("", True, (port,), dict(zip(names[1:], layers, strict=True)), calls, (TensorRef(names[-1]),))

    def _graph(self, config: dict[str, Any], entries: list[dict[str, Any]]) -> Network:
        named = {expect(entry.get("name", _name(_config(entry))), str, "a layer's name"): entry for entry in entries}
        if len(named) < len(entries):
            raise malformed("Two layers of one model have the same name.")
        ports = {name: _port(entry, name) for name, entry in named.items() if values.class_name(entry) == "InputLayer"}
        layers = {name: self.layer(entry) for name, entry in named.items() if name not in ports}
        calls = [
            wiring.read_call(name, index, node, named)
            for name in layers
            for index, node in enumerate(expect(named[name].get("inbound_nodes"), list, '"inbound_nodes"'))
        ]
        inputs = [ref.layer for ref in wiring.read_endpoints(config.get("input_layers"))]
        outputs = wiring.read_endpoints(config.get("output_layers"))
        if sorted(inputs) != sorted(ports) or not inputs or not outputs or not all(call.sources for call in calls):
            raise malformed("A model needs outputs, one input for each InputLayer, and a tensor for each call.")
        models = {name for name, layer in layers.items() if isinstance(layer, Network)}
        if self.version < (3, 0):
            calls, outputs = wiring.count_from_zero(calls, outputs, models)
        else:
            # Keras 3 counts a functional model's own definition as a call in the list of outputs, and only there.
            counted = {name for name in models if named[name]["class_name"] != "Sequential"}
            outputs = [replace(ref, call=max(ref.call - 1, 0)) if ref.layer in counted else ref for ref in outputs]
        calls = [upgrade_call(call, layers[call.layer], named[call.layer], self.version) for call in calls]
        ordered = wiring.sort_calls(calls, ports, outputs)
        return Network("", False, tuple(replace(ports[n], name=n) for n in inputs), layers, ordered, tuple(outputs))

    def layer(self, entry: Any) -> ObjectSpec | Network:
        kind = values.class_name(expect(entry, dict, "a layer"))
        if kind in allowed.MODELS:
            return self.model(entry)
        config = _config(entry)
        name = _name(config)
        if module := _OP_MODULE.fullmatch(entry.get("module") or ""):
            return ObjectSpec("op", kind, _keras_op(module[1], kind, config), name)
        if kind in ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer"):
            return ObjectSpec("legacy", "TensorFlowOp", _tensorflow_op(kind, config), name)
        kind = values.choose("layer", allowed.LAYER_ALIASES.get(kind, kind), allowed.LAYERS)
        options = {key: self._option(key, item) for key, item in config.items() if key not in IGNORED}
        if options.get("dtype") not in allowed.POLICIES:
            options.pop("dtype", None)
        if any(find(TensorRef, options)):
            raise malformed(f"An option of layer {show(name)} holds a tensor.")
        frozen = config.get("trainable") is False
        return upgrade(ObjectSpec("layer", kind, options, name, frozen, _shared_id(entry)), self.version)

    def _option(self, key: str, value: Any) -> Any:
        role = key.rpartition("_")[2]
        if value is None:
            return None
        if key in _SIZES:
            return values.size(value, f'"{key}"')
        if key == "dtype":
            return values.policy(value)
        if key in _SUBLAYERS:
            return [self.layer(item) for item in value] if isinstance(value, list) else self.layer(value)
        if role == "activation":
            if isinstance(value, dict) and values.class_name(value) != "function":
                values.choose("activation layer", value["class_name"], allowed.ACTIVATION_LAYERS)
                return self.layer(value)
            return values.activation(value)
        for family in values.WEIGHT_OPTIONS:
            if role == family:
                return values.weight_option(family, value)
        return values.plain(value)


def model_config(entry: dict[str, Any]) -> dict[str, Any]:
    """Returns a model's configuration, which in Keras 2.1 is a bare list of layers."""
    return {"layers": entry["config"]} if isinstance(entry.get("config"), list) else _config(entry)


def _config(entry: dict[str, Any]) -> dict[str, Any]:
    return expect(entry.get("config", {}), dict, f"the configuration of {show(entry.get('class_name'))}")


def _name(config: dict[str, Any]) -> str:
    return expect(config.get("name") or "", str, "a name")


def _shared_id(entry: dict[str, Any]) -> int | None:
    return expect(entry["shared_object_id"], int, '"shared_object_id"') if "shared_object_id" in entry else None


def _port(entry: dict[str, Any], default_name: str) -> InputPort:
    config = _config(entry)
    name, shape = _name(config) or default_name, _declared_shape(config, "shape")
    if config.get("sparse") or config.get("ragged"):
        raise refused(f"sparse or ragged input {show(name)}", hint="Use a dense input.")
    if shape is None:
        raise malformed(f"Input {show(name)} has no shape.")
    return InputPort(name, shape, values.dtype(values.policy(config.get("dtype") or "float32").removeprefix("mixed_")))


def _declared_shape(config: dict[str, Any], *other_keys: str) -> Shape | None:
    for key in (*SHAPE_KEYS, "input_shape", *other_keys):
        if config.get(key) is not None:
            return values.shape(config[key] if key in SHAPE_KEYS else [None, *expect(config[key], list, "a shape")])
    return None


def _implied_shape(
    model: dict[str, Any], entries: list[dict[str, Any]], layers: list[ObjectSpec | Network]
) -> Shape | None:
    """Finds the shape of a Sequential with no InputLayer: on its first layer, or where it was last built."""
    if not layers:
        return None
    first = layers[0]
    shape = first.inputs[0].shape if isinstance(first, Network) else _declared_shape(_config(entries[0]))
    built = model.get("build_config")
    built = model_config(model).get("build_input_shape") or (isinstance(built, dict) and built.get("input_shape"))
    return values.shape(built) if shape is None and built else shape


def _keras_op(module: str, kind: str, config: dict[str, Any]) -> dict[str, Any]:
    values.choose("operation", kind, allowed.OPS[values.choose("module of operations", module, allowed.OPS)])
    options = {key: values.plain(item) for key, item in config.items() if key not in ("name", "dtype")}
    if kind in ("Cast", "ConvertToTensor", "OneHot", "OnesLike", "ZerosLike") and config.get("dtype"):
        options["dtype"] = values.dtype(values.policy(config["dtype"]))
    return options | {"module": module}


def _tensorflow_op(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    if kind != "TensorFlowOpLayer":
        function = expect(config.get("function"), str, "a TensorFlow function")
        return {"function": values.choose("TensorFlow function", function, allowed.TENSORFLOW_FUNCTIONS)}
    op = expect(expect(config.get("node_def"), dict, '"node_def"').get("op"), str, "a TensorFlow operation")
    constants = expect(config.get("constants") or {}, dict, '"constants"')
    return {
        "function": allowed.GRAPH_OPS[values.choose("TensorFlow operation", op, allowed.GRAPH_OPS)],
        "constants": {
            values.choose("constant at position", key, ("0", "1")): values.plain(item)
            for key, item in constants.items()
        },
    }
