"""Makes a version that the server can trust of one that a role has supplied."""

import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import DATA_EXCEPTION, PROGRAM_LIMIT_EXCEEDED, UserError, listing
from ..data.rows import TEXTS, Array, Reading, show_shape
from ..deep_learning.architecture.transformer import TransformerDesign
from ..deep_learning.default_model import objective
from ..deep_learning.fit import holdout
from ..deep_learning.stored.layer_outputs import with_hidden
from ..deep_learning.training.engine import Keras
from ..evaluation import profile
from ..features.columns import MOST_CATEGORIES
from ..features.encoding import CategoryEncoder, Encoding, Part
from ..features.raw_rows import rows_of
from ..features.targets.base import Classification, Target
from ..model.conformity import built
from ..model.version import KIND, PRETRAINED, Version, Weights, check_finite, unpack_arrays
from ..prior_fitted import network as pretrained
from ..prior_fitted.ensemble import Context, check_size
from .bundle import reading

MOST_INPUT_VALUES = 1 << 22
_OPTIONAL_PARTS = {holdout.PART: holdout.HeldOut, profile.PART: profile.Profile}
_SAMPLE_ROWS = 3
_NAME = r'(\w+|"([^"]|"")+")'
_TYPE = re.compile(rf"({_NAME}\.)?{_NAME}( [a-z]+)*(\([-0-9,]+\))?( [a-z]+)*(\[\])?")
_SAMPLES: dict[Reading, Any] = {"text": "a few words", "datetime": "2001-02-03", "time": "04:05", "interval": None}


def admitted(keras: Keras, given: Version, say: Callable[[str], None]) -> Version:
    """Every part is parsed, checked and written anew. The ONNX form is made of the checked network."""
    version = _trained(keras, given) if given.kind == KIND else _prior_fitted(keras, given)
    parts = dict(version.parts)
    for name, kind in _OPTIONAL_PARTS.items():
        with suppress(UserError), reading(name):
            parts |= built(kind, json.loads(given.parts[name]), name).part()
    if unread := given.parts.keys() - parts.keys() - {"onnx"}:
        say(f"left out the parts {listing(sorted(unread))}, which are unknown or damaged; scoring does not need them")
    return replace(version, parts=parts)


def _columns(given: Version) -> tuple[Encoding, Target]:
    with reading("the model's encoding"):
        encoding, target = built(Encoding, given.encoding, "features"), built(Target, given.target, "target")
        _check_target(target)
    return encoding, target


def _trained(keras: Keras, given: Version) -> Version:
    encoding, target = _columns(given)
    with reading("the model's network"):
        network, weights = given.network()
    with reading("the model's encoding"):
        _check_inputs(encoding, [input.shape for input in network.inputs])
        samples = _samples(encoding)
        _require(all(np.isfinite(sample).all() for sample in samples), "it gives numbers that are not finite")
    outputs = keras.outputs(network)
    objective.check_outputs(outputs)
    _check_output(outputs[0].shape, target)
    _check_weights(weights, keras.initialise(network, 0).weights)
    return Version.of(network, weights, encoding, target, keras.export(with_hidden(network), weights, samples))


def _prior_fitted(keras: Keras, given: Version) -> Version:
    with reading("the model's network"):
        design, weights = (
            built(TransformerDesign, TransformerDesign.of(given), "design"),
            unpack_arrays(given.parts["weights"]),
        )
        network = pretrained.unconverted(design, json.loads(given.parts["config"])["config"], weights)
    model = None if given.kind == PRETRAINED else _with_context(given, design)
    _check_weights(weights, keras.initialise(design.architecture("scoring"), 0).weights)
    network = pretrained.converted(network, keras)
    return pretrained.with_context(network, *model) if model else network


