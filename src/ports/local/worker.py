"""A segment worker's process."""

from importlib import import_module

from ...modules.deep_learning.backend.runtime.failures import explain
from ...modules.deep_learning.backend.service import KerasService
from .rpc import serve


def preload() -> None:
    """Loads more of what every fit needs. It may run no operation of TensorFlow, whose threads a fork would lose."""
    import_module("tf2onnx")


def main(descriptor: int) -> None:
    serve(descriptor, KerasService(), explain)
