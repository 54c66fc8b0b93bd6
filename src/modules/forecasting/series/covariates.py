"""The other columns of a table: which are fixed for a series and which vary, and the numbers that stand for them."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ....errors import listing, program_limit_exceeded
from ...data import Array, Categorical, Field
from ...data.moments import Moments
from .history import History, RawSeries

MOST_CHANNELS = 64
_MOST_LABELS, _MOST_FIXED_LABELS, _MOST_COUNTED = 12, 32, 2000
# A label that fewer series have would only tell the network which series it sees.
_FEWEST_SERIES = 3


@dataclass(frozen=True, kw_only=True)
class Covariate:
    """A column as channels: an indicator for each of its `labels`, or else a scaled number and a mark of NULL.

    With a `floor`, the number is a logarithm, so that a tenth off is the same for any price. `spread` is how much the
    scaled number varies within a series.
    """

    field: Field
    labels: tuple[str, ...] = ()
    center: float = 0.0
    scale: float = 1.0
    spread: float = 1.0
    floor: float | None = None
    nullable: bool = False
    is_flag: bool = False

    @property
    def width(self) -> int:
        return len(self.labels) or 1 + self.nullable

    def encode(self, column: Array | Categorical) -> Array:
        if isinstance(column, Categorical):
            return np.array([[value == label for label in self.labels] for value in column.values], float)[column.codes]
        numbers = column if self.floor is None else np.log(np.maximum(column, self.floor))
        scaled = np.clip((numbers - self.center) / self.scale, -8, 8)
        return np.stack([scaled, np.isnan(column)], axis=1) if self.nullable else scaled[:, None]

    def describe(self) -> str:
        return f"{len(self.labels)} categories" if self.labels else "a number" + ", as its logarithm" * bool(self.floor)


class _Summary:
    """What the series have in one column. `labels` counts rows, and `series` counts series."""

    def __init__(self, field: Field) -> None:
        self.field, self.varies, self.nullable, self.is_flag = field, False, False, True
        self.labels: Counter[str] = Counter()
        self.series: Counter[str] = Counter()
        self.low, self.high, self.within = math.inf, -math.inf, np.zeros(2)
        self.moments = Moments.of(np.zeros((0, 2)))

    def add(self, column: Array | Categorical) -> None:
        if isinstance(column, Categorical):
            counts = column.counts()
            self.varies |= len(counts) > 1
            counts.pop(None, None)
            if len(self.labels) > _MOST_COUNTED:
                counts = {label: count for label, count in counts.items() if label in self.labels}
            self.labels.update(counts)
            self.series.update(counts.keys())
            return
        numbers = column[~np.isnan(column)]
        self.nullable |= len(numbers) < len(column)
        if len(numbers):
            low, high = numbers.min(), numbers.max()
            self.varies |= bool(low < high or len(numbers) < len(column) / 2)
            self.low, self.high = min(self.low, low), max(self.high, high)
            self.is_flag = self.is_flag and bool(((numbers == 0) | (numbers == 1)).all())
            own = Moments.of(np.stack([numbers, np.log(np.maximum(numbers, 1e-300))], axis=1))
            self.moments, self.within = self.moments + own, self.within + own.squares

    def covariate(self, series: int, *, varies: bool) -> Covariate | None:
        if self.field.reading == "text":
            counts, most = (self.labels, _MOST_LABELS) if varies else (self.series, _MOST_FIXED_LABELS)
            common = (
                own for own, count in counts.items() if (count > 1 if varies else _FEWEST_SERIES <= count < series)
            )
            labels = tuple(sorted(common, key=lambda label: (-counts[label], label))[:most])
            return Covariate(field=self.field, labels=labels, is_flag=True) if labels else None
        if self.low > self.high or (self.low == self.high and not self.nullable):
            return None
        form = int(self.low > 0 and self.high > 3 * self.low)
        center, scale = float(self.moments.mean[form]), float(self.moments.deviation[form]) or 1.0
        return Covariate(
            field=self.field,
            center=center,
            scale=scale,
            spread=max(math.sqrt(self.within[form] / self.moments.count[form]) / scale, 0.02),
            floor=float(self.low) / 2 if form else None,
            nullable=self.nullable,
            is_flag=self.is_flag,
        )


def choose(
    history: History, keys: Sequence[str], known_ahead: Collection[str] | None, say: Callable[[str], None]
) -> tuple[tuple[Covariate, ...], tuple[Covariate, ...]]:
    """Returns the columns that are fixed for a series, among which are those of its key, and the columns that vary."""
    summaries = [_Summary(field) for field in (*history.fields, *(Field(name, "text") for name in keys))]
    for series in history:
        for summary, column in zip(summaries, [*series.columns, *key_columns(series)], strict=True):
            summary.add(column)
    chosen: dict[bool, list[Covariate]] = {False: [], True: []}
    faults: dict[str, list[str]] = {}
    for summary in summaries:
        name = summary.field.name
        is_named = name in (known_ahead or ())
        covariate = summary.covariate(history.count, varies=(varies := summary.varies or is_named))
        if varies and known_ahead is not None and not is_named:
            fault = 'it varies, and is not in "known_ahead"'
        elif covariate is None:
            fault = "it has one value, or none that recurs"
        elif sum(own.width for own in chosen[varies]) + covariate.width <= MOST_CHANNELS * (1 if varies else 4):
            chosen[varies].append(covariate)
            continue
        elif is_named:
            raise program_limit_exceeded(
                f'the columns in "known_ahead" make more than {MOST_CHANNELS} numbers', hint="Name fewer."
            )
        else:
            fault = "there are too many columns"
        if name not in keys:
            faults.setdefault(fault, []).append(name)
    for fault, names in faults.items():
        say(f"left out {listing(names)}: {fault}")
    return tuple(chosen[False]), tuple(chosen[True])


def key_columns(series: RawSeries) -> list[Categorical]:
    return [Categorical.of([text]) for text in series.texts]
