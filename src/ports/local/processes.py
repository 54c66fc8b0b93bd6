"""Starts worker processes and talks to them."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any, Protocol

from ...errors import EXTERNAL_ROUTINE_EXCEPTION, UserError, shorten
from ...modules.deep_learning.devices import CPU, Device

_NICENESS = 10


class Role(Protocol):
    """What a child process is for."""

    @property
    def module(self) -> str: ...

    def environment(self) -> dict[str, str]: ...

    def setup(self) -> tuple[str, tuple[object, ...]]:
        """Returns the request that must precede any work."""

    def ended(self, detail: str, hint: str) -> UserError:
        """Returns the error for the child's death."""


@dataclass(frozen=True)
class Placement:
    """What a worker cannot change once it has it. All but the environment stays open until its first request."""

    threads: int
    device: Device = CPU
    module = f"{__package__}.worker"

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
        return UserError(
            "a pgfit worker ended unexpectedly", sqlstate=EXTERNAL_ROUTINE_EXCEPTION, detail=detail, hint=hint
        )


class WorkerProcess:
    """Starts at once, so that TensorFlow loads while the table is being read."""

    def __init__(self, placement: Role) -> None:
        self.placement = placement
        self.moved = 0
        self._link, theirs = Pipe()
        # TensorFlow's chatter does not belong in the server's log, but its last words explain a crash.
        self._chatter = tempfile.TemporaryFile()  # noqa: SIM115
        self._awaited = self._configured = False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-m", placement.module, str(theirs.fileno())],
                env=os.environ | placement.environment(),
                pass_fds=[theirs.fileno()],
                stderr=self._chatter,
            )
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._process.pid, _NICENESS)

    @property
    def usable(self) -> bool:
        """False once it has died, or if a reply was never collected and so would answer the next request."""
        return not self._awaited and self._process.poll() is None

    @property
    def owes_reply(self) -> bool:
        return self._awaited

    @property
    def stopped(self) -> bool:
        return self._link.closed

    def take(self, placement: Role) -> bool:
        """Tells whether this worker can serve in that placement, and if so moves it there."""
        fits = (
            placement == self.placement if self._configured else placement.environment() == self.placement.environment()
        )
        if fits:
            self.placement = placement
        return fits

    def send(self, method: str, *arguments: object) -> None:
        if not self._configured:
            self.ask_unconfigured(*self.placement.setup())
            self._configured = True
        self._send(method, arguments)

    def ask_unconfigured(self, method: str, arguments: Sequence[object]) -> Any:
        """Makes a request that does not need the placement to be settled."""
        self._send(method, arguments)
        return self.receive()

    def receive(self) -> Any:
        try:
            reply = self._link.recv_bytes()
        except (EOFError, OSError):
            raise self._died() from None
        self._awaited = False
        self.moved += len(reply)
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def fileno(self) -> int:
        return self._link.fileno()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._link.close()
        self._chatter.close()

    def _send(self, method: str, arguments: Sequence[object]) -> None:
        request = pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL)
        self._awaited = True
        self.moved += len(request)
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
            self._chatter.seek(max(self._chatter.seek(0, os.SEEK_END) - 2000, 0))
            last_line = self._chatter.read().decode(errors="replace").strip().rpartition("\n")[2]
            detail, hint = f"It exited with status {status}: {shorten(last_line, 300)}", 'Run "pgfit doctor".'
        return self.placement.ended(detail, hint)


class Pool:
    """The workers of one connection. They stay warm between calls."""

    def __init__(self) -> None:
        self._workers: list[WorkerProcess] = []
        self._counts: dict[Device, int] = {}

    def __bool__(self) -> bool:
        return bool(self._workers)

    def get(self, placements: Sequence[Role]) -> list[WorkerProcess]:
        """Returns a worker for each placement, keeping those that already fit and stopping the others."""
        spare, workers = [worker for worker in self._workers if worker.usable], []
        for placement in placements:
            if kept := next((worker for worker in spare if worker.take(placement)), None):
                spare.remove(kept)
            workers.append(kept)
        for worker in self._workers:
            if worker not in workers:
                worker.stop()
        self._workers = [kept or WorkerProcess(placement) for kept, placement in zip(workers, placements, strict=True)]
        return self._workers

    def count(self, like: Device) -> int:
        """Returns how many devices of that type TensorFlow can use under that mask. The worker asked can serve on."""
        if like not in self._counts:
            (worker,) = self.get([Placement(1, like)])
            self._counts[like] = len(worker.ask_unconfigured("devices", [like.type]))
        return self._counts[like]

    def stop(self) -> None:
        self.get([])
