"""The dense networks that pgfit builds when the user gives no Keras architecture."""

import functools
import itertools
import json
from statistics import NormalDist
from typing import Any

import keras
from keras import layers

from ..architecture.blueprint import Blueprint, Branch, Ensemble
from .encoder_layers import EncoderLayers, FoldVector
from .fold_layers import FoldAdditive, FoldDense, FoldEmbedding, FoldHeads, FoldInputs, FoldMean, FoldText

_EMBEDDING_WIDTH = 8
_MEMBER_EMBEDDING_WIDTH = 4
_EMBEDDING_PENALTY = 4.0
_EFFECT_PENALTY = 2.0
_MOST_EFFECTS = 8
# Numbers are scaled to about a standard normal distribution, whose quantiles these follow, with more in the tails.
_KNOTS = (-6.0, *(round(NormalDist(0, 1.3).inv_cdf((i + 0.5) / 17), 2) for i in range(17)), 4.0, 6.0, 9.0)
_LARGEST_FLATTENED_SIDE = 7
_LARGEST_UNSTRIDED_SIDE = 48
_MAX_FILTERS = 128


# Keras writes object ids into its JSON. Giving the same text again lets a worker reuse its compiled loop.
@functools.lru_cache(maxsize=32)
def design(blueprint: Blueprint) -> str:
    shapes: dict[str, tuple[int, ...]] = {"values": (blueprint.values,), "codes": (blueprint.codes,)}
    shapes |= {branch.name: branch.shape for branch in blueprint.branches} | {"trends": (blueprint.trends,)}
    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items() if all(shape)}
    output = _ensemble(blueprint, blueprint.ensemble, inputs) if blueprint.ensemble else _plain(blueprint, inputs)
    tensors = list(inputs.values())
    text: str = keras.Model(tensors if len(tensors) > 1 else tensors[0], output, name="network").to_json()
    return text


def _plain(blueprint: Blueprint, inputs: dict[str, Any]) -> Any:
    parts = dict(inputs)
    if blueprint.codes:
        embedded = layers.Embedding(blueprint.categories, _EMBEDDING_WIDTH, name="embedding")(inputs["codes"])
        parts["codes"] = layers.Flatten(name="embedded")(embedded)
    for branch in blueprint.branches:
        parts[branch.name] = _BRANCHES[branch.name.partition("_")[0]](branch, inputs[branch.name])
    features = layers.Concatenate(name="features")(list(parts.values())) if len(parts) > 1 else parts.popitem()[1]
    hidden = _hidden(blueprint, functools.partial(layers.Dense, activation="relu"), features)
    return layers.Dense(blueprint.outputs, blueprint.output_activation, name="output")(hidden)


def _ensemble(blueprint: Blueprint, ensemble: Ensemble, inputs: dict[str, Any]) -> Any:
    members, units = ensemble.folds.members, blueprint.outputs
    features = [inputs["values"]] if blueprint.values else []
    terms, added = [("values", tensor) for tensor in features], list(features)
    if blueprint.codes:
        embedding = functools.partial(FoldEmbedding, members, blueprint.categories)
        features.append(embedding(_MEMBER_EMBEDDING_WIDTH, _EMBEDDING_PENALTY, name="embedding")(inputs["codes"]))
        if units <= _MOST_EFFECTS:
            terms.append(("effects", embedding(units, _EFFECT_PENALTY, name="effects")(inputs["codes"])))
            added.append(embedding(units, _EFFECT_PENALTY, name="additive_effects")(inputs["codes"]))
    if features and units <= _MOST_EFFECTS:
        terms.append(("additive", FoldAdditive(members, units, ensemble.numbers, _KNOTS, name="additive")(added)))
    if features:
        gated = FoldInputs(members, ensemble.numbers, ensemble.embedding_width, _KNOTS, name="members")(features)
        terms.insert(0, ("hidden", _hidden(blueprint, FoldDense, gated)))
    for branch in blueprint.branches:
        layer = FoldVector if len(branch.shape) == 1 else FoldText
        text = layer(members, branch.vocabulary or 1, branch.width, branch.penalty, name=f"{branch.name}_features")
        terms.append(("text", text(inputs[branch.name])))
    if blueprint.trends:
        terms.append(("trend", inputs["trends"]))
    roles, tensors = zip(*terms, strict=True)
    form = ensemble.start, ensemble.spread, ensemble.floor, ensemble.softness
    heads = FoldHeads(members, units, roles, blueprint.output_activation, *form, name="output")
    return FoldMean(units, ensemble.folds.backtest, name="mean")(heads(list(tensors)))


def _hidden(blueprint: Blueprint, dense: Any, hidden: Any) -> Any:
    for index, width in enumerate(blueprint.widths, 1):
        hidden = dense(width, name=f"hidden_{index}")(hidden)
        if blueprint.dropout:
            hidden = layers.Dropout(blueprint.dropout, name=f"dropout_{index}")(hidden)
    return hidden


def _text(branch: Branch, input: Any) -> Any:
    """A linear map of the text's TF-IDF vector, at a cost that depends on the n-grams present and not on the rest."""
    name, penalty = branch.name, keras.regularizers.L2(branch.penalty) if branch.penalty else None
    table = layers.Embedding(branch.vocabulary, branch.width, embeddings_regularizer=penalty, name=f"{name}_embedding")
    weights = layers.Dropout(0.5, name=f"{name}_dropout")(input[:, 1])
    return layers.Dot(1, name=f"{name}_features")([weights, table(input[:, 0])])


def _image(branch: Branch, input: Any) -> Any:
    """Each block halves the sides. It pools before it normalises, which then costs a quarter."""
    name, hidden = branch.name, input
    for block in itertools.count(1):
        longest, filters = max(hidden.shape[1:3]), min(16 << block, _MAX_FILTERS)
        last, stride = longest <= _LARGEST_FLATTENED_SIDE, 2 if longest > _LARGEST_UNSTRIDED_SIDE else 1
        filters = max(hidden.shape[-1], 32) if last else filters
        hidden = layers.Conv2D(filters, 3, stride, "same", use_bias=False, name=f"{name}_convolution_{block}")(hidden)
        if stride == 1 and not last:
            hidden = layers.MaxPooling2D(padding="same", name=f"{name}_pooling_{block}")(hidden)
        # Keras's own momentum of 0.99 needs more steps than a small table gives.
        hidden = layers.BatchNormalization(momentum=0.9, name=f"{name}_normalization_{block}")(hidden)
        hidden = layers.ReLU(name=f"{name}_relu_{block}")(hidden)
        if last:
            break
    # One says where a pattern is, and the other that it is anywhere, which takes far fewer rows to learn.
    views = [layers.Flatten(name=f"{name}_where")(hidden), layers.GlobalMaxPooling2D(name=f"{name}_anywhere")(hidden)]
    hidden = layers.Dropout(0.25, name=f"{name}_dropout")(layers.Concatenate(name=f"{name}_patterns")(views))
    return layers.Dense(branch.width, "relu", name=f"{name}_features")(hidden)


def _vector(branch: Branch, input: Any) -> Any:
    return layers.Dense(branch.width, name=f"{branch.name}_features")(input)


def _encoder(branch: Branch, input: Any) -> Any:
    return EncoderLayers(**json.loads(branch.layers or ""), name=f"{branch.name}_layers")(input)


# By the first word of a branch's name.
_BRANCHES = {"text": _text, "image": _image, "vector": _vector, "encoder": _encoder}
