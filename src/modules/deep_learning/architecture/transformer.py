"""The sizes of a prior-fitted network, and its Keras architecture in each of the forms that it is run in."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ....errors import UserError
from ....values import invalid, whole
from ...data import Array
from ...model import Version
from .document import Architecture, parse

LAYER = "InContextTransformer"
# "training" and "tuning" take whole tasks, and the second learns only the style. "reading" turns a context into the
# memory from which "scoring" predicts any number of rows. All have the same weights.
FORMS = ("training", "tuning", "reading", "scoring")
# The numbers that stand for one value of one column; see `inputs.Columns`.
CHANNELS = 9
COLUMN_WIDTH = 32
KEY_WIDTH = 6
PRECISIONS = ("float32", "mixed_bfloat16", "mixed_float16")
_LIMITS = {
    "width": (8, 1024),
    "depth": (1, 24),
    "heads": (1, 16),
    "features": (1, 512),
    "outputs": (2, 1024),
    "context": (8, 8192),
    "queries": (1, 8192),
    "styles": (0, 64),
}


@dataclass(frozen=True, kw_only=True)
class TransformerDesign:
    """The sizes of a transformer.

    `outputs` counts the classes, or the bars. A task has up to `context` labelled rows, and `queries` more.
    """

    task: str
    width: int
    depth: int
    heads: int
    features: int
    outputs: int
    context: int
    queries: int
    styles: int = 0
    precision: str = "float32"
    recompute: bool = False

    def __post_init__(self) -> None:
        if self.task not in ("classification", "regression"):
            raise invalid('"task"', self.task, '"classification" or "regression"')
        if self.precision not in PRECISIONS:
            raise invalid('"precision"', self.precision, " or ".join(PRECISIONS))
        for name, (low, high) in _LIMITS.items():
            whole(f'"{name}"', getattr(self, name), low, high)
        if self.width % (4 * self.heads):
            raise UserError(
                f"a width of {self.width} cannot be shared by {self.heads} heads",
                hint=f"Give a width that is a multiple of {4 * self.heads}.",
            )

    @classmethod
    def of(cls, version: Version) -> "TransformerDesign":
        return cls(**json.loads(version.parts["config"])["design"])

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    @property
    def rows(self) -> int:
        return self.context + self.queries

    @property
    def cells(self) -> int:
        return CHANNELS * self.features

    @property
    def labels(self) -> int:
        return self.outputs if self.classifies else 4

    @property
    def row_width(self) -> int:
        """A row is its cells, its label, a 1 if it belongs to the context, and the style."""
        return self.cells + self.labels + 1 + self.styles

    @property
    def value_width(self) -> int:
        return self.width // (4 * self.heads)

    @property
    def memory_shapes(self) -> list[tuple[int, ...]]:
        """What is known of the task as a whole, and then each block's effects, scales, keys and values."""
        block = [
            (self.cells, self.heads * self.value_width),
            (self.heads, 1, self.features),
            (self.heads, KEY_WIDTH + self.features + 2, self.context + 1),
            (self.heads, self.context + 1, 2 * self.value_width),
        ]
        return [(1, self.labels + 2 + self.styles), *block * self.depth]

    @property
    def memory(self) -> int:
        return sum(int(np.prod(shape)) for shape in self.memory_shapes)

    @property
    def borders(self) -> Array:
        """Where the bars meet, in standard deviations from the context's mean. They widen towards the tails."""
        return 1.5 * np.sinh(np.linspace(-2.4, 2.4, self.outputs + 1))

    def architecture(self, form: str) -> Architecture:
        shapes = {"rows": [self.context if form == "reading" else self.rows, self.row_width]}
        if form == "scoring":
            shapes = {"cells": [self.cells], "memory": [self.memory]}
        tensors = [{"class_name": "__keras_tensor__", "config": {"keras_history": [name, 0, 0]}} for name in shapes]
        layers: list[dict[str, Any]] = [
            {"class_name": "InputLayer", "config": {"name": name, "batch_shape": [None, *shape]}}
            for name, shape in shapes.items()
        ]
        options = {"name": "transformer", "form": form, "design": asdict(self)}
        layers.append({"class_name": LAYER, "config": options, "inbound_nodes": [{"args": [tensors]}]})
        ends = {"input_layers": [[name, 0, 0] for name in shapes], "output_layers": ["transformer", 0, 0]}
        return parse(json.dumps({"class_name": "Functional", "config": {"name": "network", "layers": layers, **ends}}))
