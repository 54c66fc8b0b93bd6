"""Changes and drops the tables that MADlib's functions made earlier, without losing what else is in them."""

from collections.abc import Mapping
from typing import LiteralString

from ....errors import object_not_in_prerequisite_state
from ..bridge import Database, DatabaseError, TableName, Value, compose
from ..tables.relations import Relation
from . import tables


def modify(db: Database, table: Relation, template: LiteralString, *values: Value) -> None:
    """Runs an UPDATE or a DELETE, in whose template `{table}` is the table.

    A publication forbids both on a table with no key, and most of MADlib's have none. Such a table is truncated and
    filled again from a changed copy. REPLICA IDENTITY FULL would stop the subscriber, which cannot compare `json`.
    """
    try:
        db.run(template, *values, table=table.sql)
    except DatabaseError as error:
        if error.sqlstate != object_not_in_prerequisite_state or db.greenplum or not (name := _refillable(db, table)):
            raise
        db.run("LOCK TABLE {table}", table=table.sql)
        with tables.staged(db, name, compose("SELECT * FROM {table}", table=table.sql)) as copy:
            db.run(template, *values, table=copy)
            db.run("TRUNCATE {table}", table=table.sql)
            db.run("INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM {copy}", table=table.sql, copy=copy)


def reuse(db: Database, table: Relation, cells: Mapping[str, tables.Cell]) -> bool:
    """Empties a table that has those columns, so that it keeps its grants, views and subscribers. Drops any other."""
    columns = db.describe(compose("SELECT * FROM {table} LIMIT 0", table=table.sql))
    if table.kind == "r" and columns == db.describe(tables.blank_row(cells)):
        modify(db, table, "DELETE FROM {table}")
        return True
    tables.drop(db, table.sql)
    return False


def drop_if_empty(db: Database, table: Relation) -> None:
    """Keeps a table that is another's, or that may have rows which this transaction cannot see."""
    any_row = compose("SELECT 1 FROM {table} LIMIT 1", table=table.sql)
    # Greenplum 6 has no column for row security.
    query = """SELECT 1 FROM pg_class c WHERE oid = $1::oid AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')
        AND (row_to_json(c) ->> 'relrowsecurity') IS DISTINCT FROM 'true'
        AND current_setting('transaction_isolation') LIKE 'read %'"""
    if not db.run(any_row) and db.read_catalog(query, table.oid):
        # The lock waits for whoever is inserting.
        db.run("LOCK TABLE {table}", table=table.sql)
        if not db.run(any_row):
            tables.drop(db, table.sql)


def _refillable(db: Database, table: Relation) -> TableName | None:
    """Returns the table's name if filling it again would keep every row, here and on its subscribers."""
    rows = db.read_catalog(
        """SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE c.oid = $1::oid AND relkind = 'r' AND pg_has_role(relowner, 'USAGE')
            AND NOT (relrowsecurity OR relhassubclass OR relhastriggers OR relhasrules)
            AND current_setting('transaction_isolation') LIKE 'read %'
            AND NOT EXISTS (SELECT 1 FROM pg_publication_tables JOIN pg_publication USING (pubname)
                            WHERE (schemaname, tablename) = (nspname, relname) AND NOT (pubinsert AND pubtruncate))""",
        table.oid,
    )
    return TableName(rows[0]["nspname"], rows[0]["relname"]) if rows else None
