"""The kind of version that is one trained Keras network, with its scorers and its embeddings.

Its parts are "encoding" and "architecture" (JSON), "weights" (safetensors) and, if the network converts, "onnx". What
scoring on ONNX Runtime does not need is imported where it is used, so that a connection that only scores stays light.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ....errors import data_error, feature_not_supported, wrong_object_type
from ...data import Array, Executor, Rows, show_shape
from ...features.encoding import Encoding
from ...features.targets.base import Target, only_output
from ...model import ModelKind, OnnxScorer, Scorer, Version, Weights, pack_arrays, unpack_arrays
from ...model.serialization import encoding_part

if TYPE_CHECKING:
    from ..architecture import Architecture
    from ..training.engine import Keras

# The parts of a checkpoint that its version keeps.
VERSION_PARTS = ("encoding", "architecture", "weights", "held_out")


class KerasScorer(Scorer):
    """Runs a network that has no ONNX form in a worker, which keeps it from call to call."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        self._key, self._model = os.urandom(16).hex(), (architecture, weights)
        self.has_distribution = architecture.folds is not None

    def score(self, inputs: Sequence[Array], executor: Executor) -> list[Array]:
        keras: Keras = executor.keras
        outputs = keras.score(self._key, None, inputs) or keras.score(self._key, self._model, inputs)
        assert outputs
        return outputs

    def members(self, inputs: Sequence[Array], executor: Executor) -> tuple[Array, Array]:
        mean, _, members = self._with_members.score(inputs, executor)
        return mean, members

    @cached_property
    def _with_members(self) -> KerasScorer:
        from ..architecture.outputs import with_hidden

        return KerasScorer(with_hidden(self._model[0]), self._model[1])


def scorer_for(onnx: bytes | None, network: Callable[[], tuple[Architecture, Weights]], outputs: int = 1) -> Scorer:
    """Loads the `network` only if it has no ONNX form."""
    return KerasScorer(*network()) if onnx is None else OnnxScorer(onnx, outputs)


class Embedder:
    """Takes a layer's output in place of the prediction: from the ONNX form if that has it, else from a worker."""

    def __init__(self, version: Version, layer: str | None) -> None:
        from ..architecture.outputs import last_hidden, named_layer, with_hidden, with_output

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


class TrainedNetwork(ModelKind):
    name = "keras"
    scoring_parts = ("encoding", "onnx")
    is_network = True

    def scorer(self, version: Version) -> Scorer:
        return scorer_for(version.parts.get("onnx"), lambda: network_of(version))

    def runtime(self, version: Version) -> str:
        return "onnx" if "onnx" in version.parts else "keras"

    def attached(self, encoding: Encoding, parts: Mapping[str, bytes]) -> Encoding:
        if not any(encoder.branch in ("vector", "tuned") for encoder in encoding.encoders):
            return encoding
        from ...pretrained.kind import with_backbones

        return with_backbones(encoding, parts)

    def admitted(self, given: Version, executor: Executor) -> Version:
        from ...model import checks

        encoding, target = checks.checked_columns(given)
        with checks.reading("the model's network"):
            network, weights = network_of(given)
        with checks.reading("the model's encoding"):
            checks.check_inputs(encoding, [input.shape for input in network.inputs])
            samples = checks.sample_inputs(encoding)
            checks.require(all(np.isfinite(own).all() for own in samples), "it gives numbers that are not finite")
        keras: Keras = executor.keras
        shape, labels = only_output(keras.outputs(network)).shape, target.width
        # A MADlib model may have more outputs than labels.
        if not (shape == (1,) and labels <= 2) and not (len(shape) == 1 and 1 < labels <= (shape[0] or 0)):
            raise data_error(
                f"the network gives {show_shape(shape)} values per row, which does not suit its target",
                hint="A model has an output for each class, or one for two classes or a number.",
            )
        checks.check_weights(weights, keras.initialise(network, 0).weights)
        return converted(trained_version(network, weights, encoding, target), keras, samples)

    def promoted(self, checkpoint: Version, executor: Executor) -> Version:
        version = checkpoint.without(*checkpoint.parts.keys() - {*VERSION_PARTS, *checkpoint.encoding.shared_parts()})
        return converted(version, executor.keras, unpack_arrays(checkpoint.parts["samples"]))


TRAINED = TrainedNetwork()


def trained_version(network: Architecture, weights: Weights, encoding: Encoding, target: Target) -> Version:
    parts = {**encoding_part(encoding, target), "architecture": network.text.encode(), "weights": pack_arrays(weights)}
    return Version(parts, TRAINED)


def converted(version: Version, keras: Keras, samples: Sequence[Array]) -> Version:
    """Adds the ONNX form, if that gives Keras's answers on the samples. Its outputs are those of `with_hidden`."""
    from ..architecture.outputs import with_hidden

    network, weights = network_of(version)
    onnx = keras.export(with_hidden(network), weights, samples)
    return version if onnx is None else version.with_parts({"onnx": onnx})


def network_of(version: Version) -> tuple[Architecture, Weights]:
    if not version.kind.is_network:
        raise feature_not_supported(
            "this kind of model has no trained network of its own",
            detail="So it gives no embeddings, no warm start and no Keras file.",
            hint="Use a model that was fitted with another architecture.",
        )
    from ..architecture import parse

    return parse(version.parts["architecture"].decode()), unpack_arrays(version.parts["weights"])
