"""Finds where a split by time or by group should fall, without cutting through one moment or one group."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

from ...errors import data_error, listing
from ..data import Array, Executor, Rows
from .split import Split, SplitBy
from .summary import SAMPLE_ROWS

_PERIODS = 5


@dataclass(frozen=True)
class Ranks:
    """The ranks of the rows with the lowest draws: a sample that depends on neither order nor shards."""

    draws: Array = field(default_factory=lambda: np.zeros(0))
    ranks: Array = field(default_factory=lambda: np.zeros(0))

    def __add__(self, other: "Ranks") -> "Ranks":
        draws, ranks = np.concatenate([self.draws, other.draws]), np.concatenate([self.ranks, other.ranks])
        kept = np.argsort(draws)[:SAMPLE_ROWS]
        return Ranks(draws[kept], ranks[kept])


@dataclass(frozen=True)
class SampleRanks:
    """The job that samples `Ranks`."""

    split: Split

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Ranks:
        return sum(map(self._of, chunks), Ranks())

    def _of(self, rows: Rows) -> Ranks:
        assert self.split.by
        assert rows.draws is not None
        ranks = self.split.by.ranks(rows)
        known = self.split.usable(rows) & ~np.isnan(ranks)
        return Ranks(rows.draws[known], ranks[known])


def choose_threshold(by: SplitBy, sample: Ranks, fraction: float, highest: float) -> float:
    """Comes as near to the fraction as it can. It stays at or below `highest` if that leaves any rows to hold out."""
    ranks, counts = np.unique(sample.ranks, return_counts=True)
    if len(ranks) < 2:
        raise data_error(
            f'cannot split by column "{by.fields[0].name}", which has fewer than two different values',
            hint='Choose another column, or leave "split_by" out.',
        )
    highest = highest if by.latest else min(highest, 1)
    allowed = int((ranks[:-1] < highest).sum()) or len(ranks) - 1
    shares = counts.cumsum()[:allowed] / counts.sum()
    return math.nextafter(float(ranks[abs(shares - fraction).argmin()]), math.inf)


def periods(sample: Ranks, threshold: float) -> tuple[float, ...]:
    """Returns the ranks that divide the held-out rows into periods of about equal size."""
    held_out = np.sort(sample.ranks[sample.ranks < threshold])
    return tuple(np.unique(held_out[np.arange(1, _PERIODS) * len(held_out) // _PERIODS]).tolist())


def describe(by: SplitBy | None, threshold: float) -> str:
    if by is None:
        return "splitting the rows at random"
    groups = "near-copies in " * bool(by.links) + listing(field.name for field in by.groups)
    if not by.latest:
        return f"holding out whole groups of {groups}"
    first = -math.nextafter(threshold, -math.inf)
    shown = f"{first:.15g}"
    if (by.order or by.latest.reading == "datetime") and abs(first) < 6e10:
        shown = str(datetime.fromtimestamp(0, UTC) + timedelta(seconds=first))
    apart = f", in groups of {groups} that do not train" * bool(by.groups)
    return f'holding out the rows whose "{by.latest.name}" is {shown} or later{apart}'
