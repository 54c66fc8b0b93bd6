"""The engine of a Greenplum cluster: rows, spools and optimizer state stay on their segments."""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ...modules.data.rows import Array, Field
from ...modules.data.sources import Job, Result, ShardedTable, Source
from ...modules.deep_learning.training.batches import BatchSource
from ...modules.deep_learning.training.engine import Keras, Sums, TrainingSpec, TrainingState
from ...modules.model.version import Weights
from ..postgres.bridge.database import Database
from ..postgres.bridge.sql import Sql, compose
from ..postgres.tables.reading import TableSource
from ..postgres.tables.scoring import place_of
from .messages import Kept, Task
from .rounds import Segments
from .segment import Worker


class Helper(Worker, Protocol):
    """A local engine on the coordinator's host, for the work that needs Keras but no rows."""

    @property
    def used_workers(self) -> bool: ...


class GreenplumEngine:
    """Serves one call. Closing it frees the call's spools on every segment and leaves the workers warm."""

    def __init__(self, db: Database, helper: Helper, device: str) -> None:
        self.segments, self._helper = Segments(db, device), helper
        self._tables = itertools.count()

    @property
    def keras(self) -> Keras:
        return self._helper.keras

    @property
    def used_workers(self) -> bool:
        return self._helper.used_workers

    def close(self) -> None:
        self._helper.close()
        self.segments.close()

    def open(self, source: Source, key: Sequence[Field] = ()) -> ShardedTable:
        self._helper.start_workers()
        table, rows = self._read(source, key)
        self.segments.employ(itertools.compress(self.segments.contents, rows))
        return _SegmentTable(self.segments, table)

    def divide(self, rows: int) -> int:
        return 1

    def scan(self, source: Source, job: Job[Result]) -> list[Result]:
        table, _ = self._read(source, None)
        results = self.segments.ask_all(Task("run", (table, job)), Task("drop", (table,)))
        self.segments.employ(content for content, rows in self.segments.spools.values() if rows)
        return results

    def advance(
        self,
        specs: Sequence[TrainingSpec],
        states: Sequence[TrainingState],
        batches: Sequence[BatchSource],
        stops: Sequence[int],
    ) -> list[tuple[TrainingState, Sums]]:
        homes = {i: self._home(batches[i], i) for i, state in enumerate(states) if state.step < stops[i]}
        results = self._each(
            homes, lambda i: Task("advance", (specs[i], _sent(states[i], homes[i]), batches[i], stops[i]))
        )
        advanced = [(state, Sums()) for state in states]
        for i, (state, sums) in results.items():
            weights, optimizer = (_Held(self.segments, homes[i], kept) for kept in (state.weights, state.optimizer))
            advanced[i] = replace(state, weights=weights, optimizer=optimizer), sums
        return advanced

    def evaluate(
        self, specs: Sequence[TrainingSpec], weights: Sequence[Weights], batches: Sequence[BatchSource]
    ) -> list[Sums]:
        homes = {i: self._home(source, i) for i, source in enumerate(batches) if source.steps}
        results = self._each(homes, lambda i: Task("evaluate", (specs[i], _named(weights[i], homes[i]), batches[i])))
        return [results.get(i, Sums()) for i in range(len(batches))]

    def merge(self, weights: Sequence[Weights], rows: Sequence[int]) -> Weights:
        """Takes weights that `advance` has left on the segments."""
        held: dict[int, list[tuple[Kept, int]]] = defaultdict(list)
        for arrays, count in zip(weights, rows, strict=True):
            if count:
                assert isinstance(arrays, _Held)
                held[arrays.content].append((arrays.kept, count))
                dtypes = arrays.kept.dtypes
        if not held:
            return list(weights[0])
        mean = self.segments.merge({home: Task("mean", tuple(zip(*own, strict=True))) for home, own in held.items()})
        return [np.asarray(array, dtype) for array, dtype in zip(mean.weights, dtypes, strict=True)]

    def _read(self, source: Source, key: Sequence[Field] | None) -> tuple[int, list[int]]:
        """Spools a source on the segments. Returns the table's number there, and each segment's count of rows."""
        assert isinstance(source, TableSource)
        segments, table = self.segments, next(self._tables)
        feeding = feeding_query(source)
        segments.ask_all(Task("read", (table, source.packer, key)))
        with segments.planner():
            if segments.is_spread(feeding):
                source.db.run(feeding)
            else:
                self._deal(source)
        return table, segments.ask_all(Task("finish"), after_rows=True)

    def _deal(self, source: TableSource) -> None:
        """Shares out rows that come from one place anyway, as those of a replicated table or from under a LIMIT."""
        contents, dealt = self.segments.contents, 0
        for rows in source.packed():
            for turn in range(min(len(contents), len(rows))):
                content = contents[(dealt + turn) % len(contents)]
                self.segments.ask({content: [Task("take", (rows[turn :: len(contents)],))]})
            dealt += len(rows)

    def _home(self, batches: BatchSource, place: int) -> int:
        """Returns the segment that has the rows. Batches that are made up as they are needed can run on any."""
        if spool := getattr(batches, "spool", None):
            return self.segments.spools[spool.key][0]
        return self.segments.contents[place % len(self.segments.contents)]

    def _each(self, homes: dict[int, int], task: Callable[[int], Task]) -> dict[int, Any]:
        places: dict[int, list[int]] = defaultdict(list)
        for place, home in homes.items():
            places[home].append(place)
        results = self.segments.ask({home: list(map(task, own)) for home, own in places.items()})
        return {place: result for home, own in places.items() for place, result in zip(own, results[home], strict=True)}


def feeding_query(source: TableSource) -> Sql:
    """Returns a query that hands each row to the segment where it is, and itself gives no rows."""
    return compose(
        "SELECT 1 FROM (SELECT {place} AS place FROM {source} AS source OFFSET 0) AS fed WHERE place IS NULL",
        place=place_of(source.db.schema, source.packer.expression),
        source=source.relation.sql,
    )


class _SegmentTable:
    def __init__(self, segments: Segments, number: int) -> None:
        self._segments, self._number = segments, number

    def run(self, job: Job[Result]) -> list[Result]:
        return self._segments.ask_all(Task("run", (self._number, job)))


class _Held(Sequence[Array]):
    """Arrays that stay on a segment unless something looks at them, as a checkpoint does, before the call ends."""

    def __init__(self, segments: Segments, content: int, kept: Kept) -> None:
        self._segments, self.content, self.kept = segments, content, kept
        weakref.finalize(self, segments.forget, content, kept.key)

    @cached_property
    def arrays(self) -> list[Array]:
        return list(self._segments.ask({self.content: [Task("fetch", (self.kept,))]})[self.content][0])

    def __len__(self) -> int:
        return len(self.kept.dtypes)

    def __getitem__(self, index: Any) -> Any:
        return self.arrays[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.arrays,)


def _named(arrays: Any, content: int) -> Any:
    """Returns what to send that segment for some arrays: only their name, if it has them."""
    if not isinstance(arrays, _Held):
        return arrays
    return arrays.kept if arrays.content == content else arrays.arrays


def _sent(state: TrainingState, content: int) -> TrainingState:
    return replace(state, weights=_named(state.weights, content), optimizer=_named(state.optimizer, content))
