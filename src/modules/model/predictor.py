"""The one predictor: from raw rows to predictions, for single rows, tables and evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data import Executor
from ..data.rows import Array, Rows, inference_batch_size
from .runtime import session
from .version import Scorer, Version


class OnnxScorer(Scorer):
    """Runs a network in this process. `score` gives only its first `outputs`: those of `with_hidden` may follow."""

    def __init__(self, onnx: bytes, outputs: int = 1) -> None:
        self._session = session(onnx)
        self._names = {input.name: int(input.name.rpartition("_")[2]) for input in self._session.get_inputs()}
        self._wanted = [f"output_{place}" for place in range(outputs)]
        self.outputs = len(self._session.get_outputs())
        self.has_distribution = self.outputs == 3
        self._last_inputs: Sequence[Array] | None = None
        self._last_result: Array = np.empty(0)
        self._binding: Any = None

    def score(self, inputs: Sequence[Array], executor: Executor) -> list[Array]:
        return self._run(self._wanted, inputs)

    def members(self, inputs: Sequence[Array], executor: Executor) -> tuple[Array, Array]:
        mean, members = self._run(["output_0", "output_2"], inputs)
        return mean, members

    def _run(self, wanted: list[str], inputs: Sequence[Array]) -> list[Array]:
        size = min(inference_batch_size(sum(x[0].size for x in inputs)), 1024)
        batches = [
            self._session.run(wanted, {name: inputs[place][i : i + size] for name, place in self._names.items()})
            for i in range(0, len(inputs[0]), size)
        ]
        return batches[0] if len(batches) == 1 else [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def score_row(self, inputs: Sequence[Array], executor: Executor, output: int = 0) -> Array:
        """Arrays that come again, with new contents, are bound to the session. Their result's array is reused too."""
        if inputs is self._last_inputs and not output:
            self._binding = self._binding or self._bind(inputs)
            self._session.run_with_iobinding(self._binding)
            return self._last_result
        feed = {name: inputs[place] for name, place in self._names.items()}
        result = np.asarray(self._session.run([f"output_{output}"], feed)[0])
        if not output:
            self._last_inputs, self._last_result, self._binding = inputs, result.copy(), None
        return result

    def _bind(self, inputs: Sequence[Array]) -> Any:
        binding, result = self._session.io_binding(), self._last_result
        for name, place in self._names.items():
            binding.bind_input(name, "cpu", 0, inputs[place].dtype, inputs[place].shape, inputs[place].ctypes.data)
        binding.bind_output("output_0", "cpu", 0, result.dtype, result.shape, result.ctypes.data)
        return binding


class Predictor:
    """A loaded version: its encoding, its scorer and its target."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self.encoding, self.target = version.encoding.among([version.target.column]), version.target
        self._scorer = version.kind.scorer(version)
        self._encode_row = self.encoding.row_encoder()

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self._version,)

    def predict(self, rows: Rows, executor: Executor, judges: Array | None = None) -> Array:
        """Returns a row of probabilities, or a value, for each of the rows, of which there must be at least one.

        With `judges`, each row is predicted by that member of the ensemble alone.
        """
        if judges is not None:
            mean, members = self.members(rows, executor)
            return self.target.decode(members[np.arange(rows.count), judges, : mean.shape[1]])
        outputs = [self._scorer.score(self.encoding.encode(piece), executor)[0] for piece in self.encoding.pieces(rows)]
        return self.target.decode(outputs[0] if len(outputs) == 1 else np.concatenate(outputs))

    def contributions(self, rows: Rows) -> Array | None:
        """Returns the scorer's own account of each column's part in each row's prediction, if it gives one."""
        if type(self._scorer).contributions is Scorer.contributions:
            return None
        return self._scorer.contributions(self.encoding.encode(rows))

    def members(self, rows: Rows, executor: Executor) -> tuple[Array, Array]:
        """Returns the outputs of an ensemble with folds, and those of its members."""
        pieces = (self._scorer.members(self.encoding.encode(piece), executor) for piece in self.encoding.pieces(rows))
        mean, members = map(np.concatenate, zip(*pieces, strict=True))
        return mean, members

    def predict_row(self, values: Sequence[Any], executor: Executor) -> list[float]:
        """Takes the values of `Rows.single`, and returns the probabilities, or a list of the one value."""
        return self.target.decode_row(self._scorer.score_row(self._encode_row(values), executor).ravel().tolist())

    @property
    def has_quantiles(self) -> bool:
        return "quantile" in self.target.answers and self._scorer.has_distribution

    def quantiles(self, rows: Rows, executor: Executor, shares: Sequence[float]) -> Array:
        """Returns each row's values at those shares."""
        pieces = self.encoding.pieces(rows)
        return np.concatenate(
            [self._quantiles(piece, self.encoding.encode(piece), executor, shares) for piece in pieces]
        )

    def quantile_row(self, values: Sequence[Any], executor: Executor, share: float) -> float:
        row = Rows.single(self.encoding.fields, values)
        return float(self._quantiles(row, self._encode_row(values), executor, [share])[0, 0])

    def _quantiles(self, rows: Rows, inputs: Sequence[Array], executor: Executor, shares: Sequence[float]) -> Array:
        if (outputs := self._scorer.quantiles(inputs, shares)) is None:
            mean, members = self._scorer.members(inputs, executor)
            known = self.encoding.knows(rows, self.target.entity)
            outputs = self.target.quantiles(rows, known, mean[:, 0], members[..., -1].mean(axis=1), shares)
        return self.target.decode(outputs.ravel()).reshape(outputs.shape)
