"""Runs trials side by side. Each has an engine to itself, and a thread that mostly waits for that engine's worker."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from ...data.sources import Result
from ..training.engine import Engine

# TensorFlow never frees all of a graph that it has traced: megabytes stay behind each time. So a worker is replaced
# after so many networks, and is not left warm after more than a few.
_MAX_NETWORKS = 40
_FEW_NETWORKS = 10


class WorkerSlot:
    """An engine that runs one trial at a time. After `stop_workers`, it starts new ones when it next needs them."""

    def __init__(self, engine: Engine, stop_workers: Callable[[], None]) -> None:
        self.engine, self._stop_workers = engine, stop_workers
        self._networks: set[str] = set()

    def admit(self, network: str) -> None:
        """Takes a key that differs between any two trials that need graphs of their own."""
        if network not in self._networks and len(self._networks) >= _MAX_NETWORKS:
            self.renew()
        self._networks.add(network)

    def renew(self) -> None:
        self._networks.clear()
        self._stop_workers()

    def close(self) -> None:
        if len(self._networks) > _FEW_NETWORKS:
            self.renew()


def in_order(
    slots: Sequence[WorkerSlot], jobs: Iterable[Callable[[WorkerSlot], Result]], ahead: int
) -> Iterator[Result]:
    """Takes a job only when fewer than `ahead` results are pending, so what a job knows never depends on the clock.

    A slot that is listed several times runs its jobs in turn.
    """
    if len(slots) == 1:
        # Greenplum's engine works through the database, which serves only one thread.
        yield from (job(slots[0]) for job in jobs)
        return
    idle: SimpleQueue[WorkerSlot] = SimpleQueue()
    for slot in dict.fromkeys(slots):
        idle.put(slot)

    def run(job: Callable[[WorkerSlot], Result]) -> Result:
        slot = idle.get()
        try:
            return job(slot)
        finally:
            idle.put(slot)

    threads, pending = ThreadPoolExecutor(idle.qsize()), deque[Future[Result]]()
    try:
        for job in jobs:
            pending.append(threads.submit(run, job))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
