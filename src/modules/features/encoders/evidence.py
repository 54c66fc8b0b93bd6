"""What a sample of rows says about a doubtful column, once the effects of the other columns are taken out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...data import Array, Categorical, Field
from ...data.collation import LOOSE, Difference, folded

_BINS = 32
_SWEEPS = 3
_BLOCKS = 8
# Below this, what would be learned about each value is mostly noise.
_LEAST_RATIO = 1.6
# A value's distance from the line between its neighbours overlaps with theirs, which nearly halves what each says.
_OVERLAP = 1.94
# In standard deviations. Luck passes the first once in a thousand times.
_SIGNIFICANT, _CERTAIN = 3.1, 4.0
_FEWEST_ROWS_APART = 5
_FEWEST_PAIRS = 20


@dataclass(frozen=True)
class _Groups:
    """The rows and the mean outcomes of each value of a column, and the noise within the values."""

    counts: Array
    means: Array
    squares: Array
    variance: Array
    excess_kurtosis: Array
    freedom: int

    @classmethod
    def of(cls, codes: Array, outcomes: Array) -> "_Groups":
        counts = np.bincount(codes)
        means = np.transpose([np.bincount(codes, own) / counts for own in outcomes.T])
        squares, freedom = (outcomes - means[codes]) ** 2, max(len(codes) - len(counts), 1)
        kurtosis = (squares**2).mean(axis=0) / (squares.mean(axis=0) ** 2 + 1e-300)
        sums = np.transpose([np.bincount(codes, own) for own in squares.T])
        return cls(counts, means, sums, sums.sum(axis=0) / freedom + 1e-12, np.maximum(kurtosis - 3, 0), freedom)

    def excess(self, squares: Array, rows: Array, overlap: float = 1.0) -> tuple[Array, Array]:
        """Takes squared differences in units of one row's noise, each about that many `rows`.

        Returns their mean over what noise explains, and its z-score by the approximation of Wilson and Hilferty.
        """
        ratio = squares.mean(axis=0) / self.variance
        spread = overlap * (2 + self.excess_kurtosis * (1 / rows).mean()) / len(rows) + 2 / self.freedom
        return ratio, (np.cbrt(ratio) - 1 + spread / 9) / np.sqrt(spread / 9)


class Evidence:
    """A sample of the training rows, with an additive model of their `outcomes`: the target, or a mark for each class.

    A column is numbers, or objects that are texts and None.
    """

    def __init__(self, columns: Mapping[Field, Array], outcomes: Array) -> None:
        self.columns = columns
        self._bins = {field: binned(values, _BINS) for field, values in columns.items()}
        self._residuals = (outcomes - outcomes.mean(axis=0)) / (outcomes.std(axis=0) + 1e-300)
        self._effects = {field: np.zeros((bins.max() + 1, outcomes.shape[1])) for field, bins in self._bins.items()}
        for _ in range(_SWEEPS):
            for field, bins in self._bins.items():
                own = self._partial(field)
                self._effects[field] = _shrunk_means(bins, own)
                self._residuals = own - self._effects[field][bins]

    def _partial(self, field: Field) -> Array:
        """Returns what the other columns leave of the outcomes."""
        return np.asarray(self._residuals + self._effects[field][self._bins[field]])

    def order(self, field: Field, known: Array) -> tuple[bool, bool]:
        """Tells whether the outcome jumps from one number to the next, and whether neighbouring numbers are alike."""
        values, codes = np.unique(self.columns[field][known], return_inverse=True)
        if len(values) < 3 or len(codes) < len(values) + 10:
            return False, False
        outcomes = self._partial(field)[known]
        groups = _Groups.of(codes, outcomes - outcomes.mean(axis=0))
        counts, means = groups.counts[:, None], groups.means
        near = ((values[2:] - values[1:-1]) / (values[2:] - values[:-2]))[:, None]
        noise = 1 / counts[1:-1] + near**2 / counts[:-2] + (1 - near) ** 2 / counts[2:]
        jumps = (means[1:-1] - near * means[:-2] - (1 - near) * means[2:]) ** 2 / noise
        # Noise often grows with the number, and rare numbers have no measure of their own.
        blocks = np.minimum((groups.counts - 1).cumsum() * _BLOCKS // groups.freedom, _BLOCKS - 1)
        freedom = np.bincount(blocks, groups.counts - 1)[:, None] + 1e-9
        local = np.transpose([np.bincount(blocks, own) for own in groups.squares.T]) / freedom
        jumps /= np.maximum(local / groups.variance, 1)[blocks[1:-1]]
        ratio, score = groups.excess(jumps, counts[1:-1], _OVERLAP)
        # On many rows even the bend of a smooth curve is significant, so the jumps must also be of some size.
        size, effect = (ratio - 1) * groups.variance / (1 / noise).mean(), (counts * means**2).sum(axis=0) / len(codes)
        rough = (
            (score > _SIGNIFICANT) & (ratio > _LEAST_RATIO) & (size > 0.002 * groups.variance) & (size > 0.03 * effect)
        )
        scaled = means * np.sqrt(counts)
        likeness = (scaled[1:] * scaled[:-1]).sum(axis=0) / ((scaled**2).sum(axis=0) + 1e-300)
        return bool(rough.any()), bool((likeness * math.sqrt(len(values)) > 2).any())

    def distinct_spellings(self, field: Field, ignored: tuple[Difference, ...]) -> list[str] | None:
        """Returns the texts whose outcome is not that of their commonest spelling, or None if that is so all round."""
        column = Categorical.of([text and folded(text, ignored) for text in self.columns[field]])
        spellings = dict(zip(column.codes.tolist(), self.columns[field], strict=True))
        groups = _Groups.of(column.codes, self._partial(field))
        commonest: dict[str | None, int] = {}
        order = np.argsort(-groups.counts, kind="stable").tolist()
        pairs = [(i, commonest.setdefault(column.values[i] and folded(column.values[i], LOOSE), i)) for i in order]
        own, usual = np.array([pair for pair in pairs if pair[0] != pair[1]], int).reshape(-1, 2).T
        counts = groups.counts[:, None]
        squares = (groups.means[own] - groups.means[usual]) ** 2 / (1 / counts[own] + 1 / counts[usual])
        # Each value's own noise is the measure, since a large amount also varies more.
        variance = (groups.squares[own] + groups.squares[usual] + 5 * groups.variance) / (
            counts[own] + counts[usual] + 3
        )
        apart = (squares > _CERTAIN**2 * variance).any(axis=1) & (groups.counts[own] >= _FEWEST_ROWS_APART)
        if (~apart).sum() >= _FEWEST_PAIRS:
            ratio, score = groups.excess(squares[~apart], counts[own][~apart])
            if ((ratio > 2) & (score > _CERTAIN)).any():
                return None
        return [spellings[i] for i in own[apart].tolist()]


def binned(values: Array, most: int) -> Array:
    """Numbers the rows' bins from 0: numbers by their quantiles with NaN apart, and texts by their loose spelling."""
    if values.dtype == object:
        column = Categorical.of(values.tolist())
        return Categorical.of([text and folded(text, LOOSE) for text in column.values]).codes[column.codes]
    ordered = np.sort(values[~np.isnan(values)])
    count = min(most, len(ordered) // 20 + 2, len(ordered))
    edges = np.unique(ordered[np.linspace(0, len(ordered) - 1, count).astype(int)])
    # A value that is an edge may have many rows, and so gets a bin to itself.
    common = np.searchsorted(ordered, edges, "right") - np.searchsorted(ordered, edges) > len(ordered) / most
    edges = np.unique(np.concatenate([edges[1:-1], edges[common], np.nextafter(edges[common], np.inf)]))
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, "right"))
    return np.asarray((np.bincount(bins) > 0).cumsum()[bins] - 1)


