"""What a segment's own coordinator process does in a round, and keeps between rounds."""

import itertools
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from ...errors import EXTERNAL_ROUTINE_EXCEPTION, OBJECT_NOT_IN_PREREQUISITE_STATE, UserError
from ...modules.data.rows import Field
from ...modules.data.sources import Job
from ...modules.data.spool import RawSpool, ScratchFile
from ...modules.deep_learning.training.batches import BatchSource
from ...modules.deep_learning.training.engine import Keras, Sums, TrainingSpec, TrainingState
from ...modules.features.split import with_draws
from ...modules.model.version import Weights
from ..postgres.bridge.link import Link, Stream
from ..postgres.tables.reading import Packer, unpacked
from ..postgres.tables.scoring import ScoreFunction, Scores
from .merging import Mean, combine
from .messages import Kept, Order, Reply, Seat


class Worker(Protocol):
    """A local engine of one segment."""

    @property
    def keras(self) -> Keras: ...

    def start_workers(self) -> None: ...

    def scratch(self) -> ScratchFile: ...

    def close(self) -> None: ...


Hire = Callable[[Seat], Worker]


class Segment:
    """`link` is the one under which this process serves its calls, and so where fed rows arrive."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._shares: dict[str, Share] = {}

    @property
    def busy(self) -> bool:
        return bool(self._shares)

    def serve(self, content: int, request: bytes, hire: Hire) -> bytes:
        order: Order = pickle.loads(request)[content]
        try:
            if order.call not in self._shares:
                if order.continues:
                    raise _lost(content)
                self._shares[order.call] = Share(self._link)
            share = self._shares[order.call]
            share.begin(order, hire)
            return Reply([getattr(share, task.method)(*task.arguments) for task in order.tasks]).dump()
        except UserError as error:
            # An SQL error would cancel the other segments, and they would lose their rows.
            return Reply(error=error).dump()
        finally:
            self._shares = {call: share for call, share in self._shares.items() if not share.closed}


class Share:
    """One call's belongings on this segment, and the `Site` of its jobs. A task names one of its methods."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._workers: dict[Seat, Worker] = {}
        self._stream: _Reading | Scores | None = None
        self._tables: dict[int, _Reading] = {}
        self._arrays: dict[int, Weights] = {}
        self._keys = itertools.count()
        self.closed = False

    def begin(self, order: Order, hire: Hire) -> None:
        self._seat, self._hire = order.seat, hire
        for key in order.forget:
            del self._arrays[key]

    @property
    def keras(self) -> Keras:
        return self._worker().keras

    def scratch(self) -> ScratchFile:
        return self._worker(replace(self._seat, peers=1, device="cpu")).scratch()

    def start_worker(self) -> None:
        self._worker().start_workers()

    def look(self, look: Callable[[], Any]) -> Any:
        return look()

    def read(self, table: int, packer: Packer, key: Sequence[Field] | None) -> None:
        self._tables[table] = _Reading(self.scratch(), packer, key)
        self._listen(self._tables[table])

    def score(self, packer: Packer, scorer: ScoreFunction, width: int) -> None:
        # Hiring runs queries. While rows are being scored, one would let the backend ask for their scores too soon.
        self._worker()
        self._listen(Scores(packer, lambda rows: scorer(rows, self), width, self.scratch()))

    def take(self, rows: list[bytes]) -> None:
        assert self._stream
        self._stream.feed(rows)

    def finish(self) -> int:
        """Ends what `read` or `score` began, and returns the number of rows."""
        assert self._stream
        rows = self._stream.rows
        self._listen(None)
        return rows

    def run(self, table: int, job: Job[Any]) -> Any:
        return job(self._tables[table].spool, self)

    def drop(self, table: int) -> None:
        self._tables.pop(table).file.close()

    def advance(
        self, spec: TrainingSpec, state: TrainingState, batches: BatchSource, stop: int
    ) -> tuple[TrainingState, Sums]:
        state = replace(state, weights=self.fetch(state.weights), optimizer=self.fetch(state.optimizer))
        state, sums = self.keras.advance(spec, state, batches, stop)
        return replace(state, weights=self._keep(state.weights), optimizer=self._keep(state.optimizer)), sums

    def evaluate(self, spec: TrainingSpec, weights: Weights, batches: BatchSource) -> Sums:
        return self.keras.evaluate(spec, self.fetch(weights), batches)

    def mean(self, weights: Sequence[Weights], rows: Sequence[int]) -> Mean:
        return combine([Mean(self.fetch(arrays), count) for arrays, count in zip(weights, rows, strict=True)])

    def fetch(self, arrays: Any) -> Any:
        return self._arrays[arrays.key] if isinstance(arrays, Kept) else arrays

    def close(self) -> None:
        self.closed = True
        for worker in self._workers.values():
            worker.close()
        if self._stream:
            self._listen(None)

    def _worker(self, seat: Seat | None = None) -> Worker:
        seat = seat or self._seat
        if seat not in self._workers:
            self._workers[seat] = self._hire(seat)
        return self._workers[seat]

    def _listen(self, stream: "_Reading | Scores | None") -> None:
        self._stream = stream
        self._link.listen(stream)

    def _keep(self, arrays: Weights | None) -> Any:
        if arrays is None:
            return None
        kept = Kept(next(self._keys), tuple(array.dtype.str for array in arrays))
        self._arrays[kept.key] = arrays
        return kept


class _Reading(Stream):
    """Spools the rows that a statement feeds it. Without a `key`, they get no lots."""

    def __init__(self, file: ScratchFile, packer: Packer, key: Sequence[Field] | None) -> None:
        self._packer, self._key = packer, key
        self.file, self.spool, self.rows = file, RawSpool(file), 0

    def feed(self, rows: list[bytes]) -> None:
        for part in unpacked(self._packer, rows):
            self.spool.append(part if self._key is None else with_draws(part, self._key))
        self.rows += len(rows)

    def scored(self, place: int) -> tuple[int, bytes]:
        raise UserError(
            "no table is being scored", sqlstate=OBJECT_NOT_IN_PREREQUISITE_STATE, hint="Use predict_table."
        )


def _lost(content: int) -> UserError:
    return UserError(
        f"segment {content} has lost its part of the work",
        sqlstate=EXTERNAL_ROUTINE_EXCEPTION,
        detail="Its pgfit process has ended, or Greenplum has given the session another backend there.",
        hint="Try again. If this recurs, see that segment's log.",
    )
