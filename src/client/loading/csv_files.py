"""Splits a CSV file into records."""

import csv
import gzip
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ...errors import data_error
from .records import HEAD_LINES, MAX_CELL_CHARACTERS, FileLayout, Record, Sheet, find_table


def read_csv(path: Path, layout: FileLayout, point: str | None) -> Sheet:
    """Gives the table of a file. `point` is its decimal mark, if the user has named one."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines, skipped = _lines(path, layout.encoding), layout.skip or 0
    head = list(itertools.islice(lines, skipped, skipped + HEAD_LINES))
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', head[0] if head else ""):
        head, skipped = head[1:], skipped + 1
    delimiter = layout.delimiter or (stated[1] if stated else max(",;\t|", key=lambda mark: _consistency(head, mark)))
    records = _records(itertools.chain(head, lines), delimiter, layout.quotes, skipped)
    return find_table(records, layout, point or ("." if delimiter == "," else None))


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding, newline="") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    message = f"line {number} holds a NUL character, which no text in PostgreSQL can"
                    raise data_error(message, 'Remove it, or give "--encoding" if the file is in utf-16.')
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        hint = 'Give "--encoding": Excel on Windows writes cp1252 for "CSV" and utf-16 for "Unicode Text".'
        raise data_error(f"the file is not text in {encoding}", hint) from None
    except EOFError:
        raise data_error("the file is cut short") from None


def _consistency(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Counts the rows that have the commonest number of cells, if that is several, and gives that number."""
    rows = csv.reader((line[:100_000] for line in lines), delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if any(row))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return (count, width) if width > 1 else (0, 0)


def _records(lines: Iterator[str], delimiter: str, quotes: bool | None, skipped: int) -> Iterator[Record]:
    """Asks about quotes if every line of every record of several lines could be a row of its own."""
    (lines, raw), line, doubt = itertools.tee(lines), skipped + 1, 0
    quoting: Literal[0, 3] = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting)
    try:
        for cells in reader:
            taken = list(itertools.islice(raw, skipped + reader.line_num + 1 - line))
            if len(taken) > 1 and quotes is None:
                doubt = doubt or line
                quotes = any(text.count(delimiter) != len(cells) - 1 for text in taken if text.strip()) or None
            yield Record(line, cells)
            line += len(taken)
    except csv.Error as error:
        hint = 'Inside a cell in quotes, a quote is written twice. Give "--no-quotes" if quotes are part of the text.'
        raise data_error(f"the row at line {line} cannot be read: {error}", hint) from None
    if doubt and not quotes:
        hint = 'Give "--no-quotes" if each line is a row, or "--quotes" if a cell holds line breaks.'
        raise data_error(f"a quote in line {doubt} joins lines that look like rows", hint)
