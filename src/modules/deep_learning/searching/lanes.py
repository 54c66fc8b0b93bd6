"""Runs trials side by side. Each has an engine to itself, and a thread that mostly waits for that engine's worker."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue

from ..engine import Engine, Result


@dataclass(frozen=True)
class Lane:
    """After `renew`, the engine starts new workers when it next needs them."""

    engine: Engine
    renew: Callable[[], None]


def in_order(lanes: Sequence[Lane], jobs: Iterable[Callable[[Lane], Result]], ahead: int) -> Iterator[Result]:
    """Takes a job only when fewer than `ahead` results are owed, so what a job knows never depends on the clock."""
    if len(lanes) == 1:
        # Greenplum's engine works through the database, which serves only one thread.
        yield from (job(lanes[0]) for job in jobs)
        return
    idle: SimpleQueue[Lane] = SimpleQueue()
    for lane in lanes:
        idle.put(lane)

    def run(job: Callable[[Lane], Result]) -> Result:
        lane = idle.get()
        try:
            return job(lane)
        finally:
            idle.put(lane)

    threads, owed = ThreadPoolExecutor(len(lanes)), deque[Future[Result]]()
    try:
        for job in jobs:
            owed.append(threads.submit(run, job))
            if len(owed) >= ahead:
                yield owed.popleft().result()
        while owed:
            yield owed.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
