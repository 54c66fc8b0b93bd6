"""The first passes over a source: they settle the target and the split, and summarise the training rows."""

import math
from dataclasses import replace
from functools import reduce
from operator import add

from ....errors import DATA_EXCEPTION, DATATYPE_MISMATCH, UserError, listing
from ...data.sources import ShardedTable
from ...features import split_by
from ...features.split import Split
from ...features.summary import SAMPLE_ROWS, Summarise, TrainingSummary
from ...features.target_summary import (
    SummariseTarget,
    TargetSummary,
    choose_split,
    choose_target,
    constant_target,
    find_class,
)
from ...features.targets.base import Classification, Target
from ...model.version import Version
from .holdout import HeldOut
from .request import FitRequest, Say


def profile_source(
    table: ShardedTable, request: FitRequest, inherited: Version | None, fraction: float, say: Say
) -> tuple[Split, TrainingSummary]:
    if request.live and not (request.task or inherited):
        say(f'the deployed version is for {request.live.task}, and so is this one unless "task" says otherwise')
    target_summary = sum(table.run(SummariseTarget(request.target, request.weight)), TargetSummary())
    earlier = inherited.target if inherited else request.live
    target = choose_target(request.target, target_summary, request.task or (earlier.task if earlier else None))
    target = _inherited_target(inherited, target) if inherited else _with_live_decision(target, request)
    target = _with_decision(target, request)
    if isinstance(target, Classification):
        usable, unusable = target_summary.labelled, "NULL"
        say(
            f'task: classification of "{target.column}" into {len(target.labels)} classes: '
            + listing(map(str, target.labels))
        )
    else:
        usable, unusable = target_summary.finite, "NULL, NaN or infinite"
        say(f'task: regression of "{target.column}"')
    if usable < target_summary.rows:
        say(
            f"left out {target_summary.rows - usable} rows whose target is {unusable}"
            + " or that weigh nothing" * bool(request.weight)
        )
    split = choose_split(target, target_summary, 0 if request.split_by else fraction, request.weight)
    if request.split_by:
        split = _split_by(table, replace(split, by=request.split_by), request, inherited, say)
    summary = reduce(
        add, filter(None, table.run(Summarise(() if inherited else request.features, split, SAMPLE_ROWS / usable)))
    )
    if summary.rows < 2:
        raise UserError("no rows are left to train on", sqlstate=DATA_EXCEPTION, hint='Lower "validation_fraction".')
    if not isinstance(target, Classification) and summary.target.deviation <= 1e-17 * abs(summary.target.mean):
        raise constant_target(target.column, f"{float(summary.target.mean):g}")
    if split.by and isinstance(target, Classification):
        _check_trained_classes(target, summary, say)
    return split, summary


def _split_by(table: ShardedTable, split: Split, request: FitRequest, inherited: Version | None, say: Say) -> Split:
    """Keeps out of validation, if it can, what the version to start from has trained on."""
    assert split.by
    unseen = HeldOut.planned(request) & HeldOut.of(inherited) if inherited else None
    sample = sum(table.run(split_by.SampleRanks(split)), split_by.Ranks())
    highest = unseen.threshold if unseen else math.inf
    threshold = split_by.choose_threshold(split.by, sample, request.validation_fraction, highest)
    say(split_by.describe(split.by, threshold))
    return replace(split, threshold=threshold)


def _check_trained_classes(target: Classification, summary: TrainingSummary, say: Say) -> None:
    """Moving a class's rows to training, as a random split does, would cut through the groups or the time."""
    absent = [str(label) for label, count in zip(target.labels, summary.target, strict=True) if not count]
    if len(absent) >= len(target.labels) - 1:
        raise UserError(
            f'the rows that "split_by" leaves to train on have only one class of "{target.column}"',
            sqlstate=DATA_EXCEPTION,
            detail=f"They have no {listing(absent)}.",
            hint='Lower "validation_fraction", or split by another column.',
        )
    if absent:
        say(f"no training row has the class {listing(absent)}")


def _inherited_target(version: Version, found: Target) -> Target:
    target = version.target
    if not isinstance(target, Classification) or not isinstance(found, Classification):
        return replace(target, column=found.column, type=found.type)
    if unknown := [str(label) for label in found.labels if target.index(label) < 0]:
        raise UserError(
            f'"{found.column}" has classes that the earlier model has no output for',
            sqlstate=DATATYPE_MISMATCH,
            detail=f"They are {listing(unknown)}.",
            hint='Leave those rows out, or fit without "warm_start".',
        )
    return replace(target, column=found.column)


def _with_live_decision(target: Target, request: FitRequest) -> Target:
    """Keeps the deployed version's positive class, and its threshold as long as that is about the same class."""
    live = request.live
    if not (isinstance(live, Classification) and isinstance(target, Classification)) or None in (
        live.positive,
        target.positive,
    ):
        return target
    positive = target.index(live.labels[live.positive or 0])
    wanted = request.positive_class
    if positive < 0 or (wanted is not None and find_class(target, wanted, "positive_class") != positive):
        return target
    return replace(target, positive=positive, threshold=live.threshold)


def _with_decision(target: Target, request: FitRequest) -> Target:
    positive, threshold = request.positive_class, request.threshold
    if positive is None and threshold is None:
        return target
    if not isinstance(target, Classification) or target.positive is None:
        raise UserError(
            f'option "{"threshold" if positive is None else "positive_class"}" needs a target with two classes',
            hint="Leave the option out.",
        )
    index = target.positive if positive is None else find_class(target, positive, "positive_class")
    return replace(target, positive=index, threshold=target.threshold if threshold is None else threshold)
