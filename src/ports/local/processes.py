"""Starts worker processes and talks to them."""

import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import Any, Protocol, cast

from ...errors import UserError, configuration_limit_exceeded, external_routine_exception, shorten
from ...modules.deep_learning.training.devices import CPU, Device
from .children import Child
from .memory import private_bytes
from .quota import Limits, WorkerQuota

_NICENESS = 10
_MEMORY_POLL_SECONDS = 0.05


class ProcessConfig(Protocol):
    """How to start a child process: a worker, or Ray's driver."""

    @property
    def module(self) -> str: ...

    @property
    def is_forked(self) -> bool:
        """Whether it may be a copy of a process that has imported the module."""

    def environment(self) -> dict[str, str]: ...

    def setup(self) -> tuple[str, tuple[object, ...]]:
        """Returns the request that must precede any work."""

    def ended(self, detail: str, hint: str) -> UserError:
        """Returns the error for the child's death."""


@dataclass(frozen=True)
class WorkerConfig:
    """A worker's threads and device. Its environment is fixed at its start, and the rest at its first request."""

    threads: int
    device: Device = CPU
    module = f"{__package__}.worker"

    @property
    def is_forked(self) -> bool:
        """A device's driver may not survive a fork, and reads its mask only once."""
        return self.device == CPU

    def environment(self) -> dict[str, str]:
        return self.device.environment() | {
            "KERAS_BACKEND": "tensorflow",
            # Keras would read its defaults from a file in the server user's home, and write one there.
            "KERAS_HOME": os.devnull,
            "OPENBLAS_NUM_THREADS": "1",
            "TF_CPP_MIN_LOG_LEVEL": "3",
        }

    def setup(self) -> tuple[str, tuple[object, ...]]:
        return "use", (self.threads, self.device)

    def ended(self, detail: str, hint: str) -> UserError:
        return external_routine_exception("a pgfit worker ended unexpectedly", detail=detail, hint=hint)


class WorkerProcess:
    """A child process that answers requests. It starts at once, so that TensorFlow loads while the table is read."""

    def __init__(self, config: ProcessConfig, limits: Limits) -> None:
        self.config, self.limits = config, limits
        self.bytes_moved = 0
        self._link, theirs = Pipe()
        # TensorFlow's output does not belong in the server's log, but its last line explains a crash.
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.reply_pending = self._configured = False
        self._counted = 0
        with theirs:
            self._process = Child(
                sys.executable,
                config.module,
                theirs.fileno(),
                errors=self._stderr.fileno(),
                environment=config.environment(),
                niceness=_NICENESS,
                cores=limits.cores,
                keep_seconds=limits.fork_server_seconds if config.is_forked else 0,
            )

    @property
    def usable(self) -> bool:
        """False once it has died, or if a reply was never collected and so would answer the next request."""
        return not self.reply_pending and self._process.poll() is None

    @property
    def stopped(self) -> bool:
        return self._link.closed

    def reassign(self, config: ProcessConfig, limits: Limits) -> bool:
        """Tells whether this worker can serve with that configuration, and if so gives it that."""
        fits = limits.cores == self.limits.cores and (
            config == self.config if self._configured else config.environment() == self.config.environment()
        )
        if fits:
            self.config, self.limits = config, limits
        return fits

    def send(self, method: str, *arguments: object) -> None:
        if not self._configured:
            self.ask_unconfigured(*self.config.setup())
            self._configured = True
        self._send(method, arguments)

    def ask_unconfigured(self, method: str, arguments: Sequence[object]) -> Any:
        """Makes a request that does not need the configuration to be settled."""
        self._send(method, arguments)
        return self.receive()

    def receive(self) -> Any:
        wait_for_replies([self])
        try:
            reply = self._link.recv_bytes()
        except (EOFError, OSError):
            raise self._died() from None
        self.reply_pending = False
        self.bytes_moved += len(reply)
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def fileno(self) -> int:
        return self._link.fileno()

    def check_memory(self) -> None:
        """Ends a worker that has outgrown a limit. Under a limit of the kernel's, TensorFlow would just abort."""
        limit, account, pid = self.limits.worker_memory_mb, self.limits.account, self._process.pid
        try:
            if account:
                if pid and not self._counted:
                    self._counted = pid
                    account.add_child(pid)
                account.check()
            if limit and private_bytes(pid) > limit << 20:
                raise configuration_limit_exceeded(
                    f'a pgfit worker has outgrown the limit "worker_memory_mb" of {limit} MB',
                    hint="Use a smaller batch size or network, or ask a superuser to raise that setting.",
                )
        except UserError:
            self.stop()
            raise

    def stop(self) -> None:
        self._process.stop()
        self._link.close()
        self._stderr.close()
        if self.limits.account:
            self.limits.account.remove_child(self._counted)

    def _send(self, method: str, arguments: Sequence[object]) -> None:
        request = pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL)
        self.reply_pending = True
        self.bytes_moved += len(request)
        try:
            self._link.send_bytes(request)
        except OSError:
            raise self._died() from None

    def _died(self) -> UserError:
        status = self._process.wait()
        if status < 0:
            detail = f"It was ended by signal {-status}: {signal.strsignal(-status)}."
            hint = "It may have run out of memory. Try again, perhaps with a smaller batch size or network."
        else:
            self._stderr.seek(max(self._stderr.seek(0, os.SEEK_END) - 2000, 0))
            last_line = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            detail, hint = f"It exited with status {status}: {shorten(last_line, 300)}", 'Run "pgfit doctor".'
        return self.config.ended(detail, hint)


def wait_for_replies(workers: Sequence[WorkerProcess]) -> list[WorkerProcess]:
    """Waits until some of the workers have a reply or have died, and returns those."""
    ready: list[Any] = []
    while not ready:
        ready = wait(cast(list[Any], workers), _MEMORY_POLL_SECONDS)
        for worker in workers:
            worker.check_memory()
    return ready


class Pool:
    """The workers of one connection. They stay warm between calls. Several pools may share the connection's quota."""

    def __init__(self, quota: WorkerQuota | None = None) -> None:
        self.quota = WorkerQuota() if quota is None else quota
        self._workers: list[WorkerProcess] = []
        self._counts: dict[Device, int] = {}

    def __len__(self) -> int:
        return len(self._workers)

    def get(self, configs: Sequence[ProcessConfig], limits: Limits) -> list[WorkerProcess]:
        """Returns a worker for each configuration, keeping those that already fit and stopping the others."""
        spare, workers = [worker for worker in self._workers if worker.usable], []
        for config in configs:
            if reused := next((worker for worker in spare if worker.reassign(config, limits)), None):
                spare.remove(reused)
            workers.append(reused)
        for worker in self._workers:
            if worker not in workers:
                worker.stop()
        self._workers = [
            reused or WorkerProcess(config, limits) for reused, config in zip(workers, configs, strict=True)
        ]
        return self._workers

    def count(self, device: Device, limits: Limits) -> int:
        """Returns how many devices of that type TensorFlow can use under that mask. The worker asked can serve on."""
        if device not in self._counts:
            self.quota.acquire(1, limits)
            (worker,) = self.get([WorkerConfig(1, device)], limits)
            self._counts[device] = len(worker.ask_unconfigured("devices", [device.type]))
        return self._counts[device]

    def stop(self) -> None:
        self.get([], Limits())

    def stop_busy(self) -> None:
        """Stops the workers that a failed round has left at work, where nobody would watch their memory."""
        for worker in self._workers:
            if not worker.usable:
                worker.stop()
        self._workers = [worker for worker in self._workers if not worker.stopped]
