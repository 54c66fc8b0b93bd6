"""The dense networks that pgfit builds when the user gives no Keras architecture."""

import functools
from typing import Any

import keras

from ..blueprint import Blueprint, Ensemble
from . import branches
from .layers import MemberDense, MemberInputs, MemberOutputs

_EMBEDDING_WIDTH = 8


# Keras writes object ids into its JSON. Giving the same text again lets a worker reuse its compiled loop.
@functools.lru_cache(maxsize=32)
def design(blueprint: Blueprint) -> str:
    inputs, parts = [], []
    if blueprint.values:
        inputs.append(keras.Input((blueprint.values,), name="values"))
        parts.append(inputs[-1])
    if blueprint.codes:
        inputs.append(keras.Input((blueprint.codes,), name="codes"))
        embedded = keras.layers.Embedding(blueprint.categories, _EMBEDDING_WIDTH, name="embedding")(inputs[-1])
        parts.append(keras.layers.Flatten(name="embedded")(embedded))
    for input, features in map(branches.build, blueprint.branches):
        inputs.append(input)
        parts.append(features)
    features = keras.layers.Concatenate(name="features")(parts) if len(parts) > 1 else parts[0]
    output = _ensemble(blueprint, blueprint.ensemble, features) if blueprint.ensemble else _plain(blueprint, features)
    text: str = keras.Model(inputs if len(inputs) > 1 else inputs[0], output, name="network").to_json()
    return text


def _plain(blueprint: Blueprint, features: Any) -> Any:
    hidden = _hidden(blueprint, functools.partial(keras.layers.Dense, activation="relu"), features)
    return keras.layers.Dense(blueprint.outputs, blueprint.output_activation, name="output")(hidden)


def _ensemble(blueprint: Blueprint, ensemble: Ensemble, features: Any) -> Any:
    inputs = MemberInputs(ensemble.members, ensemble.numbers, ensemble.embedding_width, name="members")(features)
    start = keras.initializers.Constant(list(ensemble.start))
    output = MemberOutputs(blueprint.outputs, blueprint.output_activation, start, name="output")
    return output([_hidden(blueprint, MemberDense, inputs), features])


def _hidden(blueprint: Blueprint, dense: Any, hidden: Any) -> Any:
    for place, width in enumerate(blueprint.widths, 1):
        hidden = dense(width, name=f"hidden_{place}")(hidden)
        if blueprint.dropout:
            hidden = keras.layers.Dropout(blueprint.dropout, name=f"dropout_{place}")(hidden)
    return hidden
