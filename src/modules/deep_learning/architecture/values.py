"""Reads what a layer's options hold: plain values, types, activations, initializers, regularizers and constraints."""

import re
from collections.abc import Collection
from typing import Any

from ....errors import suggest
from . import allowed
from .checks import MAX_RANK, MAX_VALUES, expect, malformed, refused, show, too_large
from .graph import Constant, Family, ObjectSpec, Shape, TensorRef

_KERAS_MODULE = re.compile(r"(tf_keras|(tensorflow\.(python\.)?)?keras)(\.\w+)*", re.ASCII)
WEIGHT_OPTIONS: dict[Family, frozenset[str]] = {
    "initializer": allowed.INITIALIZERS,
    "regularizer": allowed.REGULARIZERS,
    "constraint": allowed.CONSTRAINTS,
}
_NO_CODE = (
    "An architecture may use only a fixed list of classes and functions, none of which runs code or opens a file."
)


def class_name(entry: dict[str, Any]) -> str:
    """Returns the class that an entry names, provided that it is Keras's or pgfit's own class of that name."""
    name = expect(entry.get("class_name"), str, '"class_name"')
    module, registered = entry.get("module"), entry.get("registered_name")
    if name in allowed.OWN and registered == f"pgfit>{name}":
        return name
    is_function = name == "function"
    of_keras = isinstance(module, str) and _KERAS_MODULE.fullmatch(module)
    if not (module is None or of_keras or (is_function and module == "builtins")):
        raise refused(f"module {show(module)}", detail=_NO_CODE, hint="Use only classes that come with Keras.")
    if registered not in (None, name, entry.get("config") if is_function else name):
        raise refused(f"custom object {show(registered)}", detail=_NO_CODE, hint="Use Keras's own classes.")
    return name


def choose(what: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise refused(f"{what} {show(name)}", detail=_NO_CODE, hint=suggest(name, known))
    return name


def plain(value: Any) -> Any:
    """Reads numbers, strings, containers, slices, constant arrays and Keras 3's references to tensors."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, int) and abs(value) >= 2**63:
        raise malformed("An integer does not fit in 64 bits.")
    if not isinstance(value, dict):
        return value
    if value.get("type") == "ndarray":
        return plain(value.get("value"))
    if "class_name" not in value:
        if value.keys() == {"start", "stop", "step"}:
            return slice(plain(value["start"]), plain(value["stop"]), plain(value["step"]))
        return {key: plain(item) for key, item in value.items()}
    kind = class_name(value)
    config = expect(value.get("config", value), dict, f"the configuration of {show(kind)}")
    match kind:
        case "__tuple__" | "TensorShape":
            return tuple(plain(expect(config.get("value", config.get("items")), list, "a tuple")))
        case "__slice__":
            return slice(*(plain(config.get(key)) for key in ("start", "stop", "step")))
        case "__ellipsis__":
            return ...
        case "__numpy__" | "__tensor__":
            return Constant(_numbers(config.get("value")), dtype(config.get("dtype")))
        case "__keras_tensor__":
            return reference(config.get("keras_history"))
    raise refused(f"object {show(kind)} as a value", detail=_NO_CODE, hint="Give a number, a string or a list.")


def _numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if not isinstance(value, int | float):
        raise malformed(f"Expected a number in a constant, but found {show(value)}.")
    return value


def reference(value: Any) -> TensorRef:
    match value:
        case [str(layer), int(call), int(output), *_] if call >= 0 and output >= 0:
            return TensorRef(layer, call, output)
    raise malformed(f"Expected a layer's name and two indexes, but found {show(value)}.")


def shape(batch_shape: Any) -> Shape:
    """Reads a shape that starts with the batch axis, and returns the rest."""
    axes = plain(batch_shape)
    if not isinstance(axes, list | tuple) or not axes:
        raise malformed(f"Expected an array of sizes as an input shape, but found {show(batch_shape)}.")
    if len(axes) > MAX_RANK + 1:
        raise too_large("axes in an input", MAX_RANK)
    return tuple(None if axis is None else size(axis, "an axis of an input") for axis in axes[1:])


def size(value: Any, what: str) -> int:
    number = expect(value, int, what)
    if number < 1:
        raise malformed(f"Expected at least 1 as {what}, but found {number}.")
    if number > MAX_VALUES:
        raise too_large(f"for {what}", MAX_VALUES)
    return number


def dtype(value: Any) -> str:
    return choose("data type", expect(value, str, "a data type"), allowed.DTYPES)


def policy(value: Any) -> str:
    """Reads a layer's dtype policy, which is a name or an object that holds one."""
    if isinstance(value, dict):
        choose("dtype policy", class_name(value), allowed.POLICY_CLASSES)
        value = expect(value.get("config"), dict, "a dtype policy").get("name")
    return choose("dtype policy", expect(value, str, "a dtype policy"), allowed.POLICIES | allowed.DTYPES)


def activation(value: Any) -> ObjectSpec:
    if isinstance(value, dict) and class_name(value) == "function":
        if value.get("config") == "gelu" and "ops" in (value.get("module") or "").split("."):
            # Unlike the activation of that name, this one is the tanh approximation.
            return ObjectSpec("activation", "ops.gelu", {})
        value = value.get("config")
    name = expect(value, str, "an activation")
    kind = choose("activation", allowed.ACTIVATION_ALIASES.get(name, name), allowed.ACTIVATIONS)
    return ObjectSpec("activation", kind, {})


def weight_option(family: Family, value: Any) -> ObjectSpec:
    """Reads an initializer, regularizer or constraint, from an object or from a name such as "he_normal"."""
    entry = {"class_name": value} if isinstance(value, str) else expect(value, dict, f"the {family}")
    name = class_name(entry)
    by_folded = {known.lower(): known for known in WEIGHT_OPTIONS[family]}
    name = allowed.INITIALIZER_ALIASES.get(name) or by_folded.get(name.replace("_", "").lower(), name)
    kind = choose(family, name, WEIGHT_OPTIONS[family])
    config = expect(entry.get("config", {}), dict, f"the configuration of {show(kind)}")
    return ObjectSpec(family, kind, {key: plain(item) for key, item in config.items() if key != "dtype"})
