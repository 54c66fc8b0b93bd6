"""Sorts SQL types into the families that pgfit treats alike."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ....modules.data.collation import DIFFERENCES, Difference
from ....modules.data.rows import MONEY_PLACES, Reading
from ..bridge import Database, DatabaseError, Row, Sql, compose, sql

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
    "boolean": "boolean",
    "datetime": "datetime",
    "time": "time",
    "interval": "interval",
    "text": "text",
    "bytea": "image",
}


@dataclass(frozen=True, kw_only=True)
class Column:
    """A column of a relation. Money has the decimal `places` of the session's currency.

    `type` is as declared. `base` is what is left without domains, arrays and modifiers, and `base_oid` its OID.
    It is `structured` if it is JSON, or an array of labels.
    """

    name: str
    family: Family
    type: str
    base: str
    base_oid: int
    places: int = 2
    structured: bool = False

    @property
    def reading(self) -> Reading | None:
        if self.family == "money":
            return next((reading for reading, places in MONEY_PLACES.items() if places == self.places), "money")
        return _READINGS.get(self.family)


def classify(db: Database, described: Sequence[tuple[str, int, int]]) -> list[Column]:
    """Takes the name, type OID and type modifier of each column."""
    types = db.read_catalog(
        """
        WITH RECURSIVE walk(place, type, in_array) AS (
            SELECT i, ($1)[i]::oid, false FROM generate_subscripts($1, 1) i
            UNION ALL
            SELECT place, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END, in_array OR typtype <> 'd'
            FROM walk JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A')
        SELECT format_type(($1)[place]::oid, ($2)[place]::int) AS declared, format_type(type, NULL) AS base,
            type::bigint AS oid, in_array, typname, typcategory,
            length(split_part(0::money::numeric::text, '.', 2)) AS places
        FROM walk JOIN pg_type t ON t.oid = type WHERE typtype <> 'd' AND typcategory <> 'A' ORDER BY place
        """,
        [str(oid) for _, oid, _ in described],
        [str(modifier) for _, _, modifier in described],
    )
    return [
        Column(
            name=name,
            family=_family(row),
            type=row["declared"],
            base=row["base"],
            base_oid=row["oid"],
            places=row["places"],
            structured=row["base"] in ("json", "jsonb")
            or (row["in_array"] and _family(row | {"in_array": False}) == "text"),
        )
        for (name, _, _), row in zip(described, types, strict=True)
    ]


def type_sql(db: Database, type: str) -> Sql:
    """Takes a type as `format_type` writes it: without "pg_catalog", which on the caller's path comes after pg_temp."""
    # The names that are keywords, such as "integer", always mean PostgreSQL's own.
    query = """SELECT 1 FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
        WHERE nspname = 'pg_catalog' AND quote_ident(typname) = $1"""
    return Sql(f"pg_catalog.{type}" if db.read_catalog(query, type.removesuffix("[]")) else type)


def money_unit(schema: Sql, reading: Reading) -> Sql:
    """Returns the expression for the amount of money that a reading takes for 1."""
    if reading not in MONEY_PLACES:
        return compose("(SELECT {schema}._default_money_unit())", schema=schema)
    template = "pg_catalog.cash_div_int4(pg_catalog.cash_mul_int4({schema}._money_unit(), {coins}), 100)"
    return compose(template, schema=schema, coins=10 ** MONEY_PLACES[reading])


def equality(db: Database, column: Column) -> Sql:
    """Returns the operator by which an index compares the column's values, which the search path may not show."""
    found = db.read_catalog(
        """SELECT nspname FROM pg_opclass JOIN pg_am m ON m.oid = opcmethod
        JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype AND amoprighttype = opcintype
        JOIN pg_operator o ON o.oid = amopopr JOIN pg_namespace n ON n.oid = oprnamespace
        WHERE opcintype = $1::oid AND opcdefault AND amname = 'btree' AND oprname = '='""",
        column.base_oid,
    )
    return compose("OPERATOR({schema}.=)", schema=sql.name(found[0]["nspname"] if found else "pg_catalog"))


def ignored_differences(db: Database, source: Sql, columns: Sequence[Column]) -> dict[str, tuple[Difference, ...]]:
    """Asks PostgreSQL which differences between texts each column's type and collation ignore."""
    texts = [column for column in columns if column.family == "text"]
    kinds = db.read_catalog(
        "SELECT oid::bigint, typname FROM pg_type WHERE oid = ANY ($1::oid[]) AND typcollation <> 0",
        [str(column.base_oid) for column in texts],
    )
    names = {row["oid"]: row["typname"] for row in kinds}
    ignored: dict[str, tuple[Difference, ...]] = {c.name: ("case",) for c in texts if names.get(c.base_oid) == "citext"}
    others = [column for column in texts if column.base_oid in names and column.name not in ignored]
    if db.greenplum or not others or not db.read_catalog("SELECT 1 FROM pg_collation WHERE NOT collisdeterministic"):
        return ignored
    # The join gives one row of NULLs, which have the columns' collations.
    collations = db.run(
        "SELECT ARRAY[{collations}] AS names FROM (SELECT) AS one "
        "LEFT JOIN (SELECT {columns} FROM {source} AS source LIMIT 0) AS source ON true",
        collations=sql.join(compose("pg_catalog.pg_collation_for({name})", name=sql.name(c.name)) for c in others),
        columns=sql.names(column.name for column in others),
        source=source,
    )[0]["names"]
    by_collation = {name: _ignored_by(db, Sql(name)) for name in set(collations) - {None, '"default"'}}
    return ignored | {c.name: by_collation.get(name, ()) for c, name in zip(others, collations, strict=True)}


def _ignored_by(db: Database, collation: Sql) -> tuple[Difference, ...]:
    query = compose(
        "SELECT pg_catalog.bool_and(pg_catalog.texteq(a COLLATE {collation}, b)) AS ignored "
        "FROM ROWS FROM (pg_catalog.unnest($1), pg_catalog.unnest($2)) AS pairs(a, b)",
        collation=collation,
    )
    ignored = []
    for difference, (_, pairs) in DIFFERENCES.items():
        # The database's encoding may lack a letter, and then no text differs in that way.
        with contextlib.suppress(DatabaseError):
            if db.run(query, *zip(*pairs, strict=True))[0]["ignored"]:
                ignored.append(difference)
    return tuple(ignored)


def referencing(db: Database, table: int | None) -> dict[str, tuple[str, float]]:
    """Returns for each column of a foreign key the name of the table that it refers to, and its estimated rows."""
    query = """SELECT attname, relname, reltuples::float8 AS rows FROM pg_constraint
        JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) JOIN pg_class c ON c.oid = confrelid
        WHERE conrelid = $1::oid AND contype = 'f' ORDER BY reltuples, relname"""
    found = [] if table is None else db.read_catalog(query, table)
    return {row["attname"]: (row["relname"], row["rows"]) for row in found}


def enums(db: Database, columns: Sequence[Column]) -> set[str]:
    query = "SELECT oid::bigint FROM pg_type WHERE oid = ANY ($1::oid[]) AND typtype = 'e'"
    types = {row["oid"] for row in db.read_catalog(query, [str(column.base_oid) for column in columns])}
    return {column.name for column in columns if column.base_oid in types}


def first_lists(db: Database, source: Sql, column: Column) -> list[tuple[int, list[int]]]:
    """Returns the length and the start of the first arrays of integers that have one axis and are not empty."""
    rows = db.run(
        """SELECT pg_catalog.array_length(list, 1) AS length, pg_catalog.array_to_string(list[1:32], ' ') AS start
        FROM (SELECT {column} AS list FROM {source} AS source
              WHERE pg_catalog.int4gt(pg_catalog.array_ndims({column}), 0) LIMIT 300) AS lists
        WHERE pg_catalog.int4eq(pg_catalog.array_ndims(list), 1)""",
        column=sql.name("source", column.name),
        source=source,
    )
    return [(row["length"], list(map(int, row["start"].split()))) for row in rows]


def enum_labels(db: Database, column: Column) -> tuple[str, ...]:
    query = "SELECT enumlabel FROM pg_enum WHERE enumtypid = $1::oid ORDER BY enumsortorder"
    return tuple(row["enumlabel"] for row in db.read_catalog(query, column.base_oid))


def _family(row: Row) -> Family:
    family: Family = "text" if row["typcategory"] in ("S", "E") else "other"
    if row["oid"] < FIRST_USER_OID:
        family = _BUILT_IN.get(row["typname"], family)
    elif row["typname"] in ("vector", "halfvec"):
        family = "vector"
    if row["in_array"]:
        return "array" if family in ("integer", "float", "numeric", "boolean") else "other"
    return family
