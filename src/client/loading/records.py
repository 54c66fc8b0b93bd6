"""Finds the table in a text file as a spreadsheet saves it: its delimiter, its header and its rows."""

import csv
import gzip
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...errors import DATA_EXCEPTION, UserError, shorten
from .tables import check_width

MOST_CELL_CHARACTERS = 10_000_000
_HEAD_LINES = 500
_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the user has said of the file. None leaves it to be found."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    skip: int | None = None
    skip_last: int | None = None
    header: bool | None = None
    pad: bool = False


class Record(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """Every row has as many cells as `names`, which are empty where there is no header."""

    delimiter: str
    first_line: int
    names: list[str]
    rows: Iterator[Record]


@contextmanager
def opened(path: Path, layout: Layout, say: Callable[[str], None]) -> Iterator[Sheet]:
    csv.field_size_limit(MOST_CELL_CHARACTERS)
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=layout.encoding) as file:
            yield _sheet(file, layout, say)
    except UnicodeError:
        raise UserError(
            f"the file is not text in {layout.encoding}",
            sqlstate=DATA_EXCEPTION,
            hint='Give "--encoding": Excel on Windows writes cp1252 for "CSV" and utf-16 for "Unicode Text".',
        ) from None
    except EOFError:
        raise UserError("the file is cut short", sqlstate=DATA_EXCEPTION) from None


def _sheet(file: Iterator[str], layout: Layout, say: Callable[[str], None]) -> Sheet:
    lines = _lines(file)
    skipped = layout.skip or 0
    head = list(itertools.islice(lines, skipped, skipped + _HEAD_LINES))
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', head[0] if head else ""):
        head, skipped = head[1:], skipped + 1
    delimiter = layout.delimiter or (stated[1] if stated else max(_DELIMITERS, key=lambda mark: _evenness(head, mark)))
    records = _without_last(_records(itertools.chain(head, lines), delimiter, skipped), layout.skip_last)
    first = list(itertools.islice(records, _HEAD_LINES))
    if not first:
        raise UserError("the file has no rows", sqlstate=DATA_EXCEPTION)
    titles = _count_titles(first) if layout.skip is None and layout.header is not False else 0
    line, names = first[titles]
    check_width(len(names))
    if titles:
        say(f'left out the title above line {line}; "--skip" says how many lines to leave out')
    rows = _even(itertools.chain(first[titles + (layout.header is not False) :], records), first[titles], layout)
    return Sheet(delimiter, line, [""] * len(names) if layout.header is False else names, rows)


def _lines(file: Iterable[str]) -> Iterator[str]:
    for number, line in enumerate(file, 1):
        if "\0" in line:
            raise UserError(
                f"line {number} holds a NUL character, which no text in PostgreSQL can",
                sqlstate=DATA_EXCEPTION,
                hint='Remove it, or give "--encoding" if the file is in utf-16.',
            )
        yield line.removeprefix("\ufeff")


def _evenness(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Counts the rows that have the commonest number of cells, if that is several, and gives that number."""
    rows = csv.reader((line[:100_000] for line in lines), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if any(row))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return (count, width) if width > 1 else (0, 0)


def _records(lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[Record]:
    """Leaves out the rows in which every cell is empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(line, cells)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"the row at line {line} cannot be read: {error}",
            sqlstate=DATA_EXCEPTION,
            hint="A cell in quotes must end with its closing quote, and a quote inside it is written twice.",
        ) from None


def _without_last(records: Iterator[Record], count: int | None) -> Iterator[Record]:
    waiting, record = deque(itertools.islice(records, count or 0)), None
    for record in records:
        waiting.append(record)
        yield waiting.popleft()
    if count is None and record and _TOTAL.fullmatch(next(filter(None, map(str.strip, record.cells)))):
        raise UserError(
            f"line {record.line} looks like a row of totals",
            sqlstate=DATA_EXCEPTION,
            hint='Give "--skip-last 1" to leave it out, or "--skip-last 0" to keep it.',
        )


def _count_titles(records: list[Record]) -> int:
    """A title ends before the table's last column, and either fills half the columns at most or has a gap below."""
    filled = [[place for place, cell in enumerate(record.cells) if cell.strip()] for record in records]
    usual = Counter(len(record.cells) for record in records[len(records) // 2 :]).most_common(1)[0][0]
    used = {place for places in filled for place in places if place < usual}
    for count, (record, below) in enumerate(itertools.pairwise(records)):
        sparse, apart = 2 * len(filled[count]) <= len(used), below.line > record.line + 1
        remark = record.cells[0].startswith("#") and len(record.cells) != usual
        if not remark and not (filled[count][-1] < max(used, default=0) and (sparse or apart)):
            return count
    return 0


def _even(records: Iterable[Record], first: Record, layout: Layout) -> Iterator[Record]:
    width = len(first.cells)
    needed = max(place for place, cell in enumerate(first.cells, 1) if cell.strip())
    for line, cells in records:
        if len(cells) != width:
            if any(map(str.strip, cells[width:])) or (len(cells) < needed and not layout.pad):
                raise _uneven(Record(line, cells), first)
            cells = (cells + [""] * width)[:width]
        # Files that were joined repeat their header.
        if cells != first.cells or layout.header is False or width == 1:
            yield Record(line, cells)


def _uneven(record: Record, first: Record) -> UserError:
    short = len(record.cells) < len(first.cells)
    return UserError(
        f"line {record.line} has {len(record.cells)} cell{'s' * (len(record.cells) > 1)}, but line {first.line} has "
        f'{len(first.cells)}: "{shorten(" | ".join(record.cells), 60)}"',
        sqlstate=DATA_EXCEPTION,
        hint='"--skip-last N" leaves out notes below the table, and "--pad" fills short rows with NULL.'
        if short
        else 'Put a cell that holds the delimiter in quotes, or give "--delimiter", or "--skip N" for a title.',
    )
