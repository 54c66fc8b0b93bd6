"""Reads Python's values to the same rows as a table of them gives."""

import datetime as dt
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import invalid_text_representation
from ..data.literals import json_text, parse_money
from ..data.rows import MONEY_PLACES, Array, Categorical, Field, Rows, StoredImage, mixed_shapes


def rows_of(columns: Mapping[Field, Sequence[Any]]) -> Rows:
    """None is NULL."""
    return Rows(len(next(iter(columns.values()))), {field: _column(field, values) for field, values in columns.items()})


def _column(field: Field, values: Sequence[Any]) -> Any:
    try:
        if field.reading == "text":
            return Categorical.of([None if value is None else _text(value) for value in values])
        if field.reading == "json":
            return Categorical.of(list(map(json_text, values)))
        if field.reading == "image":
            return Categorical.of([None if value is None else _image(field, value) for value in values])
        if field.reading == "array":
            return _arrays(field, values)
        number = _NUMBERS.get(field.reading, float)
        return np.array([math.nan if value is None else number(value) for value in values])
    except (ValueError, TypeError, AttributeError) as error:
        raise invalid_text_representation(
            f'invalid value for column "{field.name}": {error}', hint=f"The model reads this column as {field.reading}."
        ) from None


def _text(value: Any) -> str:
    """Spells a value as PostgreSQL does. In a data frame, a missing value turns a column of integers into floats."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, list | dict | np.ndarray):
        return str(json_text(value))
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def _image(field: Field, value: Any) -> StoredImage:
    content = bytes(value) if isinstance(value, bytes | memoryview) else np.array(value, np.float64)
    return StoredImage(content, field.name)


def _arrays(field: Field, values: Sequence[Any]) -> Array:
    # A driver that does not know pgvector gives its values as text.
    lists = (json.loads(value) if isinstance(value, str) else value for value in values)
    arrays = [np.array([] if value is None else value, np.float64, ndmin=1) for value in lists]
    shapes = list(dict.fromkeys(array.shape for array in arrays if array.size)) or [(0,)]
    if len(shapes) > 1:
        raise mixed_shapes(field.name, *shapes[:2])
    return np.array([array if array.size else np.full(shapes[0], np.nan) for array in arrays])


def _moment(value: dt.date | np.datetime64 | str) -> float:
    if isinstance(value, str) and value.lower() in ("infinity", "-infinity"):
        return float(value)
    moment = dt.datetime.fromisoformat(str(value))
    return (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)).timestamp()


def _money(places: int, value: Any) -> float:
    return parse_money(str(value), places)


_NUMBERS: dict[str, Callable[[Any], float]] = {
    "datetime": _moment,
    "time": lambda value: _moment(f"1970-01-01 {value}"),
    "interval": lambda value: value / dt.timedelta(seconds=1),
    **{reading: partial(_money, places) for reading, places in MONEY_PLACES.items()},
}
