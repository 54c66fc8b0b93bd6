"""The limits of an architecture, and the errors for JSON that is malformed, not allowed or too large."""

import json
from typing import Any, TypeVar

from ....errors import UserError, feature_not_supported, invalid_text_representation, program_limit_exceeded, shorten
from ....values import nests_deeper

MAX_CHARACTERS = 32_000_000
MAX_DEPTH = 64
MAX_CALLS = 10_000
MAX_RANK = 8
MAX_WEIGHTS = 250_000_000
MAX_VALUES = 250_000_000

EXPORT_HINT = "Pass the text that a Keras model's to_json() returns."
_TYPE_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer", bool: "true or false"}

T = TypeVar("T")


def load(text: str) -> Any:
    """Reads JSON that is small and shallow enough to be walked recursively."""
    if len(text) > MAX_CHARACTERS:
        raise too_large("characters of JSON", MAX_CHARACTERS)
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_large("levels of JSON nesting", MAX_DEPTH) from None
    except ValueError as error:
        raise invalid_text_representation(
            "architecture is not valid JSON", detail=f"{shorten(str(error))}.", hint=EXPORT_HINT
        ) from None
    if nests_deeper(document, MAX_DEPTH):
        raise too_large("levels of JSON nesting", MAX_DEPTH)
    return document


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise malformed(f"Expected {_TYPE_NAMES[kind]} as {what}, but found {show(value)}.")
    return value


def show(value: object) -> str:
    """Returns a piece of the JSON on one short line, with the characters that PostgreSQL cannot hold escaped."""
    return shorten(json.dumps(value, ensure_ascii=False, default=repr).encode(errors="backslashreplace").decode())


def malformed(detail: str) -> UserError:
    return UserError("architecture is not a valid Keras model", detail=detail, hint=EXPORT_HINT)


def refused(what: str, *, detail: str = "", hint: str = "") -> UserError:
    return feature_not_supported(f"{what} is not allowed in an architecture", detail=detail, hint=hint)


def too_large(what: str, limit: int) -> UserError:
    return program_limit_exceeded(f"architecture exceeds the limit of {limit:,} {what}", hint="Use a smaller network.")
