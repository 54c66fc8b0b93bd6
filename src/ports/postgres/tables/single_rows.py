"""Reads the `input` of the row-wise functions, which arrives as JSON, to the same values as a table's column gives."""

import base64
import contextlib
import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from difflib import get_close_matches
from typing import Any

import numpy as np

from .... import errors
from ....errors import UserError, listing, shorten
from ....modules.data.literals import JSON, json_text, parse_money
from ....modules.data.rows import MONEY_PLACES, Array, Field, Rows, StoredImage
from ....modules.features.encoding import Encoding
from ..bridge import Database, DatabaseError, match_name

# Numbers stay text, so that 1.10 is the same category here as in a table.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_EPOCH = datetime(1970, 1, 1)
_STRUCTURED = re.compile(r"""\s*(\{\s*["}].*|\[\s*".*"\s*\]\s*$|"[^"]*"\s*$)""", re.DOTALL)


# Takes the parsed input and whether it is a row, and adds the features that the database computes.
Lookup = Callable[[Database, Any, bool], dict[str, Any]]


def read_row(db: Database, encoding: Encoding, text: str, *, is_row: bool, lookup: Lookup | None = None) -> Rows:
    return Rows.single(encoding.fields, read_values(db, encoding, text, is_row=is_row, lookup=lookup))


def read_values(
    db: Database, encoding: Encoding, text: str, *, is_row: bool, lookup: Lookup | None = None
) -> list[Any]:
    """Gives a value for each field. A row must have every column; in a JSON object, an absent key is NULL."""
    decoder = JSON if encoding.reads_json else _DECODER
    value = _parse(text, decoder)
    if isinstance(value, str):
        value, is_row = [value] if _is_bare(encoding, value) else _parse(value, decoder), False
    if lookup:
        value = lookup(db, value, is_row)
    if is_row and isinstance(value, dict) and encoding.fields[0].name not in value:
        # ROW(...) numbers its fields.
        value = list(value.values()) if list(value) == [f"f{i + 1}" for i in range(len(value))] else value
    items = _by_name(encoding, value, is_row) if isinstance(value, dict) else _by_position(encoding, value)
    if encoding.structured:
        items = [
            json_text(item) if isinstance(item, list | dict) and field in encoding.structured else item
            for field, item in zip(encoding.fields, items, strict=True)
        ]
    values: list[Any] = []
    for field, item in zip(encoding.fields, items, strict=True):
        # Most values are plain numbers and texts, and a call for each would double the time.
        reading = field[1]
        if reading == "number" or reading == "boolean":
            try:
                item = math.nan if item is None else float(item)
            except (TypeError, ValueError):
                item = _value(db, field, item)
        elif reading != "text" or type(item) is not str:
            item = _value(db, field, item)
        values.append(item)
    return values


def _value(db: Database, field: Field, item: Any) -> Any:
    reading = field.reading
    if reading == "array":
        return _array(field, item)
    if reading == "image":
        return None if item is None else StoredImage(_image(field, item), field.name)
    if reading == "json":
        return json_text(item)
    if isinstance(item, (list, dict)):
        raise _unreadable(field, item)
    if reading == "text":
        return json.dumps(item) if isinstance(item, bool) else item
    return _number(db, field, item)


def _is_bare(encoding: Encoding, text: str) -> bool:
    """Tells whether a string is the sentence or the file that is a model's only feature, and not JSON."""
    if len(encoding.fields) > 1 or encoding.fields[0].reading not in ("text", "image"):
        return False
    return encoding.encoders[0].takes_bare_text and not _STRUCTURED.match(text)


