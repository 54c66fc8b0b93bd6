"""A table's rows, series by series, as they were read."""

import json
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....errors import program_limit_exceeded, shorten
from ...data import Array, Categorical, Field, Rows
from ...data.spool import ScratchFile
from .spacing import TimeSummary

# A source gives the rows of a series together. The first has its key: a JSON array of a text and a JSON value for each
# of the key's columns. The other columns are named by `numbered`.
KEY, TIME, VALUE = Field("key", "text"), Field("time", "number"), Field("value", "number")
# Where a source has this column, it is 1 for a row that is no part of the history, and only tells what is known ahead.
PLANNED = Field("planned", "number")
MOST_CELLS = 30_000_000
# The seconds of the years 1 to 9999, and a value whose square is finite.
_LATEST, _LARGEST = 2.5e11, 1e100
_LENGTH = struct.Struct("q")


def numbered(place: int, field: Field) -> Field:
    return Field(f"column_{place}", "text" if field.reading == "text" else "number")


@dataclass(frozen=True)
class RawSeries:
    """The rows of one series in the order of their times. Those after the last value say what is known ahead."""

    key: str
    times: Array
    values: Array
    planned: Array
    columns: list[Array | Categorical]

    @property
    def texts(self) -> list[str | None]:
        """The values of the key's columns."""
        texts: list[str | None] = json.loads(self.key)[::2]
        return texts

    def key_object(self, names: Sequence[str]) -> str:
        """Returns the key as a JSON object, with its numbers as PostgreSQL wrote them."""
        pairs = zip(names, json.loads(self.key)[1::2], strict=True)
        return "{" + ", ".join(f"{json.dumps(name, ensure_ascii=False)}: {own or 'null'}" for name, own in pairs) + "}"


class History:
    """The series of a source that have a value, in a spool. Only one at a time is in memory.

    `ahead` are the columns with a value in some row after the end of its series.
    """

    def __init__(self, chunks: Iterable[Rows], fields: Sequence[Field], file: ScratchFile) -> None:
        self.fields, self._file, self.summary = fields, file, TimeSummary()
        self.count = self.rows = self.untimed = self.empty = 0
        self.ahead: set[str] = set()
        for key, pieces in _grouped(chunks):
            self._add(key, pieces)

    def __iter__(self) -> Iterator[RawSeries]:
        start = 0
        while start < self._file.size:
            (size,) = _LENGTH.unpack(self._file.read(start, _LENGTH.size))
            yield pickle.loads(self._file.read(start + _LENGTH.size, size))
            start += _LENGTH.size + size

    def tell(self, say: Callable[[str], None]) -> None:
        if self.untimed:
            say(f"left out {self.untimed} rows whose time is NULL or infinite")
        if self.empty:
            say(f"left out {self.empty} series that have no value")

    def _add(self, key: str, pieces: Sequence[dict[Field, Array | Categorical]]) -> None:
        times, values = (np.concatenate([np.asarray(own[field]) for own in pieces]) for field in (TIME, VALUE))
        values[~(abs(values) < _LARGEST)] = np.nan
        timed = abs(times) < _LATEST
        # Sorting by the value too makes every sum the same in whatever order the rows came.
        order = np.flatnonzero(timed)[np.lexsort((values[timed], times[timed]))]
        self.untimed += len(times) - len(order)
        times, values = times[order], values[order]
        if not (known := ~np.isnan(values)).any():
            self.empty += 1
            return
        columns = [_joined([own[numbered(*each)] for own in pieces])[order] for each in enumerate(self.fields)]
        if (later := times > times[known][-1]).any():
            self.ahead |= {f.name for f, column in zip(self.fields, columns, strict=True) if _has_value(column[later])}
        self.summary.add(np.unique(times[known]))
        self.count, self.rows = self.count + 1, self.rows + int(known.sum())
        planned = (
            _joined([own[PLANNED] for own in pieces])[order] == 1 if PLANNED in pieces[0] else np.zeros_like(known)
        )
        data = pickle.dumps(RawSeries(key, times, values, np.asarray(planned), columns), pickle.HIGHEST_PROTOCOL)
        self._file.append(_LENGTH.pack(len(data)) + data)


def _grouped(chunks: Iterable[Rows]) -> Iterator[tuple[str, list[dict[Field, Array | Categorical]]]]:
    key, cells = "", 0
    pieces: list[dict[Field, Array | Categorical]] = []
    for rows in chunks:
        keys = rows.categorical(KEY)
        firsts = np.flatnonzero(np.array([text is not None for text in keys.values])[keys.codes]).tolist()
        for start, stop in zip([0, *firsts], [*firsts, rows.count], strict=True):
            if start == stop:
                continue
            if (own := keys.values[keys.codes[start]]) is not None:
                if pieces:
                    yield key, pieces
                key, pieces, cells = own, [], 0
            pieces.append({field: column[start:stop] for field, column in rows.columns.items() if field != KEY})
            if (cells := cells + (stop - start) * len(rows.columns)) > MOST_CELLS:
                raise program_limit_exceeded(
                    f"one series has more than {MOST_CELLS // len(rows.columns)} rows",
                    detail=f"Its key is {shorten(json.dumps(json.loads(key)[::2]))}.",
                    hint="Give a query that sums the rows of each period, or that takes only the latest.",
                )
    if pieces:
        yield key, pieces


def _joined(pieces: Sequence[Array | Categorical]) -> Array | Categorical:
    if not (texts := [piece.compact() for piece in pieces if isinstance(piece, Categorical)]):
        numbers = np.concatenate([np.asarray(piece) for piece in pieces])
        return np.where(abs(numbers) < _LARGEST, numbers, np.nan)
    distinct = Categorical.of([value for piece in texts for value in piece.values])
    starts = np.cumsum([0, *(len(piece.values) for piece in texts)])
    return distinct[np.concatenate([piece.codes + start for piece, start in zip(texts, starts, strict=False)])]


def _has_value(column: Array | Categorical) -> bool:
    if isinstance(column, Categorical):
        return any(value is not None for value in column.counts())
    return not np.isnan(column).all()
