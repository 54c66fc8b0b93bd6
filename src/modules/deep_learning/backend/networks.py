"""The dense networks that pgfit builds when the user gives no Keras architecture."""

import functools

import keras

from ..blueprint import Blueprint
from . import branches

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
    hidden = keras.layers.Concatenate(name="features")(parts) if len(parts) > 1 else parts[0]
    for place, width in enumerate(blueprint.widths, 1):
        hidden = keras.layers.Dense(width, blueprint.activation, name=f"hidden_{place}")(hidden)
        if blueprint.dropout:
            hidden = keras.layers.Dropout(blueprint.dropout, name=f"dropout_{place}")(hidden)
    output = keras.layers.Dense(blueprint.outputs, blueprint.output_activation, name="output")(hidden)
    text: str = keras.Model(inputs if len(inputs) > 1 else inputs[0], output, name="network").to_json()
    return text
