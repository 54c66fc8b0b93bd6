"""Reads which layer of a functional model takes which tensors, in the formats of Keras 2 and Keras 3."""

from collections.abc import Collection
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from . import values
from .checks import expect, malformed, show
from .graph import LayerCall, TensorRef, find

_CONSTANT = "_CONSTANT_VALUE"


def read_call(layer: str, index: int, node: Any, names: Collection[str]) -> LayerCall:
    if isinstance(node, dict) and isinstance(node.get("args"), list) and isinstance(node.get("kwargs", {}), dict):
        kwargs = {key: values.plain(value) for key, value in node.get("kwargs", {}).items()}
        return LayerCall(layer, index, values.plain(node["args"]), kwargs)
    # Keras 2 lists the tensors of the first argument, and repeats the other arguments with each of them.
    keywords: dict[str, Any] = {}

    def read(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: read(value) for key, value in item.items()}
        if not _names_a_tensor(expect(item, list, f"an input of layer {show(layer)}")):
            return [read(value) for value in item]
        if len(item) == 4:
            keywords.update(expect(item[3], dict, f"the arguments of layer {show(layer)}"))
        return values.plain(item[2]) if item[0] == _CONSTANT else values.reference(item)

    first = read(node)
    first = first[0] if isinstance(first, list) and len(first) == 1 else first
    kwargs = {key: _keyword(values.plain(value), names) for key, value in keywords.items()}
    return LayerCall(layer, index, [first], kwargs)


def read_endpoints(ends: Any) -> list[TensorRef]:
    """Reads a model's inputs or outputs in Keras's order, which sorts a dictionary by key."""
    if isinstance(ends, dict):
        ends = values.plain(ends) if "class_name" in ends else [ends[key] for key in sorted(ends)]
    if not isinstance(ends, list | tuple):
        raise malformed(f"Expected a model's input or output layers, but found {show(ends)}.")
    return [values.reference(ends)] if _names_a_tensor(ends) else [ref for end in ends for ref in read_endpoints(end)]


def count_from_zero(
    calls: list[LayerCall], outputs: list[TensorRef], models: Collection[str]
) -> tuple[list[LayerCall], list[TensorRef]]:
    """Renumbers the references to nested models that count the model's own definition as its first call.

    Keras 2 counts it for most kinds of model. Every recorded call is used somewhere, so it was counted exactly when
    nothing refers to call 0.
    """
    inner = [ref for call in calls for ref in call.sources]
    shifted = set(models) - {ref.layer for ref in inner + outputs if ref.call == 0}

    def shift(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shift(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(shift, value))
        return replace(value, call=value.call - 1) if isinstance(value, TensorRef) and value.layer in shifted else value

    return [replace(call, args=shift(call.args), kwargs=shift(call.kwargs)) for call in calls], shift(outputs)


def sort_calls(calls: list[LayerCall], inputs: Collection[str], outputs: list[TensorRef]) -> tuple[LayerCall, ...]:
    """Sorts calls so that each follows its sources, and keeps their given order where that already holds."""
    by_key = {(call.layer, call.index): call for call in calls}
    for ref in find(TensorRef, [outputs, [call.sources for call in calls]]):
        if (ref.layer, ref.call) not in by_key and not (ref.layer in inputs and ref.call == ref.output == 0):
            raise malformed(f"The model uses an output of layer {show(ref.layer)} that does not exist.")
    needs = {key: [(ref.layer, ref.call) for ref in call.sources] for key, call in by_key.items()}
    position = {key: at for at, key in enumerate(by_key)}
    if all(position.get(source, -1) < position[key] for key, sources in needs.items() for source in sources):
        return tuple(calls)
    try:
        return tuple(by_key[key] for key in TopologicalSorter(needs).static_order() if key in by_key)
    except CycleError as error:
        raise malformed(f"Layer {show(error.args[1][0][0])} depends on its own output.") from None


def _names_a_tensor(value: Any) -> bool:
    return len(value) in (3, 4) and isinstance(value[0], str)


def _keyword(value: Any, names: Collection[str]) -> Any:
    if not isinstance(value, list | tuple):
        return value
    if _names_a_tensor(value) and value[0] in names:
        return values.reference(value)
    return [_keyword(item, names) for item in value]
