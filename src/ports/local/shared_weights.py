"""Large networks as files that all of a server's coordinators map, so that each is in memory once.

A network has a folder, on which its users hold a shared lock. The keeper deletes the folders that nobody holds.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import weakref
from pathlib import Path

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from ...modules.model.runtime import ORIGINAL, MappedOnnx, optimize
from .keeper import delete_unused_weights

_SMALLEST = 1 << 18
# The files take three times a network's size. This much of the disk stays free for the database.
_RESERVED = 1 << 30


class _Lease:
    """A lock on a folder, which lasts as long as this object."""

    def __init__(self, folder: Path, kind: int) -> None:
        self.descriptor = os.open(folder, os.O_RDONLY)
        self.close = weakref.finalize(self, os.close, self.descriptor)
        fcntl.flock(self.descriptor, kind)


class SharedWeights:
    """The networks in a server's `folder`, of which there may be `limit` bytes. The caller has checked its rights."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit

    def find(self, key: str) -> MappedOnnx | None:
        if self._limit:
            with contextlib.suppress(OSError):
                return MappedOnnx.of(self._place(key), _Lease(self._place(key), fcntl.LOCK_SH))
        return None

    def share(self, key: str, onnx: bytes) -> bytes:
        """Returns the network as it is if it is small, or if there is no room for it."""
        if len(onnx) < _SMALLEST:
            return onnx
        # One writer at a time, so that the limit holds and many new connections write a network once.
        with contextlib.suppress(OSError, Fail), contextlib.closing(_Lease(self._folder, fcntl.LOCK_EX)):
            if not self.find(key) and self._make_room(len(onnx)):
                self._place(key).mkdir(0o700, exist_ok=True)
                lease = _Lease(self._place(key), fcntl.LOCK_SH)
                optimize(onnx, self._place(key))
                return MappedOnnx.of(self._place(key), lease)
        return self.find(key) or onnx

    def _make_room(self, size: int) -> bool:
        if not self._has_room(size):
            delete_unused_weights(str(self._folder), 0)
        return self._has_room(size)

    def _has_room(self, size: int) -> bool:
        used = sum(path.stat().st_size for path in self._folder.glob(f"pgfit.*.weights/{ORIGINAL}"))
        return used + size <= self._limit and shutil.disk_usage(self._folder).free > 3 * size + _RESERVED

    def _place(self, key: str) -> Path:
        name = hashlib.sha256(f"{onnxruntime.__version__} {key}".encode()).hexdigest()
        return self._folder / f"pgfit.{name}.weights"
