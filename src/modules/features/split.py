"""Chooses the validation rows by their content, so that a row stays on its side from one fit to the next."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..data import Array, Categorical, Field, Rows, StoredImage
from ..data.collation import Difference, folded
from ..data.hashing import mix
from ..data.links import Links
from ..data.notations import DateOrder, parse_moment
from .targets.base import Target
from .targets.summary import TargetSummary

# Stored versions rely on this share to tell which rows they have not trained on.
_GROUPS_APART = 1 / 3
# Every pass over the rows asks for their sides.
_moment = lru_cache(1 << 16)(parse_moment)
# More rows than this would make the metrics no surer, and take time to score.
_MOST_CROSS_VALIDATED = 200_000
_SINGLE_ROWS = 5000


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


def moments(texts: Categorical, order: DateOrder) -> Array:
    texts = texts.compact()
    return np.array([_moment(text, order) if text else np.nan for text in texts.values], np.float64)[texts.codes]


def _as_bytes(value: str | StoredImage) -> bytes:
    if isinstance(value, str):
        return value.encode()
    return value.content if isinstance(value.content, bytes) else value.content.astype(np.float64).tobytes()


def _draws(hashes: Array) -> Array:
    return np.asarray((mix(hashes) >> np.uint64(11)) / 2.0**53)


@dataclass(frozen=True)
class SplitBy:
    """Holds out the `latest` rows by a column, whole `groups` of rows that agree in some columns, or both.

    With both, the latest rows of a third of the groups validate, and the earlier rows of the other groups train.
    If the time is read as text, its dates are written in that `order`. With `links`, the groups are near-copies in
    those columns.
    """

    latest: Field | None = None
    groups: tuple[Field, ...] = ()
    ignored: tuple[Difference, ...] = ()
    order: DateOrder | None = None
    links: Links | None = None

    @property
    def rule(self) -> "SplitBy":
        """The split without what it has found in the rows of one table."""
        return replace(self, links=self.links and Links())

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.latest, *self.groups) if self.latest else self.groups

    def ranks(self, rows: Rows) -> Array:
        """Stands in for the draws: the rows of lowest rank are held out. NULL is NaN, and so always trains."""
        if not self.latest:
            return self.group_draws(rows)
        column = rows.columns[self.latest]
        return np.asarray(-(moments(column, self.order) if self.order else column))

    def group_draws(self, rows: Rows) -> Array:
        """Returns one draw for each group, and NaN where all its columns are NULL.

        A row whose near-copies are unknown draws more than 1, so that it does not validate.
        """
        hashes, known = None, np.zeros(rows.count, bool)
        for column in map(rows.columns.__getitem__, self.groups):
            if self.ignored and isinstance(column, Categorical):
                column = Categorical(column.codes, [value and folded(value, self.ignored) for value in column.values])
            own = hashed(column)
            known |= own != 0 if isinstance(column, Categorical) else column.ndim > 1 or ~np.isnan(column)
            hashes = own if hashes is None else mix(hashes) ^ own
        assert hashes is not None
        if self.links:
            tags, linked = self.links.tags(hashes)
            return np.where(linked | self.links.complete, _draws(tags), 1 + _draws(hashes))
        return np.where(known, _draws(hashes), np.nan)

    def sides(self, rows: Rows, threshold: float) -> tuple[Array, Array]:
        held_out = self.ranks(rows) < threshold
        if not (self.latest and self.groups):
            return ~held_out, held_out
        apart = self.group_draws(rows) < _GROUPS_APART
        return ~held_out & ~apart, held_out & apart

    @property
    def entity(self) -> Field | None:
        """The column that names the groups, if one does."""
        return self.groups[0] if len(self.groups) == 1 and not self.links else None


@dataclass(frozen=True)
class Folds:
    """Each of the `members` leaves out one fold. With `backtest`, the first leaves out the validation rows."""

    members: int
    backtest: bool = False

    def of(self, draws: Array) -> Array:
        """Returns the member whose fold each row is in. Stored versions rely on this rule."""
        # The first digits of a draw choose the validation rows.
        return np.asarray((draws * 2.0**12 % 1 * (self.members - self.backtest)).astype(np.int64) + self.backtest)

    def marks(self, members: Array) -> Array:
        """Returns a row with a 1 for each of these members."""
        return np.asarray(members[:, None] == np.arange(self.members), np.float32)


@dataclass(frozen=True)
class Outliers:
    """The bounds outside which a target's values are taken for errors, and the warning that names those."""

    low: float
    high: float
    warning: str = ""


