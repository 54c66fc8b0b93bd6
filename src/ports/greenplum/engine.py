"""The engine of a Greenplum cluster: rows, spools and optimizer state stay on their segments."""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...modules.data import Array, Field
from ...modules.data.sources import Job, Result, Sampling, ShardedTable, Source
from ...modules.deep_learning.training.batches import BatchSource
from ...modules.deep_learning.training.engine import SegmentWork, Sums, TrainingSpec, TrainingState
from ...modules.model import Weights
from ..local.engine import LocalEngine
from ..postgres.bridge import Database, Sql, compose
from ..postgres.tables.reading import TableSource
from ..postgres.tables.scoring import place_of
from .dispatcher import Dispatcher
from .messages import ArrayRef, Task


class GreenplumEngine:
    """The `Engine` of Greenplum, for one call. Closing it frees the call's spools and leaves the workers warm.

    `local` runs on the coordinator's host, and does the work that needs Keras but no rows.
    """

    def __init__(self, db: Database, local: LocalEngine, device: str) -> None:
        self.segments, self._local, self.keras = Dispatcher(db, device), local, local.keras
        self._tables = itertools.count()

    @property
    def used_workers(self) -> bool:
        return self._local.used_workers

    def close(self) -> None:
        self._local.close()
        self.segments.close()

    def open(self, source: Source, key: Sequence[Field] = ()) -> ShardedTable:
        self._local.start_workers()
        table, rows = self._read(source, key)
        self.segments.start_workers(itertools.compress(self.segments.contents, rows))
        return _SegmentTable(self.segments, table)

    def divide(self, rows: int) -> int:
        return 1

    def scan(self, source: Source, job: Job[Result]) -> list[Result]:
        table, counts = self._read(source, None)
        jobs = [job.for_share(count / (sum(counts) or 1)) if isinstance(job, Sampling) else job for count in counts]
        tasks = ([Task("run", (table, own)), Task("drop", (table,))] for own in jobs)
        results = self.segments.dispatch(dict(zip(self.segments.contents, tasks, strict=True)))
        self.segments.start_workers(content for content, rows in self.segments.spools.values() if rows)
        return [results[content][0] for content in self.segments.contents]

    def advance(self, work: Sequence[SegmentWork]) -> list[tuple[TrainingState, Sums]]:
        specs, states, batches, stops = zip(*work, strict=True)
        where = {i: self._segment_of(batches[i], i) for i, state in enumerate(states) if state.step < stops[i]}
        results = self._map(
            where, lambda i: Task("advance", (specs[i], _state_on(states[i], where[i]), batches[i], stops[i]))
        )
        advanced = [(state, Sums()) for state in states]
        for i, (state, sums) in results.items():
            weights = _RemoteArrays(self.segments, where[i], state.weights)
            optimizer = _RemoteArrays(self.segments, where[i], state.optimizer)
            advanced[i] = replace(state, weights=weights, optimizer=optimizer), sums
        return advanced

    def evaluate(self, spec: TrainingSpec, weights: Weights, batches: Sequence[BatchSource]) -> list[Sums]:
        where = {i: self._segment_of(source, i) for i, source in enumerate(batches) if source.steps}
        results = self._map(where, lambda i: Task("evaluate", (spec, _ref_on(weights, where[i]), batches[i])))
        return [results.get(i, Sums()) for i in range(len(batches))]

    def merge(self, weights: Sequence[Weights], rows: Sequence[int]) -> Weights:
        """Takes weights that `advance` has left on the segments."""
        held: dict[int, list[tuple[ArrayRef, int]]] = defaultdict(list)
        for arrays, count in zip(weights, rows, strict=True):
            if count:
                assert isinstance(arrays, _RemoteArrays)
                held[arrays.content].append((arrays.ref, count))
                dtypes = arrays.ref.dtypes
        if not held:
            return list(weights[0])
        tasks = {content: Task("mean", tuple(zip(*own, strict=True))) for content, own in held.items()}
        mean = self.segments.merge(tasks)
        return [np.asarray(array, dtype) for array, dtype in zip(mean.weights, dtypes, strict=True)]

    def _read(self, source: Source, key: Sequence[Field] | None) -> tuple[int, list[int]]:
        """Spools a source on the segments. Returns the table's number there, and each segment's count of rows."""
        assert isinstance(source, TableSource)
        segments, table = self.segments, next(self._tables)
        feeding = feeding_query(source)
        segments.broadcast(Task("read", (table, source.packer, key)))
        with segments.without_orca():
            if segments.is_distributed(feeding):
                source.db.run(feeding)
            else:
                self._scatter(source)
        return table, segments.broadcast(Task("finish"), after_rows=True)

    def _scatter(self, source: TableSource) -> None:
        """Distributes rows that come from one place anyway, as those of a replicated table or from under a LIMIT."""
        contents, sent = self.segments.contents, 0
        for rows in source.packed():
            for turn in range(min(len(contents), len(rows))):
                content = contents[(sent + turn) % len(contents)]
                self.segments.dispatch({content: [Task("feed", (rows[turn :: len(contents)],))]})
            sent += len(rows)

    def _segment_of(self, batches: BatchSource, index: int) -> int:
        """Returns the segment that has the rows. Batches that are made up as they are needed can run on any."""
        if spool := getattr(batches, "spool", None):
            return self.segments.spools[spool.key][0]
        return self.segments.contents[index % len(self.segments.contents)]

    def _map(self, where: dict[int, int], task: Callable[[int], Task]) -> dict[int, Any]:
        """Runs the task of each index on the segment that `where` gives for it."""
        indexes: dict[int, list[int]] = defaultdict(list)
        for index, content in where.items():
            indexes[content].append(index)
        results = self.segments.dispatch({content: list(map(task, own)) for content, own in indexes.items()})
        return {i: result for content, own in indexes.items() for i, result in zip(own, results[content], strict=True)}


