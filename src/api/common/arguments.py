"""Checks the arguments that several SQL functions share. Any of them can be NULL."""

import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ...errors import UserError, null_value_not_allowed, program_limit_exceeded, shorten, suggest
from ...values import nests_deeper

Value = TypeVar("Value")
Reader = Callable[[str, Any], Any]

_MAX_DEPTH = 32


def by_name(text: str, payload: bytes | None) -> dict[str, Any]:
    """Reads a call's arguments, which are then shallow enough to be walked recursively."""
    with contextlib.suppress(RecursionError, ValueError):
        named: dict[str, Any] = json.loads(text)
        if not nests_deeper(named, _MAX_DEPTH + 1):
            return named | ({} if payload is None else {"payload": payload})
    raise program_limit_exceeded(
        "an argument is nested too deeply, or holds too long a number", hint=f"Use up to {_MAX_DEPTH} levels of JSON."
    )


def required(argument: str, value: Value | None) -> Value:
    if value is None:
        raise null_value_not_allowed(f'argument "{argument}" must not be NULL', hint="Give a value.")
    return value


def names(argument: str, value: Sequence[Any] | None) -> list[str] | None:
    if value is not None and not all(isinstance(name, str) for name in value):
        raise UserError(
            f'argument "{argument}" must be a flat array of names, with no NULL',
            hint="For example: ARRAY['age', 'city'].",
        )
    return None if value is None else list(value)


def options(given: Any, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """Returns each option's value as its reader makes it. A null is left out, so that it means the default."""
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise UserError('argument "options" must be a JSON object', hint="""For example: '{"seed": 1}'.""")
    for key in given:
        if key.lower() not in readers:
            raise UserError(f'unknown option "{shorten(key)}"', hint=suggest(key, readers))
    return {
        key.lower(): readers[key.lower()](f'option "{key}"', value) for key, value in given.items() if value is not None
    }
