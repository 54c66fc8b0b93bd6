"""Encodes one row in plain Python, in a fifth of the time that NumPy takes over arrays so short.

It gives what the parts' own `encode` gives, and knows only the parts that tables mostly consist of.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..data.moments import LARGEST_RAW, LARGEST_SCALED
from ..data.rows import Array, Field, Rows
from .encoding import CategoryEncoder, CyclicEncoder, Encoding, NumberEncoder, Part, as_single

# Takes a value for each of an encoding's fields, as `Rows.single` does.
Encoder = Callable[[Sequence[Any]], Sequence[Array]]
_PartEncoder = Callable[[Sequence[Any]], Sequence[float]]


def row_encoder(encoding: Encoding) -> Encoder:
    if not all(type(part) in _ENCODERS for input in encoding.inputs for part in input.parts):
        return lambda values: encoding.encode(Rows.single(encoding.fields, values))
    places = {field: place for place, field in enumerate(encoding.fields)}
    inputs = [
        ((1, *input.shape), [_ENCODERS[type(part)](part, places) for part in input.parts]) for input in encoding.inputs
    ]

    def encode(values: Sequence[Any]) -> list[Array]:
        arrays = []
        for shape, parts in inputs:
            numbers: list[float] = []
            for part in parts:
                numbers += part(values)
            arrays.append(np.array(numbers, np.float32).reshape(shape))
        return arrays

    return encode


def _numbers(part: NumberEncoder, places: Mapping[Field, int]) -> _PartEncoder:
    own, limit, asinh = (
        [places[field] for field in part.fields],
        LARGEST_RAW if part.raw else LARGEST_SCALED,
        math.asinh,
    )

    def bounded(scaled: float, value: float, i: int) -> float:
        """Is for the rare value that is missing, infinite or far out."""
        if math.isnan(value):
            return 0.0
        if math.isinf(value):
            scaled = ((part.high if value > 0 else part.low)[i] - part.center[i]) / part.scale[i]
            scaled = scaled if part.raw else 3 * asinh(scaled / 3)
        return min(max(scaled, -limit), limit)

    def encode(row: Sequence[float]) -> list[float]:
        values = [row[place] for place in own]
        for i in part.singles:
            values[i] = float(as_single(np.array(values[i])))
        for i in part.logs:
            values[i] = math.log2(values[i]) if values[i] > 0 else -math.inf if values[i] == 0 else math.nan
        columns = zip(values, part.center, part.scale, strict=True)
        if part.raw:
            scaled = [(value - center) / scale for value, center, scale in columns]
        else:
            scaled = [3 * asinh((value - center) / scale / 3) for value, center, scale in columns]
        kept = [x if -limit <= x <= limit else bounded(x, values[i], i) for i, x in enumerate(scaled)]
        return kept + [math.isnan(values[i]) for i in part.flagged]

    return encode


def _cycles(part: CyclicEncoder, places: Mapping[Field, int]) -> _PartEncoder:
    place, nowhere = places[part.fields[0]], [0.0] * part.width

    def encode(row: Sequence[float]) -> list[float]:
        if not math.isfinite(row[place]):
            return nowhere
        angles = [row[place] / period % 1 * math.tau for period in part.periods]
        return [*map(math.sin, angles), *map(math.cos, angles)]

    return encode


def _categories(part: CategoryEncoder, places: Mapping[Field, int]) -> _PartEncoder:
    place = places[part.fields[0]]

    def encode(row: Sequence[Any]) -> list[float]:
        value = row[place]
        number = part.place(value if value == value else None)
        if part.offset is not None:
            return [number + part.offset]
        one_hot = [0.0] * len(part.values)
        if number:
            one_hot[number - 1] = 1.0
        return one_hot

    return encode


_ENCODERS: dict[type[Part], Callable[[Any, Mapping[Field, int]], _PartEncoder]] = {
    NumberEncoder: _numbers,
    CyclicEncoder: _cycles,
    CategoryEncoder: _categories,
}
