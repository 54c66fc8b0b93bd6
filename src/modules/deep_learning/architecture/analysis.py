"""Follows a network's tensors without building it, to learn what its inputs mean and whether it is too large."""

from dataclasses import dataclass, field
from math import prod

from . import allowed
from .checks import MAX_CALLS, MAX_VALUES, MAX_WEIGHTS, too_large
from .graph import Network, ObjectSpec, find

_TAKES_RAW_VALUES = frozenset(
    {"Embedding", "CategoryEncoding", "Discretization", "Masking", "Rescaling", "OneHot", "one_hot"}
)
_REARRANGING_OPS = frozenset(
    {"Cast", "Concatenate", "ConvertToTensor", "ExpandDims", "GetItem", "Split", "Squeeze", "Stack", "Transpose"}
    | {"Unstack", "cast", "concat", "expand_dims", "getitem", "reshape", "split", "squeeze", "stack", "transpose"}
    | {"unstack", "identity"}
)
_KEEPS_VALUES = allowed.RESHAPING | allowed.IMAGE | allowed.NOISE | _REARRANGING_OPS
_KEEPS_SHAPE = allowed.ACTIVATION_LAYERS | allowed.NOISE | allowed.NORMALIZING


@dataclass(frozen=True)
class _Tensor:
    """The inputs whose values a tensor holds unchanged, and lower bounds of its last axis and of its size."""

    origins: frozenset[int] = frozenset()
    width: int = 1
    size: int = 1


@dataclass
class _Analyzer:
    """Walks a network, collecting the inputs that it needs `raw` and a lower bound of each layer's `weights`."""

    raw: dict[int, int | None] = field(default_factory=dict)
    weights: dict[int, int] = field(default_factory=dict)
    calls: int = 0

    def network(self, network: Network, inputs: list[_Tensor]) -> list[_Tensor]:
        made = {(port.name, 0): [inputs[min(at, len(inputs) - 1)]] for at, port in enumerate(network.inputs)}
        for call in network.calls:
            taken = [made[ref.layer, ref.call][: ref.output + 1][-1] for ref in call.sources]
            made[call.layer, call.index] = self.layer(network.layers[call.layer], taken)
        return [made[ref.layer, ref.call][: ref.output + 1][-1] for ref in network.outputs]

    def layer(self, layer: ObjectSpec | Network, inputs: list[_Tensor]) -> list[_Tensor]:
        # A nested model counts once for each use, so that shared models cannot multiply the work unseen.
        self.calls += 1
        if self.calls > MAX_CALLS:
            raise too_large("layers", MAX_CALLS)
        if isinstance(layer, Network):
            return self.network(layer, inputs)
        inner = list(find(ObjectSpec | Network, [layer.options.get(key) for key in ("layer", "cell", "cells")]))
        if inner:
            inputs = [_Tensor(tensor.origins, tensor.width, tensor.width) for tensor in inputs]
            for part in inner:
                inputs = self.layer(part, inputs)
            return inputs
        kind = layer.options["function"].rpartition(".")[2] if layer.kind == "TensorFlowOp" else layer.kind
        origins = frozenset().union(*(tensor.origins for tensor in inputs))
        if kind in _TAKES_RAW_VALUES or (kind == "Normalization" and layer.options.get("mean") is not None):
            codes = layer.options.get("input_dim" if kind == "Embedding" else "num_tokens")
            self.raw |= {at: min(filter(None, (codes, self.raw.get(at))), default=None) for at in origins}
        weights, width, size = _bounds(layer, inputs[0])
        self.weights[layer.shared_id or id(layer)] = weights
        return [_Tensor(origins if kind in _KEEPS_VALUES else frozenset(), width, size)]


def analyze(network: Network) -> dict[int, int | None]:
    """Refuses a network that is surely too large.

    Returns the positions of the inputs that it needs raw, each with the number of codes that it looks up, if it does.
    """
    shapes = [[axis or 1 for axis in port.shape or (1,)] for port in network.inputs]
    if sum(prod(shape) for shape in shapes) > MAX_VALUES:
        raise too_large("values in one row", MAX_VALUES)
    found = _Analyzer()
    found.network(network, [_Tensor(frozenset({at}), shape[-1], prod(shape)) for at, shape in enumerate(shapes)])
    if sum(found.weights.values()) > MAX_WEIGHTS:
        raise too_large("weights", MAX_WEIGHTS)
    return {at: None for at, port in enumerate(network.inputs) if "float" not in port.dtype} | found.raw


def _bounds(layer: ObjectSpec, tensor: _Tensor) -> tuple[int, int, int]:
    """Returns lower bounds of a layer's weights and of its output's width and size. The build counts exactly."""
    if layer.family == "op":
        return 0, 1, 1
    units, filters, rows, columns = (
        layer.options.get(key) or 1 for key in ("units", "filters", "input_dim", "output_dim")
    )
    if layer.kind == "Dense":
        return tensor.width * units, units, tensor.size // tensor.width * units
    if layer.kind == "Embedding":
        return rows * columns, columns, tensor.size * columns
    if layer.kind in allowed.RECURRENT:
        gates = 4 if "LSTM" in layer.kind else 3 if "GRU" in layer.kind else 1
        return gates * units * (tensor.width + units), units, units
    if layer.kind in allowed.CONVOLUTIONS and layer.options.get("data_format") != "channels_first":
        return filters * (tensor.width if layer.options.get("groups", 1) == 1 else 1), filters, filters
    if layer.kind == "Flatten":
        return 0, tensor.size, tensor.size
    return (0, tensor.width, tensor.size) if layer.kind in _KEEPS_SHAPE else (0, 1, 1)
