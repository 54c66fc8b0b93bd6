"""Calibrates a version's quantiles on rows that it is measured on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..data import TEXTS, Array, Executor, Field, Rows, ShardedTable
from ..features.split import Folds, Split, SplitBy
from ..features.summary import is_sampled
from ..model import Predictor, Version
from ..model.serialization import encoding_part

FEWEST_ROWS = 100
_SAMPLE_ROWS = 30_000
_DRIFTS = 4
# Errors of more predicted sizes than this do not decide how the others are treated.
_FAR = 5
_STEPS_IN_A_BACKTEST = 8


def calibrated(
    version: Version, table: ShardedTable, split: Split, folds: Folds, rows: int, training_rows: int
) -> Version:
    """Uses the split's validation rows, of which there are about that many.

    Those stand for rows to come, or of new entities. Rows from before the end of training, and those of entities that
    the network knows, err less, and are calibrated apart.
    """
    by, fields, before = split.by or SplitBy(), version.encoding.fields, None
    time = by.latest if split.folds and by.latest in fields and by.latest and by.latest.reading not in TEXTS else None
    validation = _SampleErrors(version, split, _SAMPLE_ROWS / rows, time)
    *found, times = _errors(table, validation)
    if len(times) < 2:
        return version
    target, entity = version.target.with_errors(*found), by.entity if by.entity in fields else None
    if time:
        # Whoever may score can find this time, so it is rounded.
        step = 2.0 ** math.floor(math.log2(np.ptp(times) / _STEPS_IN_A_BACKTEST or 1))
        before = time, math.floor(times.max() / step) * step
    in_folds = _SampleErrors(version, split.in_folds(folds), _SAMPLE_ROWS / training_rows)
    cases: list[tuple[tuple[Field, float] | None, _SampleErrors]] = []
    if before and not (entity and split.folds_of_rows):
        cases.append((before, in_folds))
    if entity and by.latest:
        trained = np.concatenate(table.run(_TrainedGroups(version, replace(split, crossed=False))))
        cases.append((None, replace(validation, known=entity, trained=trained)))
    if entity and (before or not by.latest):
        cases.append((before, replace(in_folds, known=entity, share=in_folds.share / (split.single_rows or 1))))
    for until, job in cases:
        *found, times = _errors(table, job)
        if len(times) >= FEWEST_ROWS:
            target = target.with_errors(*found, before=until, known=job.known)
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
    predictions = predictions + spreads * (own - errors)
    if job.split.folds and job.split.needs_backtest and len(errors):
        # That member's drift tells how far the deployed ones will be off, but not in which direction.
        for band in np.array_split(np.argsort(predictions, kind="stable"), min(_DRIFTS, len(errors))):
            errors[band[::2]] -= 2 * np.median(errors[band])
    return predictions, errors, weights, times


@dataclass(frozen=True)
class _TrainedGroups:
    """The job that gives the draws of the groups that train, of those that the network knows."""

    version: Version
    split: Split

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Array:
        by, found = self.split.by, np.zeros(0)
        assert by
        for rows in chunks:
            chosen = self.split.sides(rows)[0] & self.version.encoding.knows(rows, by.entity)
            found = np.union1d(found, by.group_draws(rows)[chosen])
        return found


@dataclass(frozen=True)
class _SampleErrors:
    """The job that measures that `share` of the validation rows, in the network's units.

    With `known`, it takes rows of which the judge knows that column's value: under a split by time, the latest rows of
    the groups that have `trained`. Each gives its prediction; its error's predicted size; the arguments of
    `errors_of_the_mean`, by that size; its weight; and its `time`.
    """

    version: Version
    split: Split
    share: float
    time: Field | None = None
    known: Field | None = None
    trained: Array | None = None

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Array:
        predictor, found = Predictor(self.version), [np.zeros((0, 7))]
        for rows in chunks:
            if (rows := rows.where(self._takes(rows) & is_sampled(rows, self.share))).count:
                found.append(self._of(predictor, rows, executor))
        return np.concatenate(found)

    def _takes(self, rows: Rows) -> Array:
        split = self.split
        if not self.known:
            return split.sides(rows)[1]
        taken = split.usable(rows) & self.version.encoding.knows(rows, self.known)
        if split.by and self.trained is not None:
            taken &= (split.by.ranks(rows) < split.threshold) & np.isin(split.by.group_draws(rows), self.trained)
        judges = self._judges(rows)
        return taken if judges is None else taken & (judges >= 0)

    def _judges(self, rows: Rows) -> Array | None:
        split = self.split
        if self.known and self.trained is None and split.single_rows and split.folds:
            return split.second_judges(rows, split.folds)
        return split.judges(rows)

    def _of(self, predictor: Predictor, rows: Rows, executor: Executor) -> Array:
        split, target, judges = self.split, predictor.target, self._judges(rows)
        (mean, members), values = predictor.members(rows, executor), target.encode(target.read(rows))
        predictions, spreads, none = members[..., 0], members[..., 1], np.zeros(rows.count)
        if judges is None or split.needs_backtest or self.known:
            # Beyond its rows, a member's spread says little about the others'.
            spreads = np.broadcast_to(spreads.mean(axis=1, keepdims=True), spreads.shape)
        if judges is None or (folds := split.folds) is None:
            found = [mean[:, 0], spreads[:, 0], (values - mean)[:, 0] / spreads[:, 0], none, none]
        else:
            places, ways = np.arange(folds.members), folds.members - folds.backtest
            own, others = (np.arange(rows.count), judges), (places != judges[:, None]) & (places >= folds.backtest)
            if self.known and split.single_rows:
                # One member has left the whole group out, and still has its part in the mean.
                stranger = places == folds.of(split.draws(rows))[:, None]
                predictions, others = (
                    predictions + (predictions[stranger][:, None] - predictions) / ways,
                    others & ~stranger,
                )
            errors = (values - predictions) / spreads
            together = (values[:, 0] - predictions.mean(axis=1, where=others)) / spreads.mean(axis=1, where=others)
            variances = errors.var(axis=1, where=others, ddof=int(others.sum(axis=1).min() > 1))
            found = [predictions[own], spreads[own], errors[own], together, variances]
        return np.stack([*found, split.weights(rows), rows.columns[self.time] if self.time else none], axis=1)
