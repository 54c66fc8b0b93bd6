"""`predict_rows`, which scores its whole source in one call, and then hands the predictions over batch by batch."""

import os
import pickle
from collections import deque
from collections.abc import Iterable
from itertools import chain

from ...errors import object_not_in_prerequisite_state
from ...modules.data.spool import ScratchFile
from ...ports.local.scratch import scratch_file
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.sources import with_features
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.prediction_rows import Batch, batches, joined, with_key
from ..common import Call, required


class _Rest:
    """The batches after the first, in a file. Only the statement that asked for them learns their `name`."""

    def __init__(self, file: ScratchFile, scored: Iterable[Batch]) -> None:
        self.name, self._file = os.urandom(16).hex(), file
        self._extents: deque[tuple[int, int]] = deque()
        try:
            for data in map(pickle.dumps, scored):
                self._extents.append((file.size, len(data)))
                file.append(data)
        except BaseException:
            file.close()
            raise

    def take(self) -> Batch:
        batch: Batch = pickle.loads(self._file.read(*self._extents.popleft()))
        return batch | {"rest": self.name if self._extents else None}

    def close(self) -> None:
        self._file.close()


_rest: _Rest | None = None


def predict_rows(call: Call, *, model: str | None, source: str | None, key: str | None) -> Batch:
    """Returns the first batch."""
    db = call.db
    predictor = call.predictor(versions.find(db, required("model", model)))
    rows, key = with_key(relations.resolve(db, required("source", source)), key)
    scored = batches(db, with_features(db, rows, predictor.encoding.related), key, predictor, call)
    if db.remote:
        return joined(scored)
    first, second = next(scored, {}), next(scored, None)
    rest = _Rest(scratch_file(call.local_engine.limits), chain([second], scored)) if second else None
    # Any earlier call is over by now, even one that the source has made.
    _keep(rest)
    return first | {"rest": rest and rest.name}


def next_predictions(call: Call, *, rest: str) -> Batch:
    if _rest is None or _rest.name != rest:
        raise object_not_in_prerequisite_state("the predictions are gone", hint="Call predict_rows again.")
    batch = _rest.take()
    if not batch["rest"]:
        _keep(None)
    return batch


def _keep(rest: _Rest | None) -> None:
    global _rest
    if _rest:
        _rest.close()
    _rest = rest
