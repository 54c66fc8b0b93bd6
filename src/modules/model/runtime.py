"""Sessions of ONNX Runtime, with their weights in private memory or in a file that many processes map."""

import ctypes
from pathlib import Path
from typing import Any

import onnxruntime

ORIGINAL, _GRAPH = "original", "graph"


class MappedOnnx(bytes):
    """An ONNX network that `optimize` has written to a folder. It stands in for the network's bytes.

    It pickles as those bytes. The folder must stay for as long as `lease` is alive.
    """

    folder: Path
    lease: object

    @classmethod
    def of(cls, folder: Path, lease: object) -> "MappedOnnx":
        mapped = cls((folder / _GRAPH).read_bytes())
        mapped.folder, mapped.lease = folder, lease
        return mapped

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, ((self.folder / ORIGINAL).read_bytes(),)


def session(onnx: bytes) -> onnxruntime.InferenceSession:
    options = _options()
    if not isinstance(onnx, MappedOnnx):
        return onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    loaded = onnxruntime.InferenceSession(onnx.folder / _GRAPH, options, ["CPUExecutionProvider"])
    loaded.lease = onnx.lease
    # Loading packs each matrix once more, only to find it in the file.
    ctypes.CDLL(None).malloc_trim(0)
    return loaded


def optimize(onnx: bytes, folder: Path) -> None:
    """Writes a network as this machine runs it, with its matrices packed. The graph's file appears last."""
    options = _options()
    options.optimized_model_filepath = str(folder / "draft")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
    options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
    (folder / ORIGINAL).write_bytes(onnx)
    onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    (folder / "draft").rename(folder / _GRAPH)


def warm_up() -> None:
    """Has ONNX Runtime register its operators, which it does for the first session of a process."""
    from onnxruntime.datasets import get_example

    session(Path(get_example("sigmoid.onnx")).read_bytes())


def _options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    # Every connection that scores has a session, so none may keep a pool of threads.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return options
