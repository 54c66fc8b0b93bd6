"""Checks single values from outside: of an option, a parameter string, a space or a config."""

import math
import re
from collections.abc import Collection
from typing import Any

from .errors import UserError, shorten, suggest


def nests_deeper(document: Any, limit: int) -> bool:
    """Tells whether JSON has more levels of objects and arrays than that."""
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limit):
        members = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        level = [item for item in members if isinstance(item, dict | list)]
    return bool(level)


def check_keys(owner: str, given: Collection[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise UserError(f'unknown key "{shorten(key)}" in {owner}', hint=suggest(key, known))


def invalid(what: str, value: object, expected: str) -> UserError:
    return UserError(f"invalid value for {what}: {shorten(repr(value))}", hint=f"Give {expected}.")


def number(what: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= min(high, 1e30):
        raise invalid(
            what, value, f"a number from {low:g} to {high:g}" if high < math.inf else f"a number, {low:g} or more"
        )
    return float(value)


def whole(what: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high or value % 1:
        raise invalid(what, value, f"a whole number from {low} to {high}")
    return int(value)


def flag(what: str, value: Any) -> bool:
    if not isinstance(value, int) or value not in (0, 1):
        raise invalid(what, value, "true or false")
    return bool(value)


def choice(what: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value.strip().lower() not in choices:
        raise UserError(f'invalid value for {what}: "{shorten(str(value))}"', hint=suggest(str(value), choices))
    return value.strip().lower()


def text(what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise invalid(what, value, "a string")
    return value


def texts(what: str, value: Any) -> list[str]:
    """Reads a list of strings, for which a single one may stand."""
    return [text(what, own) for own in (value if isinstance(value, list) else [value])]


def version_numbers(version: str) -> list[int]:
    """Returns what releases are ordered by."""
    return [int(number) for number in re.findall("[0-9]+", version)]
