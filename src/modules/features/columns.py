"""Decides from its summary whether a column is worth keeping, and which parts of an encoding it becomes."""

import math
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.moments import LARGEST_RAW, Moments
from ..data.rows import Array
from ..data.tokens import word_count
from .encoders.images import ImageEncoder, ImageSummary, Shape, has_channels_first, image_shape
from .encoders.text import NgramEncoder, TextSummary
from .encoding import ArrayEncoder, CategoryEncoder, CyclicEncoder, NumberEncoder, Part, as_single, equal_key
from .summary import ArraySummary, CategorySummary, ColumnSummary, Feature, NumberSummary

MOST_CATEGORIES = 4096
_FEW_CATEGORIES = 32
_SMALLEST_IMAGE_SIDE = 4
_NGRAMS_WITHOUT_EMBEDDING = 2048
_DAY = 86400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)
_NO_IMAGES = "it does not hold PNG or JPEG files"
_KEY_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|pk|row_?n(um(ber)?|o)|rowid|index))$|[a-z](Id|ID)$")


@dataclass(frozen=True)
class ColumnProfile:
    """A feature with its summary, over that many training `rows`."""

    feature: Feature
    summary: ColumnSummary
    rows: int

    @property
    def name(self) -> str:
        return self.feature.field.name

    @property
    def size(self) -> int:
        return math.prod(self.summary.shape) if isinstance(self.summary, ArraySummary | ImageSummary) else 1

    @property
    def is_stray(self) -> bool:
        """Tells a column that was never meant as a feature."""
        return self.fault() in ("a key", _NO_IMAGES)

    @property
    def image_shape(self) -> Shape | None:
        if isinstance(self.summary, ImageSummary):
            return self.summary.shape
        if isinstance(self.summary, ArraySummary) and self.feature.guessed and len(self.summary.shape) > 1:
            shape = image_shape(self.summary.shape)
            return shape if shape and min(shape[:2]) >= _SMALLEST_IMAGE_SIDE else None
        return None

    def holds_sentences(self, *, alone: bool = False) -> bool:
        """Takes many different values of several words each. Where most of them recur, it takes longer ones.

        If the column is `alone`, with no other to learn from, even names will do.
        """
        if not self.feature.guessed or not isinstance(self.summary, CategorySummary):
            return False
        counts = {value: count for value, count in self.summary.counts.items() if isinstance(value, str) and value}
        filled = self.rows - self.summary.counts[None] - self.summary.counts[""]
        if len(counts) <= min(_FEW_CATEGORIES, max(filled / 2, 1)):
            return False
        recurring = sum(count for count in counts.values() if count >= 10) > 0.8 * filled
        return sum(map(word_count, counts)) >= (6 if recurring else 1.25 if alone else 3) * len(counts)

    def fault(self) -> str | None:
        """Says why nothing can be learned from the column, if that is so."""
        match self.summary:
            case ArraySummary(moments=moments):
                return None if moments.count.any() else "all NULL"
            case ImageSummary(images, strays=strays) if not images or strays > 100 * images:
                # One hash in some millions begins as a JPEG file does.
                return _NO_IMAGES if strays else "all NULL"
            case TextSummary(words=words):
                return None if len(self.summary.recurring()) else "nothing in it recurs" if words.any() else "all NULL"
            case CategorySummary(counts) if len(counts) == 1:
                return "all NULL" if None in counts else "constant"
            case CategorySummary():
                return None if self.categories() else "nearly every value is different"
            case NumberSummary(missing=missing) if missing == self.rows:
                return "all NULL"
            case NumberSummary(low, high, missing, infinite) if low >= high and not missing:
                return None if 0 < infinite < self.rows else "constant"
            case NumberSummary(sample=sample) if not self.feature.named and _KEY_NAME.search(self.name):
                # A view or a query declares no keys, and in a table sorted by label the key gives the label away.
                whole = self.feature.field.reading == "number" and not (sample % 1).any()
                return "a key" if whole and len(np.unique(sample)) == len(sample) else None
        return None

    def categories(self) -> list[Any]:
        """Returns the values that are common enough to learn about, commonest first."""
        assert isinstance(self.summary, CategorySummary)
        # Of several spellings of one value, the commonest stands for all.
        counts: Counter[Any] = Counter()
        spellings: dict[Any, Any] = {}
        for value, count in sorted(self.summary.counts.items(), key=lambda item: (-item[1], repr(item[0]))):
            counts[spellings.setdefault(equal_key(value, self.feature.ignored), value)] += count
        fewest = 1 if len(counts) <= min(_FEW_CATEGORIES, self.rows / 2) else 3
        common = [value for value, count in counts.items() if count >= fewest]
        return sorted(common, key=lambda value: (-counts[value], repr(value)))[:MOST_CATEGORIES]


def categories(column: ColumnProfile, most: int = MOST_CATEGORIES, offset: int | None = None) -> CategoryEncoder:
    values = tuple(column.categories()[:most])
    return CategoryEncoder(fields=(column.feature.field,), values=values, offset=offset, ignored=column.feature.ignored)