def _with_context(given: Version, design: TransformerDesign) -> tuple[Encoding, Target, Context]:
    encoding, target = _columns(given)
    with reading("the model's context"):
        context, classes = Context.of(given), len(target.labels) if isinstance(target, Classification) else 0
        (rows, columns), labels, style = context.values.shape, context.labels, context.style
        check_size(design, rows=rows, columns=columns, classes=classes)
        _check_inputs(encoding, [(columns,)])
        _samples(encoding)
        _require(target.task == design.task, "its network is for another task")
        _require(context.values.dtype == np.float32 and rows > 1 and labels.shape == (rows,), "its rows lack labels")
        known = labels.dtype == np.int64 and np.isin(labels, range(classes)).all()
        _require(known if classes else labels.dtype == np.float64 and abs(labels).max() < 1e30, "a label is unknown")
        _require(style.shape == (design.styles,) and (abs(style) <= 1).all(), "its style does not suit its network")
    return encoding, target, context


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _check_target(target: Target) -> None:
    _require(len(target.type) < 300 and _TYPE.fullmatch(target.type), "the target's type is no name of a type")
    if isinstance(target, Classification):
        places = [target.index(label) for label in target.labels]
        _require(len(places) > 1 and places == list(range(len(places))), "there must be two or more different labels")
        _require(target.positive in ((0, 1) if len(places) == 2 else (None,)), "only one of two classes is positive")
    else:
        _require(target.scale > 0 and target.reading not in (*TEXTS, "array", "image"), "the target is no quantity")


def _check_inputs(encoding: Encoding, shapes: Sequence[tuple[int | None, ...] | None]) -> None:
    parts = [part for input in encoding.inputs for part in input.parts]
    if max(sum(part.width for part in parts), *(math.prod(i.shape) for i in encoding.inputs)) > MOST_INPUT_VALUES:
        raise UserError(
            f"the model takes more than {MOST_INPUT_VALUES} values per row",
            sqlstate=PROGRAM_LIMIT_EXCEEDED,
            hint="Give it a smaller input.",
        )
    used = {field for part in parts for field in part.fields}
    _require(used and sorted(used) == sorted(encoding.fields), "its columns are not those that its inputs read")
    _require(
        all(len(p.values) <= MOST_CATEGORIES for p in parts if isinstance(p, CategoryEncoder)), "too many categories"
    )
    _require(len(encoding.inputs) == len(shapes), "the network has another number of inputs")
    for input, shape in zip(encoding.inputs, shapes, strict=True):
        _require(
            len(input.shape) == len(shape or ())
            and all(declared in (None, size) for size, declared in zip(input.shape, shape or (), strict=True)),
            f"it gives {show_shape(input.shape)} values to an input of {show_shape(shape or ())}",
        )


def _samples(encoding: Encoding) -> tuple[Array, ...]:
    """Encodes some made-up rows and one of NULLs, which an encoding whose figures do not fit together fails at."""
    random = np.random.default_rng(0)

    def value(part: Part, reading: Reading) -> Any:
        return _SAMPLES.get(reading, random.random(getattr(part, "shape", None)))

    parts = (part for input in encoding.inputs for part in input.parts)
    columns = {f: [*(value(p, f.reading) for _ in range(_SAMPLE_ROWS)), None] for p in parts for f in p.fields}
    return encoding.encode(rows_of(columns))


def _check_output(shape: tuple[int | None, ...], target: Target) -> None:
    """A MADlib model may have more outputs than labels."""
    labels = len(target.labels) if isinstance(target, Classification) else 1
    if not (shape == (1,) and labels <= 2) and not (len(shape) == 1 and 1 < labels <= (shape[0] or 0)):
        raise UserError(
            f"the network gives {show_shape(shape)} values per row, which does not suit its target",
            sqlstate=DATA_EXCEPTION,
            hint="A model has an output for each class, or one for two classes or a number.",
        )


def _check_weights(given: Weights, expected: Weights) -> None:
    if [(array.shape, array.dtype) for array in given] != [(array.shape, array.dtype) for array in expected]:
        raise UserError(
            "the model's weights do not match its architecture",
            sqlstate=DATA_EXCEPTION,
            hint="Save or export the model again.",
        )
    check_finite(given)
