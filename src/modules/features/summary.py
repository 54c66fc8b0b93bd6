"""What the training rows hold, column by column, in memory that does not grow with the table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Literal

import numpy as np

from ...errors import ARRAY_SUBSCRIPT_ERROR, UserError
from ..data.collation import Difference
from ..data.moments import Moments
from ..data.rows import Array, Field, Rows, show_shape
from ..data.sources import Executor
from .encoders.images import ImageSummary
from .encoders.text import TextSummary
from .encoding import category_key, logarithm
from .split import Split
from .targets.base import Regression

Treatment = Literal["number", "log", "log2", "category", "text", "image"]

SAMPLE_ROWS = 20_000
_COUNTED_CATEGORIES = 20_000


@dataclass(frozen=True)
class Feature:
    """`named` says that the user asked for this column, which is then never taken for a key.

    A treatment that is `guessed` from the column's type gives way if the values turn out to be sentences or images.
    """

    field: Field
    treatment: Treatment = "number"
    named: bool = False
    guessed: bool = False
    ignored: tuple[Difference, ...] = ()


@dataclass(frozen=True)
class NumberSummary:
    """`low`, `high` and `sample` are of the finite values."""

    low: float
    high: float
    missing: int
    infinite: int
    sample: Array

    def __add__(self, other: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            min(self.low, other.low),
            max(self.high, other.high),
            self.missing + other.missing,
            self.infinite + other.infinite,
            np.concatenate([self.sample, other.sample]),
        )


@dataclass(frozen=True)
class CategorySummary:
    """Counts only the commonest values once there are very many."""

    counts: Counter[Any]

    def __add__(self, other: "CategorySummary") -> "CategorySummary":
        counts = self.counts.copy()
        counts.update(other.counts)
        if len(counts) > 2 * _COUNTED_CATEGORIES:
            counts = Counter(dict(counts.most_common(_COUNTED_CATEGORIES)))
        return CategorySummary(counts)


@dataclass(frozen=True)
class ArraySummary:
    name: str
    shape: tuple[int, ...]
    moments: Moments
    single: bool = False

    def __add__(self, other: "ArraySummary") -> "ArraySummary":
        if self.shape == (0,) or other.shape == (0,):
            return other if self.shape == (0,) else self
        if self.shape != other.shape:
            raise mixed_shapes(self.name, self.shape, other.shape)
        return ArraySummary(self.name, self.shape, self.moments + other.moments, self.single and other.single)


ColumnSummary = NumberSummary | CategorySummary | ArraySummary | TextSummary | ImageSummary


def mixed_shapes(name: str, first: Sequence[int], second: Sequence[int]) -> UserError:
    return UserError(
        f'arrays in column "{name}" differ in shape',
        sqlstate=ARRAY_SUBSCRIPT_ERROR,
        detail=f"One row has {show_shape(first)} values and another has {show_shape(second)}.",
        hint='Pad or cut the arrays to one shape. Images are resized if the option "columns" calls them "image".',
    )


@dataclass(frozen=True)
class TrainingSummary:
    """`target` holds the class counts, or the quantity's moments."""

    rows: int
    columns: tuple[Any, ...]
    target: Any
    weight: float

    def __add__(self, other: "TrainingSummary") -> "TrainingSummary":
        columns = tuple(map(add, self.columns, other.columns))
        return TrainingSummary(self.rows + other.rows, columns, self.target + other.target, self.weight + other.weight)


@dataclass(frozen=True)
class Summarise:
    """Summarises the training rows, keeping the `sampled` share of them to take quantiles from."""

    features: tuple[Feature, ...]
    split: Split
    sampled: float

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> TrainingSummary | None:
        with np.errstate(all="ignore"):
            parts = (self._of(rows.where(self.split.sides(rows)[0])) for rows in chunks)
            return reduce(lambda total, part: part if total is None else total + part, parts, None)

    def _of(self, rows: Rows) -> TrainingSummary:
        assert rows.draws is not None
        # The low digits of a lot say nothing about the row's side.
        sampled = rows.draws * 2.0**20 % 1 < self.sampled
        columns = tuple(_summarise(feature, rows, sampled) for feature in self.features)
        target = self.split.target
        if isinstance(target, Regression):
            # The square of a large float8 needs the wider type.
            summary: Any = Moments.of(target.read(rows).astype(np.longdouble))
        else:
            summary = np.bincount(target.read(rows), minlength=len(target.labels))
        return TrainingSummary(rows.count, columns, summary, float(self.split.weights(rows).sum()))


def _summarise(feature: Feature, rows: Rows, sampled: Array) -> ColumnSummary:
    if feature.treatment == "text":
        return TextSummary.of(rows.coded(feature.field))
    if feature.treatment == "image":
        return ImageSummary.of(rows.coded(feature.field), strict=feature.named)
    if feature.treatment == "category":
        counts: Counter[Any] = Counter()
        for value, count in rows.coded(feature.field).counts().items():
            counts[category_key(value)] += count
        return CategorySummary(counts)
    values = rows.columns[feature.field]
    if feature.field.reading == "array":
        flat = values.reshape(rows.count, np.prod(values.shape[1:])).astype(np.float64)
        return ArraySummary(feature.field.name, values.shape[1:], Moments.of(flat), values.dtype == np.float32)
    if feature.treatment != "number":
        values = logarithm(values)
    finite = np.isfinite(values)
    known, missing = values[finite], int(np.isnan(values).sum())
    low, high = float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))
    return NumberSummary(low, high, missing, rows.count - missing - len(known), values[finite & sampled])
