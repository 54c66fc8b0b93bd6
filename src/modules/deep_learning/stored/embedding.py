"""Takes the output of one of a network's layers, in place of its prediction."""

from ....errors import wrong_object_type
from ...data import Array, Executor, Rows
from ...model import OnnxScorer, Version
from ..architecture.outputs import last_hidden, named_layer, with_hidden, with_output
from .kind import KerasScorer, network_of


class Embedder:
    """Runs on the version's ONNX form if that has the layer among its outputs, and in a worker otherwise."""

    def __init__(self, version: Version, layer: str | None) -> None:
        architecture, weights = network_of(version)
        network, self.encoding = architecture.network, version.encoding
        chosen = last_hidden(network) if layer is None else named_layer(network, layer)
        if chosen is None:
            raise wrong_object_type("the model has no hidden layer", hint="Fit one that has, or name a layer.")
        onnx = OnnxScorer(version.parts["onnx"]) if "onnx" in version.parts else None
        exported = with_hidden(architecture).network.outputs[: onnx.outputs if onnx else 0]
        extended = architecture if chosen in network.outputs else with_output(architecture, chosen)
        self._scorer = onnx if onnx and chosen in exported else KerasScorer(extended, weights)
        self._output = extended.network.outputs.index(chosen)

    def embed(self, row: Rows, executor: Executor) -> Array:
        return self._scorer.score_row(self.encoding.encode(row), executor, self._output).ravel()
