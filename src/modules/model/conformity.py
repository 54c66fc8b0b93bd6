"""Builds objects of data from outside, checking it against the annotations of their classes."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Mapping
from typing import Any

from ...errors import shorten

_hints = functools.cache(typing.get_type_hints)


def built(kind: Any, value: Any, name: str) -> Any:
    """Takes JSON or objects, and raises ValueError or TypeError.

    An `int` is a count or a position, a `float` is finite, and a `str` suits PostgreSQL.
    """
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return built(next((option for option in arguments if _is(option, value)), arguments[0]), value, name)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        value = kind(**value)  # type: ignore[operator]
    if hasattr(kind, "_fields") and type(value) in (list, tuple):
        value = kind(*value)
    if isinstance(kind, type) and dataclasses.is_dataclass(value) and isinstance(value, kind):
        kind = type(value)
    if not _is(kind, value):
        raise ValueError(f"{name} cannot be {shorten(repr(value), 40)}")
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        names = kind._fields if hasattr(kind, "_fields") else [field.name for field in dataclasses.fields(kind)]
        return type(value)(**{own: built(_hints(kind)[own], getattr(value, own), own) for own in names})
    if origin is tuple and arguments[-1] is not ...:
        return tuple(built(own, item, name) for own, item in zip(arguments, value, strict=True))
    if origin in (list, tuple):
        return origin(built(arguments[0], item, name) for item in value)
    if origin in (dict, Mapping):
        return {built(str, key, name): built(arguments[1], item, name) for key, item in value.items()}
    return value


def _is(kind: Any, value: Any) -> bool:
    origin = typing.get_origin(kind)
    if isinstance(value, float) and not math.isfinite(value):
        return False
    if kind is int:
        return type(value) is int and 0 <= value < 2**63
    if kind is float:
        return type(value) is float or (type(value) is int and abs(value) < 1e308)
    if kind is str:
        return type(value) is str and b"\0" not in value.encode()
    if origin is typing.Literal:
        return value in typing.get_args(kind)
    return kind is Any or isinstance(value, (list, tuple) if origin in (list, tuple) else origin or kind)
