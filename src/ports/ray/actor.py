"""A segment worker on a Ray node: the local worker's service, and copies of the spools that it reads."""

import os
import pickle
from collections.abc import Collection

from ... import __version__
from ...errors import UserError
from ...modules.data.spool import ScratchFile, Spool
from ...modules.deep_learning.training import devices
from ...modules.deep_learning.training.devices import Device
from ..local.processes import WorkerConfig
from ..local.rpc import answer
from . import serialization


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
        request = serialization.loads(payload, lambda spool: self._copies[spool].path if spool.rows else os.devnull)
        return pickle.dumps(answer(self._service, self._explain, *request), pickle.HIGHEST_PROTOCOL)


def _device(type: str) -> Device:
    if type == "CPU":
        return devices.CPU
    # Ray has narrowed the mask to the one GPU that it gave to this actor.
    gpus = devices.host_gpus() if type == "GPU" else []
    return devices.on_gpu(0, 1, gpus) if gpus else devices.pluggable(type)
