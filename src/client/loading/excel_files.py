"""Reads a worksheet of an Excel workbook as the texts that its cells stand for."""

import datetime
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import openpyxl
from defusedxml.ElementTree import iterparse
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from ...errors import UserError, data_error, listing, shorten, suggest, undefined_object
from ..common.progress import say
from .formats import UNIT
from .records import HEAD_LINES, FileLayout, Record, Sheet, find_table

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, TypeError, ValueError)
# Libraries that write formulas without calculating them give the workbook this id, and some give each the result 0.
_UNCALCULATED = 124519


@contextmanager
def opened(path: Path, layout: FileLayout, point: str) -> Iterator[Sheet]:
    """Gives the table of a workbook, in which numbers are written with the decimal mark `point`."""
    # The warnings are about styles and extensions, which do not change a value.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        with _reading():
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheet = _choose({sheet.title: sheet for sheet in book.worksheets}, layout.sheet)
        with closing(book):
            yield find_table(_records(sheet, layout.skip or 0, point), layout, point)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        message = f"the file is damaged, has a password, or is no Excel workbook: {shorten(str(error))}"
        raise data_error(message, "Open it in a spreadsheet program, and save it as .xlsx.") from None


def _choose(sheets: dict[str, Any], wanted: str | None) -> Any:
    """Without a name, takes the only sheet that is filled, or else the only one with several rows and columns."""
    counts = {}
    for name, sheet in sheets.items():
        # Some programs state a wrong size, at which reading would stop.
        sheet.reset_dimensions()
        filled = (len(row) - row.count(None) for row in sheet.iter_rows(values_only=True))
        counts[name] = list(itertools.islice(filter(None, filled), HEAD_LINES))
    if wanted is not None:
        if wanted not in sheets:
            raise undefined_object(f'there is no sheet "{wanted}"', hint=suggest(wanted, sheets))
        return sheets[wanted]
    used = [name for name in sheets if counts[name]] or list(sheets)[:1]
    tables = [name for name in used if sum(count > 1 for count in counts[name]) > 1] or used
    if len(tables) > 1:
        raise data_error(f"the workbook has several sheets: {listing(used)}", 'Choose one with "--sheet".')
    if others := [name for name in used if name not in tables]:
        say(f'took sheet "{tables[0]}" and left out {listing(others)}; "--sheet" chooses another')
    return sheets[tables[0]]


def _records(sheet: Any, skip: int, point: str) -> Iterator[Record]:
    """A cell that is merged over several rows gives each of them its value."""
    with _reading():
        merged = _merged_cells(sheet)
        width, above = 0, list[str]()
        for row in sheet.iter_rows(values_only=True):
            width = max([width, *(index for index, value in enumerate(row[width:], width + 1) if value is not None)])
        for line, row in enumerate(sheet.iter_rows(max_col=max(width, 1)), 1):
            cells = [_text(cell, point) for cell in row]
            for index in merged.get(line, ()):
                cells[index : index + 1] = above[index : index + 1]
            above = cells
            if line > skip:
                yield Record(line, cells)


def _merged_cells(sheet: Any) -> dict[int, list[int]]:
    """Refuses formulas without results. Returns for each line the columns that are merged with the cell above."""
    merged: dict[int, list[int]] = {}
    results: dict[bool, str] = {}
    # When it streams, openpyxl tells neither merged cells nor a formula without a result from an empty cell.
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            space, _, tag = element.tag.rpartition("}")
            if tag == "c" and element.find(space + "}f") is not None:
                if not (result := element.findtext(space + "}v")) and element.get("t") not in ("str", "inlineStr"):
                    raise _uncalculated(element.get("r"))
                results.setdefault(result == "0", element.get("r"))
            elif tag == "mergeCell":
                left, top, _, bottom = (bound or 1 for bound in range_boundaries(element.get("ref")))
                for line in range(top + 1, bottom + 1):
                    merged.setdefault(line, []).append(left - 1)
            elif tag == "row":
                element.clear()
    if list(results) == [True] and getattr(sheet.parent.calculation, "calcId", None) == _UNCALCULATED:
        raise _uncalculated(results[True])
    return merged


def _uncalculated(cell: str) -> UserError:
    hint = "Open the workbook in a spreadsheet program, recalculate it, and save it."
    return data_error(f"the formula in cell {cell} has no stored result", hint)


def _text(cell: Any, point: str) -> str:
    """Of a number's format, only what adds to its meaning counts: a currency, and the zeros that pad a code."""
    value = cell.value
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return f"{Decimal(repr(value.total_seconds())).normalize():f} seconds"
    if value is None or isinstance(value, bool | datetime.date | datetime.time):
        return "" if value is None else str(value)
    digits, shown = f"{Decimal(repr(value)):f}".removesuffix(".0"), cell.number_format
    if re.fullmatch("0+", shown) and digits.isdigit():
        return digits.zfill(len(shown))
    currency = re.search(UNIT, re.sub(r"\[\$|%|_.", "", shown))
    return digits.replace(".", point) + (currency[0] if currency else "")
