"""Finds the table among the rows of a CSV file or a worksheet: its header, and what stands above and below it."""

import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import data_error, shorten
from ..common.progress import say
from .tables import check_column_count

MAX_CELL_CHARACTERS = 10_000_000
HEAD_LINES = 500
_CAPTION = re.compile(r"(grand |sub)?totals?\b.*|sum|.*:", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class FileLayout:
    """The flags that say where a file's table is. None leaves one to be detected."""

    encoding: str
    delimiter: str | None
    quotes: bool | None
    sheet: str | None
    skip: int | None
    skip_first: int
    skip_last: int | None
    header: bool | None
    pad: bool


class Record(NamedTuple):
    """The cells of one row, and the line at which it starts."""

    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """A table of texts. `names` are empty without a header, and `decimal` is the mark, if that is known."""

    names: list[str]
    first_line: int
    header_in_doubt: bool
    decimal: str | None
    rows: Iterator[Record]


def find_table(rows: Iterable[Record], layout: FileLayout, decimal: str | None) -> Sheet:
    records = _without_last((row for row in rows if any(map(str.strip, row.cells))), layout.skip_last or 0)
    if not (head := list(itertools.islice(records, HEAD_LINES))):
        raise data_error("the file has no rows")
    named = layout.header is not False
    titles = _count_titles(head) if layout.skip is None and named else 0
    line, names = head[titles]
    check_column_count(len(names))
    if titles:
        say(f'left out the title above line {line}; "--skip" says how many lines to leave out')
    below = itertools.islice(itertools.chain(head, records), titles + named + layout.skip_first, None)
    body = _checked(below, head[titles], layout)
    return Sheet(names if named else [""] * len(names), line, layout.header is None, decimal, body)


def _without_last(records: Iterator[Record], count: int) -> Iterator[Record]:
    waiting = deque(itertools.islice(records, count))
    for record in records:
        waiting.append(record)
        yield waiting.popleft()


def _count_titles(records: list[Record]) -> int:
    """A title ends before the table's last column, and either fills half the columns at most or has a gap below."""
    filled = [[index for index, cell in enumerate(record.cells) if cell.strip()] for record in records]
    usual = Counter(len(record.cells) for record in records[len(records) // 2 :]).most_common(1)[0][0]
    used = {index for indexes in filled for index in indexes if index < usual}
    for count, (record, below) in enumerate(itertools.pairwise(records)):
        sparse, apart = 2 * len(filled[count]) <= len(used), below.line > record.line + 1
        remark = record.cells[0].startswith("#") and len(record.cells) != usual
        if not remark and not (filled[count][-1] < max(used, default=0) and (sparse or apart)):
            return count
    return 0


def _checked(records: Iterable[Record], first: Record, layout: FileLayout) -> Iterator[Record]:
    """Gives every row the header's width, and asks about a row that lacks it and about notes at the end."""
    width, last = len(first.cells), deque[Record](maxlen=HEAD_LINES)
    named = [index for index, cell in enumerate(first.cells, 1) if cell.strip()]
    for line, cells in records:
        if (long := any(map(str.strip, cells[width:]))) or (len(cells) < named[-1] and not layout.pad):
            raise data_error(
                f"line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, but line {first.line} has {width}: "
                f'"{shorten(" | ".join(cells), 60)}"',
                'Put a cell that holds the delimiter in quotes, or give "--delimiter", or "--skip N" for a title.'
                if long
                else '"--skip-last N" leaves out notes below the table, and "--pad" fills short rows with NULL.',
            )
        # Files that were joined repeat their header.
        if cells != first.cells or layout.header is False or width == 1:
            last.append(Record(line, cells if len(cells) == width else (cells + [""] * width)[:width]))
            yield last[-1]
    notes = list(itertools.takewhile(lambda record: _is_note(record.cells, len(named)), reversed(last)))
    if 0 < len(notes) < len(last) and layout.skip_last is None:
        hint = f'Give "--skip-last {len(notes)}" to end the table above it, or "--skip-last 0" to keep it.'
        raise data_error(f"line {notes[-1].line} looks like a row of totals or a note", hint)


def _is_note(cells: list[str], columns: int) -> bool:
    """A note has a caption, or is words alone in their row. In a table of two columns, one word is a value."""
    start, *rest = filter(None, map(str.strip, cells))
    words = any(map(str.isalpha, start)) and (columns > 2 or (columns == 2 and not start.isalnum()))
    return bool(_CAPTION.fullmatch(start)) or (words and not rest)
