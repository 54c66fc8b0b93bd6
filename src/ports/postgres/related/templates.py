"""Lets the long queries of this folder be written in plain SQL, and still mean the same on any search path."""

import functools
import re
from collections.abc import Iterable
from typing import LiteralString

from ..bridge import Sql, compose, sql

_FUNCTION = re.compile(r"(?<![\w.])(?!(?:coalesce|greatest|least)\()([a-z_0-9]+\()")
_OPERATOR = re.compile(r"(?<!SELECT) ([-+*/%=<>#]|<=|>=|<>) ")
_QUALIFIER = re.compile(r""""(?:[^"]|"")*"|'(?:[^']|'')*'|OPERATOR\("?pg_catalog"?\.([^)]+)\)|(pg_catalog\.)""")


def qualified(template: LiteralString, **parts: Sql | int) -> Sql:
    """Composes as `compose` does, with PostgreSQL's own functions, types and operators.

    Operators then all bind alike, from left to right, so a template needs parentheses wherever that differs.
    """
    return compose(_qualified(template), **parts)


@functools.cache
def _qualified(template: str) -> str:
    named = _FUNCTION.sub(r"pg_catalog.\1", template).replace("::", "::pg_catalog.")
    return _OPERATOR.sub(r" OPERATOR(pg_catalog.\1) ", named)


def readable(query: Sql) -> str:
    """Takes the qualifiers out again, for a person to read."""
    return _QUALIFIER.sub(lambda found: found[1] or ("" if found[2] else found[0]), query.text)


def literal(text: str) -> Sql:
    """A string as a constant, for a query that must run without parameters."""
    return Sql(("E'" if "\\" in text else "'") + text.replace("\\", "\\\\").replace("'", "''") + "'")


def number(value: float) -> Sql:
    return qualified("{digits}::float8", digits=literal(repr(float(value))))


def all_of(conditions: Iterable[Sql]) -> Sql:
    return sql.join(list(conditions) or [Sql("true")], " AND ")


def known(values: Iterable[Sql]) -> list[Sql]:
    return [compose("{value} IS NOT NULL", value=value) for value in values]


def aliased(values: Iterable[Sql], names: Iterable[Sql]) -> list[Sql]:
    return [compose("{value} AS {name}", value=value, name=name) for value, name in zip(values, names, strict=True)]


def numbered(stem: LiteralString, count: int) -> list[Sql]:
    return [Sql(f"{stem}_{i}") for i in range(count)]
