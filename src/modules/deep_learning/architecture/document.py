"""An architecture: its JSON, the checked network that the JSON describes, and what callers need to know of it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ....errors import UserError
from ...features.encoders.base import InputSpec
from ...features.split import Folds
from . import allowed, checks
from .analysis import analyze
from .graph import Network, specs
from .reader import SHAPE_KEYS, Reader, model_config

_SPATIAL = allowed.CONVOLUTIONS | allowed.POOLING | allowed.IMAGE
_MOST_MEMBERS = 64


@dataclass(frozen=True)
class Architecture:
    text: str = field(repr=False)
    inputs: tuple[InputSpec, ...]
    units: tuple[int, ...]
    convolutional: bool
    """Has convolution or pooling layers, which XLA runs slowly, or image layers, some of which it cannot run."""
    ensemble: bool
    """Ends as the default network for tables does, and so trains as that does."""
    folds: Folds | None
    """Says how its members share the rows out, if each leaves some out."""
    keras_2: bool
    network: Network = field(repr=False, compare=False)

    def with_input_shapes(self, shapes: Sequence[Sequence[int | None]]) -> "Architecture":
        """Returns the same network for inputs of other shapes, given without the batch axis."""
        if len(shapes) != len(self.inputs):
            raise UserError(
                "number of inputs does not match the architecture",
                detail=f"The architecture takes {len(self.inputs)}, but the data has {len(shapes)}.",
            )
        document = json.loads(self.text)
        _remove_shapes(document)
        layers = model_config(document)["layers"]
        if self.network.sequential and layers[0]["class_name"] != "InputLayer":
            layers.insert(0, {"class_name": "InputLayer", "config": {"name": self.inputs[0].name}})
        for port, shape in zip(self.inputs, shapes, strict=True):
            named = (
                layer for layer in layers if layer.get("name", layer.get("config", {}).get("name") or "") == port.name
            )
            config = (layers[0] if self.network.sequential else next(named))["config"]
            config.pop("shape", None)
            config["batch_input_shape" if self.keras_2 else "batch_shape"] = [None, *(a and int(a) for a in shape)]
        return parse(json.dumps(document))


def parse(text: str) -> Architecture:
    """Reads and checks the JSON of a Keras model's `to_json()`."""
    document = checks.expect(checks.load(text), dict, "a model")
    version = _version(document, text)
    network = Reader(version).model(document)
    raw = analyze(network)
    layers = [spec for spec in specs(network) if spec.family in ("layer", "legacy")]
    inputs = tuple(InputSpec(port.name, port.shape, at in raw, raw.get(at)) for at, port in enumerate(network.inputs))
    return Architecture(
        text=text,
        inputs=inputs,
        units=tuple(layer.options["units"] for layer in layers if layer.options.get("units")),
        convolutional=any(layer.kind in _SPATIAL for layer in layers),
        ensemble=any(layer.kind in ("FoldHeads", "MemberOutputs") for layer in layers),
        folds=_folds(network),
        keras_2=version < (3, 0),
        network=network,
    )


def _folds(network: Network) -> Folds | None:
    """Recognises the end of the default network: the members' predictions, and then their mean."""
    last = [network.layers[call.layer] for call in network.calls[-2:]]
    if [getattr(layer, "kind", None) for layer in last] != ["FoldHeads", "FoldMean"] or len(network.outputs) > 1:
        return None
    heads, mean = (getattr(layer, "options", {}) for layer in last)
    folds = Folds(checks.expect(heads.get("members"), int, '"members"'), bool(mean.get("backtest")))
    if not 2 + folds.backtest <= folds.members <= _MOST_MEMBERS:
        raise checks.malformed(f"The default network cannot have {folds.members} members.")
    return folds


def _version(document: dict[str, Any], text: str) -> tuple[int, int]:
    """Returns the version of Keras that wrote the JSON. Keras 3 leaves it out, and so may a person."""
    if stated := re.match(r"(\d{1,4})\.(\d{1,4})", str(document.get("keras_version"))):
        return int(stated[1]), int(stated[2])
    if isinstance(document.get("config"), list) or document.get("class_name") == "Model":
        return 2, 2
    return (2, 10) if '"batch_input_shape"' in text else (3, 0)


def _remove_shapes(model: dict[str, Any]) -> None:
    """Removes what a model recorded of its tensors' shapes. Nested models adapt theirs when they are built."""
    model_config(model).pop("build_input_shape", None)
    for layer in model_config(model)["layers"]:
        if isinstance(config := layer.get("config"), dict):
            for key in (*SHAPE_KEYS, "input_shape", "input_length"):
                config.pop(key, None)
    pending: list[Any] = [model]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            value.pop("build_config", None)
            value.pop("compile_config", None)
            if "keras_history" in value and isinstance(value.get("shape"), list):
                value["shape"] = [None] * len(value["shape"])
            value = list(value.values())
        if isinstance(value, list):
            pending += value
