"""The cells of a CSV file in DuckDB, and the questions that are asked of its columns, which go by their places.

A row is one list of texts. With a column for each, a wide file would cost gigabytes, and a query for every column.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import duckdb

from ...errors import DATA_EXCEPTION, UserError
from ..progress import progress_bar
from .duck import Workspace, literal
from .records import MOST_CELL_CHARACTERS, Sheet
from .spellings import Spelling

_NULLS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "<NA>", r"\N")
# These, in any case, are missing values among numbers and dates, and ordinary values in a column of text.
_BLANKS = ("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "-", "--", "\u2013", "\u2014", "?", ".")
_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "<na>", r"\n")
_MEASURE = r"-?[0-9][0-9.,]* ?([^0-9.,]{1,8})"
_SAMPLE_ROWS = 50


class Fit(NamedTuple):
    """Counts a column's values in a spelling, and the others, of which `stray` is the first one's line and text."""

    spelling: Spelling
    fitting: int
    strays: int
    stray: tuple[int, str] | None


class Cells:
    def __init__(self, space: Workspace, sheet: Sheet, nulls: Sequence[str]) -> None:
        self._db, self._nulls, self._width = space.db, nulls, len(sheet.names)
        self._missing = _listed((*_BLANKS, *_ERRORS, *map(str.lower, nulls)))
        path, encode = space.folder / "cells.json", json.JSONEncoder(ensure_ascii=False).encode
        with path.open("w", encoding="utf-8") as file:
            for line, cells in progress_bar(None, iterable=sheet.rows, desc="reading", unit=" rows", unit_scale=True):
                file.write(f'{{"line": {line}, "cells": {encode(list(map(str.strip, cells)))}}}\n')
        if not path.stat().st_size:
            raise UserError("the file has no rows below its header", sqlstate=DATA_EXCEPTION)
        self._db.execute(
            f"""CREATE TABLE cells AS FROM read_json({literal(str(path))}, format = 'newline_delimited',
                columns = {{line: 'bigint', cells: 'varchar[]'}}, maximum_object_size = {2 * MOST_CELL_CHARACTERS});
            CREATE TABLE sample AS FROM cells LIMIT {_SAMPLE_ROWS}"""
        )
        path.unlink()

    def empty(self, places: Sequence[int]) -> set[int]:
        return {place for place, filled in self._ask("cells", places, "bool_or(v <> '')", "true") if not filled}

    def fits(self, places: Sequence[int], spelling: Spelling) -> dict[int, Fit]:
        """Leaves out a column without values, and one in whose first rows every value is spelled otherwise."""
        unlikely = {place for place, some in self._ask("sample", places, f"count({spelling.text})") if not some}
        figures = "count(text), count(*) - count(text), min((line, v)) FILTER (text IS NULL)"
        rows = self._ask("cells", [place for place in places if place not in unlikely], figures, text=spelling.text)
        return {place: Fit(spelling, *figures) for place, *figures in rows}

    def differences(
        self, places: Sequence[int], first: Spelling, second: Spelling
    ) -> dict[int, tuple[int, str] | None]:
        """Returns the line and text of the first value that two spellings read differently."""
        return dict(self._ask("cells", places, f"min((line, v)) FILTER ({first.text} <> {second.text})"))

    def codes(self, places: Sequence[int]) -> list[int]:
        """Returns the columns that have "NA" among other codes in capitals, of which most have two letters."""
        test = """bool_and(regexp_full_match(v, '[A-Z]{2,5}')) AND bool_or(v = 'NA')
            AND 2 * count(*) FILTER (length(v) = 2 AND v <> 'NA') > count(*) FILTER (v <> 'NA')"""
        return [place for place, found in self._ask("cells", places, test, "v <> ''") if found]

    def measures(self, places: Sequence[int]) -> list[tuple[int, str]]:
        """Returns the columns that begin with numbers in one unit, each with an example."""
        test = (
            f"bool_and(regexp_full_match(v, '{_MEASURE}')) AND count(DISTINCT regexp_extract(v, '{_MEASURE}', 1)) = 1"
        )
        return [(place, value) for place, value, found in self._ask("sample", places, f"min(v), {test}") if found]

    def are_values(self, header: Sequence[str], spellings: Mapping[int, Spelling]) -> bool:
        """Tells whether a row's cells are spelled as the values below them are."""
        self._db.execute(f"CREATE TABLE header AS SELECT 0 AS line, [{_listed(map(str.strip, header))}] AS cells")
        found = self._ask("header", list(spellings), f"count({self._text(spellings)})")
        return bool(found) and all(count for _, count in found)

    def converted(
        self, spellings: Mapping[int, Spelling], texts: Collection[int], codes: Collection[int]
    ) -> duckdb.DuckDBPyRelation:
        """Gives each row's list of `texts` for PostgreSQL. A column that is not named stays as it is written."""
        nulls = _listed(("", *_NULLS, *self._nulls))
        typed = f"CASE WHEN lower(v) NOT IN ({self._missing}) THEN {self._text(spellings)} END"
        text = f"""CASE WHEN {self._among(codes)} AND v = 'NA' THEN v
            WHEN {self._among(texts)} THEN CASE WHEN v NOT IN ({nulls}) THEN v END
            WHEN {self._among(spellings)} THEN {typed}
            WHEN v <> '' THEN v END"""
        return self._db.sql(f"SELECT list_transform(cells, lambda v, number: {text}) AS texts FROM cells")

    def _text(self, spellings: Mapping[int, Spelling]) -> str:
        cases = [
            f"WHEN {self._among({place for place in spellings if spellings[place] == spelling})} THEN {spelling.text}"
            for spelling in set(spellings.values())
        ]
        return f"CASE {' '.join(cases)} END" if cases else "NULL"

    def _among(self, places: Collection[int]) -> str:
        """Tests whether the column whose `number` is counted from 1 is one of these."""
        return f"get_bit('{''.join('01'[place in places] for place in range(-1, self._width))}'::bit, number::int) = 1"

    def _ask(
        self, table: str, places: Sequence[int], aggregates: str, where: str | None = None, text: str = "NULL"
    ) -> list[Any]:
        """Gives each column's place and the aggregates of its values `v`: by default, of those that are not missing."""
        if not places:
            return []
        numbers = [place + 1 for place in places]
        values = f"SELECT line, unnest({numbers}) AS number, unnest(list_select(cells, {numbers})) AS v FROM {table}"
        kept = f"SELECT *, {text} AS text FROM ({values}) WHERE {where or f'lower(v) NOT IN ({self._missing})'}"
        return self._db.sql(f"SELECT number - 1, {aggregates} FROM ({kept}) GROUP BY number ORDER BY 1").fetchall()


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))
