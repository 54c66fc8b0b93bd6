"""Where a call runs: the options `segments`, `engine` and `device`, and the engine that they choose."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from ...errors import UserError, feature_not_supported, object_not_in_prerequisite_state, program_limit_exceeded
from ...modules.deep_learning.training.engine import Engine
from ...ports.greenplum.engine import GreenplumEngine
from ...ports.local.engine import LocalEngine
from ...ports.local.processes import Pool
from ...ports.local.quota import Limits
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog.runs import waiting
from ...ports.postgres.catalog.settings import Settings, session_placement
from ...ports.ray.cluster import RayCluster
from ...ports.ray.engine import RayEngine
from ...values import choice, invalid, whole
from . import budget
from .arguments import Reader


class CallEngine(Engine, Protocol):
    """An engine that serves one call."""

    @property
    def used_workers(self) -> bool:
        """Tells whether the call kept this connection's pool from being idle."""

    def close(self) -> None: ...


def _device(what: str, value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", value.strip()):
        raise invalid(what, value, '"auto", "cpu", "gpu" or the type of a pluggable device')
    return value.strip().lower()


_ENGINES = ("local", "ray", "greenplum")
READERS: dict[str, Reader] = {"device": _device, "engine": partial(choice, choices=_ENGINES), "segments": whole}


@dataclass(frozen=True, kw_only=True)
class PlacementOptions:
    """What the caller asked for. None leaves the choice to pgfit."""

    engine: str | None = None
    segments: int | None = None
    device: str = "auto"
    # The number of this engine, and how many work side by side on this machine's cores and devices.
    slot: tuple[int, int] | None = None

    @classmethod
    def of(cls, db: Database, options: Mapping[str, Any]) -> "PlacementOptions":
        """The options have been through `READERS`. The session's parameters stand in for those left out."""
        session = {
            name: READERS[name](f'parameter "pgfit.{name}"', int(text) if re.fullmatch("[0-9]{1,18}", text) else text)
            for name, text in session_placement(db).items()
            if name not in options
        }
        return cls(**session, **{name: options[name] for name in READERS if name in options})

    @property
    def plain(self) -> bool:
        """Tells whether one process on this machine's CPU is all that was asked for."""
        return self.engine != "ray" and self.segments in (None, 1) and self.device in ("auto", "cpu")


def limits_of(db: Database, settings: Settings) -> Limits:
    return Limits(
        account=budget.account(settings),
        role=settings.backend.role,
        max_workers=settings.max_workers,
        max_role_workers=settings.max_role_workers,
        cores=settings.threads if settings.pinned else None,
        worker_memory_mb=settings.worker_memory_mb,
        spool_mb=settings.spool_mb,
        spool_directory=settings.spool_directory,
        temp_file_limit=settings.backend.temp_file_limit,
        wait_seconds=settings.wait_seconds,
        fork_server_seconds=settings.idle_seconds if budget.forks_workers(settings) else 0,
        waiting=partial(waiting, db, settings.backend),
    )


def engine_for(placement: PlacementOptions, db: Database, settings: Settings, pool: Pool) -> CallEngine:
    name = placement.engine or ("greenplum" if db.greenplum else "local")
    if name == "greenplum" and db.greenplum:
        return greenplum_engine(placement, db, settings, pool)
    if name == "greenplum":
        raise feature_not_supported(
            'engine "greenplum" needs a Greenplum cluster', hint='On PostgreSQL, use the engine "local" or "ray".'
        )
    if placement.segments and placement.segments > settings.max_segments:
        raise program_limit_exceeded(
            f"{placement.segments} segments are more than the {settings.max_segments} allowed",
            hint='Ask for fewer, or ask a superuser to raise the setting "max_segments".',
        )
    return (_ray_engine if name == "ray" else local_engine)(placement, db, settings, pool)


def local_engine(placement: PlacementOptions, db: Database, settings: Settings, pool: Pool) -> LocalEngine:
    return LocalEngine(
        pool,
        max(settings.threads // placement.slot[1], 1) if placement.slot else settings.threads,
        limits_of(db, settings),
        placement.segments,
        device=placement.device,
        max_segments=settings.max_segments,
        say=db.say,
        slot=placement.slot,
    )


def greenplum_engine(placement: PlacementOptions, db: Database, settings: Settings, pool: Pool) -> GreenplumEngine:
    engine = GreenplumEngine(
        db, local_engine(PlacementOptions(segments=1, device="cpu"), db, settings, pool), placement.device
    )
    if placement.segments not in (None, count := len(engine.segments.contents)):
        raise UserError(
            f'engine "greenplum" works on all {count} segments of the cluster, not on {placement.segments}',
            hint='Leave "segments" out, or use the engine "local", which brings the rows to the coordinator.',
        )
    return engine


def _ray_engine(placement: PlacementOptions, db: Database, settings: Settings, pool: Pool) -> RayEngine:
    if not settings.ray_address:
        raise object_not_in_prerequisite_state(
            'engine "ray" has no cluster to run on',
            hint=f'Ask a superuser to put its address into {db.schema_name}.settings, as "ray_address".',
        )
    return RayEngine(
        pool,
        RayCluster(address=settings.ray_address, threads=settings.ray_threads, wait_seconds=settings.ray_wait_seconds),
        limits_of(db, settings),
        placement.segments,
        device=placement.device,
        max_segments=settings.max_segments,
        say=db.say,
    )
