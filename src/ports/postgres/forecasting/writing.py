"""The table of forecasts that `predict_table` writes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, LiteralString

from .... import errors
from ....errors import listing
from ....modules.forecasting.series.layout import Layout
from ..bridge import Database, Sql, TableName, compose, sql
from ..tables.columns import Column, type_sql
from ..tables.predictions import give_replica_identity
from ..tables.relations import find_table, resolve
from ..tables.replacing import ReplaceGuard

_OWN = ("step", "forecast_time", "forecast", "low", "high", "model_version")


class ForecastTable:
    """The output of one call. Making one checks the names, and writes nothing."""

    def __init__(self, db: Database, layout: Layout, source: str, output: str, if_exists: str) -> None:
        self._db, self._name = db, TableName.parse(output)
        self._existing = table = find_table(db, self._name.sql.text, output)
        self._guard = ReplaceGuard(db, table) if table and if_exists == "replace" else None
        self.source = resolve(db, source)
        self._keys = [self.source.column(name, "The forecaster needs it.") for name in layout.keys]
        self._time = self.source.column(layout.time, "The forecaster needs it.")
        if clashes := [key.name for key in self._keys if key.name in _OWN]:
            raise errors.duplicate_column(
                f'column "{clashes[0]}" cannot be kept: the output has its own of that name',
                hint="Rename it in a query, and fit the forecaster on that.",
            )
        if table is None:
            return
        if if_exists == "error":
            raise errors.duplicate_table(
                f"relation {table.shown} already exists", hint='Set the option "if_exists" to "replace" or "append".'
            )
        if table.kind not in ("r", "p") or table.oid == self.source.oid:
            fault = "it is the source" if table.oid == self.source.oid else "it is not a table"
            raise errors.wrong_object_type(f"cannot write into {table.shown}: {fault}", hint="Name another output.")
        missing = [name for name in (*layout.keys, "forecast") if not table.find(name)]
        if missing or not any(map(table.find, ("step", "forecast_time", layout.time))):
            raise errors.undefined_column(
                f"table {table.shown} has no column {listing(missing or ['forecast_time'])}",
                detail=f"The forecasts come with the columns {listing(self._columns(0), 30)}.",
                hint="Add what is missing, or name a new table.",
            )
        if self._guard:
            self._guard.check(self.source, [column.name for column in map(table.find, self._columns(0)) if column])

    def write(self, pages: Iterable[Sequence[Mapping[str, Any]]], version: int) -> int:
        """Follows the reading of the source. Returns the number of rows that were written."""
        db, table, columns, count = self._db, self._existing, self._columns(version), 0
        if table:
            columns = {column.name: value for name, value in columns.items() if (column := table.find(name))}
        select = compose(
            """SELECT {values} FROM pg_catalog.json_to_recordset($1::pg_catalog.json) AS rows({keys} step int,
                forecast_time pg_catalog.timestamptz, time pg_catalog.text,
                forecast pg_catalog.float8, low pg_catalog.float8, high pg_catalog.float8)""",
            values=sql.join(columns.values()),
            keys=sql.join((compose("key_{i} pg_catalog.text,", i=i) for i in range(len(self._keys))), " "),
        )
        target = table.sql if table else self._name.sql
        if table is None:
            creation: LiteralString = "CREATE TABLE {table} ({names}) AS {select}{distributed}"
            db.run(creation, "[]", table=target, names=sql.names(columns), select=select)
        if table is None or self._guard:
            give_replica_identity(db, target)
        if self._guard:
            db.run("DELETE FROM {table}", table=target)
            self._guard.confirm(self.source)
        for page in pages:
            rows = json.dumps(page, ensure_ascii=False)
            db.run(
                "INSERT INTO {table} ({names}) {select}", rows, table=target, names=sql.names(columns), select=select
            )
            count += len(page)
        return count

    def _columns(self, version: int) -> dict[str, Sql]:
        keys = {key.name: self._typed(sql.name(f"key_{i}"), key) for i, key in enumerate(self._keys)}
        own = {name: sql.name(name) for name in _OWN} | {"model_version": compose("{version}", version=version)}
        time = Sql(
            "rows.time::pg_catalog.numeric" if self._time.family in ("integer", "float", "numeric") else "rows.time"
        )
        return keys | {self._time.name: self._typed(time, self._time)} | own

    def _typed(self, text: Sql, column: Column) -> Sql:
        plain = column.family in ("integer", "float", "numeric", "boolean", "text", "datetime")
        template: LiteralString = "{text}::{type}" if plain else "{schema}._cast({text}, NULL::{type})"
        return self._db.compose(template, text=text, type=type_sql(self._db, column.type))
