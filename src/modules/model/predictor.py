"""The one predictor: from raw rows to predictions, for single rows, tables and evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from ..data import Executor
from ..data.rows import Array, Rows, inference_batch_size
from .version import Scorer, Version


class OnnxScorer(Scorer):
    """Runs a network in this process. `score` gives only its first `outputs`: a hidden layer may follow them."""

    def __init__(self, onnx: bytes, outputs: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        # Every connection that scores has one of these, so none may keep a pool of threads.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
        self._names = {input.name: int(input.name.rpartition("_")[2]) for input in self._session.get_inputs()}
        self._wanted = [f"output_{place}" for place in range(outputs)]
        self.outputs = len(self._session.get_outputs())

    def score(self, inputs: Sequence[Array], executor: Executor) -> list[Array]:
        size = min(inference_batch_size(sum(x[0].size for x in inputs)), 1024)
        batches = [
            self._session.run(self._wanted, {name: inputs[place][i : i + size] for name, place in self._names.items()})
            for i in range(0, len(inputs[0]), size)
        ]
        return batches[0] if len(batches) == 1 else [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def score_row(self, inputs: Sequence[Array], executor: Executor, output: int = 0) -> Array:
        feed = {name: inputs[place] for name, place in self._names.items()}
        return np.asarray(self._session.run([f"output_{output}"], feed)[0])


class Predictor:
    """A loaded version: its encoding, its scorer and its target."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self.encoding, self.target = version.encoding.among([version.target.column]), version.target
        self._scorer = version.kind.scorer(version)
        self._encode_row = self.encoding.row_encoder()

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._version,)

    def predict(self, rows: Rows, executor: Executor) -> Array:
        """Returns a row of probabilities, or a value, for each of the rows, of which there must be at least one."""
        outputs = [self._scorer.score(self.encoding.encode(piece), executor)[0] for piece in self.encoding.pieces(rows)]
        return self.target.decode(outputs[0] if len(outputs) == 1 else np.concatenate(outputs))

    def contributions(self, rows: Rows) -> Array | None:
        """Returns the scorer's own account of each column's part in each row's prediction, if it gives one."""
        if type(self._scorer).contributions is Scorer.contributions:
            return None
        return self._scorer.contributions(self.encoding.encode(rows))

    def predict_row(self, values: Sequence[Any], executor: Executor) -> list[float]:
        """Takes the values of `Rows.single`, and returns the probabilities, or a list of the one value."""
        return self.target.decode_row(self._scorer.score_row(self._encode_row(values), executor).ravel().tolist())

    def quantile_row(self, values: Sequence[Any], share: float) -> float | None:
        """Returns None unless the model predicts a distribution."""
        quantile = self._scorer.quantile(self._encode_row(values)[0], share)
        return None if quantile is None else self.target.decode_row([quantile])[0]
