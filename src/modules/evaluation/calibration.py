"""Calibrates a version's quantiles on rows that it is measured on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..data import TEXTS, Array, Executor, Field, Rows, ShardedTable
from ..features.split import Split
from ..features.summary import is_sampled
from ..model import Predictor, Version
from ..model.serialization import encoding_part

_SAMPLE_ROWS = 30_000
_DRIFTS = 4
# Errors of more predicted sizes than this do not decide how the others are treated.
_FAR = 5
_STEPS_IN_A_BACKTEST = 8


def calibrated(version: Version, table: ShardedTable, split: Split, rows: int, training_rows: int) -> Version:
    """Uses the split's validation rows, of which there are about that many.

    If those are the latest, they stand for rows to come. Rows from before the end of training err as the folds do.
    """
    target, backtest = version.target, bool(split.folds and split.needs_backtest)
    time = split.by.latest if backtest and split.by else None
    time = time if time in version.encoding.fields and time and time.reading not in TEXTS else None
    predictions, errors, weights, times = _errors(table, _SampleErrors(version, split, _SAMPLE_ROWS / rows, time))
    if len(errors) < 2:
        return version
    if backtest:
        # That member's drift tells how far the deployed ones will be off, but not in which direction.
        for band in np.array_split(np.argsort(predictions, kind="stable"), min(_DRIFTS, len(errors))):
            errors[band[::2]] -= 2 * np.median(errors[band])
    target = target.with_errors(predictions, errors, weights)
    if time and split.folds:
        # Whoever may score can find this time, so it is rounded.
        step = 2.0 ** math.floor(math.log2(np.ptp(times) / _STEPS_IN_A_BACKTEST or 1))
        earlier = _errors(table, _SampleErrors(version, split.in_folds(split.folds), _SAMPLE_ROWS / training_rows))
        target = target.with_errors(*earlier[:3], before=(time, math.floor(times.max() / step) * step))
    return version.with_parts(encoding_part(version.encoding, target))


def errors_of_the_mean(own: Array, others: Array, variances: Array) -> Array:
    """Estimates the errors that the members' mean makes on new rows.

    A member's `own` errors, on rows that it has left out, also hold its noise, whose `variances` show among the other
    members. The errors of those `others` together are free of it, but too small, since they have seen the rows. So
    the noise is taken out of what those do not explain. Shrinking the errors as a whole would leave it in, and blur the
    clusters that a target of few values makes.
    """
    near, near_others = own.clip(-_FAR, _FAR), others.clip(-_FAR, _FAR)
    slope = max(near @ near_others, 0) / max(near_others @ near_others, 1e-12)
    noise = np.minimum(variances, _FAR**2).sum() / max(np.square(near - slope * near_others).sum(), 1e-12)
    explained = slope * near_others
    return np.asarray(explained + math.sqrt(max(1 - noise, 0.25)) * (near - explained) + own - near)


def _errors(table: ShardedTable, job: "_SampleErrors") -> tuple[Array, Array, Array, Array]:
    found = np.concatenate(table.run(job))
    predictions, spreads, own, others, variances, weights, times = found[np.isfinite(found).all(axis=1)].T
    errors = errors_of_the_mean(own, others, variances)
    # What leaves an error leaves its prediction too.
    return predictions + spreads * (own - errors), errors, weights, times


@dataclass(frozen=True)
class _SampleErrors:
    """The job that measures that `share` of the validation rows, in the network's units.

    Each gives its prediction; its error's predicted size; the arguments of `errors_of_the_mean`, by that size; its
    weight; and its `time`.
    """

    version: Version
    split: Split
    share: float
    time: Field | None = None

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Array:
        predictor, found = Predictor(self.version), [np.zeros((0, 7))]
        for rows in chunks:
            if (rows := rows.where(self.split.sides(rows)[1] & is_sampled(rows, self.share))).count:
                found.append(self._of(predictor, rows, executor))
        return np.concatenate(found)

    def _of(self, predictor: Predictor, rows: Rows, executor: Executor) -> Array:
        target, judges, folds = predictor.target, self.split.judges(rows), self.split.folds
        (mean, members), values = predictor.members(rows, executor), target.encode(target.read(rows))
        predictions, spreads, none = members[..., 0], members[..., 1], np.zeros(rows.count)
        if judges is None or self.split.needs_backtest:
            # Beyond its rows, a member's spread says little about the others'.
            spreads = np.broadcast_to(spreads.mean(axis=1, keepdims=True), spreads.shape)
        if judges is None or folds is None:
            found = [mean[:, 0], spreads[:, 0], (values - mean)[:, 0] / spreads[:, 0], none, none]
        else:
            errors, places = (values - predictions) / spreads, np.arange(folds.members)
            own, others = (np.arange(rows.count), judges), (places != judges[:, None]) & (places >= folds.backtest)
            together = (values[:, 0] - predictions.mean(axis=1, where=others)) / spreads.mean(axis=1, where=others)
            variances = errors.var(axis=1, where=others, ddof=int(folds.members - folds.backtest > 2))
            found = [predictions[own], spreads[own], errors[own], together, variances]
        return np.stack([*found, self.split.weights(rows), rows.columns[self.time] if self.time else none], axis=1)
