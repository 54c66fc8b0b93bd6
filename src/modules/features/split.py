"""Chooses the validation rows by their content, so that a row stays on its side from one fit to the next."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data import Array, Categorical, Field, Rows, StoredImage
from ..data.collation import Difference, folded
from ..data.hashing import mix
from .targets.base import Target
from .targets.summary import TargetSummary


def with_draws(rows: Rows, key: Sequence[Field]) -> Rows:
    hashes = np.zeros(rows.count, np.uint64)
    for field in key:
        hashes = mix(hashes ^ hashed(rows.columns[field]))
    # Equal rows are numbered. Otherwise a table of few patterns would hold out every copy of some of them.
    order = np.argsort(hashes, kind="stable")
    copies = np.empty(rows.count, np.uint64)
    copies[order] = np.arange(rows.count) - np.searchsorted(hashes[order], hashes[order])
    return replace(rows, draws=_draws(hashes + copies))


def hashed(column: Array | Categorical) -> Array:
    if isinstance(column, Categorical):
        hashes = [0 if value is None else zlib.crc32(_as_bytes(value)) + 1 for value in column.values]
        return np.array(hashes, np.uint64)[column.codes]
    if column.ndim > 1:
        return np.array([zlib.crc32(row.astype(np.float64)) for row in column], np.uint64)
    return column.view(np.uint64)


def _as_bytes(value: str | StoredImage) -> bytes:
    if isinstance(value, str):
        return value.encode()
    return value.content if isinstance(value.content, bytes) else value.content.astype(np.float64).tobytes()


def _draws(hashes: Array) -> Array:
    return np.asarray((mix(hashes) >> np.uint64(11)) / 2.0**53)


@dataclass(frozen=True)
class SplitBy:
    """Holds out the latest rows by a column or, if it is read as text, whole groups of rows with one value."""

    field: Field
    ignored: tuple[Difference, ...] = ()

    @property
    def groups(self) -> bool:
        return self.field.reading == "text"

    def ranks(self, rows: Rows) -> Array:
        """Stands in for the draws: the rows of lowest rank are held out. NULL is NaN, and so always trains."""
        column = rows.columns[self.field]
        if not self.groups:
            return np.asarray(-column)
        hashes = hashed(Categorical(column.codes, [value and folded(value, self.ignored) for value in column.values]))
        return np.where(hashes, _draws(hashes), np.nan)


@dataclass(frozen=True, kw_only=True)
class Split:
    """The split into training and validation rows: those whose draw, or rank `by` a column, is below `threshold`.

    Rows of the `rare` classes do not validate, since they would never train.
    """

    target: Target
    threshold: float
    rare: tuple[int, ...] = ()
    weight: Field | None = None
    by: SplitBy | None = None

    @classmethod
    def at_random(cls, target: Target, summary: TargetSummary, fraction: float, weight: Field | None) -> "Split":
        if not fraction:
            return cls(target=target, threshold=0, weight=weight)
        threshold = max(fraction, math.nextafter(max(summary.lowest_draws, default=0), 1))
        return cls(target=target, threshold=threshold, rare=target.never_trained(summary, threshold), weight=weight)

    def sides(self, rows: Rows) -> tuple[Array, Array]:
        """Marks the training rows and the validation rows. A row without a usable target is neither."""
        values = self.target.read(rows)
        usable = self.target.usable(values)
        if self.weight:
            usable &= rows.columns[self.weight] > 0
        draws = self.by.ranks(rows) if self.by else rows.draws
        held_out = (np.zeros(rows.count) if draws is None else draws) < self.threshold
        if self.rare:
            held_out &= ~np.isin(values, self.rare)
        return usable & ~held_out, usable & held_out

    def weights(self, rows: Rows) -> Array:
        return np.asarray(rows.columns[self.weight] if self.weight else np.ones(rows.count))
