"""MADlib's predictions: for each row and output, its classes from the most probable down."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from ....errors import UserError, datatype_mismatch, external_routine_exception, shorten
from ...data import Array, Executor, Rows, mixed_shapes
from ...data.spool import Shapes
from ...features.targets.base import OutputSpec
from ...model import Scorer, Weights
from ..architecture import Architecture
from ..stored.kind import scorer_for
from .buffers import variable
from .shapes import as_inputs

# In place of a label's number.
LEFT_OUT = 0
MISSING_INPUT = -1


@dataclass(frozen=True)
class PredictionType:
    """The argument `pred_type`: keeps the first `top` ranks, or all, and of those the ones above `threshold`."""

    top: int | None = None
    threshold: float | None = None
    response: bool = False

    @classmethod
    def parse(cls, pred_type: str | None, top: int | None, threshold: float | str | None) -> "PredictionType":
        """Takes the argument of whichever overload was called."""
        if pred_type in (None, "prob", "response") and (top is None or top > 0) and 0 <= float(threshold or 0) < 1:
            response = pred_type == "response"
            return cls(1 if response else top, None if threshold is None else float(threshold), response)
        given = next(value for value in (pred_type, top, threshold) if value is not None)
        raise UserError(
            f'invalid pred_type "{shorten(str(given))}"',
            hint="Give 'prob', 'response', a number of ranks from 1 up, or a threshold from 0 to below 1. "
            "A number goes without quotes.",
        )


@dataclass(frozen=True)
class Head:
    """One output. A single sigmoid is `binary`: it has two labels, and gives the probability of the second."""

    name: str
    labels: tuple[str | None, ...]
    binary: bool
    ranks: int

    @classmethod
    def of(
        cls, name: str, output: OutputSpec, classes: Sequence[str | None] | None, selection: PredictionType
    ) -> "Head":
        width = math.prod(size or 1 for size in output.shape)
        sigmoid = width == 1 and output.activation == "sigmoid"
        if classes is not None and len(classes) != width and not (sigmoid and len(classes) == 2):
            raise datatype_mismatch(
                f'the class values of "{name}" do not match the output of the model',
                detail=f"The model gives {width} values, but there are {len(classes)} class values.",
                hint="Give one class value for each unit of the last layer.",
            )
        binary = sigmoid and (selection.response or (classes is not None and len(classes) == 2))
        count = width + binary
        labels = [str(slot) for slot in range(count)] if classes is None else [None, *classes][-count:]
        return cls(name, tuple(labels), binary, min(selection.top or width, width))


@dataclass(frozen=True, kw_only=True)
class Ranker:
    """Scores rows and ranks their classes. It needs the `weights` only if there is no `onnx`.

    It gives two numbers for each rank of each head: the position, from 1, among all heads' labels, and the output.
    """

    architecture: Architecture
    onnx: bytes | None
    weights: Weights
    names: tuple[str, ...]
    shapes: Shapes
    constant: float
    heads: tuple[Head, ...]
    selection: PredictionType

    @property
    def width(self) -> int:
        return 2 * sum(head.ranks for head in self.heads)

    def __call__(self, rows: Rows, executor: Executor) -> Array:
        arrays = [self._array(place, rows) for place in range(len(self.names))]
        complete = np.logical_and.reduce([np.isfinite(x).reshape(rows.count, -1).all(axis=1) for x in arrays])
        outputs = self._score([np.nan_to_num(x, posinf=0, neginf=0) for x in arrays], executor)
        ranked, first = [], 1
        for head, output in zip(self.heads, outputs, strict=True):
            values = output.reshape(rows.count, -1)
            slots = np.argsort(-values, axis=1, kind="stable")[:, : head.ranks]
            values = np.take_along_axis(values, slots, axis=1).astype(np.float64)
            if head.binary:
                slots = np.where(values > (0.5 if self.selection.response else -1), 1, 0)
            labels = first + slots
            if self.selection.threshold is not None:
                labels[~(values > self.selection.threshold)] = LEFT_OUT
            labels[~complete] = [MISSING_INPUT] + [LEFT_OUT] * (head.ranks - 1)
            ranked.append(np.stack([labels, values], axis=2).reshape(rows.count, -1))
            first += len(head.labels)
        return np.concatenate(ranked, axis=1)

    @cached_property
    def _scorer(self) -> Scorer:
        """Is made where the rows are: a ranker is pickled for Greenplum's segments, and an ONNX session cannot be."""
        return scorer_for(self.onnx, lambda: (self.architecture, self.weights), len(self.heads))

    def _score(self, arrays: Sequence[Array], executor: Executor) -> list[Array]:
        try:
            return self._scorer.score(as_inputs(arrays, len(self.architecture.inputs)), executor)
        except InvalidArgument as error:
            raise external_routine_exception(
                "ONNX Runtime could not run the model",
                detail=f"It reports: {shorten(str(error).rpartition('Status Message: ')[2], 400)}.",
                hint="Check that the values suit the architecture, such as that an embedding has a row for each.",
            ) from None

    def _array(self, place: int, rows: Rows) -> Array:
        values, shape = rows.columns[variable(place)], self.shapes[place]
        if values.shape[1:] == (0,):
            return np.full((rows.count, *shape), np.nan, np.float32)
        if values.shape[1:] != shape:
            raise mixed_shapes(self.names[place], shape, values.shape[1:])
        with np.errstate(over="ignore"):
            scaled: Array = values.astype(np.float32) / np.float32(self.constant)
        return scaled
