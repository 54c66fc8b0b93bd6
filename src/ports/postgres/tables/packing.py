"""The binary form in which a row leaves the backend, and the SQL expression that makes it.

A packed row is one bytea: a float8[] of all the scalar numbers, then one float8[] for each array column, then each
image, as an array or as a file after its length, then each text in UTF-8 with a zero byte after it. NULL is NaN, an
empty array, a length of -1, or the byte 0xFF. The arrays are in PostgreSQL's storage layout, less the length word:
that takes a third of the time of `float8send` or `array_send`. Only a superuser can make the function that gives it, so
from a database with no extension they are `sent`: as `array_send` writes them, with NaN for each NULL, and the scalar
numbers as big-endian floats.

Rows of only numbers and texts can also be packed as a group: the numbers of each row, then the texts column after
column, then the count of rows.
"""

import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, LiteralString, get_args

import numpy as np

from ....errors import datatype_mismatch, invalid_binary_representation, invalid_text_representation, shorten
from ....modules.data.literals import JSON, json_text, parse_money
from ....modules.data.rows import MONEY_PLACES, TEXTS, Array, Categorical, Field, Rows, StoredImage, mixed_shapes
from ..bridge import Sql, compose, sql
from .columns import Column, Family, money_unit

_HEADER = struct.Struct("=iii")
_SENT_HEADER, _SENT_ELEMENT = struct.Struct("!iii"), np.dtype([("length", ">i4"), ("value", ">f8")])
_MAX_RANK = 6
_FILE_LENGTH = struct.Struct("!i")
_GROUP_COUNT = struct.Struct("!q")
_LENGTH_WORD = 4
_FLAT_HEADER_BYTES = _HEADER.size + 8
_NULL_TEXT = b"\xff"
_TEXT_END = Sql(r"E'\\x00'::pg_catalog.bytea")

_EPOCH: LiteralString = "pg_catalog.date_part('epoch', {value})"
_FLOAT: LiteralString = "{value}::pg_catalog.float8"
_TEXT: LiteralString = "{value}::pg_catalog.text"
_AS_NUMBER: dict[str, LiteralString] = {
    "integer": _FLOAT,
    "float": _FLOAT,
    "numeric": "{schema}._double({value})",
    "money": "pg_catalog.cash_div_cash({value}, {money_unit})",
    "boolean": "{value}::pg_catalog.int4::pg_catalog.float8",
}
_AS_ARRAY: LiteralString = "{value}::pg_catalog.float8[]"
_VECTOR: LiteralString = "{value}::pg_catalog.float4[]::pg_catalog.float8[]"
_ARRAY_BYTES: LiteralString = "{schema}._bytes(coalesce({value}, '{{}}'))"
_FILE_BYTES: LiteralString = (
    r"coalesce(pg_catalog.byteacat(pg_catalog.int4send(pg_catalog.octet_length({value})), {value}), E'\\xffffffff')"
)
_TEXT_BYTES: LiteralString = r"coalesce({schema}._utf8({value}), E'\\xff')"
# How each reading is taken from each family of types.
_CONVERSIONS: dict[str, Mapping[str, LiteralString]] = {
    # A number in a text leaves as that text, and is parsed here as a single row's is.
    **{reading: _AS_NUMBER | {"text": _TEXT} for reading in ("number", *MONEY_PLACES)},
    "boolean": _AS_NUMBER | {"text": "{value}::pg_catalog.text::pg_catalog.bool::pg_catalog.int4::pg_catalog.float8"},
    "datetime": {"datetime": _EPOCH, "text": "{schema}._number('datetime', {value}::pg_catalog.text)"},
    "time": {"time": _EPOCH, "text": "{schema}._number('time', {value}::pg_catalog.text)"},
    "interval": {"interval": _EPOCH, "text": "{schema}._number('interval', {value}::pg_catalog.text)"},
    "array": {
        **dict.fromkeys(("integer", "float"), "ARRAY[{value}::pg_catalog.float8]"),
        "numeric": "ARRAY[{schema}._double({value})]",
        "boolean": "ARRAY[{value}::pg_catalog.int4::pg_catalog.float8]",
        "array": _AS_ARRAY,
        "vector": _VECTOR,
        "text": "pg_catalog.translate({value}::pg_catalog.text, '[]', '{{}}')::pg_catalog.float8[]",
    },
    "image": {"bytea": "{value}::pg_catalog.bytea", "array": _AS_ARRAY, "vector": _VECTOR},
    "json": dict.fromkeys(get_args(Family), "{schema}._json({value})"),
    "text": dict.fromkeys(("integer", "numeric", "boolean", "text"), _TEXT)
    | {"float": "{schema}._float_text({value})"}
    | dict.fromkeys(
        ("money", "datetime", "time", "interval", "array", "vector", "bytea", "other"), "{schema}._text({value})"
    ),
}
# Every value of such a type fits a float8.
_BOUNDED_NUMERIC = re.compile(r"numeric\([0-9]{1,2},-?[0-9]{1,2}\)(\[\])?")
_UNBOUNDED = ("text", "array", "vector", "bytea", "other")
_MEANINGS = {
    **dict.fromkeys(("number", *MONEY_PLACES), "a number"),
    "datetime": "a date or timestamp",
    "array": "an array of numbers",
    "image": "an image",
}


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (struct.error, TypeError, ValueError):
        raise invalid_binary_representation(
            "a row is not in the form that pgfit packs", hint="The source must not call pgfit's private functions."
        ) from None


