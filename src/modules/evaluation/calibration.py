"""Calibrates a version's quantiles on rows that it is measured on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..data import Array, Executor, Rows, ShardedTable
from ..features.split import Split
from ..features.summary import is_sampled
from ..model import Predictor, Version
from ..model.serialization import encoding_part

_SAMPLE_ROWS = 30_000
_DRIFTS = 4


def calibrated(version: Version, table: ShardedTable, split: Split, rows: int) -> Version:
    """Uses the split's validation rows, of which there are about that many."""
    found = np.concatenate(table.run(_SampleErrors(version, split, _SAMPLE_ROWS / rows)))
    predictions, errors, disagreements, weights = found[np.isfinite(found).all(axis=1)].T
    if len(errors) < 2:
        return version
    if split.folds and split.needs_backtest:
        # That member's drift tells how far the deployed ones will be off, but not in which direction.
        for band in np.array_split(np.argsort(predictions, kind="stable"), min(_DRIFTS, len(errors))):
            errors[band[::2]] -= 2 * np.median(errors[band])
    # One member errs by more than the members' mean does, by as much as it differs from that.
    squares = np.minimum(np.square(errors), 25)
    shrinking = np.sqrt(max(1 - np.minimum(disagreements, 25).sum() / max(squares.sum(), 1e-12), 0.25))
    target = version.target.with_errors(predictions, errors * shrinking, weights)
    return version.with_parts(encoding_part(version.encoding, target))


@dataclass(frozen=True)
class _SampleErrors:
    """The job that measures that `share` of the validation rows, in the network's units.

    Each gives its prediction; its error, and the variance among the other members, by the error's predicted size; and
    its weight.
    """

    version: Version
    split: Split
    share: float

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Array:
        predictor, found = Predictor(self.version), [np.zeros((0, 4))]
        for rows in chunks:
            if (rows := rows.where(self.split.sides(rows)[1] & is_sampled(rows, self.share))).count:
                found.append(self._of(predictor, rows, executor))
        return np.concatenate(found)

    def _of(self, predictor: Predictor, rows: Rows, executor: Executor) -> Array:
        target, judges = predictor.target, self.split.judges(rows)
        mean, members = predictor.members(rows, executor)
        predictions, spreads, others = mean[:, 0], members[..., 1].mean(axis=1), np.zeros(rows.count)
        if judges is not None:
            predictions, own = members[np.arange(rows.count), judges].T
            # Beyond its rows, a member's spread says little about the others'.
            spreads = spreads if self.split.needs_backtest else own
            others = members[..., 0].var(axis=1, where=np.arange(members.shape[1]) != judges[:, None])
        errors = (target.encode(target.read(rows))[:, 0] - predictions) / spreads
        return np.stack([predictions, errors, others / spreads**2, self.split.weights(rows)], axis=1)