def feeding_query(source: TableSource) -> Sql:
    """Returns a query that hands each row to the segment where it is, and itself gives no rows."""
    return compose(
        "SELECT 1 FROM (SELECT {place} AS place FROM {source} AS source OFFSET 0) AS fed WHERE place IS NULL",
        place=place_of(source.db.schema, source.packer.expression),
        source=source.relation.sql,
    )


class _SegmentTable:
    """The `ShardedTable` of a source that is spooled on the segments."""

    def __init__(self, segments: Dispatcher, number: int) -> None:
        self._segments, self._number = segments, number

    def run(self, job: Job[Result]) -> list[Result]:
        return self._segments.broadcast(Task("run", (self._number, job)))


class _RemoteArrays(Sequence[Array]):
    """Arrays that stay on a segment unless something looks at them, as a checkpoint does, before the call ends."""

    def __init__(self, segments: Dispatcher, content: int, ref: ArrayRef) -> None:
        self._segments, self.content, self.ref = segments, content, ref
        weakref.finalize(self, segments.release, content, ref.key)

    @cached_property
    def arrays(self) -> list[Array]:
        return list(self._segments.dispatch({self.content: [Task("fetch", (self.ref,))]})[self.content][0])

    def __len__(self) -> int:
        return len(self.ref.dtypes)

    def __getitem__(self, index: Any) -> Any:
        return self.arrays[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.arrays,)


def _ref_on(arrays: Any, content: int) -> Any:
    """Returns what to send that segment for some arrays: only a reference, if it has them."""
    if not isinstance(arrays, _RemoteArrays):
        return arrays
    return arrays.ref if arrays.content == content else arrays.arrays


def _state_on(state: TrainingState, content: int) -> TrainingState:
    return replace(state, weights=_ref_on(state.weights, content), optimizer=_ref_on(state.optimizer, content))
