"""Tells weights that count observations, as those of a GROUP BY do, from weights that say how much a row matters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data import Array, Executor, Field, Rows, ShardedTable
from ...data.hashing import mix
from ...features.encoders.base import Feature
from ...features.split import Split, hashed
from ...features.summary import TrainingSummary
from .request import Say

_SAMPLE_ROWS = 20_000


def with_counts(
    split: Split, table: ShardedTable, features: Sequence[Feature], summary: TrainingSummary, say: Say
) -> Split:
    """Counts are whole, and no two rows are the same, although features and targets each recur.

    To take a survey's weights for counts would let the model learn a row by heart, and be measured on it.
    """
    if not (split.weight and split.crossed) or (split.by and split.by.groups) or summary.weight <= summary.rows:
        return split
    found = table.run(_SampleCells(split, tuple(own.field for own in features), _SAMPLE_ROWS / summary.rows))
    patterns, targets = np.concatenate([cells for cells, _ in found], axis=1)
    distinct = [len(np.unique(own)) / max(len(own), 1) for own in (patterns, targets, mix(patterns) ^ targets)]
    if not all(whole for _, whole in found) or distinct[0] > 0.75 or distinct[1] > 0.5 or distinct[2] < 0.99:
        return split
    say(f'reading "{split.weight.name}" as counts: {summary.rows} rows stand for {summary.weight:.0f} observations')
    return replace(split, counted=True)


@dataclass(frozen=True)
class _SampleCells:
    """The job that hashes the features and the target of the rows with that `share` of the different features.

    It also tells whether all weights are whole.
    """

    split: Split
    features: tuple[Field, ...]
    share: float

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> tuple[Array, bool]:
        cells, whole = np.zeros((2, 0), np.uint64), True
        for rows in (rows.where(self.split.usable(rows)) for rows in chunks):
            whole = whole and not (self.split.weights(rows) % 1).any()
            patterns = np.zeros(rows.count, np.uint64)
            for field in self.features:
                patterns = mix(patterns ^ hashed(rows.columns[field]))
            own = np.stack([patterns, hashed(self.split.target.read(rows))])[:, patterns <= self.share * 2.0**64]
            # Very few patterns can hold all the rows, which then repeat.
            cells = np.concatenate([cells, own], axis=1)[:, : 4 * _SAMPLE_ROWS]
        return cells, whole
