"""The keeper: the parent of coordinators, workers and fork servers. It runs by path, on the standard library alone.

It starts a process for each request of `children.py`, ends that when the request's control socket closes, and reports
how it ended. It sees no rows and no models.

Where the postmaster is process 1, as in a container, it adopts orphans, and restarts the cluster when one dies by a
signal. The keeper adopts them first, outlives them, and itself exits with 0.
"""

import contextlib
import ctypes
import fcntl
import os
import pickle
import resource
import select
import signal
import socket
import struct
import sys
import time
from collections import deque
from collections.abc import Callable

_PR_SET_CHILD_SUBREAPER = 36
_NUMBER = struct.Struct("i")
_POLL_SECONDS = 0.25
# Shared weights that no process has used for this long are deleted.
_UNUSED_SECONDS = 300


class _Child:
    """A request and, once it has a `pid`, its process. `status` is set when that has ended."""

    def __init__(self, message: bytes, descriptors: list[int]) -> None:
        self.message, self.request = message, pickle.loads(message)
        self.control, *self.streams = descriptors
        self.server: _ForkServer | None = None
        self.pid = 0
        self.status: int | None = None

    def started(self, pid: int) -> None:
        self.pid = pid
        # A copy here would hide the child's death from its client.
        while self.streams:
            os.close(self.streams.pop())
        self.tell(pid)

    def tell(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.write(self.control, _NUMBER.pack(number))


class _ForkServer:
    """A process of `fork_server.py`. It has been given the first of the `waiting` requests."""

    def __init__(self, first: _Child, keeper: socket.socket, *, forks: bool) -> None:
        self.kind = first.request["kind"]
        self.waiting: deque[_Child] = deque()
        self.forks, self.until = forks, 0.0
        self.link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.link.setblocking(False)
        with theirs:
            theirs.set_inheritable(True)
            command = [sys.executable, "-I", "-X", "utf8", "-m", "pgfit.ports.local.fork_server", self.kind["module"]]
            command += ["fork" if forks else "become", str(theirs.fileno()), str(keeper.fileno())]
            # A signal from pkill or a terminal should not reach the keeper along with its children.
            self.pid = os.posix_spawn(command[0], command, os.environ | self.kind["environment"], setsid=True)

    def hand_over(self) -> None:
        while self.waiting and self.waiting[0].status is not None:
            self.waiting.popleft()
        if self.waiting:
            with contextlib.suppress(OSError):
                socket.send_fds(self.link, [self.waiting[0].message], self.waiting[0].streams)


class Keeper:
    """Serves one client until its children have ended or, if it has an `address`, all the backends of a `server`."""

    def __init__(self, requests: socket.socket, folder: str, address: str, server: int) -> None:
        self._folder, self._address, self._server = folder, address, server
        self._inode = _inode(address)
        self._children: list[_Child] = []
        self._fork_servers: list[_ForkServer] = []
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._running = True
        nested, self._for_children = socket.socketpair(type=socket.SOCK_DGRAM)
        self._for_children.set_inheritable(True)
        requests.set_inheritable(False)
        self._watch(requests.fileno(), lambda: self._receive(requests))
        self._watch(nested.fileno(), lambda: self._receive(nested))
        signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._watch(signalled, lambda: self._on_signals(os.read(signalled, 4096)))
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for name in ("CHLD", "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM"):
            signal.signal(getattr(signal, f"SIG{name}"), lambda *_: None)

    def run(self) -> None:
        tidied = 0.0
        try:
            while self._running:
                # One at a time, since a handler may close the descriptor of another.
                for descriptor, _ in self._poll.poll(_POLL_SECONDS * 1000 if self._address else None)[:1]:
                    self._handlers[descriptor]()
                self._report()
                if self._address and time.monotonic() - tidied > _POLL_SECONDS / 2:
                    tidied = time.monotonic()
                    self._tidy()
                self._running &= bool(self._children or self._is_published() or self._poll.poll(0))
        finally:
            if self._is_published():
                with contextlib.suppress(OSError):
                    os.unlink(self._address)
            _end_descendants()
            delete_unused_weights(self._folder, 0)

    def _is_published(self) -> bool:
        """Is false once a keeper of another installation has taken this one's place."""
        return bool(self._inode) and _inode(self._address) == self._inode

    def _watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        self._poll.register(descriptor, select.POLLIN)
        self._handlers[descriptor] = handler

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def _receive(self, requests: socket.socket) -> None:
        message, descriptors, flags, _ = socket.recv_fds(requests, 1 << 16, 3)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            if flags & socket.MSG_CTRUNC:
                os.close(descriptor)
        if not flags & socket.MSG_CTRUNC:
            child = _Child(message, descriptors)
            self._children.append(child)
            self._watch(child.control, lambda: self._end(child))
            self._dispatch(child)

    def _dispatch(self, child: _Child) -> None:
        forks = bool(self._address and child.request["keep_seconds"])
        server = next(
            (own for own in self._fork_servers if forks and own.forks and own.kind == child.request["kind"]), None
        )
        if server is None:
            try:
                server = new = _ForkServer(child, self._for_children, forks=forks)
            except OSError:
                return self._ended(child, 1)
            self._fork_servers.append(new)
            self._watch(new.link.fileno(), lambda: self._hear(new))
        child.server = server
        server.waiting.append(child)
        if len(server.waiting) == 1:
            server.hand_over()

    def _hear(self, server: _ForkServer) -> None:
        """Takes the number of a new process, if the fork server has sent one."""
        try:
            (pid,) = _NUMBER.unpack(server.link.recv(_NUMBER.size))
        except BlockingIOError:
            return
        except (OSError, struct.error):
            return self._unwatch(server.link.fileno())
        child = server.waiting.popleft()
        if child.status is None:
            child.started(pid)
        else:
            _kill(pid)
        if server.forks:
            server.hand_over()
        else:
            self._forget(server)

    def _forget(self, server: _ForkServer) -> None:
        self._fork_servers.remove(server)
        self._unwatch(server.link.fileno())
        server.link.close()

    def _end(self, child: _Child) -> None:
        self._unwatch(child.control)
        if child.status is None:
            _kill(child.pid) if child.pid else self._ended(child, -signal.SIGKILL)

    def _ended(self, child: _Child, status: int) -> None:
        if not child.pid:
            child.started(0)
        child.status = status
        for own in self._children_of(child):
            self._end(own)

    def _children_of(self, child: _Child) -> list[_Child]:
        return [own for own in self._children if own.request["client"] == child.pid]

    def _report(self) -> None:
        """Tells of each process's end once the processes that it had asked for have gone too."""
        for child in self._children[::-1]:
            if child.status is not None and not self._children_of(child):
                self._children.remove(child)
                self._unwatch(child.control)
                child.tell(child.status)
                os.close(child.control)

    def _on_signals(self, numbers: bytes) -> None:
        self._running = set(numbers) == {signal.SIGCHLD}
        with contextlib.suppress(ChildProcessError):
            while found := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self._reap(found.si_pid)

    def _reap(self, pid: int) -> None:
        # A process's number is sent before it becomes the keeper's child.
        for server in self._fork_servers[:]:
            self._hear(server)
        _kill(pid)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        for child in self._children:
            if child.pid == pid and child.status is None:
                self._ended(child, status)
        for server in [own for own in self._fork_servers if own.pid == pid]:
            self._forget(server)
            # One that has found its packages changed leaves with 0. A crash costs only the request that it had.
            for place, child in enumerate(server.waiting):
                if child.status is None:
                    self._ended(child, status) if status and not place else self._dispatch(child)

    def _tidy(self) -> None:
        self._running &= _state(self._server)[:1] not in ([], [b"Z"])
        now = time.monotonic()
        for child in self._children:
            if child.server:
                child.server.until = now + child.request["keep_seconds"]
        for server in self._fork_servers[:]:
            if not server.waiting and now > server.until + _POLL_SECONDS:
                self._forget(server)
        delete_unused_weights(self._folder, _UNUSED_SECONDS)


def _kill(pid: int) -> None:
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0


def _state(pid: int | str) -> list[bytes]:
    """Returns a process's state and its parent's number, or nothing if it has gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return stat.read().rpartition(b")")[2].split()[:2]
    except OSError:
        return []


def _end_descendants() -> None:
    # A dead child's own children become ours, so this reaches every generation.
    own = [b"%d" % os.getpid()]
    while children := [int(pid) for pid in os.listdir("/proc") if pid.isdigit() and _state(pid)[1:] == own]:
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def delete_unused_weights(folder: str, seconds: float) -> None:
    """Deletes the folders of `shared_weights.py` that no process holds, and that none has held for so long."""
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            if entry.name.startswith("pgfit.") and entry.name.endswith(".weights"):
                descriptor = os.open(entry, os.O_RDONLY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if time.time() - entry.stat().st_mtime >= seconds:
                        for name in os.listdir(entry):
                            os.unlink(name, dir_fd=descriptor)
                        os.rmdir(entry)
                except BlockingIOError:
                    os.utime(entry)
                finally:
                    os.close(descriptor)


def main(descriptor: str, folder: str, address: str, server: str) -> None:
    # A shared keeper belongs to no backend.
    if address and os.fork():
        os._exit(0)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    Keeper(socket.socket(fileno=int(descriptor)), folder, address, int(server)).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