class Packing:
    """Packs the given columns of a relation that is aliased `source`, and unpacks them as the given fields.

    The `key` columns say which row an image is from. The `unbounded` columns are those that can make a row wide.
    """

    def __init__(
        self, schema: Sql, columns: Mapping[Field, Column], key: Sequence[Column] = (), *, sent: bool = False
    ) -> None:
        self._sent = sent
        self.field_count = len(columns)
        self.unbounded = [
            column
            for field, column in columns.items()
            if column.family in _UNBOUNDED or (column.family == "numeric" and field.reading != "number")
        ]
        self._images = {
            field: column.family == "bytea" for field, column in columns.items() if field.reading == "image"
        }
        self._key = {Field(column.name, "text"): column for column in key if self._images}
        columns = {**columns, **self._key}
        self._arrays = [field for field in columns if field.reading == "array"]
        self._texts = [
            field
            for field, column in columns.items()
            if field.reading in TEXTS or (column.family == "text" and field.reading in ("number", *MONEY_PLACES))
        ]
        self.has_arrays, self.has_images = bool(self._arrays), bool(self._images)
        others = {*self._arrays, *self._images, *self._texts}
        self._numbers = [field for field in columns if field not in others]
        count = len(self._numbers)
        self._numbers_size = count and (8 * (count + -count % 4) if sent else _FLAT_HEADER_BYTES + 8 * count)
        values = {field: _converted(schema, field, column) for field, column in columns.items()}
        numbers = []
        if self._numbers:
            listed = [compose("coalesce({value}, 'NaN')", value=values[field]) for field in self._numbers]
            stored = compose("{schema}._bytes(ARRAY[{listed}])", schema=schema, listed=sql.join(listed))
            numbers.append(_sent_numbers(listed) if sent else stored)
        bulky = [
            compose(_FILE_BYTES if self._images.get(field) else _ARRAY_BYTES, schema=schema, value=values[field])
            for field in (*self._arrays, *self._images)
        ]
        texts = [compose(_TEXT_BYTES, schema=schema, value=values[field]) for field in self._texts]
        self.expression = _concatenated([*numbers, *bulky, *(piece for text in texts for piece in (text, _TEXT_END))])
        self.aggregate = None if bulky else _aggregate(numbers, texts)

    @_unpacking()
    def unpack(self, packed: Sequence[bytes]) -> Rows:
        size, more = self._numbers_size, self._arrays or self._images or self._texts
        columns = self._unpack_numbers(b"".join([row[:size] for row in packed] if more else packed), len(packed))
        rest: Sequence[bytes] = [row[size:] for row in packed] if more else ()
        for field in self._arrays:
            columns[field], rest = _unpack_arrays(field.name, rest, self._sent)
        images = {}
        for field, is_file in self._images.items():
            unpack = _unpack_file if is_file else partial(_unpack_pixels, sent=self._sent)
            images[field], rest = zip(*map(unpack, rest), strict=True)
        texts = _split_texts(b"".join(rest), len(packed) * len(self._texts))
        for index, field in enumerate(self._texts):
            columns[field] = _column(field, texts[index :: len(self._texts)])
        for field, contents in images.items():
            pictures = [
                None if content is None else StoredImage(content, field.name, self._row_key(columns, index))
                for index, content in enumerate(contents)
            ]
            columns[field] = Categorical.of(pictures)
        return Rows(len(packed), columns)

    @_unpacking()
    def unpack_group(self, packed: bytes) -> Rows:
        """Takes a value of `aggregate`."""
        (count,) = _GROUP_COUNT.unpack(packed[-_GROUP_COUNT.size :])
        if not 0 < count < len(packed):
            raise ValueError
        texts = _split_texts(packed[count * self._numbers_size : -_GROUP_COUNT.size], count * len(self._texts))
        categorical = {
            field: _column(field, texts[at * count : (at + 1) * count]) for at, field in enumerate(self._texts)
        }
        return Rows(count, self._unpack_numbers(packed, count) | categorical)

    def _unpack_numbers(self, block: bytes, count: int) -> dict[Field, Any]:
        if not self._numbers:
            return {}
        type, start = (">f8", 0) if self._sent else ("=f8", _FLAT_HEADER_BYTES)
        matrix = np.ndarray((len(self._numbers), count), type, block, start, (8, self._numbers_size))
        return dict(zip(self._numbers, matrix.astype(np.float64, order="C"), strict=True))

    def _row_key(self, columns: Mapping[Field, Categorical], index: int) -> str:
        values = {field.name: columns[field].values[columns[field].codes[index]] for field in self._key}
        return " and ".join(f"{name} = {shorten(value)}" for name, value in values.items() if value is not None)


