"""Keras's own files. A model is always built from a checked architecture, so Keras reads only numbers of a file."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from ...model import Weights
from ..architecture import Architecture
from ..architecture.graph import Network, ObjectSpec, find
from .build import build
from .runtime.variables import assign, read


def read_weights(architecture: Architecture, path: Path, *, exported: bool) -> Weights:
    """A file that pgfit `exported` holds the model as `build` makes it, with no Sequential in it."""
    model, names = build(architecture), set() if exported else set(_sequential_names(architecture.network))
    for layer in model._flatten_layers(include_self=False):
        if isinstance(layer, keras.Model) and layer.name in names:
            # A .keras file keeps a layer's weights under the name of its class.
            layer.__class__ = type("Sequential", (type(layer),), {})
    # A file may hold an optimizer's state too, which Keras warns of.
    with warnings.catch_warnings(action="ignore"):
        model.load_weights(path)
    return read(model.weights)


def keras_model(architecture: Architecture, weights: Weights) -> Any:
    model = build(architecture)
    assign(model.weights, weights)
    return model


def _sequential_names(part: ObjectSpec | Network) -> Iterator[str]:
    if isinstance(part, Network) and part.sequential:
        yield part.name
    for child in find(ObjectSpec | Network, part.layers if isinstance(part, Network) else part.options):
        yield from _sequential_names(child)
