"""Two kinds of version: a pretrained network, and a model that is such a network with its context.

| Part             | Holds                                                          |
| config           | JSON: the network's `TransformerDesign`, and the config of `pretrain`     |
| weights          | safetensors                                                    |
| reading, scoring | the network's two ONNX forms                                   |
| encoding         | as in any version                                              |
| context          | only in a model: its encoded rows, their labels, and the style |
"""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.resources import files
from typing import Any

import numpy as np

from ...errors import UserError, data_error, wrong_object_type
from ..data import Executor
from ..deep_learning.architecture.transformer import TransformerDesign
from ..deep_learning.training.engine import Keras
from ..features.encoding import Encoding
from ..features.targets.base import Target
from ..features.targets.classification import Classification
from ..features.targets.regression import Regression
from ..model import ModelKind, Scorer, Version, Weights, pack_arrays, unpack_arrays
from ..model.checks import check_inputs, check_weights, checked_columns, reading, require, sample_inputs
from ..model.conformity import built
from ..model.serialization import encoding_part
from .ensemble import Context, check_size
from .inputs import CellEncoder, task_rows
from .scoring import ContextScorer

PARTS = ("config", "weights", "reading", "scoring")


class PretrainedNetwork(ModelKind):
    name = "pretrained"
    refusal = wrong_object_type(
        "a pretrained network is no model, and has no rows to predict from",
        hint='Make a model of it with fit, by naming it in the option "pretrained".',
    )

    def scorer(self, version: Version) -> Scorer:
        raise UserError(**self.refusal.fields())

    def admitted(self, given: Version, executor: Executor) -> Version:
        return _checked_weights(_checked_network(given), executor.keras)

    def promoted(self, checkpoint: Version, executor: Executor) -> Version:
        return converted(checkpoint, executor.keras)


class PriorFittedModel(ModelKind):
    name = "prior_fitted"

    def scorer(self, version: Version) -> Scorer:
        return ContextScorer(version)

    def admitted(self, given: Version, executor: Executor) -> Version:
        network = _checked_network(given)
        model = _checked_context(given, TransformerDesign.of(network))
        return with_context(_checked_weights(network, executor.keras), *model)


PRETRAINED, PRIOR_FITTED = PretrainedNetwork(), PriorFittedModel()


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
            raise data_error(
                "the network could not be converted to ONNX",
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
    with (files(__package__) / "networks" / f"{task}.pgfit").open("rb") as file, zipfile.ZipFile(file) as archive:
        return Version({name: archive.read(f"parts/{name}") for name in ("encoding", *PARTS)}, PRETRAINED)


def _checked_network(given: Version) -> Version:
    with reading("the model's network"):
        design = built(TransformerDesign, TransformerDesign.of(given), "design")
        weights = unpack_arrays(given.parts["weights"])
        return unconverted(design, json.loads(given.parts["config"])["config"], weights)


def _checked_weights(network: Version, keras: Keras) -> Version:
    expected = keras.initialise(TransformerDesign.of(network).architecture("scoring"), 0).weights
    check_weights(unpack_arrays(network.parts["weights"]), expected)
    return converted(network, keras)


def _checked_context(given: Version, design: TransformerDesign) -> tuple[Encoding, Target, Context]:
    encoding, target = checked_columns(given)
    with reading("the model's context"):
        context, classes = Context.of(given), len(target.labels)
        (rows, columns), labels, style = context.values.shape, context.labels, context.style
        check_size(design, rows=rows, columns=columns, classes=classes)
        check_inputs(encoding, [(columns,)])
        sample_inputs(encoding)
        require(target.task == design.task, "its network is for another task")
        require(context.values.dtype == np.float32 and rows > 1 and labels.shape == (rows,), "its rows lack labels")
        known = labels.dtype == np.int64 and np.isin(labels, range(classes)).all()
        require(known if classes else labels.dtype == np.float64 and abs(labels).max() < 1e30, "a label is unknown")
        require(style.shape == (design.styles,) and (abs(style) <= 1).all(), "its style does not suit its network")
    return encoding, target, context
