"""Finds what a `source` argument means, as the caller would, and describes its columns."""

import re
from dataclasses import dataclass

from .... import errors
from ....errors import shorten, suggest
from ..bridge import Database, DatabaseError, Sql, compose, match_name, sql
from .columns import Column, classify

_ALIAS = re.compile(r"\)\s*(as\s+)?\w+$", re.IGNORECASE)
_NO_SUCH_NAME = (
    errors.undefined_table,
    errors.invalid_schema_name,
    errors.syntax_error,
    errors.invalid_name,
    errors.feature_not_supported,
)


@dataclass(frozen=True, kw_only=True)
class Relation:
    """A table, a view or a query.

    `primary_key` is declared, and `unique_keys` are it and the other sets of columns that a unique index covers.
    `identifiers` are the columns that only number the rows, and `hidden` those that the caller may not select.
    """

    text: str
    sql: Sql
    columns: tuple[Column, ...]
    oid: int | None = None
    kind: str | None = None
    primary_key: tuple[str, ...] = ()
    unique_keys: tuple[tuple[str, ...], ...] = ()
    identifiers: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()
    # The related features that pgfit has added.
    computed: frozenset[str] = frozenset()
    # Its keys do not cover the rows of the tables that inherit from it.
    is_inherited: bool = False

    def find(self, name: str) -> Column | None:
        found = match_name(name, (column.name for column in self.columns))
        return next((column for column in self.columns if column.name == found), None)

    def column(self, name: str, detail: str = "") -> Column:
        if (column := self.find(name)) is None:
            raise errors.undefined_column(
                f'column "{shorten(name)}" does not exist in {self.shown}',
                detail=detail,
                hint=suggest(name, (column.name for column in self.columns)),
            )
        return column

    @property
    def shown(self) -> str:
        return "the query" if self.oid is None else f'"{shorten(self.text)}"'


def resolve(db: Database, text: str) -> Relation:
    if text.lstrip().startswith("("):
        return query(db, text)
    # A name in the wrong case, or with spaces and no quotes, is tried as it stands.
    relation = find_table(db, text) or find_table(db, sql.name(text).text, text)
    if relation is None:
        is_query = re.match(r"\s*(select|with|table|values)\s", text, re.IGNORECASE)
        hint = "Put a query in parentheses." if is_query else "Name a table or a view, or put a query in parentheses."
        raise errors.undefined_table(f'relation "{shorten(text)}" does not exist', hint=hint)
    return relation


def query(db: Database, text: str) -> Relation:
    bare = text.rstrip().rstrip(";")
    # The line break ends any comment that the query ends with.
    item = Sql(f"(SELECT * FROM {bare}\n)" if _ALIAS.search(bare) else f"({bare}\n)")
    columns = classify(db, db.describe(compose("SELECT * FROM {item} AS source LIMIT 0", item=item)))
    seen: set[str] = set()
    for column in columns:
        if column.name in seen:
            raise errors.ambiguous_column(
                f'the query has more than one column named "{column.name}"',
                hint="Give each column a name of its own with AS.",
            )
        seen.add(column.name)
    return Relation(text=text, sql=item, columns=tuple(columns))


def find_table(db: Database, name: str, text: str | None = None) -> Relation | None:
    """Looks a name up on the caller's search path."""
    try:
        oid = db.run("SELECT $1::pg_catalog.regclass::pg_catalog.oid::pg_catalog.int8 AS oid", name)[0]["oid"]
    except DatabaseError as error:
        if error.sqlstate in _NO_SUCH_NAME:
            return None
        raise
    tables = db.read_catalog(
        "SELECT nspname, relname, relkind, relhassubclass FROM pg_class c "
        "JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::oid",
        oid,
    )
    if not tables:
        return None
    if tables[0]["relkind"] not in "rpvmf":
        raise errors.wrong_object_type(f'"{shorten(name)}" is not a table or a view', hint="Name one that is.")
    attributes = db.read_catalog(
        """
        SELECT attname, atttypid::bigint, atttypmod, has_column_privilege(attrelid, attnum, 'SELECT') AS readable,
            EXISTS (SELECT 1 FROM pg_depend JOIN pg_class s ON s.oid = objid AND relkind = 'S'
                    WHERE classid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum) AS serial
        FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
        """,
        oid,
    )
    # An index has an operator class for each column of its key, and none for those that it only includes.
    indexes = db.read_catalog(
        """SELECT indisprimary, ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid
                AND attnum = ANY ((indkey::int2[])[0:array_upper(indclass::oid[], 1)]) ORDER BY attnum) AS key
        FROM pg_index WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
        ORDER BY indisprimary DESC, indexrelid""",
        oid,
    )
    keys = tuple(tuple(index["key"]) for index in indexes)
    return Relation(
        text=text or name,
        sql=sql.name(tables[0]["nspname"], tables[0]["relname"]),
        columns=tuple(classify(db, [(row["attname"], row["atttypid"], row["atttypmod"]) for row in attributes])),
        oid=oid,
        kind=tables[0]["relkind"],
        primary_key=keys[0] if indexes and indexes[0]["indisprimary"] else (),
        unique_keys=keys,
        identifiers=frozenset(row["attname"] for row in attributes if row["serial"] or (row["attname"],) in keys),
        hidden=frozenset(row["attname"] for row in attributes if not row["readable"]),
        is_inherited=tables[0]["relkind"] == "r" and tables[0]["relhassubclass"],
    )
