"""Sorts SQL types into the families that pgfit treats alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ...modules.deep_learning.rows import Reading
from .database import Database, Row
from .sql import Sql

Family = Literal[
    "integer",
    "float",
    "numeric",
    "money",
    "boolean",
    "datetime",
    "time",
    "interval",
    "text",
    "array",
    "vector",
    "bytea",
    "other",
]
NUMBERS: tuple[Family, ...] = ("integer", "float", "numeric", "money")

FIRST_USER_OID = 16384

_BUILT_IN: dict[str, Family] = {
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "datetime"),
    **dict.fromkeys(("time", "timetz"), "time"),
    **dict.fromkeys(("char", "uuid", "inet", "cidr", "macaddr", "macaddr8", "bit", "varbit"), "text"),
    # The type of a query's bare literal in Greenplum 6.
    "unknown": "text",
    "numeric": "numeric",
    "money": "money",
    "bool": "boolean",
    "bytea": "bytea",
    "interval": "interval",
}
_READINGS: dict[Family, Reading] = {
    **dict.fromkeys(("integer", "float", "numeric"), "number"),
    **dict.fromkeys(("array", "vector"), "array"),
    "money": "money",
    "boolean": "boolean",
    "datetime": "datetime",
    "time": "time",
    "interval": "interval",
    "text": "text",
    "bytea": "image",
}


@dataclass(frozen=True, kw_only=True)
class Column:
    """`type` is as declared. `base` is what is left without domains, arrays and modifiers, and `base_oid` its OID."""

    name: str
    family: Family
    type: str
    base: str
    base_oid: int

    @property
    def reading(self) -> Reading | None:
        return _READINGS.get(self.family)


def classify(db: Database, described: Sequence[tuple[str, int, int]]) -> list[Column]:
    """Takes the name, type OID and type modifier of each column."""
    types = db.look_up(
        """
        WITH RECURSIVE walk(place, type, in_array) AS (
            SELECT i, ($1)[i]::oid, false FROM generate_subscripts($1, 1) i
            UNION ALL
            SELECT place, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END, in_array OR typtype <> 'd'
            FROM walk JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A')
        SELECT format_type(($1)[place]::oid, ($2)[place]::int) AS declared, format_type(type, NULL) AS base,
            type::bigint AS oid, in_array, typname, typcategory
        FROM walk JOIN pg_type t ON t.oid = type WHERE typtype <> 'd' AND typcategory <> 'A' ORDER BY place
        """,
        [str(oid) for _, oid, _ in described],
        [str(modifier) for _, _, modifier in described],
    )
    return [
        Column(name=name, family=_family(row), type=row["declared"], base=row["base"], base_oid=row["oid"])
        for (name, _, _), row in zip(described, types, strict=True)
    ]


def type_sql(db: Database, type: str) -> Sql:
    """Takes a type as `format_type` writes it: without "pg_catalog", which on the caller's path comes after pg_temp."""
    # The names that are keywords, such as "integer", always mean PostgreSQL's own.
    query = """SELECT 1 FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
        WHERE nspname = 'pg_catalog' AND quote_ident(typname) = $1"""
    return Sql(f"pg_catalog.{type}" if db.look_up(query, type.removesuffix("[]")) else type)


def enum_labels(db: Database, column: Column) -> tuple[str, ...]:
    query = "SELECT enumlabel FROM pg_enum WHERE enumtypid = $1::oid ORDER BY enumsortorder"
    return tuple(row["enumlabel"] for row in db.look_up(query, column.base_oid))


def _family(row: Row) -> Family:
    family: Family = "text" if row["typcategory"] in ("S", "E") else "other"
    if row["oid"] < FIRST_USER_OID:
        family = _BUILT_IN.get(row["typname"], family)
    elif row["typname"] in ("vector", "halfvec"):
        family = "vector"
    if row["in_array"]:
        return "array" if family in ("integer", "float", "numeric", "boolean") else "other"
    return family