def _parse(text: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    try:
        return decoder.decode(text)
    except (ValueError, RecursionError):
        pass
    # An array in PostgreSQL's notation.
    bracketed = re.sub("(?i)null", "null", text).replace("{", "[").replace("}", "]")
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(array := _DECODER.decode(bracketed), list):
            return array
    raise errors.invalid_text_representation(
        f'input "{shorten(text)}" is neither JSON nor an array',
        hint="""Give a row, an object such as '{"age": 30}', or an array of numbers.""",
    )


def _by_name(encoding: Encoding, given: Mapping[str, Any], is_row: bool) -> list[Any]:
    try:
        return [given[name] for name, _ in encoding.fields]
    except KeyError:
        return _by_similar_name(encoding, given, is_row)


def _by_similar_name(encoding: Encoding, given: Mapping[str, Any], is_row: bool) -> list[Any]:
    keys = {field.name: match_name(field.name, given) for field in encoding.fields}
    known = {name.casefold() for name in (*keys, *encoding.offered, *encoding.others)}
    unknown = {key.casefold(): key for key in given if key.casefold() not in known}
    absent = [name for name, key in keys.items() if key is None]
    if absent and (is_row or unknown):
        misspelt = [(name, near[0]) for name in absent if (near := get_close_matches(name.casefold(), unknown, 1, 0.8))]
        name, hint = absent[0], "Add it; its value may be NULL."
        if misspelt:
            name, hint = misspelt[0][0], f'Perhaps "{unknown[misspelt[0][1]]}" is misspelt.'
        elif not is_row:
            hint = "Rename the key, or add the column with the value null."
        raise errors.undefined_column(
            f'the input has no column "{name}"'
            + ("" if is_row else f", but has the unknown {listing(unknown.values())}"),
            detail=f"The model takes {listing(keys, 30)}.",
            hint=hint,
        )
    return [None if key is None else given[key] for key in keys.values()]


def _by_position(encoding: Encoding, given: Any) -> list[Any]:
    fields = encoding.fields
    if len(fields) == 1 and (fields[0].reading == "array" or not isinstance(given, list)):
        return [given]
    if len(fields) == 1 and fields[0].reading == "image" and len(given) > 1:
        return [given]
    if isinstance(given, list) and len(given) == len(fields):
        return given
    if isinstance(given, list) and len(given) == len(encoding.offered):
        return [given[encoding.offered.index(field.name)] for field in fields]
    raise errors.array_subscript_error(
        "the input does not match the model",
        detail=f"The model takes {len(fields)} values, not {len(given) if isinstance(given, list) else 1}.",
        hint=f"Give a row or a JSON object, or these in order: {listing((field.name for field in fields), 30)}.",
    )


def _number(db: Database, field: Field, value: str | bool | None) -> float:
    if value is None:
        return math.nan
    try:
        if field.reading in MONEY_PLACES:
            return parse_money(value, MONEY_PLACES[field.reading]) if isinstance(value, str) else float(value)
        if field.reading in ("number", "boolean"):
            if isinstance(value, str) and "$" in value:
                # A column of money, where the model has learned from plain numbers.
                unit = db.read_catalog("SELECT {schema}._text({schema}._default_money_unit()) AS unit")[0]["unit"]
                return parse_money(value, 2) / parse_money(unit, 2)
            return float(value)
        if field.reading == "datetime":
            moment = datetime.fromisoformat(str(value))
            return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
    except (ValueError, OverflowError):
        pass
    try:
        (row,) = db.read_catalog("SELECT {schema}._number($1, $2) AS number", field.reading, str(value))
    except DatabaseError:
        raise _unreadable(field, value) from None
    number: float = row["number"]
    return number


def _array(field: Field, value: Any) -> Array:
    try:
        elements = _parse(value) if isinstance(value, str) else [] if value is None else value
        return np.array(elements, np.float64, ndmin=1)
    except (ValueError, TypeError, UserError):
        raise _unreadable(field, value) from None


def _image(field: Field, value: Any) -> bytes | Array:
    """Takes an array, a bytea in either of PostgreSQL's notations, or base 64."""
    if not isinstance(value, str) or value.lstrip().startswith(("[", "{")):
        return _array(field, value)
    try:
        if value.startswith("\\x"):
            return bytes.fromhex(value[2:])
        return value.encode().decode("unicode_escape").encode("latin-1") if "\\" in value else base64.b64decode(value)
    except ValueError:
        raise _unreadable(field, value) from None


def _unreadable(field: Field, value: Any) -> UserError:
    condition = errors.datatype_mismatch if isinstance(value, list | dict) else errors.invalid_text_representation
    return condition(
        f'invalid value for column "{field.name}": {shorten(json.dumps(value, ensure_ascii=False))}',
        hint=f"The model reads this column as {field.reading}.",
    )
