"""The engine of a Ray cluster, as the coordinator sees it."""

import contextlib
from functools import cached_property
from importlib.util import find_spec
from multiprocessing.connection import wait
from typing import Any

from ...errors import UserError, feature_not_supported
from ..local.processes import Pool, WorkerProcess
from ..local.quota import Limits
from ..local.spool_engine import Requests, Say, SpoolEngine
from .cluster import ClusterError, RayCluster, RoundResult


class RayEngine(SpoolEngine):
    def __init__(
        self,
        pool: Pool,
        cluster: RayCluster,
        limits: Limits,
        segments: int | None,
        *,
        device: str,
        max_segments: int,
        say: Say,
    ) -> None:
        if find_spec("ray") is None:
            raise feature_not_supported(
                'engine "ray" is not installed', hint='Ask the administrator to install "pgfit[ray]".'
            )
        super().__init__(limits, segments, max_segments, say)
        self._pool, self._cluster, self._device = pool, cluster, device
        self._driver: WorkerProcess | None = None
        self._row_bytes = 0

    @property
    def used_workers(self) -> bool:
        return self._driver is not None

    def start_workers(self) -> None:
        self._ask_driver("start_workers", self._found_device[0], self._segments)

    def close(self) -> None:
        paths = [file.path for file in self._files]
        super().close()
        if self._driver and self._driver.usable:
            with contextlib.suppress(UserError):
                self._ask_driver("forget", paths)
        if self._row_bytes:
            self._say(f"sent {self._row_bytes} bytes of rows to the actors", "debug")

    def _capacity(self) -> int:
        return self._found_device[1]

    def _on_cpu(self) -> bool:
        return self._found_device[0] == "CPU"

    def _needs_local_cpu(self, method: str) -> bool:
        # TensorBoard's folder is on the database server.
        return method == "write_events" or super()._needs_local_cpu(method)

    @cached_property
    def _found_device(self) -> tuple[str, int]:
        found: tuple[str, int] = self._ask_driver("find_device", self._device)
        return found

    def _round(self, method: str, requests: Requests) -> list[Any]:
        outcome: RoundResult = self._ask_driver("round", self._found_device[0], self._segments, method, requests)
        self._bytes += outcome.message_bytes
        self._row_bytes += outcome.row_bytes
        for warning in outcome.warnings:
            self._say(warning, "warning")
        return outcome.replies

    def _ask_driver(self, method: str, *arguments: object) -> Any:
        try:
            if self._driver is None or self._driver.stopped:
                self._driver = self._connect()
            self._driver.send(method, *arguments)
            return self._driver.receive()
        except ClusterError:
            # Ray's state in that process is in doubt, and the next call may find the cluster mended.
            self._pool.stop()
            raise

    def _connect(self) -> WorkerProcess:
        (driver,) = self._pool.get([self._cluster], self.limits)
        driver.send("connect")
        # Ray itself has no time limit for a port that stays silent.
        if not wait([driver.fileno()], self._cluster.wait_seconds):
            raise self._cluster.unreachable(f"It did not answer within {self._cluster.wait_seconds} seconds.")
        driver.receive()
        return driver
