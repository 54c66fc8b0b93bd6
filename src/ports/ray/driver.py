"""The process that talks to Ray. It owns the actors, so they end when it does."""

import contextlib
import functools
import logging
import os
import pickle
import socket
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Any
from urllib.parse import urlsplit

import ray

from ...errors import UserError, external_routine_exception, object_not_in_prerequisite_state
from ...modules.data.spool import Spool
from ..local.rpc import serve
from .actor import pickle_request
from .actor_pool import Actor, ActorPool, error_detail
from .cluster import ClusterError, RayCluster, RoundResult

_PIECE_BYTES = 8 << 20
# A round that kills its workers this often is to blame for it.
_MAX_ATTEMPTS = 3


class Driver:
    """The service of the driver process. `RayEngine` calls its methods by name."""

    def __init__(self) -> None:
        self._prepared: tuple[str, int] | None = None

    def configure(self, cluster: RayCluster) -> None:
        self._cluster, self._pool = cluster, ActorPool(cluster)

    def connect(self) -> None:
        cluster = self._cluster
        if ray.is_initialized():
            return
        try:
            # Ray would go on trying a closed port for minutes.
            address = urlsplit("//" + cluster.address.removeprefix("ray://"))
            socket.create_connection((address.hostname, address.port or 0), cluster.wait_seconds).close()
            _init(cluster.address)
        except Exception as error:
            refusal = error.strerror if isinstance(error, OSError) else None
            raise cluster.unreachable(f"{refusal}." if refusal else error_detail(error)) from None

    def find_device(self, device: str) -> tuple[str, int]:
        """Returns the type of device that the option `device` means here, and how many actors can have one."""
        type = ("GPU" if self._pool.capacity("GPU") else "CPU") if device == "auto" else device.upper()
        capacity = self._pool.capacity(type)
        if not capacity and type != "CPU":
            raise object_not_in_prerequisite_state(
                f"no {type} is available",
                detail=f'No node of the Ray cluster has the resource "{type}" and {self._cluster.threads} CPU.',
                hint='Use the device "cpu", or add such a node.',
            )
        return type, capacity

    def start_workers(self, type: str, segments: int) -> None:
        self._prepared = None
        self._pool.resize(type, segments)

    def round(self, type: str, segments: int, method: str, requests: Sequence[Sequence[object]]) -> RoundResult:
        """A request holds all the state that it needs, so after a loss the round is simply run again."""
        outcome, payloads = RoundResult(), [pickle_request((method, arguments)) for arguments in requests]
        for _ in range(_MAX_ATTEMPTS):
            try:
                self._prepare(type, segments, outcome)
                self._run(payloads, outcome)
                return outcome
            except ray.exceptions.RayError as error:
                self._prepared, detail = None, error_detail(error)
                outcome.warnings.append("lost a worker on the Ray cluster; its segments go on elsewhere")
        raise ClusterError(
            f"workers on the Ray cluster were lost {_MAX_ATTEMPTS} times in a row",
            sqlstate=external_routine_exception,
            detail=detail,
            hint="They may be running out of memory. Try a smaller batch size or network.",
        )

    def forget(self, paths: Collection[str]) -> None:
        """Ends a call: drops the actors' copies of its spools."""
        self._prepared = None
        for actor in self._pool.actors:
            if ended := {spool for spool in actor.spools if spool.path in paths}:
                actor.spools = {spool: size for spool, size in actor.spools.items() if spool not in ended}
                actor.handle.forget.remote(ended)

    def explain(self, error: Exception) -> UserError:
        return error if isinstance(error, UserError) else self._cluster.lost(error_detail(error))

    def _prepare(self, type: str, segments: int, outcome: RoundResult) -> None:
        if self._prepared == (type, segments):
            return
        busy = self._pool.wait_until_ready(type, segments)
        self._prepared, count = (type, segments), len(self._pool.actors)
        if busy:
            outcome.warnings.append(f"the Ray cluster is busy, and has started only {count} of {count + busy} workers")
        elif type != "CPU" and count < segments:
            outcome.warnings.append(f"{segments} segments share {count} {type}{'s' * (count > 1)}, which may be slow")

    def _run(self, payloads: Sequence[tuple[bytes, set[Spool]]], outcome: RoundResult) -> None:
        actors = self._pool.actors
        work = [(actors[segment % len(actors)], *request) for segment, request in enumerate(payloads)]
        uploads = [
            self._upload(actor, {spool for own, _, spools in work if own is actor for spool in spools}, outcome)
            for actor in actors
        ]
        # Each actor has one piece on its way at a time, so that memory does not grow with the rows.
        for pieces in zip_longest(*uploads):
            if error := next(filter(None, self._collect([piece for piece in pieces if piece])), None):
                raise error
        replies = self._collect([(actor, actor.handle.run.remote(payload)) for actor, payload, _ in work])
        outcome.message_bytes += sum(len(payload) for payload, _ in payloads) + sum(map(len, replies))
        for result, error in map(pickle.loads, replies):
            if error:
                raise error
            outcome.replies.append(result)

    def _upload(self, actor: Actor, spools: set[Spool], outcome: RoundResult) -> Iterator[tuple[Actor, Any]]:
        """Sends what the actor lacks of the spools, going on where an interrupted round stopped."""
        for spool in spools:
            while (sent := actor.spools.get(spool, 0)) < 4 * spool.rows * spool.width:
                with open(spool.path, "rb") as file:
                    data = os.pread(file.fileno(), _PIECE_BYTES, sent)
                actor.spools[spool] = sent + len(data)
                outcome.row_bytes += len(data)
                yield actor, actor.handle.store.remote(spool, data)

    def _collect(self, pending: Sequence[tuple[Actor, Any]]) -> list[Any]:
        """Waits for every reply. Kills each actor that fails to give one, and then raises what Ray did."""
        replies, lost = [], {}
        for actor, reply in pending:
            try:
                replies.append(ray.get(reply))
            except ray.exceptions.RayError as error:
                lost[actor] = error
        for actor in lost:
            self._pool.kill(actor)
        if lost:
            raise next(iter(lost.values()))
        return replies


def _init(address: str) -> None:
    init = functools.partial(ray.init, address, log_to_driver=False, logging_level=logging.ERROR)
    if address.startswith("ray://"):
        # The head starts a process for each client, which now and then fails on a busy machine.
        with contextlib.suppress(ConnectionAbortedError):
            init()
            return
        ray.shutdown()
    init()


def main(descriptor: int) -> None:
    driver = Driver()
    serve(descriptor, driver, driver.explain)
