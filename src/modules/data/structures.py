"""Objects and lists in a text: as JSON, as PostgreSQL writes an array, or as Python prints them."""

import ast
import contextlib
import re
import warnings
from typing import Any

from .literals import JSON, json_text, to_json

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_OBJECT = re.compile(rf"""\s*\{{\s*({_QUOTED}|'[^']*')\s*:""")
_ELEMENT = re.compile(rf'{_QUOTED}|[^{{}},"]+', re.DOTALL)
_LIST_OF_OBJECTS = re.compile(r"""\s*(\[\s*\{|\{"\{\\")""")
# JSON's escapes can spell these, but no text in PostgreSQL has them.
_UNSTORABLE = re.compile(r"(\\\\)|(\\ud[89ab]..\\ud[c-f]..)|\\u(?:0000|d[89a-f]..)", re.IGNORECASE)
# As hstore, a query string and many logs write an object.
_PAIR = re.compile(rf"""\s*({_QUOTED}|[^\W\d][\w.-]*)\s*=>?\s*({_QUOTED}|[^;,&|=]*)\s*(?:[;,&|]|$)""")
_LONGEST_OF_PYTHON = 20_000


def holds_objects(start: str) -> bool:
    """Tells an object, or a list of them, by the start of its text."""
    return bool(_OBJECT.match(start) or _LIST_OF_OBJECTS.match(start) or _PAIR.match(start) or start[:4] == '"{\\"')


def parse_object(text: str) -> dict[str, Any] | list[Any] | None:
    """As `parse_structure`, but also takes pairs such as `a=1; b=2`, and JSON that was encoded twice."""
    if text.startswith('"{') and isinstance(inner := _decoded(text), str):
        text = inner
    pairs, end = {}, 0
    while pair := _PAIR.match(text, end):
        pairs[_unquoted(pair[1])], end = None if pair[2] == "NULL" else _unquoted(pair[2].strip()), pair.end()
    return pairs if end and not text[end:].strip() else parse_structure(text)


def is_bracketed(start: str) -> bool:
    return start.lstrip().startswith(("{", "["))


def parse_structure(text: str) -> dict[str, Any] | list[Any] | None:
    """Returns what `JSON` decodes, or None for any other text. An array's elements are texts, objects or None."""
    if (text := text.strip())[:1] + text[-1:] not in ("{}", "[]"):
        return None
    if (text[0] == "[" or _OBJECT.match(text)) and isinstance(found := _decoded(text) or _printed(text), dict | list):
        return found
    elements = (own.strip() for own in _ELEMENT.findall(text))
    return [_element(own) for own in elements if own] if text[0] == "{" else None


def leaf_text(value: Any) -> str | None:
    """Spells a value in a structure as `json_text` does. An object, and what is too deep or too large, give None."""
    with contextlib.suppress(RecursionError, ArithmeticError):
        return None if isinstance(value, dict) else json_text(value)
    return None


def _printed(text: str) -> Any:
    if len(text) <= _LONGEST_OF_PYTHON:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
            return _decoded(to_json(ast.literal_eval(text)).encode(errors="replace").decode())
    return None


def _decoded(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return JSON.decode(_UNSTORABLE.sub(r"\1\2", text) if "\\u" in text else text)
    return None


def _element(text: str) -> Any:
    if not text.startswith('"'):
        return None if text.upper() == "NULL" else text
    return _decoded(text) if _OBJECT.match(text := _unquoted(text)) else text


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL) if text.startswith('"') else text
