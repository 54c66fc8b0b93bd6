"""Finds gross outliers in a numeric target: a few values beyond a gap that no tail of the others explains."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from ...errors import listing, shorten
from ..data import Array, Categorical, Executor, Field, Rows, ShardedTable
from ..features.split import Outliers, Split
from .sampling import joined, taken
from .splitting.survey import Survey, SurveyColumn

_MOST_VALUES = 1000
_TAIL_ROWS = 20
# An outlier is this many times as far from the median as any other value, or more if the tail is heavy.
_SMALLEST_GAP = 5
_MOST_SHARE = 0.01
_MOST_SENTINEL_SHARE = 0.3
_SENTINEL = re.compile(r"-?9{3,}(\.9+)?")
_NAMED = 5


@dataclass(frozen=True)
class _Tail:
    """The values that are farthest from the `center`, farthest first, with their counts."""

    center: float
    values: Array
    counts: Array

    @classmethod
    def of(cls, center: float, values: Array, counts: Array) -> "_Tail":
        distinct, places = np.unique(values, return_inverse=True)
        kept = np.argsort(-abs(distinct / 2 - center / 2), kind="stable")[:_MOST_VALUES]
        return cls(center, distinct[kept], np.bincount(places, counts).astype(np.int64)[kept])

    def __add__(self, other: "_Tail") -> "_Tail":
        return _Tail.of(self.center, np.append(self.values, other.values), np.append(self.counts, other.counts))

    def beyond_gap(self, rows: int) -> int:
        """Returns how many of the values are outliers."""
        distances = abs(self.values / 2 - self.center / 2)
        logs, beyond = np.log(distances[distances > 0]), self.counts.cumsum()
        for last in np.flatnonzero(-np.diff(logs) > math.log(_SMALLEST_GAP))[::-1].tolist():
            sentinels = all(_SENTINEL.fullmatch(f"{value:.15g}") for value in self.values[: last + 1])
            if beyond[last] > max((_MOST_SENTINEL_SHARE if sentinels else _MOST_SHARE) * rows, 3):
                continue
            tail = np.repeat(logs[last + 1 :], self.counts[last + 1 : len(logs)].clip(0, _TAIL_ROWS))[:_TAIL_ROWS]
            # By Hill's estimate of the tail, about one table in a thousand has so wide a gap by chance.
            by_chance = 0 if sentinels else 8 * (tail.mean() - tail[-1]) / min(beyond[last], 2)
            if len(tail) == _TAIL_ROWS and logs[last] - logs[last + 1] > by_chance:
                return int(last) + 1
        return 0


@dataclass(frozen=True)
class _FindTail:
    """The job that makes a `_Tail`."""

    split: Split
    center: float

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> _Tail:
        parts = (self.split.target.read(rows)[self.split.usable(rows)] for rows in chunks)
        empty = _Tail(self.center, np.zeros(0), np.zeros(0, np.int64))
        return sum((_Tail.of(self.center, values, np.ones(len(values))) for values in parts), empty)


@dataclass(frozen=True)
class _FetchOutliers:
    """The job that brings back the `fields` of the first rows that the split leaves out as outliers."""

    split: Split
    fields: tuple[Field, ...]

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> list[Rows]:
        parts: list[Rows] = []
        for rows in chunks:
            places = np.flatnonzero(replace(self.split, outliers=None).usable(rows) & ~self.split.usable(rows))
            if len(places := places[: _MOST_VALUES - sum(part.count for part in parts)]):
                parts.append(taken(Rows(rows.count, {field: rows.columns[field] for field in self.fields}), places))
        return parts


def find_outliers(
    table: ShardedTable, split: Split, survey: Survey, features: Sequence[Field], key: Sequence[Field]
) -> Outliers | None:
    """`key` names the rows, if the source has one. Far values that a feature explains are no errors."""
    center = float(np.quantile(survey.target, 0.5, method="lower"))
    tail = reduce(add, table.run(_FindTail(split, center)))
    if not (far := tail.beyond_gap(round(survey.count / survey.share))):
        return None
    reach = math.prod(math.sqrt(abs(value - center)) for value in tail.values[far - 1 : far + 1].tolist())
    outliers = Outliers(center - reach, center + reach)
    telling = [
        field for field in features if field in survey.columns and field.reading in ("number", "boolean", "text")
    ]
    fetch = _FetchOutliers(replace(split, outliers=outliers), (split.target.field, *key, *telling))
    rows, ordinary = joined(reduce(add, table.run(fetch))), abs(survey.target - center) <= reach
    count, values = int(tail.counts[:far].sum()), split.target.read(rows)
    if not all(_SENTINEL.fullmatch(f"{value:.15g}") for value in tail.values[:far]) and any(
        _explains(survey.columns[field][ordinary], SurveyColumn.of(rows.columns[field])) for field in telling
    ):
        return None
    farthest = np.argsort(-abs(values - center), kind="stable")[:_NAMED].tolist()
    named = dict.fromkeys(f"{values[i]:.15g}" + _where(rows, key, i) for i in farthest)
    others = np.append(tail.values[far:], survey.target[ordinary])
    return replace(
        outliers,
        warning=f"left out {count} row{'s' * (count > 1)} whose {listing([split.target.column])} is a gross outlier"
        f"{', such as' if count > _NAMED else ':'} {', '.join(named)}. All other values are between {others.min():.6g} "
        f'and {others.max():.6g}. Correct them or, if they are right, give the option "keep_outliers"',
    )


def _explains(ordinary: SurveyColumn, far: SurveyColumn) -> bool:
    """Tells whether the outliers are among so few of the other rows, in this column, that it is no coincidence."""
    if far.numeric and not np.isnan(far.numbers).any():
        low, high = far.numbers.min(), far.numbers.max()
        among = min((ordinary.numbers >= low).sum(), (ordinary.numbers <= high).sum())
        among = (ordinary.numbers == low).sum() if low == high else among
    else:
        among = (ordinary.hashes == far.hashes[0]).sum() if len(far.counts) == 1 else len(ordinary.hashes)
    return len(far.hashes) >= 3 and bool(among <= 2 * len(far.hashes))


def _where(rows: Rows, key: Sequence[Field], place: int) -> str:
    shown = []
    for field in key:
        column = rows.columns[field]
        if isinstance(column, Categorical):
            shown.append(f"{field.name} = {shorten(str(column.values[column.codes[place]]))}")
        elif field.reading == "number":
            shown.append(f"{field.name} = {column[place]:.16g}")
    return f" ({', '.join(shown)})" if shown else ""
