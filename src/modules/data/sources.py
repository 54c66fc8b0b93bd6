"""Where rows come from, and how a job runs on them wherever they lie. The ports implement it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, runtime_checkable

from .rows import Rows

# A connection that only scores rows needs no spools.
if TYPE_CHECKING:
    from .spool import ScratchFile

Result = TypeVar("Result")


class Source(Protocol):
    """Rows in the database."""

    def chunks(self) -> Iterator[Rows]: ...


class Executor(Protocol):
    """What a job can use where the rows are."""

    @property
    def keras(self) -> Any:
        """The worker there, which follows the protocol `Keras` of `training/engine.py`."""

    def scratch(self) -> ScratchFile:
        """Returns a new file, which lasts until the call ends."""


Job = Callable[[Iterable[Rows], Executor], Result]


@runtime_checkable
class Sampling(Protocol):
    """A job that brings rows back. An engine that scans several shards tells it each one's share of the rows."""

    def for_share(self, share: float) -> Job[Any]: ...


class ShardedTable(Protocol):
    """A source that has been read into shards."""

    def run(self, job: Job[Result]) -> list[Result]:
        """Runs the job, which must pickle, on each shard."""


@dataclass(frozen=True)
class LocalTable:
    """A table that this process works on. An engine's would start the workers."""

    chunks: Callable[[], Iterable[Rows]]
    executor: Executor

    def run(self, job: Job[Result]) -> list[Result]:
        return [job(self.chunks(), self.executor)]
