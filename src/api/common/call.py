"""What a SQL function has to work with: the database, an engine, and what stays warm between calls.

The engines are imported where they are used, so that a connection that only scores rows starts without them.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cachetools import LRUCache

from ...errors import feature_not_supported
from ...modules.model import Predictor
from ...modules.pretrained import host
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import versions
from ...ports.postgres.catalog.settings import IDLE_SECONDS, Settings
from . import budget

if TYPE_CHECKING:
    from ...modules.data import Field
    from ...modules.data.spool import ScratchFile
    from ...modules.deep_learning.training.engine import Engine, Keras
    from ...modules.model import Version
    from ...ports.local.engine import LocalEngine
    from ...ports.local.memory import MemoryAccount
    from ...ports.local.processes import Pool
    from ...ports.postgres.tables.relations import Relation
    from ...ports.postgres.tables.scoring import ScoreFunction, TableScoring
    from .placement import CallEngine

Made = TypeVar("Made")

_KEPT_PREDICTORS = 16
_KEPT_DERIVED = 8


class ConnectionState:
    """Lasts as long as the coordinator. Nothing here can change a result: versions are kept by their digest."""

    def __init__(self) -> None:
        budget.limit_to_spare_memory()
        self._pool: Pool | None = None
        self.predictors: LRUCache[str, Predictor] = LRUCache(_KEPT_PREDICTORS)
        self.derived: LRUCache[tuple[str | None, ...], Any] = LRUCache(_KEPT_DERIVED)
        self.idle_seconds: float = IDLE_SECONDS  # Until a call has read the settings.
        self.workers_used = time.monotonic()

    @property
    def pool(self) -> Pool:
        if self._pool is None:
            from ...ports.local.processes import Pool

            self._pool = Pool()
        return self._pool

    @property
    def poll_seconds(self) -> float:
        """The seconds for which the coordinator may sleep before it has to `rest` again."""
        return self._pool.quota.poll_seconds if self._pool else self.idle_seconds

    def stop_workers(self) -> None:
        if self._pool:
            self._pool.stop()

    def rest(self) -> None:
        """Stops workers that are idle or wanted elsewhere. A connection that goes on scoring keeps its coordinator."""
        if (pool := self._pool) is None:
            return
        if time.monotonic() - self.workers_used > self.idle_seconds or pool.quota.should_release(self.workers_used):
            pool.stop()
        pool.quota.shrink_to(len(pool))


class Call:
    """One call of a SQL function. It is also the `Executor` of the jobs that run in the coordinator."""

    def __init__(self, db: Database, state: ConnectionState) -> None:
        self.db, self._state = db, state
        db.executor = self
        self._account: MemoryAccount | None = None
        self._engine: CallEngine | None = None
        self._opened: list[CallEngine] = []

    @cached_property
    def settings(self) -> Settings:
        """Reading them also puts the coordinator under the server's budget of memory."""
        settings = Settings.load(self.db)
        self._state.idle_seconds = settings.idle_seconds
        self._account = budget.account(settings)
        # Greenplum's segments run side by side already.
        host.threads = 1 if self.db.greenplum else settings.threads
        host.shared = None if self.db.remote else budget.shared_weights(settings)
        return settings

    def check_memory(self) -> None:
        """Refuses the call if the server's budget has no room for this coordinator."""
        budget.account(self.settings).check()

    @property
    def pool(self) -> Pool:
        return self._state.pool

    @property
    def engine(self) -> Engine:
        return self._engine or self.place({"device": "cpu"})

    def place(self, options: Mapping[str, Any]) -> Engine:
        """Chooses the call's engine by its placement options, before anything uses one."""
        from .placement import PlacementOptions, engine_for

        self._engine = engine_for(PlacementOptions.of(self.db, options), self.db, self.settings, self._state.pool)
        self._opened.append(self._engine)
        return self._engine

    def keep(self, engine: CallEngine) -> None:
        """Takes a further engine, to close it with the call."""
        self._opened.append(engine)

    @cached_property
    def local_engine(self) -> LocalEngine:
        """One worker on this machine's CPU, whatever the session asks for: for work that is no job for segments."""
        from .placement import PlacementOptions, local_engine

        engine = local_engine(PlacementOptions(segments=1, device="cpu"), self.db, self.settings, self._state.pool)
        self._opened.append(engine)
        return engine

    @property
    def keras(self) -> Keras:
        return (self._engine or self.local_engine).keras

    def scratch(self) -> ScratchFile:
        return self.local_engine.scratch()

    def scoring(self, relation: Relation, fields: Iterable[Field], scorer: ScoreFunction, width: int) -> TableScoring:
        """Prepares to give each row of a relation `width` scores. On Greenplum only the segments can."""
        from ...ports.greenplum.engine import GreenplumEngine
        from ...ports.greenplum.scoring import SegmentScoring
        from ...ports.postgres.tables.batch_scoring import table_scoring
        from ...ports.postgres.tables.reading import packing
        from ...ports.postgres.tables.remote_scoring import remote_scoring

        packer = packing(self.db, relation, fields)
        if not self.db.greenplum:
            # Making an engine runs queries, for which it is too late once rows are being scored.
            self._engine = self._engine or self.local_engine
            if self.db.remote:
                return remote_scoring(self.db, relation, packer, lambda rows: scorer(rows, self), width)
            return table_scoring(self.db, relation, packer, lambda rows: scorer(rows, self), width, self.scratch)
        engine = self._engine or self.place({"engine": "greenplum", "device": "cpu"})
        if not isinstance(engine, GreenplumEngine):
            raise feature_not_supported(
                "on Greenplum, a table is scored on its segments", hint='Use the engine "greenplum".'
            )
        return SegmentScoring(engine.segments, relation, packer, scorer, width)

    def loaded(self, digest: str | None) -> Predictor | None:
        return self._state.predictors.get(digest or "")

    def predictor(self, stored: versions.StoredVersion) -> Predictor:
        predictors = self._state.predictors
        if stored.digest not in predictors:
            # A connection that only scores learns its idle time and its budget here.
            self.check_memory()
            predictors[stored.digest] = Predictor(self._with_shared_weights(stored))
        return predictors[stored.digest]

    def _with_shared_weights(self, stored: versions.StoredVersion) -> Version:
        """Loads a version for scoring. A large network comes from the file that the server's connections share."""
        parts = stored.scoring_parts
        if self.db.remote or "onnx" not in parts:
            return versions.load_for_scoring(self.db, stored)
        shared, key = budget.shared_weights(self.settings), f"{self.settings.backend.database} {stored.content}"
        if onnx := shared.find(key):
            others = [name for name in parts if name != "onnx"]
            return versions.load_for_scoring(self.db, stored, only=others).with_parts({"onnx": onnx})
        version = versions.load_for_scoring(self.db, stored)
        return version.with_parts({"onnx": shared.share(key, version.parts["onnx"])})

    def derived(
        self, model: str, digest: str | None, key: tuple[str | None, ...], make: Callable[[Version], Any]
    ) -> Any:
        """Returns what `make` gives for the whole version. `key` tells one `make` from another."""
        derived = self._state.derived
        if (digest, *key) not in derived:
            stored = versions.find(self.db, model)
            digest = stored.digest
            derived[digest, *key] = make(versions.load(self.db, stored, whole=True))
        return derived[digest, *key]

    def kept(self, key: tuple[str, ...], make: Callable[[], Made]) -> Made:
        """Returns what `make` gives, which later calls find under a `key` that begins with a version's digest."""
        if key not in self._state.derived:
            self._state.derived[key] = make()
        return cast(Made, self._state.derived[key])

    def table_predictor(self, stored: versions.StoredVersion, options: Mapping[str, Any]) -> Predictor:
        """Returns a predictor that scores where the placement options say, given this call as its executor."""
        from .placement import PlacementOptions

        chosen = PlacementOptions.of(self.db, options)
        if chosen.engine or not chosen.plain:
            self.place({**options, "device": "cpu" if chosen.device == "auto" else chosen.device})
        if chosen.plain:
            return self.predictor(stored)
        # The workers run Keras, so they need the network in place of its ONNX form.
        version = versions.load_for_scoring(self.db, stored, whole=True)
        return Predictor(version.without("onnx"))

    def close(self) -> None:
        for engine in self._opened:
            engine.close()
            if engine.used_workers:
                self._state.workers_used = time.monotonic()
        if self._account:
            self._account.release()
