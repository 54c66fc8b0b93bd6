"""Reads `key=value, key=value` text, written in the style of Python, as plain data."""

import ast
import contextlib
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ....errors import UserError, program_limit_exceeded, shorten
from ....values import check_keys

MAX_LENGTH = 200_000
_MAX_DEPTH = 10
_WORDS = {"true": True, "false": False, "none": None, "null": None}
# Scripts break lines anywhere, also inside quotes.
_LINE_BREAK = re.compile(r"\\?[\r\n]")
_QUOTED_EXPRESSION = re.compile(r"\s*([\[{].*[\]}]|[A-Za-z_][\w.]*\s*\(.*\))\s*", re.DOTALL)


@dataclass(frozen=True)
class CallLiteral:
    """A parsed `name(value, key=value)`. A bare or quoted name is a `str` instead."""

    name: str
    values: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return unparse(self)


class _ParseError(Exception):
    pass


def parse_items(argument: str, text: str, keys: Collection[str] | None) -> dict[str, Any]:
    """Returns the items by lower-case key, which must be among any `keys`. An item whose value is None is left out."""
    hint = "Write key=value, key=value. A value is a number, a name, a list, or a call like Adam(lr=0.01)."
    with _reading(argument, text, hint) as line:
        call = _value(_tree(f"items({line})"), 0)
        if not isinstance(call, CallLiteral) or call.name != "items" or call.values:
            raise _ParseError("Every item needs a key and an equals sign.")
    items = {key.lower(): value for key, value in call.keywords.items()}
    if keys is not None:
        check_keys(argument, items, keys)
    return {key: value for key, value in items.items() if value is not None}


def parse_value(argument: str, text: str, hint: str) -> Any:
    with _reading(argument, text, hint) as line:
        return _value(_tree(line), 0)


def unparse(value: Any) -> str:
    """Returns text, with no spaces of its own, that is read as that value."""
    match value:
        case CallLiteral(name, values, keywords):
            named = (f"{key}={unparse(own)}" for key, own in keywords.items())
            return f"{name}({','.join([*map(unparse, values), *named])})"
        case list():
            return f"[{','.join(map(unparse, value))}]"
        case dict():
            return "{" + ",".join(f"{key!r}:{unparse(own)}" for key, own in value.items()) + "}"
    return repr(value)


def check_length(argument: str, text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise program_limit_exceeded(f"{argument} is longer than {MAX_LENGTH} characters")


@contextlib.contextmanager
def _reading(argument: str, text: str, hint: str) -> Iterator[str]:
    check_length(argument, text)
    try:
        yield _LINE_BREAK.sub(" ", text)
    except _ParseError as error:
        raise UserError(f'could not parse {argument} "{shorten(text)}"', detail=str(error), hint=hint) from None


def _tree(text: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _ParseError("Look for a missing comma, quote, bracket or value.") from None


def _value(node: ast.expr, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise _ParseError(f"Values nest more than {_MAX_DEPTH} deep.")
    match node:
        case ast.Constant(str(text)):
            return _value(_tree(text), depth + 1) if _QUOTED_EXPRESSION.fullmatch(text) else _unquote(text)
        case ast.Constant(int(value)) if value >= 2**63:
            raise _ParseError("A number is too large.")
        case ast.Constant(int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float()) as operand):
            return _value(operand, depth) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.Name(word) | ast.Attribute(ast.Name() | ast.Attribute(), word):
            return _WORDS.get(word.lower(), word)
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, depth + 1) for item in items]
        case ast.Dict(keys, values):
            return {_key(key, depth): _value(value, depth + 1) for key, value in zip(keys, values, strict=True)}
        case ast.Call(ast.Name(word) | ast.Attribute(ast.Name() | ast.Attribute(), word), values, keywords):
            if all(keyword.arg for keyword in keywords):
                named = {str(keyword.arg): _value(keyword.value, depth + 1) for keyword in keywords}
                return CallLiteral(word, tuple(_value(value, depth + 1) for value in values), named)
    raise _ParseError("Nothing is evaluated, so arithmetic and other expressions cannot be used.")


def _unquote(text: str) -> Any:
    word = text.strip()
    if re.fullmatch(r"[-+]?(\d{1,18}\.?\d{0,30}|\.\d{1,30})(e[-+]?\d{1,3})?", word, re.IGNORECASE | re.ASCII):
        return int(word) if word.lstrip("+-").isdigit() else float(word)
    return _WORDS.get(word.lower(), word)


def _key(node: ast.expr | None, depth: int) -> str | int | float:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    key = None if node is None else _value(node, depth + 1)
    if not isinstance(key, str | int | float):
        raise _ParseError("The key of a dictionary must be a number or a string.")
    return key
