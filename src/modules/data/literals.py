"""Reads amounts and JSON values from text, alike for a table, a single row and an exported model."""

import contextlib
import datetime as dt
import json
import math
import re
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from typing import Any

import numpy as np

_IN_C_LOCALE = re.compile(r"-?\$[0-9,]+\.[0-9]{2}")
# The symbol and the sign may stand on either side.
_AMOUNT = re.compile(r"(\D{0,12}?)([0-9](?:[0-9.,'\u2019\s]*[0-9])?|\.[0-9]+)(\D{0,12})")
_NEEDS_QUOTES = re.compile(r'^$|^null$|[{},"\\\s]', re.IGNORECASE | re.ASCII)
_DIGITS = Context(prec=40, Emax=MAX_EMAX, Emin=MIN_EMIN)


class JsonNumber(str):
    """A number of JSON, as it was written."""


JSON = json.JSONDecoder(parse_float=JsonNumber, parse_int=JsonNumber, parse_constant=str)


def parse_money(text: str, places: int) -> float:
    """Returns an amount in units of a currency with that many decimal places. Raises ValueError.

    Under any `lc_monetary`, the digits that PostgreSQL writes are the stored count of the smallest coin.
    """
    with contextlib.suppress(ValueError):
        return float(text)
    if not (match := _AMOUNT.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is no amount of money")
    sign, digits = -1 if re.search("[-(]", match[1] + match[3]) else 1, match[2]
    if not places or _IN_C_LOCALE.fullmatch(text) or re.search(rf"[.,][0-9]{{{places}}}$", digits):
        return float(sign * int(re.sub(r"\D", "", digits)) / 10**places)
    if not re.fullmatch(r"[0-9]*(,[0-9]{3})*(\.[0-9]*)?", digits):
        raise ValueError(f"{text!r} is no amount of money")
    return sign * float(digits.replace(",", ""))


def json_text(value: Any) -> str | None:
    """Returns one spelling for equal values: a string bare, an array as PostgreSQL writes one, and an object as JSON.

    It takes what `JSON` decodes, Python's own values, and JSON in a string.
    """
    value = _plain(value)
    if type(value) is str and value.startswith(("{", "[", '"')):
        with contextlib.suppress(ValueError, RecursionError):
            return json_text(JSON.decode(value))
    if value is None or type(value) is str:
        return value
    return _array_literal(value) if isinstance(value, list) else to_json(value)


def _array_literal(items: list[Any]) -> str:
    def element(item: Any) -> str:
        if item is None or isinstance(item, bool):
            return "NULL" if item is None else "ft"[item]
        if isinstance(item, list):
            return _array_literal(item)
        text = item if type(item) is str else to_json(item)
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"' if _NEEDS_QUOTES.search(text) else text

    return "{" + ",".join(element(_plain(item)) for item in items) + "}"


def to_json(value: Any) -> str:
    """Writes JSON with sorted keys and no trailing zeros. NaN becomes a string, as in PostgreSQL."""
    value = _plain(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(str(key))}: {to_json(value[key])}" for key in sorted(value, key=str)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, JsonNumber):
        number = Decimal(value).normalize(_DIGITS) or Decimal(0)
        return f"{number:f}" if abs(number.adjusted()) < _DIGITS.prec else str(number)
    return json.dumps(value, ensure_ascii=False)


def _plain(value: Any) -> Any:
    """Returns what `JSON` would decode, had PostgreSQL written that value of Python."""
    if value is None or isinstance(value, bool | JsonNumber | dict | list):
        return value
    if isinstance(value, tuple | np.ndarray | np.bool_):
        return list(value) if isinstance(value, tuple) else value.tolist()
    if isinstance(value, int | float | Decimal | np.number):
        return JsonNumber(value) if math.isfinite(value) else json.dumps(float(value))
    if isinstance(value, bytes | memoryview):
        return "\\x" + value.hex()
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC)
    if isinstance(value, dt.date | dt.time):
        return re.sub(r"(\.[0-9]*?)0+\b", r"\1", value.isoformat())
    return str(value)
