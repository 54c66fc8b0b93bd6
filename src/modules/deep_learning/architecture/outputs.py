"""Finds a network's hidden layers, and adds one to its outputs."""

from dataclasses import replace

from ....errors import shorten, suggest, undefined_object
from . import allowed
from .document import Architecture
from .graph import Network, TensorRef, specs


def with_hidden(architecture: Architecture) -> Architecture:
    """Adds the last hidden layer, if there is one, to the outputs, and then the predictions of an ensemble's members.

    One ONNX form then predicts, embeds, and gives quantiles.
    """
    network = architecture.network
    hidden, members = last_hidden(network), network.calls[-1].sources[0] if architecture.folds else None
    for output in filter(None, (hidden or members, members)):
        architecture = with_output(architecture, output)
    return architecture


def with_output(architecture: Architecture, output: TensorRef) -> Architecture:
    # Keras orders weights by a walk from the outputs, so one more at the end leaves them in their places.
    network = architecture.network
    return replace(architecture, network=replace(network, outputs=(*network.outputs, output)))


def last_hidden(network: Network) -> TensorRef | None:
    """Returns what feeds the last layer that has units of its own."""
    sources, ref = _sources(network), network.outputs[0]
    while ref.layer in network.layers:
        layer, ref = network.layers[ref.layer], sources[ref.layer, ref.call]
        if any(spec.options.keys() & {"units", "filters", "output_shape"} for spec in specs(layer)):
            break
    ref = _before_noise(network, ref)
    return ref if ref.layer in network.layers else None


def named_layer(network: Network, name: str) -> TensorRef:
    calls = {network.layers[call.layer].name: TensorRef(call.layer, call.index) for call in network.calls}
    alike = [known for known in calls if known.casefold() == name.casefold()]
    if name not in calls and len(alike) != 1:
        raise undefined_object(f'the model has no layer "{shorten(name)}"', hint=suggest(name, calls))
    return _before_noise(network, calls[name if name in calls else alike[0]])


def _before_noise(network: Network, ref: TensorRef) -> TensorRef:
    """Steps back over dropout and the like, which change nothing outside training."""
    sources = _sources(network)
    while getattr(network.layers.get(ref.layer), "kind", None) in allowed.NOISE:
        ref = sources[ref.layer, ref.call]
    return ref


def _sources(network: Network) -> dict[tuple[str, int], TensorRef]:
    return {(call.layer, call.index): call.sources[0] for call in network.calls}
