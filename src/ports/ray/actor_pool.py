"""The actors of one connection: as many as are wanted and fit, started and replaced as needed."""

import re
import time
from dataclasses import dataclass, field
from typing import Any

import ray

from ... import __version__
from ...errors import insufficient_resources, object_not_in_prerequisite_state, shorten
from ...modules.data.spool import Spool
from .actor import SegmentActor
from .cluster import ClusterError, RayCluster

# Once some actors are ready, the others have had their time to load TensorFlow by then, and are waiting for resources.
_SECONDS_FOR_STRAGGLERS = 30


@dataclass(eq=False)
class Actor:
    """An actor's handle, its futures of `version` and `start` until they are checked, and each spool's bytes sent."""

    handle: Any
    starting: list[Any]
    spools: dict[Spool, int] = field(default_factory=dict)


class ActorPool:
    def __init__(self, cluster: RayCluster) -> None:
        self._cluster = cluster
        self._type = "CPU"
        self.actors: list[Actor] = []

    def capacity(self, type: str) -> int:
        """Returns how many actors the living nodes can hold, each with a whole device of that type."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return sum(int(min(has.get("CPU", 0) // self._cluster.threads, has.get(type, 0))) for has in nodes)

    def resize(self, type: str, wanted: int) -> None:
        """Asks for the actors without waiting. It asks for one even with no capacity, which an autoscaler can add."""
        count = max(min(wanted, self.capacity(type)), 1)
        by_progress = sorted(self.actors, key=lambda actor: bool(actor.starting))
        for actor in by_progress[count if type == self._type else 0 :]:
            self.kill(actor)
        self._type = type
        self.actors += [self._new() for _ in range(count - len(self.actors))]

    def wait_until_ready(self, type: str, wanted: int) -> int:
        """Waits until the actors are ready, and returns how many had to be given up for lack of free resources."""
        deadline = time.monotonic() + self._cluster.wait_seconds
        while True:
            # Ray takes a while to notice that a node is dead, so the capacity is counted anew.
            self.resize(type, wanted)
            late = [actor for actor in list(self.actors) if not self._ready(actor)]
            if len(late) < len(self.actors):
                deadline = min(deadline, time.monotonic() + _SECONDS_FOR_STRAGGLERS)
            if not late or time.monotonic() > deadline:
                break
        for actor in late:
            self.kill(actor)
        if not self.actors:
            raise self._no_capacity()
        return len(late)

    def kill(self, actor: Actor) -> None:
        self.actors.remove(actor)
        ray.kill(actor.handle)

    def _new(self) -> Actor:
        threads, type = self._cluster.threads, self._type
        needs = {} if type == "CPU" else {"num_gpus": 1} if type == "GPU" else {"resources": {type: 1}}
        handle = ray.remote(SegmentActor).options(num_cpus=threads, **needs).remote()
        return Actor(handle, [handle.version.remote(), handle.start.remote(threads, type)])

    def _ready(self, actor: Actor) -> bool:
        if not actor.starting:
            return True
        if ray.wait(actor.starting, num_returns=len(actor.starting), timeout=0.2)[1]:
            return False
        try:
            if (version := ray.get(actor.starting[0])) != __version__:
                raise _incompatible(f"It has pgfit {version}.")
            error = ray.get(actor.starting[1])
        except ray.exceptions.RayError as failure:
            self.kill(actor)
            if isinstance(failure, ray.exceptions.RayTaskError) or getattr(failure, "actor_init_failed", False):
                raise _incompatible(error_detail(failure)) from None
            raise
        if error:
            self.kill(actor)
            raise error
        actor.starting = []
        return True

    def _no_capacity(self) -> ClusterError:
        needs = f"{self._cluster.threads} CPU" + f" and 1 {self._type}" * (self._type != "CPU")
        return ClusterError(
            "the Ray cluster has no room for a worker",
            sqlstate=insufficient_resources,
            detail=f"No node started one with {needs} within {self._cluster.wait_seconds} seconds.",
            hint='Try again later, or add a node. Other connections keep their workers for "idle_seconds".',
        )


def error_detail(error: Exception) -> str:
    """Returns a sentence of what Ray says, which may be a whole traceback or the dump of a gRPC call."""
    lines = re.findall(r'details = "(.+)"', str(error)) or re.findall(r".*\w.*", str(error))
    line = lines[-1] if lines else type(error).__name__
    return f"Ray reports: {shorten(line, 300).rstrip('.')}."


def _incompatible(detail: str) -> ClusterError:
    return ClusterError(
        "a Ray node cannot run pgfit's workers",
        sqlstate=object_not_in_prerequisite_state,
        detail=detail,
        hint=f'Install "pgfit[ray]=={__version__}" on every node.',
    )
