"""The file in which every connection of a server, in whatever database, shows the others what it uses.

A connection holds a lock on its entry. The kernel frees it however the process ends, so no count is left too high.
"""

import contextlib
import fcntl
import itertools
import os
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_LOCK = struct.Struct("hhqqi4x")
_ENTRY = struct.Struct("qqdqq")
# Byte 0 is the lock of the whole ledger, and byte n that of the nth entry.
_WHOLE = 0


class ByteLocks:
    """Locks on single bytes of a file. They conflict with those of any other instance, also in this process."""

    def __init__(self, path: Path) -> None:
        self._file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb", buffering=0)  # noqa: SIM115

    def acquire(self, index: int, *, wait: bool = False) -> bool:
        try:
            self._command(fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, fcntl.F_WRLCK, index)
        except BlockingIOError:
            return False
        return True

    def release(self, index: int) -> None:
        self._command(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, index)

    def is_held(self, index: int) -> bool:
        """Tells whether another instance holds that byte."""
        return self._command(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, index)[0] != fcntl.F_UNLCK

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def _command(self, command: int, kind: int, index: int) -> tuple[int, ...]:
        return _LOCK.unpack(fcntl.fcntl(self._file, command, _LOCK.pack(kind, os.SEEK_SET, index, 1, 0)))


class Entry(NamedTuple):
    """What one connection uses. `role` is an oid, `waiting_since` a monotonic time or 0, and the last two are bytes."""

    role: int = 0
    workers: int = 0
    waiting_since: float = 0
    memory: int = 0
    spooled: int = 0


class Ledger:
    """One connection's view of the file: its `own` entry, which it writes, and the others."""

    def __init__(self, path: Path) -> None:
        self._locks, self._threads = ByteLocks(path), threading.RLock()
        self.own = Entry()
        with self.exclusive():
            self._index = next(index for index in itertools.count(1) if self._locks.acquire(index))
            self.update()

    def update(self, **changes: Any) -> None:
        with self._threads:
            self.own = self.own._replace(**changes)
            # Only a new entry takes space. A full disk must not keep a connection from scoring.
            with contextlib.suppress(OSError):
                os.pwrite(self._locks.fileno(), _ENTRY.pack(*self.own), (self._index - 1) * _ENTRY.size)

    def others(self) -> list[Entry]:
        size = os.fstat(self._locks.fileno()).st_size
        entries = _ENTRY.iter_unpack(os.pread(self._locks.fileno(), size - size % _ENTRY.size, 0))
        return [Entry(*fields) for index, fields in enumerate(entries, 1) if self._locks.is_held(index)]

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keeps two connections from taking the same last worker or megabyte."""
        with self._threads:
            self._locks.acquire(_WHOLE, wait=True)
            try:
                yield
            finally:
                self._locks.release(_WHOLE)

    def close(self) -> None:
        self._locks.close()
