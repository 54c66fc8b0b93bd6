"""The lookups of related rows that a connection keeps for the row-wise functions."""

from ...modules.features.encoding import Encoding
from ...ports.postgres.tables.single_rows import Lookup
from ..common import Call


def lookup_of(call: Call, digest: str | None, encoding: Encoding) -> Lookup | None:
    """Returns what adds the related features to an input, if there are any."""
    if (related := encoding.related) is None:
        return None
    from ...ports.postgres.related.lookup import RowLookup

    return (call.kept((digest, "lookup"), lambda: RowLookup(related)) if digest else RowLookup(related)).completed
