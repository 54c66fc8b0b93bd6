"""Makes a version of a MADlib model."""

import math
from collections.abc import Sequence

import numpy as np

from ....errors import UserError, feature_not_supported
from ...data import Field
from ...features.encoders.arrays import ArrayEncoder
from ...features.encoders.base import Input
from ...features.encoding import Encoding
from ...features.targets.base import OutputSpec, Target
from ...features.targets.classification import Classification
from ...features.targets.regression import Regression
from ...model import Version
from ...model.checks import check_finite
from ..architecture import Architecture
from ..stored.kind import trained_version
from ..training.engine import Keras
from .packing import without_padding

_NUMERIC_TYPES = ("smallint", "integer", "bigint", "numeric", "real", "double precision")


def as_version(
    keras: Keras,
    architecture: Architecture,
    flat_weights: bytes,
    features: Sequence[str],
    constant: float,
    dependent: tuple[str, str, Sequence[str | None] | None],
) -> Version:
    """`dependent` is the column's name, its type and its class values."""
    encoding = _encoding(architecture, features, constant)
    outputs = keras.outputs(architecture)
    if len(outputs) != 1:
        raise _unsupported(f"it has {len(outputs)} outputs")
    weights = keras.unflatten(architecture, flat_weights)
    check_finite(weights)
    samples = [np.random.default_rng(0).random((8, *input.shape), np.float32) for input in encoding.inputs]
    onnx = keras.export(architecture, weights, samples)
    version = trained_version(architecture, weights, encoding, _target(outputs[0], *dependent))
    return version if onnx is None else version.with_parts({"onnx": onnx})


def _encoding(architecture: Architecture, names: Sequence[str], constant: float) -> Encoding:
    shapes = [tuple(size or 0 for size in input.shape or (0,)) for input in architecture.inputs]
    if not all(map(math.prod, shapes)):
        raise _unsupported("its input has no fixed shape")
    fields = tuple(Field(name, "array") for name in names)

    def part(field: Field, shape: tuple[int, ...]) -> ArrayEncoder:
        return ArrayEncoder(fields=(field,), shape=shape, center=(0.0,), scale=(constant,), raw=True)

    if len(shapes) == len(fields):
        inputs = tuple(Input(shape, (part(field, shape),)) for field, shape in zip(fields, shapes, strict=True))
    elif shapes == [(len(fields),)]:
        inputs = (Input(shapes[0], tuple(part(field, (1,)) for field in fields)),)
    else:
        raise _unsupported("several array columns share one input")
    return Encoding(fields, tuple(names), inputs)


def _target(output: OutputSpec, column: str, type: str, classes: Sequence[str | None] | None) -> Target:
    is_probability = output.activation in ("softmax", "sigmoid")
    if len(output.shape) != 1 or (classes is None and output.shape != (1,) and output.activation != "softmax"):
        raise _unsupported("it predicts several values at once")
    if classes is None and not is_probability:
        return Regression(column=column, type="double precision")
    if classes is None:
        classes, type = [str(slot) for slot in range(max(output.shape[0] or 0, 2))], "integer"
    labels = without_padding(classes)
    return Classification(
        column=column,
        type="bpchar" if type == "character" else type,
        labels=labels,
        numeric=type in _NUMERIC_TYPES,
        positive=1 if len(labels) == 2 else None,
        logits=not is_probability,
    )


def _unsupported(why: str) -> UserError:
    return feature_not_supported(
        f"cannot import the model: {why}",
        detail="A named model takes inputs of fixed shape and predicts one class or one number.",
        hint="Go on scoring it with madlib_keras_predict.",
    )
