"""The encoders that read a text or an image through a pretrained network, which `modules/pretrained` runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...data import TEXTS, Array, Field, Rows
from .base import Encoder

# With a digest, this names the part that holds a pretrained network.
PART = "encoder/"


@dataclass(frozen=True, kw_only=True)
class PretrainedEncoder(Encoder):
    """Reads a column through the `Backbone` with that `digest`, which the user called `name`. NULL gives zeros."""

    takes_bare_text = True

    fields: tuple[Field]
    digest: str
    name: str = ""
    backbone: Any = field(default=None, compare=False, repr=False, metadata={"stored": False})

    def attached(self, find: Callable[[str], Any]) -> Self:
        return replace(self, backbone=find(self.digest))

    def shared_parts(self) -> Mapping[str, bytes]:
        return {PART + self.digest: self.backbone.data}

    def check(self) -> None:
        reading = self.fields[0].reading
        if self.backbone.digest != self.digest or self.backbone.reads != ("text" if reading in TEXTS else reading):
            raise ValueError("its pretrained encoder is another one")
        self.backbone.check()

    def _encoded(self, rows: Rows, compute: Callable[[Sequence[Any]], Array]) -> Array:
        column = rows.categorical(self.fields[0]).compact()
        known = [place for place, value in enumerate(column.values) if value is not None]
        encoded = np.zeros((len(column.values), self.width), np.float32)
        encoded[known] = compute([column.values[place] for place in known]).reshape(len(known), self.width)
        return encoded[column.codes]


@dataclass(frozen=True, kw_only=True)
class VectorEncoder(PretrainedEncoder):
    """The vector of a frozen network, less the `center` and divided by the `scale`."""

    stored_name = "Vectors"
    branch = "vector"

    center: tuple[float, ...]
    scale: float = 1.0

    @property
    def width(self) -> int:
        return len(self.center)

    def encode(self, rows: Rows) -> Array:
        return self._encoded(rows, lambda values: (self.backbone.vectors(values) - np.array(self.center)) / self.scale)

    def describe(self, place: int) -> str:
        return f'{self.width:,} numbers from the frozen encoder "{self.name}"'

    def notice(self) -> str:
        return f'reading "{self.fields[0].name}" through the frozen encoder "{self.name}"'


@dataclass(frozen=True, kw_only=True)
class StateEncoder(PretrainedEncoder):
    """What the first `frozen` layers give, for the model's own copy of the others. A text has up to `length` tokens."""

    stored_name = "States"
    branch = "tuned"

    frozen: int
    length: int

    @property
    def width(self) -> int:
        return math.prod(self.backbone.state_shape(self.frozen, self.length))

    def encode(self, rows: Rows) -> Array:
        return self._encoded(rows, lambda values: self.backbone.states(values, self.frozen, self.length))

    def describe(self, place: int) -> str:
        depth = self.backbone.design.network.depth
        return f'the encoder "{self.name}", with {depth - self.frozen} of its {depth} layers fine-tuned'

    def notice(self) -> str:
        return f'reading "{self.fields[0].name}" through {self.describe(0)}'
