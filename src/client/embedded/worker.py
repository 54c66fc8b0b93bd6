"""The embedded server's worker: a process that runs its superuser's jobs, and ends when the server does."""

import fcntl
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from ...errors import UserError
from ..common.connection import connect
from ..jobs.worker import work
from .cluster import Cluster

# The worker keeps this file locked, and it holds the worker's process id.
_PID_FILE = "worker.pid"
_WAIT_SECONDS = 20
_LISTENING = "SELECT 1 FROM madlib._worker_locks WHERE NOT on_job"


def start(cluster: Cluster) -> None:
    """Starts the worker unless it runs, and waits until it listens, so that a first `submit` does not miss it."""
    with (cluster.directory / _PID_FILE).open("a+") as file:
        if not _lock(file.fileno()):
            return
        outputs = [
            (os.POSIX_SPAWN_DUP2, file.fileno(), 0),
            (os.POSIX_SPAWN_OPEN, 1, cluster.directory / "worker.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        command = [sys.executable, "-I", "-m", __name__, str(cluster.bindir), str(cluster.directory)]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        pid = os.posix_spawn(command[0], command, environment, file_actions=outputs, setsid=True)
        file.truncate(0)
        file.write(str(pid))
    deadline = time.monotonic() + _WAIT_SECONDS
    with suppress(UserError), connect(cluster.dsn) as cursor:
        while not cursor.rowcount > 0 and time.monotonic() < deadline and not os.waitpid(pid, os.WNOHANG)[0]:
            time.sleep(0.05)
            cursor.execute(_LISTENING)


def stop(cluster: Cluster) -> None:
    """Has the worker hand its job back, which goes on after the next start."""
    with suppress(FileNotFoundError, ProcessLookupError), (cluster.directory / _PID_FILE).open() as file:
        if _lock(file.fileno()):
            return
        os.kill(pid := int(file.read()), signal.SIGTERM)
        deadline = time.monotonic() + _WAIT_SECONDS
        while not _lock(file.fileno()):
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


if __name__ == "__main__":
    os.chdir("/")
    own = Cluster(*map(Path, sys.argv[1:]))
    work(own.dsn, own.is_running)