def are_related(first: Array, second: Array) -> bool:
    """Tells whether two numberings of the same rows depend on each other, certainly and strongly."""
    first, second = (_commonest(codes, 8) for codes in (first, second))
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    if min(table.shape) < 2:
        return False
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(first)
    squares = float(((table - expected) ** 2 / (expected + 0.5)).sum())
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    score = ((squares / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / math.sqrt(2 / (9 * freedom))
    return score > _CERTAIN and squares > 0.02 * len(first)


def _commonest(codes: Array, most: int) -> Array:
    """Numbers the commonest codes from 0, and gives all the others the next number."""
    return np.asarray(np.minimum(np.argsort(np.argsort(-np.bincount(codes), kind="stable")), most)[codes])


def _shrunk_means(bins: Array, outcomes: Array) -> Array:
    """Returns the mean of each bin, drawn to 0 by as much of it as noise explains."""
    groups = _Groups.of(bins, outcomes)
    counts = groups.counts[:, None]
    signal = np.maximum((counts * groups.means**2).sum(axis=0) - len(counts) * groups.variance, 0) / len(bins)
    # Values that hardly recur would explain any outcome.
    trusted = len(counts) <= len(bins) / 2
    return np.asarray(groups.means * trusted * signal / (signal + groups.variance / counts))
