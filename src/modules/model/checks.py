"""The checks that every kind makes of a version that a role has supplied."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import UserError, data_error, program_limit_exceeded, shorten
from ..data import TEXTS, Array, Reading, show_shape
from ..data.unreadable import Complaints
from ..features.encoders.base import Derivation, Encoder
from ..features.encoding import Encoding
from ..features.raw_rows import rows_of
from ..features.targets.base import Target
from .conformity import built
from .serialization import Weights
from .version import Version

MOST_INPUT_VALUES = 1 << 22
_SAMPLE_ROWS = 3
_NAME = r'(\w+|"([^"]|"")+")'
_TYPE = re.compile(rf"({_NAME}\.)?{_NAME}( [a-z]+)*(\([-0-9,]+\))?( [a-z]+)*(\[\])?")
_SAMPLES: dict[Reading, Any] = {"text": "a few words", "datetime": "2001-02-03", "time": "04:05", "interval": None}


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns whatever malformed data makes a parser raise into one error."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        reason = f"{error} is missing" if type(error) is KeyError and " " not in str(error) else str(error)
        raise data_error(
            f"{what} is damaged, or of another format",
            detail=f"Reading it failed: {shorten(reason, 200).rstrip('.')}.",
            hint="Save or export the model again.",
        ) from None


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def checked_columns(given: Version) -> tuple[Encoding, Target]:
    with reading("the model's encoding"):
        encoding, target = built(Encoding, given.encoding, "features"), built(Target, given.target, "target")
        require(len(target.type) < 300 and _TYPE.fullmatch(target.type), "the target's type is no name of a type")
        target.check()
        return replace(encoding, related=encoding.related and encoding.related.admitted()), target


def check_inputs(encoding: Encoding, shapes: Sequence[tuple[int | None, ...] | None]) -> None:
    parts = encoding.encoders
    if max(sum(part.width for part in parts), *(math.prod(i.shape) for i in encoding.inputs)) > MOST_INPUT_VALUES:
        raise program_limit_exceeded(
            f"the model takes more than {MOST_INPUT_VALUES} values per row", hint="Give it a smaller input."
        )
    for derivation in encoding.derivations:
        derivation.check()
    used = {encoding.sources.get(field, field) for part in parts for field in part.fields}
    require(used and sorted(used) == sorted(encoding.fields), "its columns are not those that its inputs read")
    numbers = {field for field in encoding.read_fields if field.reading not in (*TEXTS, "array", "image")}
    require(all(guard.fields[0] in numbers for guard in encoding.guards), "it guards a column that is no number")
    for part in parts:
        part.check()
    require(len(encoding.inputs) == len(shapes), "the network has another number of inputs")
    for input, shape in zip(encoding.inputs, shapes, strict=True):
        require(
            len(input.shape) == len(shape or ())
            and all(declared in (None, size) for size, declared in zip(input.shape, shape or (), strict=True)),
            f"it gives {show_shape(input.shape)} values to an input of {show_shape(shape or ())}",
        )


def sample_inputs(encoding: Encoding) -> tuple[Array, ...]:
    """Encodes some made-up rows and one of NULLs, which an encoding whose figures do not fit together fails at."""
    random = np.random.default_rng(0)

    def value(part: Encoder | Derivation, reading: Reading) -> Any:
        return _SAMPLES.get(reading, random.random(getattr(part, "shape", None)))

    parts: list[Encoder | Derivation] = [*encoding.encoders, *encoding.derivations]
    columns = {f: [*(value(p, f.reading) for _ in range(_SAMPLE_ROWS)), None] for p in parts for f in p.fields}
    with Complaints():
        return encoding.encode(rows_of(columns))


def check_weights(given: Weights, expected: Weights) -> None:
    if [(array.shape, array.dtype) for array in given] != [(array.shape, array.dtype) for array in expected]:
        raise data_error("the model's weights do not match its architecture", hint="Save or export the model again.")
    check_finite(given)


def check_finite(weights: Weights) -> None:
    if not all(np.isfinite(array).all() for array in weights):
        raise data_error("the model's weights are not finite", hint="Its training diverged.")
