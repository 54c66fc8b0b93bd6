"""Pretrained networks, and the models that are made of them, as versions.

| Part             | Holds                                                          |
| config           | JSON: the network's `TransformerDesign`, and the config of `pretrain`     |
| weights          | safetensors                                                    |
| reading, scoring | the network's two ONNX forms                                   |
| encoding         | as in any version                                              |
| context          | only in a model: its encoded rows, their labels, and the style |
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.resources import files
from typing import Any

import numpy as np

from ...errors import DATA_EXCEPTION, UserError
from ..deep_learning.architecture.transformer import TransformerDesign
from ..deep_learning.training.engine import Keras
from ..exchange.bundle import Bundle
from ..features.encoding import Encoding
from ..features.targets.base import Classification, Regression, Target
from ..model.version import PRETRAINED, PRIOR_FITTED, Version, Weights, encoding_part, pack_arrays, unpack_arrays
from .ensemble import Context
from .inputs import CellEncoder, task_rows

PARTS = ("config", "weights", "reading", "scoring")


def unconverted(design: TransformerDesign, config: Mapping[str, Any], weights: Weights) -> Version:
    """It has no columns of its own, so its encoding says only what its task is."""
    target = Classification(column="", type="", labels=()) if design.classifies else Regression(column="", type="")
    stored = json.dumps({"design": asdict(design), "config": config}, indent=1, sort_keys=True).encode()
    parts = {**encoding_part(Encoding((), (), ()), target), "config": stored, "weights": pack_arrays(weights)}
    return Version(parts, PRETRAINED)


def converted(version: Version, keras: Keras) -> Version:
    """Adds the ONNX forms, which compute in float32 however the network was trained."""
    design = replace(TransformerDesign.of(version), precision="float32", recompute=False)
    weights, random = unpack_arrays(version.parts["weights"]), np.random.default_rng(0)
    values = random.normal(size=(design.features, design.context))
    cells = CellEncoder(values).cells(values, design.features)
    labels = (values[0] > 0).astype(int) if design.classifies else values[0]
    context = task_rows(design, cells, labels, np.zeros(design.styles), design.context)[None]
    parts = {name: version.parts[name] for name in ("encoding", "config", "weights")}
    for form, samples in {"reading": [context], "scoring": [cells[:8], random.random((1, design.memory)) / 8]}.items():
        if (onnx := keras.export(design.architecture(form), weights, samples)) is None:
            raise UserError(
                "the network could not be converted to ONNX",
                sqlstate=DATA_EXCEPTION,
                detail="ONNX Runtime does not give the answers of Keras with these weights.",
                hint='Pretrain it again, with a lower "learning_rate".',
            )
        parts[form] = onnx
    return replace(version, parts=parts)


def with_context(network: Version, encoding: Encoding, target: Target, context: Context) -> Version:
    """The model has a copy of the network, and so outlives it."""
    parts = {name: network.parts[name] for name in PARTS}
    return Version(parts | encoding_part(encoding, target) | context.part(), PRIOR_FITTED)


def shipped(task: str) -> Version:
    """Reads a file of `export_model`. Being part of pgfit, it is the only kind whose ONNX forms are taken as given."""
    return Bundle.unpack((files(__package__) / "networks" / f"{task}.pgfit").read_bytes()).version
