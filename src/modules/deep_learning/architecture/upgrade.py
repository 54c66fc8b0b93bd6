"""Restates a layer's options as Keras 3 takes them, so that a Keras 2 layer keeps its answers."""

from dataclasses import replace
from typing import Any

from . import allowed
from .checks import refused, show
from .graph import LayerCall, Network, ObjectSpec

# Options that never changed an answer, that the shape of the layer's input implies, or that are read elsewhere.
IGNORED = frozenset(
    {"name", "trainable", "batch_input_shape", "batch_shape", "input_shape", "input_length", "dynamic"}
    | {"query_shape", "key_shape", "value_shape", "fused", "softmax_robust_masking", "robust_masking"}
    | {"rng_type", "num_constants", "causal"}
)
_KERNEL = {"groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint"}
_UNUSED = {
    "DepthwiseConv": _KERNEL | {"filters"},
    "SeparableConv": _KERNEL,
    **{kind: {"groups"} for kind in ("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose")},
    **{kind: {"implementation"} for kind in ("ConvLSTM", "GRU", "LSTM", "SimpleRNN")},
    "Embedding": {"sparse"},
    "SpatialDropout": {"noise_shape"},
    "BatchNormalization": {"synchronized"},
}
# Options that can hold only their default, which is false or null, with the reason.
_DEFAULT_ONLY = {
    "stateful": "Rows are shuffled and scored independently, so no state can pass between batches.",
    "time_major": "The first axis is always the batch.",
    "virtual_batch_size": "Keras 3 has no such option.",
    "adjustment": "Keras 3 has no such option.",
    "quantization_config": "Weights are stored as floating-point numbers.",
    "sparse": "All tensors are dense.",
}
_OWN_CLASSES = frozenset({"CuDNNGRU", "CuDNNLSTM", "LocallyConnected1D", "LocallyConnected2D", "RandomCrop"})
_HARD_SIGMOID = ObjectSpec("activation", "keras_2_hard_sigmoid", {})


def upgrade(layer: ObjectSpec, version: tuple[int, int]) -> ObjectSpec:
    kind = layer.kind
    unused = {key for prefix, keys in _UNUSED.items() if kind.startswith(prefix) for key in keys}
    options = {key: value for key, value in layer.options.items() if key not in unused}
    for key, reason in _DEFAULT_ONLY.items():
        if options.pop(key, None):
            raise refused(f'option "{key}" of layer {show(layer.name)}', detail=reason, hint="Leave the option out.")
    if version < (3, 0):
        options = _keras_2_defaults(kind, version) | options
        options |= {key: _HARD_SIGMOID for key, own in options.items() if getattr(own, "kind", None) == "hard_sigmoid"}
    match kind, options:
        case "LeakyReLU", {"alpha": _}:
            options["negative_slope"] = options.pop("alpha")
        case "ThresholdedReLU", _:
            kind, options["threshold"] = "ReLU", options.pop("theta", 1.0)
        case "BatchNormalization", {"axis": [axis]}:
            options["axis"] = axis
        case "BatchNormalization", {"axis": [*_]}:
            raise refused(f"batch normalization {show(layer.name)} over several axes", hint="Normalize one axis.")
        case "LocallyConnected1D" | "LocallyConnected2D", _ if options.pop("implementation", 1) != 1:
            raise refused(f"this implementation of layer {show(layer.name)}", hint="Use implementation 1.")
    own = _needs_own_class(kind, options, version)
    return replace(layer, family="legacy" if own else "layer", kind=kind, options=options)


def upgrade_call(
    call: LayerCall, layer: ObjectSpec | Network, entry: dict[str, Any], version: tuple[int, int]
) -> LayerCall:
    """Restates a call's arguments as this version of Keras takes them."""
    if isinstance(layer, Network):
        return call
    kind = layer.kind
    if version >= (3, 0) and kind != "BatchNormalization" and call.kwargs.get("training") is (kind in allowed.IMAGE):
        # Early Keras 3 recorded each layer's default here and then overrode it. Obeyed, it would turn dropout off.
        call = replace(call, kwargs={key: value for key, value in call.kwargs.items() if key != "training"})
    if kind in ("Attention", "AdditiveAttention") and entry.get("config", {}).get("causal"):
        return replace(call, kwargs=call.kwargs | {"use_causal_mask": True})
    recurrent = kind in allowed.RECURRENT or kind.startswith(("RNN", "Bidirectional", "ConvLSTM"))
    if recurrent:
        call = replace(call, kwargs={key: value for key, value in call.kwargs.items() if value is not None})
    match call.args:
        case [[sequence, *state]] if recurrent and state:
            return replace(call, args=[sequence], kwargs=call.kwargs | {"initial_state": state})
    return call


def _needs_own_class(kind: str, options: dict[str, Any], version: tuple[int, int]) -> bool:
    """Tells whether `backend.legacy` builds the layer. Each class there says why it exists."""
    match kind:
        case "Normalization":
            return options.get("mean") is None
        case "TimeDistributed":
            return version < (3, 0)
        case "Conv2DTranspose":
            return options.get("dilation_rate", 1) not in (1, [1, 1], (1, 1))
    return kind in _OWN_CLASSES


def _keras_2_defaults(kind: str, version: tuple[int, int]) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    early = version < (2, 3)
    if kind.startswith("ConvLSTM") or (early and kind.startswith(("GRU", "LSTM"))):
        defaults["recurrent_activation"] = _HARD_SIGMOID
    if early and kind.startswith("GRU"):
        defaults["reset_after"] = False
    if kind.startswith("AveragePooling"):
        defaults["pool_size"] = 2
    return defaults
