"""Locks that all connections of a server see, and that the kernel frees however a process ends."""

import fcntl
import os
import struct
from pathlib import Path

_LOCK = struct.Struct("hhqqi4x")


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
