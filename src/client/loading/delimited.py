"""Reads a CSV file, giving each column the type that all its values are spelled in.

DuckDB's own detection is not used: it drops rows above a wider one, splits decimal commas, and guesses the order of
day and month, all without a word.
"""

import csv
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import DATA_EXCEPTION, UNDEFINED_COLUMN, UserError, shorten, suggest
from . import records
from .duck import Workspace, literal
from .naming import plain_name, unique_names
from .spellings import NUMBER, SPELLINGS, Spelling
from .tables import Content

_NULLS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "<NA>", r"\N")
# These, in any case, are missing values among numbers and dates, and ordinary values in a column of text.
_BLANKS = ("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "-", "--", "\u2013", "\u2014", "?", ".")
_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "<na>", r"\n")
_MEASURE = r"-?[0-9][0-9.,]* ?([^0-9.,]{1,8})"
_SAMPLE_ROWS = 200
_FLAGS = {".": "--decimal", ",": "--decimal", "dmy": "--dates", "mdy": "--dates"}


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What the user has said of the values. `choices` holds the decimal mark and the order of dates."""

    choices: Collection[str] = ()
    nulls: Sequence[str] = ()
    texts: Sequence[str] = ()


@dataclass(frozen=True)
class _Fit:
    """How many of a column's values are in a spelling, and the first that is not."""

    spelling: Spelling
    count: int
    strays: int
    stray: tuple[int, str] | None

    @property
    def nearly_all(self) -> bool:
        return self.count >= 9 * self.strays or (self.strays == 1 and self.count >= 3)


def read_csv(
    space: Workspace, path: Path, layout: records.Layout, conventions: Conventions, say: Callable[[str], None]
) -> Content:
    with records.opened(path, layout, say) as sheet:
        cells = _Cells(space, sheet, conventions.nulls)
    places = [place for place, name in enumerate(sheet.names) if name.strip() or cells.any_in(place)]
    names = dict(zip(places, unique_names([sheet.names[place] for place in places]), strict=True))
    verbatim = {_place(name, names) for name in conventions.texts}
    fits = cells.fits([place for place in places if place not in verbatim], conventions.choices)
    chosen = _choose(cells, fits, names, sheet.delimiter)
    if layout.header is None:
        _check_header(space, sheet, chosen)
    columns = {}
    for place, name in names.items():
        if place in chosen:
            columns[name] = (chosen[place].type, cells.converted(place, chosen[place]))
        elif place in verbatim:
            columns[name] = ("text", f"c{place}")
        else:
            columns[name] = ("text", cells.text(place, name, say))
    return space.content(space.db.table("cells"), columns)


class _Cells:
    """The table `cells`, of each row's `line` and its texts `c0`, `c1` and so on."""

    def __init__(self, space: Workspace, sheet: records.Sheet, nulls: Sequence[str]) -> None:
        self._db, self._nulls, path = space.db, nulls, space.folder / "cells.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([line, *cells] for line, cells in sheet.rows)
        if not path.stat().st_size:
            raise UserError("the file has no rows below its header", sqlstate=DATA_EXCEPTION)
        columns = {"line": "bigint"} | {f"c{place}": "varchar" for place in range(len(sheet.names))}
        self._db.execute(
            f"CREATE TABLE cells AS FROM read_csv({literal(str(path))}, auto_detect = false, header = false, "
            rf"""columns = {columns}, quote = '"', escape = '"', new_line = '\r\n', """
            f"max_line_size = {records.MOST_CELL_CHARACTERS})"
        )
        path.unlink()

    def any_in(self, place: int) -> bool:
        return bool(self._db.sql(f"SELECT 1 FROM cells WHERE {_trimmed(f'c{place}')} <> '' LIMIT 1").fetchall())

    def fits(self, places: Sequence[int], choices: Collection[str]) -> dict[int, list[_Fit]]:
        """Lists for each column the spellings of nearly all its values, up to the first type that takes them all."""
        fits: dict[int, list[_Fit]] = {place: [] for place in places}
        self._db.execute(f"CREATE TABLE sample AS FROM cells LIMIT {_SAMPLE_ROWS}")
        for spelling in SPELLINGS:
            if spelling.choice not in choices and _FLAGS.get(spelling.choice or "") in map(_FLAGS.get, choices):
                continue
            untyped = [p for p in places if all(fit.stray or fit.spelling.type == spelling.type for fit in fits[p])]
            sampled = self._measure("sample", untyped, spelling)
            likely = [place for place in untyped if place not in sampled or sampled[place].count]
            for place, fit in self._measure("cells", likely, spelling).items():
                fits[place] += [fit] if fit.nearly_all else []
        return fits

    def difference(self, place: int, first: Spelling, second: Spelling) -> tuple[int, str] | None:
        """Returns the first value that two spellings read differently."""
        query = f"SELECT line, v FROM {self._values('cells', [place])} WHERE {first.text} <> {second.text}"
        return next(iter(self._db.sql(f"{query} ORDER BY line LIMIT 1").fetchall()), None)

    def converted(self, place: int, spelling: Spelling) -> str:
        return f"list_transform([{self._value(f'c{place}')}], lambda v: {spelling.text})[1]"

    def text(self, place: int, name: str, say: Callable[[str], None]) -> str:
        value, nulls = _trimmed(f"c{place}"), ["", *_NULLS, *self._nulls]
        codes = f"""SELECT bool_and(regexp_full_match(v, '[A-Z]{{2,5}}')) AND 'NA' IN list(v)
                AND count(*) FILTER (length(v) = 2) > greatest(count(*) / 2, 1)
            FROM (SELECT DISTINCT {value} AS v FROM cells) WHERE v <> ''"""
        if "NA" not in self._nulls and self._db.sql(codes).fetchall() == [(True,)]:
            say(f'kept "NA" in column "{name}", among other codes of two letters; "--null NA" makes it NULL')
            nulls.remove("NA")
        measures = f"""SELECT any_value(v) FROM (SELECT {self._value(f"c{place}")} AS v FROM sample) WHERE v IS NOT NULL
            HAVING bool_and(regexp_full_match(v, '{_MEASURE}'))
                AND count(DISTINCT regexp_extract(v, '{_MEASURE}', 1)) = 1"""
        for (example,) in self._db.sql(measures).fetchall():
            say(f'column "{name}" is text, since its numbers have a unit, as in "{shorten(example)}"')
        return f"CASE WHEN {value} NOT IN ({', '.join(map(literal, nulls))}) THEN {value} END"

    def _measure(self, table: str, places: Sequence[int], spelling: Spelling) -> dict[int, _Fit]:
        """Leaves out a column that has no values."""
        if not places:
            return {}
        rows = self._db.sql(
            f"""SELECT name, count_if(fits), count_if(NOT fits), min((line, v)) FILTER (NOT fits)
            FROM (SELECT *, {spelling.text} IS NOT NULL AS fits FROM {self._values(table, places)}) GROUP BY name"""
        ).fetchall()
        return {int(name[1:]): _Fit(spelling, *figures) for name, *figures in rows}

    def _values(self, table: str, places: Sequence[int]) -> str:
        columns = ", ".join(f"c{place}" for place in places)
        cells = f"UNPIVOT (SELECT line, {columns} FROM {table}) ON {columns} INTO NAME name VALUE cell"
        return f"(FROM (SELECT line, name, {self._value('cell')} AS v FROM ({cells})) WHERE v IS NOT NULL)"

    def _value(self, cell: str) -> str:
        missing = ", ".join(map(literal, (*_BLANKS, *_ERRORS, *map(str.lower, self._nulls))))
        return f"CASE WHEN lower({_trimmed(cell)}) NOT IN ({missing}) THEN {_trimmed(cell)} END"


