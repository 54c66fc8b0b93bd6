"""What a segment's own coordinator process does in a round and keeps between rounds, and the merge of its weights."""

import itertools
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import UserError, external_routine_exception, object_not_in_prerequisite_state
from ...modules.data import Array, Field, Rows
from ...modules.data.sources import Job
from ...modules.data.spool import RawSpool, ScratchFile
from ...modules.data.unreadable import Complaints
from ...modules.deep_learning.training.batches import BatchSource
from ...modules.deep_learning.training.engine import Keras, Sums, TrainingSpec, TrainingState
from ...modules.deep_learning.training.run import merge
from ...modules.features.split import with_draws
from ...modules.model import Weights
from ..local.engine import LocalEngine
from ..postgres.bridge.link import Link, Stream
from ..postgres.tables.reading import Packer, unpacked
from ..postgres.tables.scoring import ScoreFunction, Scores
from .messages import ArrayRef, SegmentConfig, SegmentReply, SegmentRequest

EngineFactory = Callable[[SegmentConfig], LocalEngine]


class WeightedMean(NamedTuple):
    """Weights that are averaged over so many rows."""

    weights: Weights
    rows: int


class SegmentServer:
    """Serves the dispatcher's requests on one segment. The rows that statements feed it arrive through `link`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._sessions: dict[str, SegmentSession] = {}

    @property
    def busy(self) -> bool:
        return bool(self._sessions)

    def serve(self, content: int, pickled: bytes, make_engine: EngineFactory) -> bytes:
        request: SegmentRequest = pickle.loads(pickled)[content]
        try:
            if request.call not in self._sessions:
                if request.continues:
                    raise external_routine_exception(
                        f"segment {content} has lost its part of the work",
                        detail="Its pgfit process has ended, or Greenplum has given the session another backend there.",
                        hint="Try again. If this recurs, see that segment's log.",
                    )
                self._sessions[request.call] = SegmentSession(self._link)
            session = self._sessions[request.call]
            session.begin(request, make_engine)
            return SegmentReply([getattr(session, task.method)(*task.arguments) for task in request.tasks]).dump()
        except UserError as error:
            # An SQL error would cancel the other segments, and they would lose their rows.
            return SegmentReply(error=error).dump()
        finally:
            self._sessions = {call: session for call, session in self._sessions.items() if not session.closed}


class SegmentSession:
    """One call's state on this segment, and the `Executor` of its jobs. A `Task` names one of its methods."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._engines: dict[SegmentConfig, LocalEngine] = {}
        self._stream: _SpoolWriter | Scores | None = None
        self._tables: dict[int, _SpoolWriter] = {}
        self._arrays: dict[int, Weights] = {}
        self._keys = itertools.count()
        self.closed = False

    def begin(self, request: SegmentRequest, make_engine: EngineFactory) -> None:
        self._config, self._make_engine = request.config, make_engine
        for key in request.release:
            del self._arrays[key]

    @property
    def keras(self) -> Keras:
        return self._engine().keras

    def scratch(self) -> ScratchFile:
        return self._engine(replace(self._config, peers=1, device="cpu")).scratch()

    def start_worker(self) -> None:
        self._engine().start_workers()

    def call(self, function: Callable[[], Any]) -> Any:
        return function()

    def read(self, table: int, packer: Packer, key: Sequence[Field] | None) -> None:
        self._tables[table] = _SpoolWriter(self.scratch(), packer, key)
        self._listen(self._tables[table])

    def score(self, packer: Packer, scorer: ScoreFunction, width: int) -> None:
        # Making an engine runs queries. During scoring, one would let the backend ask for the scores too soon.
        self._engine()
        self._scorer: Any = scorer
        self._complaints = Complaints()

        def score(rows: Rows) -> Array:
            # Rows are fed between two calls, where nobody else listens.
            with self._complaints:
                return scorer(rows, self)

        self._listen(Scores(packer, score, width, self.scratch()))

    def complaints(self) -> Complaints:
        """Follows `score`."""
        return self._complaints

    def samples(self) -> Any:
        """Follows `score` with a scorer that is `SampledScores`."""
        return self._scorer.samples

    def feed(self, rows: list[bytes]) -> None:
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
        return replace(state, weights=self._store(state.weights), optimizer=self._store(state.optimizer)), sums

    def evaluate(self, spec: TrainingSpec, weights: Weights, batches: BatchSource) -> Sums:
        return self.keras.evaluate(spec, self.fetch(weights), batches)

    def mean(self, weights: Sequence[Weights], rows: Sequence[int]) -> WeightedMean:
        return combine([WeightedMean(self.fetch(arrays), count) for arrays, count in zip(weights, rows, strict=True)])

    def fetch(self, arrays: Any) -> Any:
        return self._arrays[arrays.key] if isinstance(arrays, ArrayRef) else arrays

    def close(self) -> None:
        self.closed = True
        for engine in self._engines.values():
            engine.close()
        if self._stream:
            self._listen(None)

    def _engine(self, config: SegmentConfig | None = None) -> LocalEngine:
        config = config or self._config
        if config not in self._engines:
            self._engines[config] = self._make_engine(config)
        return self._engines[config]

    def _listen(self, stream: "_SpoolWriter | Scores | None") -> None:
        self._stream = stream
        self._link.listen(stream)

    def _store(self, arrays: Weights | None) -> Any:
        if arrays is None:
            return None
        ref = ArrayRef(next(self._keys), tuple(array.dtype.str for array in arrays))
        self._arrays[ref.key] = arrays
        return ref


class _SpoolWriter(Stream):
    """Spools the rows that a statement feeds it. Without a `key`, they get no random draws."""

    def __init__(self, file: ScratchFile, packer: Packer, key: Sequence[Field] | None) -> None:
        self._packer, self._key = packer, key
        self.file, self.spool, self.rows = file, RawSpool(file), 0

    def feed(self, rows: list[bytes]) -> None:
        for part in unpacked(self._packer, rows):
            self.spool.append(part if self._key is None else with_draws(part, self._key))
        self.rows += len(rows)

    def scored(self, place: int) -> tuple[int, bytes]:
        raise object_not_in_prerequisite_state("no table is being scored", hint="Use predict_table.")


def combine(means: Sequence[WeightedMean]) -> WeightedMean:
    if len(means) == 1:
        return means[0]
    # The running mean stays wide, so that rounding does not add up over the segments.
    wide = [[array.astype(np.float64) for array in mean.weights] for mean in means]
    rows = [mean.rows for mean in means]
    return WeightedMean(merge(wide, rows), sum(rows))


def merge_step(total: bytes, part: bytes) -> bytes:
    """The aggregate's step, from two replies with a mean each to a third. It holds two however many segments exist."""
    replies = SegmentReply.load(total), SegmentReply.load(part)
    failed = next((reply for reply in replies if reply.error), None)
    return (failed or SegmentReply([combine([reply.results[0] for reply in replies])])).dump()
