"""The dense networks that pgfit builds when the user gives no Keras architecture."""

import functools
import itertools
from typing import Any

import keras
from keras import layers

from ..architecture.blueprint import Blueprint, Branch
from .layers import MemberDense, MemberInputs, MemberOutputs

_EMBEDDING_WIDTH = 8
_LARGEST_FLATTENED_SIDE = 7
_LARGEST_UNSTRIDED_SIDE = 48
_MAX_FILTERS = 128


# Keras writes object ids into its JSON. Giving the same text again lets a worker reuse its compiled loop.
@functools.lru_cache(maxsize=32)
def design(blueprint: Blueprint) -> str:
    inputs, parts = [], []
    if blueprint.values:
        inputs.append(keras.Input((blueprint.values,), name="values"))
        parts.append(inputs[-1])
    if blueprint.codes:
        inputs.append(keras.Input((blueprint.codes,), name="codes"))
        embedded = layers.Embedding(blueprint.categories, _EMBEDDING_WIDTH, name="embedding")(inputs[-1])
        parts.append(layers.Flatten(name="embedded")(embedded))
    for branch in blueprint.branches:
        inputs.append(keras.Input(branch.shape, name=branch.name))
        parts.append((_text if branch.vocabulary else _image)(branch, inputs[-1]))
    features = layers.Concatenate(name="features")(parts) if len(parts) > 1 else parts[0]
    if ensemble := blueprint.ensemble:
        members = MemberInputs(ensemble.members, ensemble.numbers, ensemble.embedding_width, name="members")(features)
        start = keras.initializers.Constant(list(ensemble.start))
        head = MemberOutputs(blueprint.outputs, blueprint.output_activation, start, name="output")
        output = head([_hidden(blueprint, MemberDense, members), features])
    else:
        hidden = _hidden(blueprint, functools.partial(layers.Dense, activation="relu"), features)
        output = layers.Dense(blueprint.outputs, blueprint.output_activation, name="output")(hidden)
    text: str = keras.Model(inputs if len(inputs) > 1 else inputs[0], output, name="network").to_json()
    return text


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
