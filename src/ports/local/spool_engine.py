"""What the engines share whose rows pass through the coordinator: they lie in its spools, and jobs run there."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

import numpy as np

from ...modules.data import Array, Field
from ...modules.data.sources import Job, Result, ShardedTable, Source
from ...modules.data.spool import RawSpool, ScratchFile
from ...modules.deep_learning.architecture import Architecture
from ...modules.deep_learning.training.batches import BatchSource
from ...modules.deep_learning.training.engine import Keras, SegmentWork, Sums, TrainingSpec, TrainingState
from ...modules.features.split import with_draws
from ...modules.model import Weights
from .processes import WorkerConfig, WorkerProcess
from .quota import Limits
from .scratch import scratch_file

Say = Callable[[str, Literal["debug", "notice", "warning"]], None]
Requests = Sequence[Sequence[object]]

# Averaging more segments than this, or smaller ones, costs more in quality than it saves in time.
_ROWS_PER_SEGMENT = 100_000
_MAX_SEGMENTS = 8


class SpoolEngine(ABC):
    """The base of the local and Ray engines, for one call. Closing it frees its spools and leaves the workers warm.

    A worker keeps nothing that affects a result, so where there are fewer workers than segments, they take turns.
    """

    def __init__(self, limits: Limits, segments: int | None, max_segments: int, say: Say) -> None:
        """Without a number of `segments`, there is one for every so many rows."""
        self.limits, self._wanted, self._say = limits, segments, say
        self._max_segments = min(max_segments, _MAX_SEGMENTS)
        self._segments = segments or 1
        self._divided = False
        self._files: list[ScratchFile] = []
        self._cpu_worker: WorkerProcess | None = None
        self._rounds = self._round_bytes = 0
        # Counts the requests and the replies. Rows are not among them.
        self._bytes = 0
        self.keras = cast(Keras, _KerasProxy(self._ask))

    @abstractmethod
    def start_workers(self) -> None:
        """Has them load TensorFlow, without waiting for that."""

    @abstractmethod
    def _capacity(self) -> int:
        """Returns how many workers can run at once, each on a core or a device of its own."""

    @abstractmethod
    def _on_cpu(self) -> bool: ...

    @abstractmethod
    def _round(self, method: str, requests: Requests) -> list[Any]:
        """Calls a method of the `Keras` protocol with each of the arguments, the first for the first segment."""

    @property
    def max_segments(self) -> int:
        """The segments that were asked for, or else as many as there is room for."""
        return self._segments_for(self._max_segments * _ROWS_PER_SEGMENT)

    def close(self) -> None:
        for file in self._files:
            file.close()
        if self._cpu_worker:
            self._cpu_worker.stop()
        if self._rounds:
            self._say(f"{self._rounds} training rounds moved at most {self._round_bytes} bytes each", "debug")

    def scratch(self) -> ScratchFile:
        self._files.append(scratch_file(self.limits))
        return self._files[-1]

    def open(self, source: Source, key: Sequence[Field] = ()) -> ShardedTable:
        self.start_workers()
        spool, read, began = RawSpool(self.scratch()), 0, time.monotonic()
        for rows in source.chunks():
            spool.append(with_draws(rows, key))
            read += rows.count
            if not self._divided and self._segments_for(read // 2) > self._segments:
                # The workers that are now sure to be needed load TensorFlow while the rest is read.
                self._segments = self._segments_for(read // 2)
                self.start_workers()
        self._say(f"read {read} rows in {time.monotonic() - began:.3f} s", "debug")
        return _SpooledTable(spool, self)

    def divide(self, rows: int) -> int:
        self._segments, self._divided = self._segments_for(rows), True
        self.start_workers()
        return self._segments

    def scan(self, source: Source, job: Job[Result]) -> list[Result]:
        return [job(source.chunks(), self)]

    def advance(self, work: Sequence[SegmentWork]) -> list[tuple[TrainingState, Sums]]:
        before = self._bytes
        results = self._round("advance", work)
        self._rounds += 1
        self._round_bytes = max(self._round_bytes, self._bytes - before)
        return results

    def evaluate(self, spec: TrainingSpec, weights: Weights, batches: Sequence[BatchSource]) -> list[Sums]:
        return self._round("evaluate", [(spec, weights, own) for own in batches])

    def _segments_for(self, rows: int) -> int:
        return self._wanted or max(min(rows // _ROWS_PER_SEGMENT, self._capacity(), self._max_segments), 1)

    def _score(
        self, key: str, model: tuple[Architecture, Weights] | None, inputs: Sequence[Array]
    ) -> list[Array] | None:
        """Gives each segment a slice of the rows."""
        ways = max(min(self._segments, len(inputs[0])), 1)
        slices = zip(*(np.array_split(x, ways) for x in inputs), strict=True)
        outputs = self._round("score", [(key, model, own) for own in slices])
        if any(output is None for output in outputs):
            return None
        return [np.concatenate(parts) for parts in zip(*outputs, strict=True)]

    def _ask(self, method: str, *arguments: Any) -> Any:
        if method == "score":
            return self._score(*arguments)
        if not self._needs_local_cpu(method):
            return self._round(method, [arguments])[0]
        self._cpu_worker = self._cpu_worker or WorkerProcess(WorkerConfig(1), self.limits)
        self._cpu_worker.send(method, *arguments)
        return self._cpu_worker.receive()

    def _needs_local_cpu(self, method: str) -> bool:
        """Tells whether a request needs this machine's CPU, and so a worker besides those of the segments."""
        # On a GPU, Keras traces operations that ONNX lacks, and rounds more coarsely than the conversion's check.
        return method == "export" and not self._on_cpu()


class _KerasProxy:
    """Makes each method of the `Keras` protocol a request to a worker."""

    def __init__(self, request: Callable[..., Any]) -> None:
        self._request = request

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._request, method)


class _SpooledTable:
    """The `ShardedTable` of a source that is spooled on the coordinator."""

    def __init__(self, spool: RawSpool, engine: SpoolEngine) -> None:
        self._spool, self._engine = spool, engine

    def run(self, job: Job[Result]) -> list[Result]:
        return [job(self._spool, self._engine)]
