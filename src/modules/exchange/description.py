"""Gives a Keras model that was trained elsewhere the columns that it reads and the target that it predicts."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import UserError, datatype_mismatch, feature_not_supported, listing, suggest
from ..data import Field, show_shape
from ..features.encoders.arrays import ArrayEncoder
from ..features.encoders.base import Encoder, Input, InputSpec
from ..features.encoders.images import ImageEncoder
from ..features.encoders.numbers import NumberEncoder
from ..features.encoding import Encoding
from ..features.targets.base import OutputSpec, Target
from ..features.targets.classification import Classification
from ..features.targets.regression import Regression

TASKS = ("classification", "regression")


@dataclass(frozen=True, kw_only=True)
class Description:
    """What the user says of such a model. Its inputs get `(value - offset) / scale`, and 0 for NULL."""

    features: Sequence[str] | None = None
    target: str | None = None
    labels: Sequence[str] | None = None
    task: str | None = None
    scale: float | None = None
    offset: float | None = None
    image_size: int | None = None

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS):
            raise UserError(f'invalid task "{self.task}"', hint=suggest(str(self.task), TASKS))
        if self.scale == 0 or not math.isfinite((self.scale or 1) + (self.offset or 0)):
            raise UserError("the scale and the offset must be finite, and the scale not 0")

    def encoding(self, inputs: Sequence[InputSpec]) -> Encoding:
        names, shapes = self.features or (), [self._shape(input) for input in inputs]
        if len(names) == len(shapes):
            parts = [self._whole(name, shape) for name, shape in zip(names, shapes, strict=True)]
        elif len(names) == sum(map(math.prod, shapes)):
            rest = iter(names)
            parts = [self._numbers([next(rest) for _ in range(math.prod(shape))]) for shape in shapes]
        else:
            raise datatype_mismatch(
                f"the model takes {' and '.join(map(show_shape, shapes))} values, but {len(names)} columns are named",
                hint='List in "--features" a column for each value, or one of arrays or images for each input.',
            )
        if len(set(names)) < len(names) or not all(names):
            raise UserError(f"the columns {listing(names)} need different names", hint='Mend "--features".')
        fields = tuple(field for part in parts for field in part.fields)
        return Encoding(fields, tuple(names), tuple(Input(s, (part,)) for s, part in zip(shapes, parts, strict=True)))

    def predicted(self, output: OutputSpec) -> Target:
        units, is_probability = output.shape[-1] if output.shape else None, output.activation in ("softmax", "sigmoid")
        if len(output.shape) != 1 or not units or (units > 1 and self.task == "regression"):
            raise feature_not_supported(
                f"the model predicts {show_shape(output.shape)} numbers at once",
                hint="End it with a Dense layer that gives one class or one number.",
            )
        if self.task == "regression" or not (self.task or self.labels or is_probability or units > 1):
            return Regression(column=self.target or "target", type="double precision")
        labels = tuple(map(str, range(max(units, 2))) if self.labels is None else self.labels)
        if len(set(labels)) != len(labels) or len(labels) != max(units, 2):
            raise datatype_mismatch(
                f"the model tells {max(units, 2)} classes apart, but has {len(set(labels))} different labels",
                hint='List in "--labels" one for each output, in order.',
            )
        whole = all(re.fullmatch("0|-?[1-9][0-9]{0,17}", label) for label in labels)
        truths = sorted(map(str.lower, labels)) == ["false", "true"]
        return Classification(
            column=self.target or "label",
            type="bigint" if whole else "boolean" if truths else "text",
            labels=tuple(map(str.lower, labels)) if truths else labels,
            numeric=whole,
            positive=1 if len(labels) == 2 else None,
            logits=not is_probability,
        )

    def _shape(self, input: InputSpec) -> tuple[int, ...]:
        shape = tuple(size or (self.image_size or 0) for size in input.shape or ())
        if input.shape is None or not all(shape):
            raise feature_not_supported(
                f'input "{input.name}" of the model has no fixed shape',
                hint='Give "--image-size", or save the model with an Input of a fixed shape.',
            )
        return shape

    def _whole(self, name: str, shape: tuple[int, ...]) -> Encoder:
        center, scale = (self.offset or 0.0,), (self.scale or 1.0,)
        if math.prod(shape) == 1:
            return self._numbers([name])
        if len(shape) == 3 and shape[2] in (1, 3):
            return ImageEncoder(fields=(Field(name, "image"),), shape=shape, center=center, scale=scale, raw=True)
        return ArrayEncoder(fields=(Field(name, "array"),), shape=shape, center=center, scale=scale, raw=True)

    def _numbers(self, names: Sequence[str]) -> NumberEncoder:
        center, scale = (self.offset or 0.0,) * len(names), (self.scale or 1.0,) * len(names)
        fields = tuple(Field(name, "number") for name in names)
        return NumberEncoder(fields=fields, center=center, scale=scale, low=center, high=center, raw=True)
