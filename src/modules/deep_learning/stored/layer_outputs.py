"""Takes the output of one of a network's layers, in place of its prediction."""

from dataclasses import replace

from ....errors import UNDEFINED_OBJECT, WRONG_OBJECT_TYPE, UserError, shorten, suggest
from ...data.rows import Array, Rows
from ...data.sources import Executor
from ...model.predictor import KerasScorer, OnnxScorer
from ...model.version import Version
from ..architecture import Architecture, allowed
from ..architecture.graph import Network, TensorRef, specs


def with_hidden(architecture: Architecture) -> Architecture:
    """Adds the last hidden layer, if there is one, to the outputs. One ONNX form then both predicts and embeds."""
    hidden = _last_hidden(architecture.network)
    return _with_output(architecture, hidden) if hidden else architecture


class Embedder:
    """Runs on the version's ONNX form if that has the layer among its outputs, and in a worker otherwise."""

    def __init__(self, version: Version, layer: str | None) -> None:
        architecture, weights = version.network()
        network, self.encoding = architecture.network, version.encoding
        chosen = _last_hidden(network) if layer is None else _named(network, layer)
        if chosen is None:
            raise UserError(
                "the model has no hidden layer", sqlstate=WRONG_OBJECT_TYPE, hint="Fit one that has, or name a layer."
            )
        onnx = OnnxScorer(version.parts["onnx"]) if "onnx" in version.parts else None
        exported = with_hidden(architecture).network.outputs[: onnx.outputs if onnx else 0]
        extended = architecture if chosen in network.outputs else _with_output(architecture, chosen)
        self._scorer = onnx if onnx and chosen in exported else KerasScorer(extended, weights)
        self._output = extended.network.outputs.index(chosen)

    def embed(self, row: Rows, executor: Executor) -> Array:
        return self._scorer.score_row(self.encoding.encode(row), executor, self._output).ravel()


def _with_output(architecture: Architecture, output: TensorRef) -> Architecture:
    # Keras orders weights by a walk from the outputs, so one more at the end leaves them in their places.
    network = architecture.network
    return replace(architecture, network=replace(network, outputs=(*network.outputs, output)))


def _last_hidden(network: Network) -> TensorRef | None:
    """Returns what feeds the last layer that has units of its own."""
    sources, ref = _sources(network), network.outputs[0]
    while ref.layer in network.layers:
        layer, ref = network.layers[ref.layer], sources[ref.layer, ref.call]
        if any(spec.options.keys() & {"units", "filters", "output_shape"} for spec in specs(layer)):
            break
    ref = _before_noise(network, ref)
    return ref if ref.layer in network.layers else None


def _named(network: Network, name: str) -> TensorRef:
    calls = {network.layers[call.layer].name: TensorRef(call.layer, call.index) for call in network.calls}
    alike = [known for known in calls if known.casefold() == name.casefold()]
    if name not in calls and len(alike) != 1:
        raise UserError(
            f'the model has no layer "{shorten(name)}"', sqlstate=UNDEFINED_OBJECT, hint=suggest(name, calls)
        )
    return _before_noise(network, calls[name if name in calls else alike[0]])


def _before_noise(network: Network, ref: TensorRef) -> TensorRef:
    """Steps back over dropout and the like, which change nothing outside training."""
    sources = _sources(network)
    while getattr(network.layers.get(ref.layer), "kind", None) in allowed.NOISE:
        ref = sources[ref.layer, ref.call]
    return ref


def _sources(network: Network) -> dict[tuple[str, int], TensorRef]:
    return {(call.layer, call.index): call.sources[0] for call in network.calls}
