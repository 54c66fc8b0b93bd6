"""Checks data from outside against the annotations of the classes that hold it."""

import dataclasses
import functools
import math
import types
import typing
from typing import Any

from ...errors import shorten

_hints = functools.cache(typing.get_type_hints)


def check(value: Any, kind: Any, name: str) -> None:
    """Raises ValueError. An `int` is a count or a position, a `float` is finite, and a `str` suits PostgreSQL."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        options = [option for option in arguments if _is(value, option)]
        check(value, options[0] if options else arguments[0], name)
    elif not _is(value, kind):
        raise ValueError(f"{name} cannot be {shorten(repr(value), 40)}")
    elif origin is tuple and arguments[-1] is not ...:
        for item, own in zip(value, arguments, strict=True):
            check(item, own, name)
    elif dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        for field, own in _hints(kind).items():
            if typing.get_origin(own) is not typing.ClassVar:
                check(getattr(value, field), own, field)
    elif isinstance(value, dict):
        for key, item in value.items():
            check(key, str, name)
            check(item, arguments[1] if arguments else Any, name)
    elif isinstance(value, list | tuple):
        for item in value:
            check(item, arguments[0] if arguments else Any, name)


def _is(value: Any, kind: Any) -> bool:
    if isinstance(value, str) and "\0" in value.encode().decode():
        return False
    if isinstance(value, float) and not math.isfinite(value):
        return False
    if kind is int:
        return type(value) is int and 0 <= value < 2**63
    if kind is float:
        return type(value) is float or (type(value) is int and abs(value) < 2**63)
    if typing.get_origin(kind) is typing.Literal:
        return value in typing.get_args(kind)
    return kind is Any or isinstance(value, typing.get_origin(kind) or kind)
