"""The cells of a table in DuckDB, whose columns go by their indexes.

A row is one list of texts. With a column for each, a wide file would cost gigabytes, and a query for every column.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...errors import data_error
from ..common.progress import progress_bar
from .duck import Workspace, literal
from .records import MAX_CELL_CHARACTERS, Sheet

# Among numbers and dates, these say in any case that there is no value.
_BLANKS = ("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "-", "--", "\u2013", "\u2014", "?", ".")
_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "<na>", r"\n")


class Cells:
    """A sheet in DuckDB: tables `cells`, `sample` (its first rows) and `header`. In SQL, a cell is `v`, at `line`."""

    def __init__(self, space: Workspace, sheet: Sheet, nulls: Sequence[str]) -> None:
        self._db, self._width = space.db, len(sheet.names)
        self.missing = f"lower(v) IN ({', '.join(map(literal, (*_BLANKS, *_ERRORS, *map(str.lower, nulls))))})"
        path, encode = space.folder / "cells.json", json.JSONEncoder(ensure_ascii=False).encode
        with path.open("w", encoding="utf-8") as file:
            for line, cells in progress_bar(None, iterable=sheet.rows, desc="reading", unit=" rows", unit_scale=True):
                file.write(f'{{"line": {line}, "cells": {encode(list(map(str.strip, cells)))}}}\n')
        if not path.stat().st_size:
            raise data_error("the file has no rows below its header")
        self._db.execute(
            f"""CREATE TABLE cells AS FROM read_json({literal(str(path))}, format = 'newline_delimited',
                columns = {{line: 'bigint', cells: 'varchar[]'}}, maximum_object_size = {2 * MAX_CELL_CHARACTERS});
            CREATE TABLE sample AS FROM cells LIMIT 50;
            CREATE TABLE header AS SELECT 0 AS line, [{", ".join(literal(n.strip()) for n in sheet.names)}] AS cells"""
        )
        path.unlink()

    def aggregate(
        self, indexes: Collection[int], aggregate: str, text: str = "v", table: str = "cells", where: str = ""
    ) -> dict[int, Any]:
        """Aggregates each column's cells, by default those that are not missing. `text` is a cell as it is read."""
        if not (numbers := [index + 1 for index in indexes]):
            return {}
        values = f"SELECT line, unnest({numbers}) AS number, unnest(list_select(cells, {numbers})) AS v FROM {table}"
        rows = f"SELECT *, {text} AS text FROM ({values}) WHERE {where or f'NOT {self.missing}'}"
        return dict(self._db.sql(f"SELECT number - 1, {aggregate} FROM ({rows}) GROUP BY number ORDER BY 1").fetchall())

    def first(self, indexes: Collection[int], test: str, text: str = "v") -> dict[int, tuple[int, str, str]]:
        """Gives the line, the cell and its `text` where each column first passes a test."""
        return self.aggregate(indexes, "min((line, v, text))", text, where=f"NOT {self.missing} AND {test}")

    def by_column(self, texts: Mapping[int, str]) -> str:
        """Makes one expression of an expression for each column."""
        bits = {text: "".join("01"[texts.get(i) == text] for i in range(-1, self._width)) for text in {*texts.values()}}
        cases = (f"WHEN get_bit('{among}'::bit, number::int) = 1 THEN {text}" for text, among in bits.items())
        return f"CASE {' '.join(cases)} END" if texts else "NULL"
