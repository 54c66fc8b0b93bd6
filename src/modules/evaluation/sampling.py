"""A random sample of a shard's rows in bounded memory, and ways to rearrange columns of any kind."""

import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from ..data import Array, Categorical, Executor, Rows, mixed_shapes
from ..data.sources import Job, Result
from ..features.targets.base import Target
from ..model import Predictor, Version

_MOST_VALUES = 1 << 23
_MOST_BYTES = 1 << 28
_FEWEST_ROWS = 32
_PASSING_ROWS, _PASSING_BYTES = 2000, 1 << 22

# The number of a shard's rows, and a sample of them if there are any.
Drawn = tuple[int, Rows | None]


def rows_that_fit(model: Predictor | Version, most: int) -> int:
    """Returns how many rows to hold at once, which is fewer than `most` if they or their predictions are wide."""
    width = sum(math.prod(input.shape) for input in model.encoding.inputs) + model.target.width
    return min(max(_MOST_VALUES // width, _FEWEST_ROWS), most)


class Reservoir:
    """Gives every row a random draw, and keeps the rows with the lowest. `seen` counts all that it was given."""

    def __init__(self, size: int, most_bytes: int = _MOST_BYTES, fewest: int = _FEWEST_ROWS) -> None:
        self._fewest = fewest
        self._size, self._most_bytes, self._random, self._highest = size, most_bytes, np.random.default_rng(0), 1.0
        self._parts: list[Rows] = []
        self._draws = np.zeros(0)
        self.seen = self._bytes = 0

    @classmethod
    def in_passing(cls, model: Predictor | Version) -> "Reservoir":
        """Returns one that costs next to nothing beside scoring a table, in time and in memory."""
        return cls(rows_that_fit(model, _PASSING_ROWS), _PASSING_BYTES, fewest=1)

    def add(self, rows: Rows, chosen: Array | None = None) -> None:
        places = np.arange(rows.count) if chosen is None else np.flatnonzero(chosen)
        draws = self._random.random(len(places))
        self.seen += len(places)
        low = draws < self._highest
        if low.sum() > self._size:
            # No more can stay, and joining the parts widens each NULL array to the shape of the others.
            low = draws < np.partition(draws, self._size)[self._size]
        if low.any():
            self._parts.append(taken(rows, places[low]))
            self._draws = np.concatenate([self._draws, draws[low]])
            self._bytes += len(pickle.dumps(self._parts[-1]))
        if self._bytes > self._most_bytes:
            # Files and long texts take far more room than what they are encoded to.
            self._size = min(self._size, max(len(self._draws) // 2, self._fewest))
        if len(self._draws) >= 2 * self._size:
            self._bytes = len(pickle.dumps(self.sample()))
            self._highest = self._draws[-1]

    def sample(self) -> Rows:
        """Returns the rows in random order. There must be at least one."""
        lowest = np.argsort(self._draws)[: self._size]
        self._parts, self._draws = [taken(joined(self._parts), lowest)], self._draws[lowest]
        return self._parts[0]

    def drawn(self) -> Drawn:
        return self.seen, self.sample() if self.seen else None


@dataclass(frozen=True)
class Sample:
    """The job that draws a shard's part of `size` rows. Given a `target`, it takes those whose label that knows."""

    size: int
    target: Target | None = None
    share: float = 1.0

    def for_share(self, share: float) -> "Sample":
        return replace(self, share=share)

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Drawn:
        reservoir = Reservoir(math.ceil(self.size * self.share), math.ceil(_MOST_BYTES * self.share))
        for rows in chunks:
            reservoir.add(rows, self.target.usable(self.target.read(rows)) if self.target else None)
        return reservoir.drawn()


@dataclass(frozen=True)
class WithSample(Generic[Result]):
    """Runs a job, and in passing draws a sample of the rows that it reads for a `version`."""

    job: Job[Result]
    version: Version

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> tuple[Result, Drawn]:
        reservoir = Reservoir.in_passing(self.version)

        def passing() -> Iterator[Rows]:
            for rows in chunks:
                reservoir.add(rows)
                yield rows

        return self.job(passing(), executor), reservoir.drawn()


def united(samples: Sequence[Drawn]) -> Rows:
    """Joins samples in random order, each cut to the share of its rows that the most thinly sampled shard gave."""
    if not (drawn := [(seen, rows) for seen, rows in samples if rows]):
        return Rows(0, {})
    share = min(rows.count / seen for seen, rows in drawn)
    if len(drawn) == 1:
        return drawn[0][1]
    rows = joined([taken(rows, np.arange(max(round(seen * share), 1))) for seen, rows in drawn])
    return taken(rows, np.random.default_rng(0).permutation(rows.count))


def taken(rows: Rows, places: Array) -> Rows:
    """Returns the rows at those places, which hold on to no value of the others."""
    columns = {field: column[places] for field, column in rows.columns.items()}
    return Rows(len(places), {field: c.compact() if isinstance(c, Categorical) else c for field, c in columns.items()})


def first(rows: Rows, most: int) -> Rows:
    """Returns a smaller sample of one that is in random order."""
    count = min(most, rows.count)
    return replace(taken(rows, np.arange(count)), draws=None if rows.draws is None else rows.draws[:count])


def joined(parts: Sequence[Rows]) -> Rows:
    columns = {field: _joined(field.name, [part.columns[field] for part in parts]) for field in parts[0].columns}
    return Rows(sum(part.count for part in parts), columns)


def _joined(name: str, columns: Sequence[Any]) -> Array | Categorical:
    if isinstance(columns[0], Categorical):
        # Only the different values go through Python.
        values = Categorical.of([value for column in columns for value in column.values])
        starts = np.cumsum([0, *(len(column.values) for column in columns[:-1])])
        return values[np.concatenate([column.codes + start for column, start in zip(columns, starts, strict=True)])]
    # An array column has no shape in a part where it is all NULL.
    shape, *others = dict.fromkeys(column.shape[1:] for column in columns if column.size) or [(0,)]
    if others:
        raise mixed_shapes(name, shape, others[0])
    return np.concatenate([own if own.size else np.full((len(own), *shape), np.nan, np.float32) for own in columns])