def numbers(columns: Sequence[ColumnProfile], *, flags: bool, raw: bool = False) -> NumberEncoder:
    summaries = [column.summary for column in columns if isinstance(column.summary, NumberSummary)]
    center, scale, low, high = zip(*(_statistics(summary, raw) for summary in summaries), strict=True)
    return NumberEncoder(
        fields=tuple(column.feature.field for column in columns),
        center=center,
        scale=scale,
        low=low,
        high=high,
        logs=tuple(i for i, column in enumerate(columns) if column.feature.treatment != "number"),
        flagged=tuple(i for i, summary in enumerate(summaries) if flags and summary.missing),
        raw=raw,
        singles=tuple(i for i, summary in enumerate(summaries) if _is_single(summary.sample)),
    )


def elements(column: ColumnProfile, channels: int, *, raw: bool = False) -> ArrayEncoder:
    summary, fields = column.summary, (column.feature.field,)
    assert isinstance(summary, ArraySummary)
    center, scale = _scaling(summary.moments, channels, raw)
    return ArrayEncoder(fields=fields, shape=summary.shape, center=center, scale=scale, raw=raw, single=summary.single)


def pixels(column: ColumnProfile, shape: Shape, *, raw: bool = False) -> ImageEncoder:
    summary = column.summary
    assert isinstance(summary, ArraySummary | ImageSummary)
    by_channel = isinstance(summary, ArraySummary) and not has_channels_first(summary.shape)
    center, scale = _scaling(summary.moments, shape[2] if by_channel else 1, raw)
    return ImageEncoder(fields=(column.feature.field,), shape=shape, center=center, scale=scale, raw=raw)


def ngrams(column: ColumnProfile, most: int, length: int | None = None) -> NgramEncoder:
    assert isinstance(column.summary, TextSummary)
    return NgramEncoder(fields=(column.feature.field,), vocabulary=column.summary.vocabulary(most), length=length)


def dense_parts(columns: Sequence[ColumnProfile], most_categories: int) -> tuple[Part, ...]:
    """Encodes columns of any kind as one flat run of numbers."""
    scalars = [column for column in columns if isinstance(column.summary, NumberSummary)]
    parts: list[Part] = [numbers(scalars, flags=True)] if scalars else []
    for column in columns:
        fields = (column.feature.field,)
        if isinstance(column.summary, CategorySummary):
            parts.append(categories(column, most_categories))
        elif isinstance(column.summary, ArraySummary):
            parts.append(elements(column, column.size))
        elif isinstance(column.summary, TextSummary):
            parts.append(ngrams(column, _NGRAMS_WITHOUT_EMBEDDING))
        elif isinstance(column.summary, ImageSummary):
            parts.append(pixels(column, column.summary.shape))
        elif periods := _periods(column.feature, column.summary):
            parts.append(CyclicEncoder(fields=fields, periods=periods))
    return tuple(parts)


def _scaling(moments: Moments, channels: int, raw: bool) -> tuple[tuple[float, ...], tuple[float, ...]]:
    if raw:
        return (0.0,), (1.0,)
    with np.errstate(all="ignore"):
        moments = moments.pooled(channels)
    center = np.nan_to_num(moments.mean)
    # Rounding leaves a constant with a tiny deviation.
    scale = np.where(moments.deviation > 1e-12 * abs(center), np.nan_to_num(moments.deviation), 1)
    return tuple(center.tolist()), tuple(scale.tolist())


def _statistics(summary: NumberSummary, raw: bool) -> tuple[float, float, float, float]:
    low, high = (summary.low, summary.high) if summary.low <= summary.high else (0.0, 0.0)
    sample: Array = summary.sample if len(summary.sample) else np.array([low, high])
    # Halving first keeps the differences of the largest floats finite.
    lower, center, upper = (2 * float(value) for value in np.quantile(sample / 2, [0.16, 0.5, 0.84]))
    scale = upper / 2 - lower / 2
    if not scale:
        off_center = abs(sample[sample != center] / 2 - center / 2)
        scale = float(np.median(off_center)) if len(off_center) else high / 2 - low / 2
    if low == high:
        # Without some room, an infinity would look like the one finite value.
        scale = min(abs(low), 1e300) or 1.0
        low, high = low - scale, high + scale
    scale = scale or 1.0
    low, high = _beyond(center, -scale, low), _beyond(center, scale, high)
    return (0.0, 1.0, low, high) if raw else (center, scale, low, high)


def _beyond(center: float, step: float, extreme: float) -> float:
    """Returns the bound that an infinity counts as. Whoever may score can find it, so it is no row's own value."""
    steps = max((extreme / 2 - center / 2) / step * 2, 0.5)
    bound = center + step * 2.0 ** math.ceil(min(math.log2(steps), 1023))
    return min(max(bound, -sys.float_info.max), sys.float_info.max)


def _is_single(sample: Array) -> bool:
    """Tells `real`s that lie close together, leaving out small whole numbers, which any type holds exactly."""
    if not len(sample) or abs(sample).max() > LARGEST_RAW or (as_single(sample) != sample).any():
        return False
    return bool(abs(sample.mean()) > 16 * sample.std() and ((sample % 1).any() or abs(sample).max() > 2**24))


def _periods(feature: Feature, summary: NumberSummary) -> tuple[float, ...]:
    if feature.treatment != "number" or feature.field.reading not in ("datetime", "time"):
        return ()
    if feature.field.reading == "time":
        return (_DAY,)
    span = summary.high - summary.low
    return tuple(period for period in _PERIODS if span > 1.5 * period and len(np.unique(summary.sample % period)) > 1)
