"""What the coordinator and the segments tell each other. These travel as pickles, which only the extension may send."""

import io
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import UserError
from ...modules.data.spool import Spool


class Task(NamedTuple):
    """A call of a `SegmentSession`'s method, by name."""

    method: str
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class SegmentConfig:
    """What decides a segment's threads, device and limits. `peers` counts the host's working segments.

    A segment serves as the extension's owner, and Greenplum does not keep its `temp_file_limit` like the session's.
    """

    content: int
    peers: int
    device: str
    role: int
    temp_file_limit: int | None


@dataclass(frozen=True)
class ArrayRef:
    """A reference to arrays that stay on a segment."""

    key: int
    dtypes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class SegmentRequest:
    """One segment's part of a round. If `continues`, the segment must still hold what earlier rounds left there."""

    call: str
    config: SegmentConfig
    continues: bool
    tasks: Sequence[Task]
    release: Sequence[int]


@dataclass(frozen=True)
class SegmentReply:
    """A segment's results or error. `spools` gives the rows of each spool that the results name, by its key."""

    results: Sequence[Any] = ()
    error: UserError | None = None
    spools: Mapping[str, int] = field(default_factory=dict)

    def dump(self) -> bytes:
        buffer = io.BytesIO()
        pickler = _SpoolFinder(buffer)
        pickler.dump((self.results, self.error and self.error.fields()))
        pickler.dump(pickler.spools)
        return buffer.getvalue()

    @classmethod
    def load(cls, data: bytes) -> "SegmentReply":
        unpickler = pickle.Unpickler(io.BytesIO(data))
        results, error = unpickler.load()
        return cls(results, error and UserError(**error), unpickler.load())


class _SpoolFinder(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self.spools: dict[str, int] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Spool):
            self.spools[value.key] = value.rows
        return NotImplemented