def _converted(schema: Sql, field: Field, column: Column) -> Sql:
    template = _CONVERSIONS[field.reading].get(column.family)
    if template is None:
        meaning = _MEANINGS.get(field.reading, f"a value of type {field.reading}")
        raise datatype_mismatch(
            f'column "{column.name}" is of type {column.type}, which cannot be read as {meaning}',
            hint="Convert it in a query, and give that query in parentheses as the source.",
        )
    if column.family == "array" and column.base == "boolean" and field.reading in ("array", "image"):
        template = "{value}::pg_catalog.int4[]::pg_catalog.float8[]"
    if column.base == "numeric" and field.reading not in TEXTS:
        if column.family == "array":
            template = _AS_ARRAY if _BOUNDED_NUMERIC.fullmatch(column.type) else "{schema}._doubles({value})"
        elif field.reading != "array" and _BOUNDED_NUMERIC.fullmatch(column.type):
            template = _FLOAT
    if column.base == "inet" and field.reading == "text":
        # Its cast to text adds a mask that its output, and so its JSON, leaves off.
        template = "pg_catalog.abbrev({value})"
    value = sql.name("source", column.name)
    return compose(template, schema=schema, value=value, money_unit=money_unit(schema, field.reading))


def _sent_numbers(numbers: Sequence[Sql]) -> Sql:
    """Sends them in fours, as the ends of line segments. `array_send` makes a buffer for each, and adds its length."""
    padded = [*numbers, *[Sql("0")] * (-len(numbers) % 4)]
    points = [compose("pg_catalog.point({xy})", xy=sql.join(padded[i : i + 2])) for i in range(0, len(padded), 2)]
    segment: LiteralString = "pg_catalog.lseg_send(pg_catalog.lseg({ends}))"
    return _concatenated([compose(segment, ends=sql.join(points[i : i + 2])) for i in range(0, len(points), 2)])


