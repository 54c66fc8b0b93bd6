"""Rows on disk, in files that have no name and so vanish with their process."""

import errno
import math
import os
import pickle
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...errors import UserError, disk_full, io_error
from .rows import Array, Rows

Shapes = tuple[tuple[int, ...], ...]

# A file up to this size may be written however little space is left.
SMALL_FILE = 1 << 20
_MOST_KEPT_FREE = 1 << 30
_HINT = 'Use fewer rows or columns, or ask a superuser to change the setting "spool_directory".'


class ScratchFile:
    """A nameless file that leaves a tenth of its disk free, or a gigabyte if that is less."""

    def __init__(self, directory: str | None) -> None:
        self.directory = directory or tempfile.gettempdir()
        self.size = 0
        try:
            self._file = tempfile.TemporaryFile(buffering=0, dir=self.directory)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from None

    @property
    def path(self) -> str:
        """A path at which other processes of this user can open the file."""
        return f"/proc/{os.getpid()}/fd/{self._file.fileno()}"

    def append(self, data: bytes | Array) -> None:
        # A full disk is an error from write(), but would be a fatal signal through a memory map.
        rest = memoryview(data if isinstance(data, bytes) else np.ravel(data).view(np.uint8).data)
        self.reserve(self.size + len(rest))
        try:
            while rest:
                written = self._file.write(rest)
                self.size, rest = self.size + written, rest[written:]
        except OSError as error:
            raise self._failure(error) from None

    def reserve(self, size: int) -> None:
        """Is told the size that the file is about to have, and may refuse it."""
        if size <= SMALL_FILE:
            return
        free, capacity = self.disk_space()
        if free - (size - self.size) < min(capacity // 10, _MOST_KEPT_FREE):
            raise disk_full(
                "could not write pgfit's spool: its disk is nearly full",
                detail=f"The {free >> 20} MB that are free are left to others.",
                hint=_HINT,
            )

    def disk_space(self) -> tuple[int, int]:
        """Returns the free bytes and the capacity, which are boundless where the file system states none."""
        disk = os.fstatvfs(self._file.fileno())
        return (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize) if disk.f_blocks else (2**62, 2**62)

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, start)

    def close(self) -> None:
        self._file.close()

    def _failure(self, error: OSError) -> UserError:
        condition = disk_full if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else io_error
        return condition(f"could not write pgfit's spool: {os.strerror(error.errno or errno.EIO).lower()}", hint=_HINT)


class RawSpool:
    """A source's chunks as they were read, so that it is read only once."""

    def __init__(self, file: ScratchFile) -> None:
        self._file = file
        self._extents: list[tuple[int, int]] = []

    def append(self, rows: Rows) -> None:
        data = pickle.dumps(rows, pickle.HIGHEST_PROTOCOL)
        self._extents.append((self._file.size, len(data)))
        self._file.append(data)

    def __iter__(self) -> Iterator[Rows]:
        return (pickle.loads(self._file.read(*extent)) for extent in self._extents)


@dataclass(frozen=True)
class Chunk:
    """Encoded rows: float32 arrays with the rows on their first axis. A target with no other axis holds classes."""

    inputs: tuple[Array, ...]
    targets: tuple[Array, ...]
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: slice | Array) -> "Chunk":
        inputs, targets = tuple(x[chosen] for x in self.inputs), tuple(y[chosen] for y in self.targets)
        return Chunk(inputs, targets, self.weights[chosen])


@dataclass(frozen=True, kw_only=True)
class Spool:
    """Says where one segment's encoded rows are: a matrix of float32 in which a row is inputs, targets and weight."""

    key: str
    path: str
    rows: int = 0
    inputs: Shapes = ()
    targets: Shapes = ()

    @property
    def width(self) -> int:
        return sum(map(math.prod, self.inputs + self.targets)) + 1

    def map(self) -> Array:
        return np.asarray(np.memmap(self.path, np.float32, "r", shape=(self.rows, self.width)))

    def split(self, matrix: Array) -> Chunk:
        shapes = self.inputs + self.targets
        *parts, weights = np.split(matrix, np.cumsum([math.prod(shape) for shape in shapes]), axis=1)
        arrays = [part.reshape(len(matrix), *shape) for part, shape in zip(parts, shapes, strict=True)]
        return Chunk(tuple(arrays[: len(self.inputs)]), tuple(arrays[len(self.inputs) :]), weights[:, 0])


class SpoolWriter:
    """Appends encoded chunks to a spool."""

    def __init__(self, file: ScratchFile) -> None:
        self._file = file
        self.spool = Spool(key=uuid.uuid4().hex, path=file.path)

    def append(self, chunk: Chunk) -> None:
        if not len(chunk):
            return
        arrays = (*chunk.inputs, *chunk.targets, chunk.weights)
        self._file.append(np.concatenate([array.reshape(len(chunk), -1) for array in arrays], axis=1, dtype=np.float32))
        inputs, targets = tuple(x.shape[1:] for x in chunk.inputs), tuple(y.shape[1:] for y in chunk.targets)
        self.spool = replace(self.spool, rows=self.spool.rows + len(chunk), inputs=inputs, targets=targets)
