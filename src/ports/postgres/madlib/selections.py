"""Selection tables, which list configurations, and whose summaries name the architectures and the object table."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....errors import UserError, data_error, shorten
from ....modules.deep_learning.madlib.configurations import MAX_CONFIGURATIONS, Configuration, check_count
from ..bridge import Database, Sql, TableName
from ..tables.relations import Relation, find_table
from . import changes, tables

_ARGUMENT = "model_selection_table"


@dataclass(frozen=True, kw_only=True)
class Sources:
    """The architecture table and the object table of a selection, named as they were passed."""

    model_arch_table: str
    object_table: str | None

    def cells(self) -> dict[str, tables.Cell]:
        return {"model_arch_table": ("varchar", self.model_arch_table), "object_table": ("varchar", self.object_table)}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """An existing selection table, which users may have written or edited by hand."""

    table: Relation
    summary: Relation
    sources: Sources
    configurations: dict[int, Configuration]

    @classmethod
    def read(cls, db: Database, text: str | None, *, may_be_empty: bool = False) -> "Selection":
        table = tables.existing(db, _ARGUMENT, text, may_be_empty=may_be_empty)
        summary = tables.existing(db, _ARGUMENT, text, "_summary")
        names = ["model_arch_table", *(["object_table"] if summary.find("object_table") else [])]
        named = tables.read(db, summary, dict.fromkeys(names, "text")) or {}
        types = {"mst_key": "int4", "model_id": "int4", "compile_params": "text", "fit_params": "text"}
        rows = tables.read_rows(db, table, types, most=MAX_CONFIGURATIONS + 1)
        check_count(len(rows))
        keyed = {row["mst_key"]: row for row in rows if None not in (row["mst_key"], row["model_id"])}
        if len(keyed) < len(rows):
            raise data_error(
                f"{table.shown} has a NULL or repeated mst_key, or a NULL model_id",
                hint="Give each row a key of its own, and an architecture.",
            )
        return cls(
            table=table,
            summary=summary,
            sources=Sources(
                model_arch_table=tables.given("model_arch_table", named["model_arch_table"]),
                object_table=named.get("object_table") or None,
            ),
            configurations={
                key: Configuration(row["model_id"], row["compile_params"] or "", row["fit_params"] or "")
                for key, row in sorted(keyed.items())
            },
        )

    @classmethod
    def to_extend(cls, db: Database, text: str | None) -> "Selection | None":
        """Waits for others who are adding to that table, and returns it if it exists."""
        name = tables.qualified_name(db, _ARGUMENT, text)
        tables.lock_name(db, name)
        return cls.read(db, text, may_be_empty=True) if find_table(db, name.sql.text) else None

    def shared_sources(self, db: Database, given: Sources) -> Sources:
        """Returns what the summary will hold once rows with those sources are added, or refuses them."""
        own = self.sources
        ours, theirs = (find_table(db, TableName.parse(each.model_arch_table).sql.text) for each in (own, given))
        if not (ours and theirs and ours.oid == theirs.oid):
            raise self._another("architecture", own.model_arch_table)
        if own.object_table and given.object_table not in (None, own.object_table):
            raise self._another("object", own.object_table)
        return Sources(model_arch_table=own.model_arch_table, object_table=own.object_table or given.object_table)

    def extend(self, db: Database, sources: Sources, configurations: Sequence[Configuration]) -> None:
        check_count(len(self.configurations) + len(configurations))
        if sources != self.sources:
            changes.modify(db, self.summary, "UPDATE {table} SET object_table = $1", sources.object_table)
        _append(db, self.table.sql, max(self.configurations, default=0), configurations)

    def _another(self, kind: str, name: str) -> UserError:
        return UserError(
            f'{self.table.shown} belongs to the {kind} table "{shorten(name)}"',
            hint="Give that table, or start another selection table.",
        )


class NewSelection:
    """Where a selection table and its summary will go."""

    def __init__(self, db: Database, text: str | None) -> None:
        self._db = db
        self.names = tables.output_names(db, _ARGUMENT, text, "_summary")

    def write(self, sources: Sources, configurations: Sequence[Configuration]) -> None:
        table, summary = (name.sql for name in self.names)
        template = """CREATE TABLE {table} (
            mst_key serial, model_id pg_catalog.int4, compile_params pg_catalog.varchar, fit_params pg_catalog.varchar,
            UNIQUE (model_id, compile_params, fit_params))"""
        self._db.run(template, table=table)
        _append(self._db, table, 0, configurations)
        tables.create(self._db, summary, sources.cells())

    def write_best(self, sources: Sources, key: int, configuration: Configuration) -> None:
        for name, cells in zip(self.names, (row_cells(key, configuration), sources.cells()), strict=True):
            tables.create(self._db, name.sql, cells)


def row_cells(key: int, configuration: Configuration) -> dict[str, tables.Cell]:
    return {
        "mst_key": ("int4", key),
        "model_id": ("int4", configuration.model_id),
        "compile_params": ("text", configuration.compile_params),
        "fit_params": ("text", configuration.fit_params),
    }


def _append(db: Database, table: Sql, highest: int, configurations: Sequence[Configuration]) -> None:
    """Numbers the rows here, since Greenplum's segments would draw from the sequence in no order. It may have none."""
    if not configurations:
        return
    sequence = Sql("pg_catalog.pg_get_serial_sequence($1, 'mst_key')::pg_catalog.regclass")
    # A deleted row's key is not used again, or a warm start would take the old model for the new one.
    drawn = db.run("SELECT pg_catalog.nextval({sequence}) AS key", table.text, sequence=sequence)[0]["key"]
    first = max(highest + 1, drawn or 1)
    for key, configuration in enumerate(configurations, first):
        tables.insert(db, table, row_cells(key, configuration))
    db.run("SELECT pg_catalog.setval({sequence}, $2)", table.text, key, sequence=sequence)