def _concatenated(pieces: Sequence[Sql]) -> Sql:
    """Joins by halves: a chain would copy the first piece again and again, and nest as deep as the table is wide."""
    if len(pieces) == 1:
        return pieces[0]
    middle = len(pieces) // 2
    return compose("pg_catalog.byteacat({a}, {b})", a=_concatenated(pieces[:middle]), b=_concatenated(pieces[middle:]))


def _aggregate(numbers: Sequence[Sql], texts: Sequence[Sql]) -> Sql:
    """Returns the expression that packs a group of rows, and is NULL for none."""
    large = [compose("pg_catalog.string_agg({row}, ''::pg_catalog.bytea)", row=row) for row in numbers]
    small = []
    for text in texts:
        small += [compose("pg_catalog.string_agg({text}, {end})", text=text, end=_TEXT_END), _TEXT_END]
    return _concatenated([*large, _concatenated([*small, Sql("pg_catalog.int8send(pg_catalog.count(*))")])])


def _split_texts(data: bytes, count: int) -> list[bytes]:
    texts = data.split(b"\0")
    texts.pop()
    if len(texts) != count:
        raise ValueError
    return texts


def _column(field: Field, texts: Sequence[bytes]) -> Categorical | Array:
    categorical = Categorical.of(texts)
    values = [None if text == _NULL_TEXT else text.decode() for text in categorical.values]
    if field.reading == "text":
        return Categorical(categorical.codes, values)
    if field.reading == "json":
        return Categorical.of([text and json_text(JSON.decode(text)) for text in values])[categorical.codes]
    return np.array([_number(field, text) for text in values], np.float64)[categorical.codes]


def _number(field: Field, text: str | None) -> float:
    try:
        if text is None:
            return math.nan
        return parse_money(text, MONEY_PLACES[field.reading]) if field.reading in MONEY_PLACES else float(text)
    except ValueError:
        raise invalid_text_representation(
            f'invalid value for column "{field.name}": "{shorten(str(text))}"',
            hint="The model reads this column as a number.",
        ) from None


def _unpack_file(row: bytes) -> tuple[bytes | None, bytes]:
    (length,), start = _FILE_LENGTH.unpack_from(row), _FILE_LENGTH.size
    return (None, row[start:]) if length < 0 else (row[start : start + length], row[start + length :])


def _unpack_pixels(row: bytes, sent: bool) -> tuple[Array | None, bytes]:
    (pixels,), (rest,) = _unpack_arrays("", [row], sent)
    return pixels if pixels.size else None, rest


def _unpack_arrays(name: str, packed: Sequence[bytes], sent: bool) -> tuple[Array, list[bytes]]:
    """Takes one array off the front of each row."""
    shape: tuple[int, ...] = (0,)
    found: dict[int, Array] = {}
    rest = []
    for index, row in enumerate(packed):
        rank, nulls_end, _ = (_SENT_HEADER if sent else _HEADER).unpack_from(row)
        if not rank:
            rest.append(row[_HEADER.size :])
            continue
        # `array_send` follows each length with its lower bound.
        own = struct.unpack_from("!" + "i4x" * min(rank, _MAX_RANK) if sent else f"={rank}i", row, _HEADER.size)
        if found and own != shape:
            raise mixed_shapes(name, shape, own)
        shape, size, start = own, math.prod(own), _HEADER.size + 8 * rank
        if sent:
            found[index] = np.frombuffer(row, _SENT_ELEMENT, size, start)["value"]
            start += _LENGTH_WORD * size
        elif nulls_end:
            present = np.unpackbits(np.frombuffer(row, np.uint8, (size + 7) // 8, start), count=size, bitorder="little")
            size, start = int(present.sum()), nulls_end - _LENGTH_WORD
            found[index] = np.full(len(present), np.nan)
            found[index][present.astype(bool)] = np.frombuffer(row, np.float64, size, start)
        else:
            found[index] = np.frombuffer(row, np.float64, size, start)
        rest.append(row[start + 8 * size :])
    values = np.full((len(packed), math.prod(shape)), np.nan)
    for index, elements in found.items():
        values[index] = elements
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    exact = np.array_equal(narrow, values, equal_nan=True)
    return (narrow if exact else values).reshape(len(packed), *shape), rest
