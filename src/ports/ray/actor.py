"""A segment worker on a Ray node: the local worker's service, and copies of the spools that it reads.

A request travels as a pickle that leaves out the spools that it mentions, because a node has its own copies.
"""

import io
import os
import pickle
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from ... import __version__
from ...errors import UserError
from ...modules.data.spool import ScratchFile, Spool
from ...modules.deep_learning.training import devices
from ..local.processes import WorkerConfig
from ..local.rpc import answer


class SegmentActor:
    """The Ray actor. A method that can fail returns its UserError, which Ray would wrap in a traceback if raised."""

    def __init__(self) -> None:
        self._copies: dict[Spool, ScratchFile] = {}

    def version(self) -> str:
        return __version__

    def start(self, threads: int, type: str) -> UserError | None:
        config = WorkerConfig(threads, _device(type))
        os.environ.update(config.environment())
        # TensorFlow reads its environment as it loads.
        from ...modules.deep_learning.backend.runtime.failures import explain
        from ...modules.deep_learning.backend.service import KerasService

        self._service, self._explain = KerasService(), explain
        return answer(self._service, explain, *config.setup())[1]

    def store(self, spool: Spool, data: bytes) -> UserError | None:
        """Takes the next piece of a spool."""
        try:
            if spool not in self._copies:
                self._copies[spool] = ScratchFile(None)
            self._copies[spool].append(data)
        except UserError as error:
            error.hint = "Make room in the temporary directory of the Ray nodes, or add nodes."
            return error
        return None

    def forget(self, spools: Collection[Spool]) -> None:
        for spool in self._copies.keys() & spools:
            self._copies.pop(spool).close()

    def run(self, payload: bytes) -> bytes:
        request = _SpoolUnpickler(payload, lambda spool: self._copies[spool].path if spool.rows else os.devnull).load()
        return pickle.dumps(answer(self._service, self._explain, *request), pickle.HIGHEST_PROTOCOL)


def _device(type: str) -> devices.Device:
    if type == "CPU":
        return devices.CPU
    # Ray has narrowed the mask to the one GPU that it gave to this actor.
    gpus = devices.host_gpus() if type == "GPU" else []
    return devices.on_gpu(0, 1, gpus) if gpus else devices.pluggable(type)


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
        """`path` says where this process has a spool."""
        super().__init__(io.BytesIO(payload))
        self._path = path

    def persistent_load(self, pickled: bytes) -> Spool:
        spool: Spool = pickle.loads(pickled)
        return replace(spool, path=self._path(spool))


def pickle_request(request: object) -> tuple[bytes, set[Spool]]:
    """Returns the pickle, and the spools that its receiver must have."""
    file = io.BytesIO()
    pickler = _SpoolPickler(file)
    pickler.dump(request)
    return file.getvalue(), pickler.spools
