"""Keeps the vectors that a fit has computed, since it passes over its rows several times.

They lie in a scratch file of each shard. Only their keys are in memory.
"""

import itertools
import os
import weakref
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from ..data import Array, Executor, Rows, ShardedTable
from ..data.sources import Job, Result
from ..data.spool import ScratchFile

# About 130 MB of keys. Further values are encoded again in each pass that needs them.
_MOST_KEYS = 1_000_000


class Memo:
    """The vectors of one fit on one shard. It lasts as long as its file, which the call owns."""

    def __init__(self, file: ScratchFile) -> None:
        self._file, self._places = weakref.proxy(file), dict[bytes, int]()

    def find(self, key: bytes, width: int) -> Array | None:
        place = self._places.get(key)
        return None if place is None else np.frombuffer(self._file.read(place, 4 * width), np.float32)

    def add(self, keys: list[bytes], vectors: Array) -> None:
        new = {key: place for place, key in enumerate(keys) if key not in self._places}
        if new and len(self._places) < _MOST_KEYS:
            self._places.update(zip(new, itertools.count(self._file.size, vectors[0].nbytes)))
            self._file.append(vectors[list(new.values())])


current: ContextVar[Memo | None] = ContextVar("memo", default=None)
_memos: dict[bytes, Memo] = {}


@dataclass(frozen=True)
class MemoTable:
    """A table whose jobs share a `Memo` on each shard, with those of all tables that have the same `token`."""

    table: ShardedTable
    token: bytes = field(default_factory=lambda: os.urandom(16))

    def run(self, job: Job[Result]) -> list[Result]:
        return self.table.run(_WithMemo(job, self.token))


@dataclass(frozen=True)
class _WithMemo(Generic[Result]):
    job: Job[Result]
    token: bytes

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Result:
        if self.token not in _memos:
            _memos[self.token] = Memo(file := executor.scratch())
            weakref.finalize(file, _memos.pop, self.token)
        before = current.set(_memos[self.token])
        try:
            return self.job(chunks, executor)
        finally:
            current.reset(before)
