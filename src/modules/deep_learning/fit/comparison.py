"""Measures a new version against the deployed one, on the rows that neither has trained on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ....errors import UserError, datatype_mismatch, object_not_in_prerequisite_state
from ...data import Array, Executor, Field, Rows, ShardedTable
from ...evaluation.evaluate import Evaluation
from ...evaluation.standard_errors import BlockMean
from ...features.split import Split, with_draws
from ...model import Predictor, Version
from ..training.stopping import higher_is_better
from .holdout import HeldOut
from .request import Champion, FitRequest

# A version is clearly worse if its loss is higher by this many standard errors, and by this share of what the deployed
# one gains over guessing.
_STANDARD_ERRORS = 2
_SHARE_OF_GAIN = 0.05
# Under another split, the deployed version has trained on the compared rows' groups or their time.
_SHARE_IF_FLATTERED = 0.5


@dataclass(frozen=True)
class Comparison:
    """The value of one metric for the `new` and the `old` version, on that many rows."""

    metric: str
    rows: int
    new: float
    old: float
    clearly_worse: bool = False

    @property
    def better(self) -> bool:
        return self.new > self.old if higher_is_better(self.metric) else self.new < self.old

    def __str__(self) -> str:
        return (
            f"on {self.rows} rows that neither was trained on, its {self.metric} is {self.new:.6g}, "
            f"and the deployed one's {self.old:.6g}"
        )


def check_comparable(request: FitRequest, *, validated: bool) -> None:
    """Refuses, before any work, a comparison that is asked for and cannot be made."""
    if not (request.champion and request.champion.required):
        return
    champion = request.champion.version
    if champion.target.column != request.target.name or request.task not in (None, champion.target.task):
        raise _other_target(champion)
    shared = HeldOut.planned(request)
    for version in filter(None, (champion, request.parent)):
        shared &= HeldOut.of(version)
    if not validated and not shared:
        raise object_not_in_prerequisite_state(
            "no rows are known that neither the deployed version nor the new one is trained on",
            detail='Both must hold out validation rows, chosen by the same "split_by" or, at random, by the same key '
            "or, with no key, the same features.",
            hint='Give such rows as "validation", or deploy this version without "if_better".',
        )


def compare(table: ShardedTable, split: Split, version: Version, request: FitRequest) -> Comparison | None:
    """Compares by the loss or, if a comparison is asked for, by the monitored metric where `evaluate` reports it."""
    if (champion := request.champion) is None:
        return None
    if champion.version.target.task != split.target.task:
        if champion.required:
            raise _other_target(champion.version)
        return None
    flattered = split.by and HeldOut.at_most(split.by).columns != HeldOut.of(champion.version).columns
    if flattered and champion.required:
        return Comparison("loss", 0, math.nan, math.nan)
    try:
        results = [result for result in table.run(_Compare(version, champion, split, request.key)) if result]
    except UserError as error:
        # The deployed version may not take today's rows at all, as when arrays have changed their shape.
        if champion.required or not error.sqlstate.startswith("22"):
            raise
        return None
    if not results:
        return Comparison("loss", 0, math.nan, math.nan) if champion.required else None
    total = sum(results[1:], results[0])
    new, old, monitor = total.new.metrics(), total.old.metrics(), request.limits.monitor
    metric = monitor if champion.required and monitor in new and monitor in old else "loss"
    guess = total.old.tally.baseline(None)
    gain = guess.get("log_loss", guess.get("rmse", 0) * guess.get("rmse", 0)) - old["loss"]
    margin = max(
        _STANDARD_ERRORS * total.excess.standard_error, (_SHARE_IF_FLATTERED if flattered else _SHARE_OF_GAIN) * gain
    )
    worse = total.excess.mean > margin
    if request.fit.class_weight and "balanced_accuracy" in new:
        # Class weights raise the loss on purpose.
        worse = worse and new["balanced_accuracy"] < old["balanced_accuracy"]
    return Comparison(metric, total.new.rows, new[metric], old[metric], worse)


@dataclass(frozen=True)
class _Paired:
    """Both versions' evaluations on the same rows.

    `excess` is the new version's loss less the old one's, row by row.
    """

    new: Evaluation
    old: Evaluation
    excess: BlockMean

    def __add__(self, other: "_Paired") -> "_Paired":
        return _Paired(self.new + other.new, self.old + other.old, self.excess + other.excess)


@dataclass(frozen=True)
class _Compare:
    """The job that measures both versions. `key` is what the rows' draws are made from."""

    version: Version
    champion: Champion
    split: Split
    key: tuple[Field, ...]

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> _Paired | None:
        predictors = Predictor(self.version), Predictor(self.champion.version)
        total = None
        for rows in chunks:
            new_unseen, new_judges = self._unseen(rows, self.version, self.key)
            old_unseen, old_judges = self._unseen(rows, self.champion.version, self.champion.key)
            chosen = self.split.sides(rows)[1] & new_unseen & old_unseen
            if (rows := rows.where(chosen)).count:
                weights = self.split.weights(rows)
                (new, new_losses), (old, old_losses) = (
                    _measured(own, rows, weights, executor, None if judges is None else judges[chosen])
                    for own, judges in zip(predictors, (new_judges, old_judges), strict=True)
                )
                paired = _Paired(new, old, BlockMean.of(self.split, rows, new_losses - old_losses))
                total = total + paired if total else paired
        return total

    def _unseen(self, rows: Rows, version: Version, key: tuple[Field, ...]) -> tuple[Array, Array | None]:
        """Marks the rows that the version has not trained on. If that is so of one member only, also gives that."""
        held_out = HeldOut.of(version)
        if self.split.threshold == math.inf or not (held_out and key):
            return np.full(rows.count, self.split.threshold == math.inf), None
        by, rare = held_out.split_by, tuple(map(self.split.target.index, held_out.rare))
        split = replace(self.split, threshold=held_out.threshold, rare=rare, by=by, folds=held_out.folds)
        split = replace(split, folds_of_rows=bool(held_out.folds and held_out.folds.backtest))
        rows = rows if by or key == self.key else with_draws(rows, key)
        return split.sides(rows)[1], split.judges(rows)


def _measured(
    predictor: Predictor, rows: Rows, weights: Array, executor: Executor, judges: Array | None
) -> tuple[Evaluation, Array]:
    target, predictions = predictor.target, predictor.predict(rows, executor, judges)
    actual = target.read(rows)
    return Evaluation(target.tally(actual, predictions, weights), rows.count), target.row_losses(actual, predictions)


def _other_target(champion: Version) -> UserError:
    target = champion.target
    return datatype_mismatch(
        "the deployed version predicts something else, so the two cannot be compared",
        detail=f'It is for {target.task} of "{target.column}".',
        hint='Give the same target and task, or deploy this version without "if_better".',
    )
