"""Large networks as files that all of a server's coordinators map, so that each is in memory once.

A network has a folder, on which its users hold a shared lock. The keeper deletes the folders that nobody holds.
"""

import contextlib
import fcntl
import hashlib
import mmap
import os
import shutil
import weakref
from pathlib import Path
from typing import Any, cast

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


class _MappedFile(mmap.mmap):
    """A file that stands in for its bytes, and pickles as them."""

    lease: _Lease

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self[:],)


def _write_file(data: bytes, folder: Path) -> None:
    (folder / "draft").write_bytes(data)
    (folder / "draft").rename(folder / ORIGINAL)


def _map_file(folder: Path, lease: _Lease) -> bytes:
    with open(folder / ORIGINAL, "rb") as file:
        mapped = _MappedFile(file.fileno(), 0, prot=mmap.PROT_READ)
    mapped.lease = lease
    return cast(bytes, mapped)


class SharedWeights:
    """The networks in a server's `folder`, of which there may be `limit` bytes. The caller has checked its rights.

    A network is ONNX, which is kept in the form that it runs in, or `raw` bytes, which are kept as they are.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit

    def find(self, key: str, *, raw: bool = False) -> bytes | None:
        if self._limit:
            with contextlib.suppress(OSError):
                place = self._place(key)
                return (_map_file if raw else MappedOnnx.of)(place, _Lease(place, fcntl.LOCK_SH))
        return None

    def share(self, key: str, data: bytes, *, raw: bool = False) -> bytes:
        """Returns the network as it is if it is small, or if there is no room for it."""
        if len(data) < _SMALLEST:
            return data
        # One writer at a time, so that the limit holds and many new connections write a network once.
        with contextlib.suppress(OSError, Fail), contextlib.closing(_Lease(self._folder, fcntl.LOCK_EX)):
            if not self.find(key, raw=raw) and self._make_room(len(data)):
                (place := self._place(key)).mkdir(0o700, exist_ok=True)
                with contextlib.closing(_Lease(place, fcntl.LOCK_SH)):
                    (_write_file if raw else optimize)(data, place)
            return self.find(key, raw=raw) or data
        return data

    def _make_room(self, size: int) -> bool:
        if self._has_room(size):
            return True
        delete_unused_weights(str(self._folder), 0)
        return self._has_room(size)

    def _has_room(self, size: int) -> bool:
        used = sum(path.stat().st_size for path in self._folder.glob(f"pgfit.*.weights/{ORIGINAL}"))
        return used + size <= self._limit and shutil.disk_usage(self._folder).free > 3 * size + _RESERVED

    def _place(self, key: str) -> Path:
        name = hashlib.sha256(f"{onnxruntime.__version__} {key}".encode()).hexdigest()
        return self._folder / f"pgfit.{name}.weights"
