"""Finds the tables that a description names, and checks that the caller can read them as it says."""

from collections.abc import Iterable, Iterator, Mapping

from .... import errors
from ....errors import listing, shorten
from ....modules.related import Join, Path, Related
from ..bridge import Database, sql
from ..tables.relations import Relation, find_table
from .trust import foreign_code

Tables = Mapping[tuple[str, str], Relation]


def open_tables(db: Database, related: Related, paths: Iterable[Path]) -> Tables:
    tables: dict[tuple[str, str], Relation] = {}
    trusted = related.chosen_by == db.caller()
    for path in paths:
        for join in path.joins:
            if (join.schema, join.table) not in tables:
                tables[join.schema, join.table] = _opened(db, join, trusted)
        for place, name in path.columns():
            _check_column(tables[path.joins[place].schema, path.joins[place].table], name)
    return tables


def stored_name(db: Database, oid: int | None) -> tuple[str, str]:
    """Returns a table's schema and name, as another session would find it."""
    (row,) = db.read_catalog(
        "SELECT CASE WHEN n.oid = pg_my_temp_schema() THEN 'pg_temp' ELSE nspname END AS schema, relname "
        "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::oid",
        oid,
    )
    return row["schema"], row["relname"]


def missing_indexes(db: Database, paths: Iterable[Path], tables: Tables) -> Iterator[str]:
    """Yields a notice for each table that must be read whole to score one row."""
    wanted: dict[tuple[str, str, tuple[str, ...]], Join] = {}
    for join in (join for path in paths for join in path.joins):
        wanted.setdefault((join.schema, join.table, join.columns), join)
    for join in wanted.values():
        table = tables[join.schema, join.table]
        if db.greenplum or table.kind not in ("r", "p", "m"):
            continue
        if not db.read_catalog(
            "SELECT 1 FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] "
            "WHERE indrelid = $1::oid AND indisvalid AND indpred IS NULL AND attname = ANY ($2)",
            table.oid,
            join.columns,
        ):
            columns = sql.names(dict.fromkeys((*join.columns, *filter(None, [join.time]))))
            yield (
                f'"{join.table}" has no index on {listing(join.columns)}, so scoring one row reads all of it; '
                f"run CREATE INDEX ON {sql.name(join.schema, join.table).text} ({columns.text})"
            )


def _opened(db: Database, join: Join, trusted: bool) -> Relation:
    shown = f"{join.schema}.{join.table}"
    if (table := find_table(db, sql.name(join.schema, join.table).text, shown)) is None:
        raise errors.undefined_table(
            f'relation "{shorten(shown)}" does not exist',
            detail="The model computes features from it.",
            hint="If it has been renamed or moved, create a view of the old name. Otherwise fit the model again.",
        )
    if not trusted and table.oid and (code := foreign_code(db, table.oid)):
        raise errors.insufficient_privilege(
            f"the model reads {table.shown}, which would run another role's code with your rights",
            detail=f"Reading it runs {code}.",
            hint='Have a superuser own the relation, or fit the model yourself and name the relation in "related".',
        )
    return table


def _check_column(table: Relation, name: str) -> None:
    if all(column.name != name for column in table.columns):
        raise errors.undefined_column(
            f'column "{shorten(name)}" does not exist in {table.shown}',
            detail="The model computes features from it.",
            hint="Give the column its old name, or fit the model again.",
        )
    if name in table.hidden:
        raise errors.insufficient_privilege(
            f"permission denied for {table.shown}",
            detail=f'The model computes features from its column "{name}", with your rights.',
            hint="Its owner can grant SELECT.",
        )