def _trimmed(cell: str) -> str:
    return f"trim({cell}, ' \t\n\u00a0')"


def _place(wanted: str, names: dict[int, str]) -> int:
    for place, name in names.items():
        if name == plain_name(wanted):
            return place
    raise UserError(
        f'the file has no column "{shorten(wanted)}"', sqlstate=UNDEFINED_COLUMN, hint=suggest(wanted, names.values())
    )


def _choose(cells: _Cells, fits: dict[int, list[_Fit]], names: dict[int, str], delimiter: str) -> dict[int, Spelling]:
    """Where a column can be read in two ways, the file's other columns decide."""
    whole = {place: [fit.spelling for fit in found if not fit.stray] for place, found in fits.items()}
    settled = {spellings[0].choice for spellings in whole.values() if len(spellings) == 1}
    chosen = {}
    for place, spellings in whole.items():
        if len(spellings) > 1 and (difference := cells.difference(place, *spellings)):
            agreeing = [spelling for spelling in spellings if spelling.choice in settled]
            # Where commas part the cells, a point in a number is the decimal mark.
            if not agreeing and delimiter == "," and spellings[0].type == NUMBER and "," not in difference[1]:
                agreeing = spellings[:1]
            if len(agreeing) != 1:
                raise _ambiguous(names[place], difference, spellings)
            spellings = agreeing
        if spellings:
            chosen[place] = spellings[0]
        elif fits[place]:
            _check_strays(names[place], max(fits[place], key=lambda fit: fit.count))
    return chosen


def _ambiguous(name: str, example: tuple[int, str], spellings: Sequence[Spelling]) -> UserError:
    flags = (f'"{_FLAGS[str(spelling.choice)]} {spelling.choice}"' for spelling in spellings)
    return UserError(
        f'"{shorten(example[1])}" in column "{name}", line {example[0]}, can be read in two ways',
        sqlstate=DATA_EXCEPTION,
        hint=f"Give {' or '.join(flags)}.",
    )


def _check_strays(name: str, fit: _Fit) -> None:
    """Digits that are no number, such as the postal code 01067, make the whole column one of codes."""
    assert fit.stray
    line, value = fit.stray[0], shorten(fit.stray[1])
    if not value.isdigit():
        kind = "a number" if fit.spelling.type in ("bigint", "numeric", NUMBER) else f"a {fit.spelling.type}"
        raise UserError(
            f'"{value}" in column "{name}", line {line}, is not {kind} as the others are',
            sqlstate=DATA_EXCEPTION,
            hint=f'Give "--null" that value if it means a missing one, "--text {name}" to keep the column as it is '
            'written, or "--skip" or "--skip-last" for rows around the table.',
        )


def _check_header(space: Workspace, sheet: records.Sheet, chosen: dict[int, Spelling]) -> None:
    def is_value(place: int) -> bool:
        query = f"SELECT {chosen[place].text} IS NOT NULL FROM (SELECT {literal(sheet.names[place].strip())} AS v)"
        return space.db.sql(query).fetchall() == [(True,)]

    named = [place for place in chosen if sheet.names[place].strip().lower() not in _BLANKS]
    if named and all(map(is_value, named)):
        raise UserError(
            f'line {sheet.first_line} looks like a row of values: "{shorten(" | ".join(sheet.names), 60)}"',
            sqlstate=DATA_EXCEPTION,
            hint='Give "--no-header" if it is one, or "--header" if these are the names of the columns.',
        )
