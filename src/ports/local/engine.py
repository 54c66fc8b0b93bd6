"""The engine of one machine: Keras in worker processes, which map the coordinator's spools."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...errors import UserError
from ...modules.deep_learning.training import devices
from .processes import Pool, WorkerConfig, WorkerProcess, wait_for_replies
from .quota import Limits
from .spool_engine import Requests, Say, SpoolEngine


@dataclass(frozen=True)
class _Accelerators:
    """The devices of one type on this host. `gpus` describes them if they are NVIDIA's."""

    type: str
    count: int
    gpus: list[devices.Gpu]

    def device(self, worker: int, workers: int) -> devices.Device:
        if self.gpus:
            return devices.on_gpu(worker, workers, self.gpus)
        return devices.pluggable(self.type, worker % self.count)


def tensorflow_gpus() -> list[str]:
    """Describes the GPUs that TensorFlow can use on this host."""
    worker = WorkerProcess(WorkerConfig(1, devices.pluggable("GPU")), Limits())
    try:
        return list(worker.ask_unconfigured("devices", ["GPU"]))
    finally:
        worker.stop()


class LocalEngine(SpoolEngine):
    def __init__(
        self,
        pool: Pool,
        threads: int,
        limits: Limits,
        segments: int | None = None,
        *,
        device: str = "cpu",
        max_segments: int = 1 << 16,
        say: Say = lambda message, level: None,
        slot: tuple[int, int] | None = None,
    ) -> None:
        """Of several engines that work side by side on this host, each has a `slot`: its rank, and their number."""
        super().__init__(limits, segments, max_segments, say)
        self._pool, self._threads, self._device, self._slot = pool, threads, device, slot
        self._workers: list[WorkerProcess] = []
        self._configs: list[WorkerConfig] = []
        self._warned = False
        self.used_workers = False

    def start_workers(self) -> None:
        count, found = min(self._segments, self._threads), self._accelerators
        if found and found.count < count < self._segments:
            # Segments take turns on the workers, and must still land on their number modulo the devices.
            count -= count % found.count
        peers = self._slot[1] if self._slot else self._segments
        if found and peers > found.count and not self._warned:
            self._warned = True
            kind = found.type + "s" * (found.count > 1)
            self._say(f"{peers} segments share {found.count} {kind}, which may be slow", "warning")
        self.used_workers = True
        slots = [self._slot or (i, count) for i in range(count)]
        self._configs = [
            WorkerConfig(self._threads // count, found.device(*slot) if found else devices.CPU) for slot in slots
        ]
        self._use(self._pool.quota.acquire(count, self.limits))

    def _use(self, count: int) -> None:
        """On a busy server there are fewer than were wanted. Each keeps its threads, so the result stays the same."""
        self._workers = self._pool.get(self._configs[:count], self.limits)

    def _capacity(self) -> int:
        return min(self._threads, self._accelerators.count) if self._accelerators else self._threads

    def _on_cpu(self) -> bool:
        return self._accelerators is None

    @cached_property
    def _accelerators(self) -> _Accelerators | None:
        """Is None for the CPU."""
        gpus = devices.host_gpus() if self._device in ("auto", "gpu") else []
        if self._device == "cpu" or (self._device == "auto" and not gpus):
            return None
        type = "GPU" if gpus else self._device.upper()
        self.used_workers = True
        if count := self._pool.count(devices.on_gpu(0, 1, gpus) if gpus else devices.pluggable(type), self.limits):
            return _Accelerators(type, len(gpus) or count, gpus)
        if self._device == "auto":
            self._say("using the CPU: this server has a GPU, but TensorFlow cannot use it", "notice")
            return None
        if gpus:
            raise devices.unavailable(type, f"The driver lists {len(gpus)}, but TensorFlow cannot use them.")
        raise devices.unavailable(type, "TensorFlow finds no device of that type on the database server.")

    def _round(self, method: str, requests: Requests) -> list[Any]:
        # An engine with a slot is one of several that work together, and would hold the others up.
        if self._workers and not self._slot:
            held = self._pool.quota.rebalance(len(self._configs))
            if min(held, len(self._configs)) != len(self._workers):
                self._use(held)
        # A call nested in this one may have replaced the workers, or a round that failed may have stopped them.
        # One that died by itself is reported instead.
        if not self._workers or any(worker.stopped or worker.reply_pending for worker in self._workers):
            self.start_workers()
        count = len(self._workers)
        try:
            waves = [self._call_workers(method, requests[at:][:count]) for at in range(0, len(requests), count)]
        except UserError:
            self._pool.stop_busy()
            raise
        return [reply for replies in waves for reply in replies]

    def _call_workers(self, method: str, requests: Requests) -> list[Any]:
        asked = self._workers[: len(requests)]
        before = sum(worker.bytes_moved for worker in asked)
        for worker, arguments in zip(asked, requests, strict=True):
            worker.send(method, *arguments)
        replies: dict[Any, Any] = {}
        while waiting := [worker for worker in asked if worker not in replies]:
            # Whichever fails first ends the round.
            replies |= {worker: worker.receive() for worker in wait_for_replies(waiting)}
        self._bytes += sum(worker.bytes_moved for worker in asked) - before
        return [replies[worker] for worker in asked]
