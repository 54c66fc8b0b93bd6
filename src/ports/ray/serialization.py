"""Requests as bytes. The spools that they mention are left out, because a node has its own copies."""

import io
import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...modules.data.spool import Spool


class _SpoolPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.spools: set[Spool] = set()

    def persistent_id(self, value: Any) -> bytes | None:
        if not isinstance(value, Spool):
            return None
        self.spools.add(value)
        return pickle.dumps(value)


class _SpoolUnpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, path: Callable[[Spool], str]) -> None:
        super().__init__(io.BytesIO(payload))
        self._path = path

    def persistent_load(self, pickled: bytes) -> Spool:
        spool: Spool = pickle.loads(pickled)
        return replace(spool, path=self._path(spool))


def dumps(request: object) -> tuple[bytes, set[Spool]]:
    """Returns the pickle, and the spools that its receiver must have."""
    file = io.BytesIO()
    pickler = _SpoolPickler(file)
    pickler.dump(request)
    return file.getvalue(), pickler.spools


def loads(payload: bytes, path: Callable[[Spool], str]) -> Any:
    """`path` says where this process has a spool."""
    return _SpoolUnpickler(payload, path).load()
