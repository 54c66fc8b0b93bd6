"""A part is stored as a row for each of its pieces: pg_dump cannot write a value of more than half a gigabyte."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from ..bridge import Row

PIECE_BYTES = 16 << 20


def split(parts: Mapping[str, bytes]) -> Iterator[tuple[str, int, bytes]]:
    """Yields the columns `name`, `piece` and `data`."""
    for name, data in parts.items():
        for piece, start in enumerate(range(0, len(data) or 1, PIECE_BYTES)):
            yield name, piece, data[start : start + PIECE_BYTES]


def joined(rows: Iterable[Row]) -> dict[str, bytes]:
    by_name = groupby(sorted(rows, key=itemgetter("name", "piece")), itemgetter("name"))
    return {name: b"".join(row["data"] for row in own) for name, own in by_name}
