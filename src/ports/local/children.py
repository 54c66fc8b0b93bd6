"""Asks a keeper for a process, and first starts a keeper if there is none.

The relay loads this file by path into the server's Python, so it imports the standard library only, and little of that.
"""

from __future__ import annotations

import _pickle
import _socket
import os
import select
import struct
import zlib
from contextlib import ExitStack, closing, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from subprocess import Popen

_KEEPER = os.path.join(os.path.dirname(__file__), "keeper.py")
_NUMBER = struct.Struct("i")
_DATAGRAMS = _socket.AF_UNIX, _socket.SOCK_DGRAM
# Prints the number of the process that adopts orphans.
_ADOPTER = (
    "import os\np = os.getpid()\nif not os.fork():\n while os.getppid() == p: os.sched_yield()\n print(os.getppid())"
)

# In a process that a keeper has started: the way to that keeper, and the backend that the process works for.
keeper: _socket.socket | None = None
backend = 0


class Child:
    """A process that runs a module's `main`, given its end of `link` and the `arguments`. It ends with this process.

    With `keep_seconds`, a shared keeper forks it from a process that has imported the module, and keeps that one for
    so long after the last of its forks. A backend gives the `folder` in which its server's keeper is found.
    """

    def __init__(
        self,
        python: str,
        module: str,
        link: int,
        arguments: Sequence[object] = (),
        *,
        errors: int = 2,
        environment: Mapping[str, str] | None = None,
        niceness: int = 0,
        cores: int | None = None,
        keep_seconds: float = 0,
        folder: str = "",
        on_wait: Callable[[], object] = lambda: None,
    ) -> None:
        kind = {"module": module, "environment": dict(environment or {}), "niceness": niceness, "cores": cores}
        ids = {"client": os.getpid(), "backend": backend or os.getpid()}
        request = _pickle.dumps({"kind": kind, "arguments": arguments, "keep_seconds": keep_seconds, **ids}, 4)
        self._told: list[int] = []
        self.own_keeper: Popen[bytes] | None = None
        self._control, theirs = _socket.socketpair()
        with closing(theirs), ExitStack() as opened:
            descriptors = [theirs.fileno(), link, errors]
            if keeper:
                _send(keeper, request, descriptors, on_wait)
            elif shared := _shared_keeper(python, folder):
                _send(opened.enter_context(closing(shared)), request, descriptors, on_wait)
            else:
                way, requests = map(opened.enter_context, map(closing, _socket.socketpair(*_DATAGRAMS)))
                _send(way, request, descriptors, on_wait)
                self.own_keeper = _start_keeper(python, requests, folder, "")

    @property
    def pid(self) -> int:
        """Is 0 until the process has started, and once it has ended."""
        return self._told[0] if self.poll() is None and self._told else 0

    def poll(self) -> int | None:
        """Returns the exit status, as `Popen` does, or None while the process runs."""
        if len(self._told) < 2:
            ready = select.poll()
            ready.register(self._control, select.POLLIN)
            while len(self._told) < 2 and ready.poll(0):
                self._listen()
        return self._told[1] if len(self._told) > 1 else None

    def wait(self) -> int:
        while len(self._told) < 2:
            self._listen()
        return self._told[1]

    def stop(self) -> None:
        """Returns when the process has ended, and all that it had asked for."""
        if self._control.fileno() >= 0:
            self._control.shutdown(_socket.SHUT_WR)
            self.wait()
            self._control.close()
        if self.own_keeper:
            self.own_keeper.wait()

    def _listen(self) -> None:
        """The keeper tells the process's number, and then its status. One that has gone counts as a kill."""
        told = self._control.recv(_NUMBER.size, _socket.MSG_WAITALL)
        self._told += _NUMBER.unpack(told) if told else [0, -9][len(self._told) :]


def _send(way: _socket.socket, request: bytes, descriptors: list[int], on_wait: Callable[[], object]) -> None:
    """Raises EOFError if the keeper has gone."""
    way.settimeout(0.1)
    while True:
        try:
            way.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, b"".join(map(_NUMBER.pack, descriptors)))])
            return
        except _socket.timeout:
            on_wait()
        except OSError as error:
            raise EOFError from error


def _shared_keeper(python: str, folder: str) -> _socket.socket | None:
    """Connects to the keeper of this backend's server, unless there can be none.

    It outlives the backend that starts it. So there is none where the postmaster would adopt it, and would restart the
    cluster if it were killed; nor where the folder can hold no socket.
    """
    server = os.getppid()
    if not folder or server == 1:
        return None
    # An upgrade makes another generation. Greenplum's resource groups put backends into different cgroups.
    generation = f"pgfit.{_hash(python, _KEEPER, os.stat(_KEEPER).st_mtime_ns, server)}."
    way = _socket.socket(*_DATAGRAMS)
    with suppress(OSError):
        with open("/proc/self/cgroup") as cgroups:
            address = f"{folder}/{generation}{_hash(cgroups.read())}.socket"
        if not way.connect_ex(address):
            return way
        import subprocess

        adopter = subprocess.run([python, "-I", "-S", "-c", _ADOPTER], capture_output=True, start_new_session=True)
        if adopter.stdout.split() not in ([], [b"%d" % server]):
            # Another backend may have been quicker.
            if way.connect_ex(address):
                _publish(python, way, address, generation)
            return way
    way.close()
    return None


def _publish(python: str, way: _socket.socket, address: str, generation: str) -> None:
    """Starts a shared keeper. Others can send it their requests while it starts."""
    folder, draft = os.path.dirname(address), f"{address}{os.getpid()}"
    with closing(_socket.socket(*_DATAGRAMS)) as requests:
        requests.bind(draft)
        os.chmod(draft, 0o600)
        way.connect(draft)
        os.rename(draft, address)
        _start_keeper(python, requests, folder, os.path.abspath(address)).wait()
    for name in os.listdir(folder):
        if name.startswith("pgfit.") and ".socket" in name and not name.startswith(generation):
            with suppress(OSError):
                os.unlink(f"{folder}/{name}")


def _start_keeper(python: str, requests: _socket.socket, folder: str, address: str) -> Popen[bytes]:
    import subprocess

    arguments = [str(requests.fileno()), folder and os.path.abspath(folder), address, str(os.getppid())]
    # A cancel signals the backend's whole process group, so the keeper has a session of its own.
    return subprocess.Popen(
        [python, "-I", "-S", _KEEPER, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        pass_fds=[requests.fileno()],
        cwd="/",
        start_new_session=True,
    )


def _hash(*values: object) -> str:
    return f"{zlib.crc32(ascii(values).encode()):08x}"