@dataclass(frozen=True, kw_only=True)
class Split:
    """The split into training and validation rows: those whose draw, or rank `by` a column, is below `threshold`.

    Rows of the `rare` classes do not validate, since they would never train. The `outliers` are left out, and so is the
    feature that is an `identifier` of the groups. `periods` are the ranks that divide the latest rows into equal parts.
    The column of an `entity` may stay a feature, but is no quantity.

    If it is `crossed`, the validation rows train too. With `folds`, each is then predicted by the member of the
    ensemble that has left it out. If it is `counted`, a row stands for as many observations as it weighs, and those
    are what the folds are made of. `folds_of_rows` ignore the groups, as where one fold could get them all. Where the
    folds are groups, a second member leaves out that share of `single_rows`, to show the error on groups that it knows.
    """

    target: Target
    threshold: float
    rare: tuple[int, ...] = ()
    weight: Field | None = None
    by: SplitBy | None = None
    outliers: Outliers | None = None
    identifier: Field | None = None
    entity: Field | None = None
    periods: tuple[float, ...] = ()
    crossed: bool = False
    folds: Folds | None = None
    counted: bool = False
    folds_of_rows: bool = False
    single_rows: float = 0.0

    @classmethod
    def at_random(cls, target: Target, summary: TargetSummary, fraction: float, weight: Field | None) -> "Split":
        if not fraction:
            return cls(target=target, threshold=0, weight=weight)
        threshold = max(fraction, math.nextafter(max(summary.lowest_draws, default=0), 1))
        return cls(target=target, threshold=threshold, rare=target.never_trained(summary, threshold), weight=weight)

    def cross_validating(self, rows: int) -> "Split":
        """Returns the split in which all of that many rows train. Those of a backtest validate, or else all."""
        share = 1.0 if self.by else min(_MOST_CROSS_VALIDATED / rows, 1.0)
        return replace(self, threshold=self.threshold if self.needs_backtest else share, rare=(), crossed=True)

    @property
    def needs_backtest(self) -> bool:
        """Whether its validation rows are no fold, so that it takes a member of their own to leave them out."""
        return bool(self.by and (self.by.latest or self.folds_of_rows))

    def with_single_rows(self, rows: int) -> "Split":
        """Returns the split that shows the error on known groups too, given the number of training rows."""
        return self if self.folds_of_rows else replace(self, single_rows=min(_SINGLE_ROWS / rows, 0.5))

    def in_folds(self, folds: Folds) -> "Split":
        """Returns the split in which all rows validate, each by the member whose fold it is in."""
        by = (
            replace(self.by, latest=None, order=None) if self.by and self.by.groups and not self.folds_of_rows else None
        )
        return replace(self, threshold=1.0, rare=(), by=by, folds=folds)

    def usable(self, rows: Rows) -> Array:
        """Marks the rows that can be learned from. By time and groups together, some of them are on neither side."""
        return self._usable(rows, self.target.read(rows))

    def _usable(self, rows: Rows, values: Array) -> Array:
        usable = self.target.usable(values)
        if self.outliers:
            usable &= (values >= self.outliers.low) & (values <= self.outliers.high)
        if self.weight:
            usable &= rows.columns[self.weight] > 0
        return usable

    def sides(self, rows: Rows) -> tuple[Array, Array]:
        """Marks the training rows and the validation rows. A row without a usable target is neither."""
        values = self.target.read(rows)
        if self.by:
            trains, validates = self.by.sides(rows, self.threshold)
        else:
            validates = (np.zeros(rows.count) if rows.draws is None else rows.draws) < self.threshold
            trains = ~validates
        if self.rare:
            rare = np.isin(values, self.rare)
            trains, validates = trains | rare, validates & ~rare
        usable = self._usable(rows, values)
        return usable & (trains | self.crossed), usable & validates

    def left_out(self, rows: Rows, folds: Folds) -> Array:
        """Returns for each row the share of it that each member does not train on."""
        marks = folds.marks(folds.of(draws := self.in_folds(folds).draws(rows)))
        if self.counted:
            # The first observation is in the row's own fold, so that the row is measured as one of them would be.
            counts, ways = np.nan_to_num(self.weights(rows)).clip(1, 2**53)[:, None], folds.members - folds.backtest
            random = np.random.default_rng(draws.view(np.uint64).sum())
            marks[:, folds.backtest :] += random.multinomial(counts[:, 0].astype(np.int64) - 1, [1 / ways] * ways)
            marks /= counts
        if self.single_rows:
            marks += folds.marks(self.second_judges(rows, folds))
        if folds.backtest and self.needs_backtest:
            marks[:, 0] = ~replace(self, crossed=False).sides(rows)[0]
        return marks

    def judges(self, rows: Rows) -> Array | None:
        """Returns the member that predicts each of these validation rows, or None if all members together do."""
        if self.folds is None:
            return None
        if self.folds.backtest and self.needs_backtest:
            return np.zeros(rows.count, int)
        return self.folds.of(self.in_folds(self.folds).draws(rows))

    def second_judges(self, rows: Rows, folds: Folds) -> Array:
        """Returns the member that leaves out each of the `single_rows` but not its group, and -1 for any other row."""
        own, ways = replace(self, by=None).draws(rows), folds.members - folds.backtest
        others = folds.of(self.draws(rows)) - folds.backtest + 1 + Folds(ways - 1).of(own)
        return np.where(own < self.single_rows, others % ways + folds.backtest, -1)

    def draws(self, rows: Rows) -> Array:
        """Returns a number from 0 to 1 for each row, which is the same throughout a group. Folds are cut from these."""
        own = with_draws(rows, ()).draws if rows.draws is None else rows.draws
        assert own is not None
        if not (self.by and self.by.groups):
            return own
        shared = self.by.group_draws(rows)
        return np.where(np.isnan(shared), own, shared)

    def weights(self, rows: Rows) -> Array:
        return np.asarray(rows.columns[self.weight] if self.weight else np.ones(rows.count))
