"""The first passes over a source: they settle the target and the split, and summarise the training rows."""

import math
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from ....errors import data_error
from ...data import ShardedTable
from ...evaluation.outliers import find_outliers
from ...evaluation.splitting.choice import choose_split, with_texts_read
from ...evaluation.splitting.survey import TakeSurvey, survey
from ...features import split_by
from ...features.split import Split
from ...features.summary import SAMPLE_ROWS, Summarise, TrainingSummary
from ...features.targets.registry import choose_target
from ...features.targets.summary import SummariseTarget, TargetSummary
from ...model import Version
from .holdout import HeldOut
from .labels import settle_labels, settle_numbers
from .request import FitRequest, Say

_FEWEST_FOLDED_GROUPS = 10


def profile_source(
    table: ShardedTable,
    request: FitRequest,
    inherited: Version | None,
    fraction: float,
    say: Say,
    *,
    crossed: bool = False,
) -> tuple[Split, TrainingSummary]:
    """If the split is to be `crossed`, all rows are training rows."""
    if request.live and not (request.task or inherited):
        say(f'the deployed version is for {request.live.task}, and so is this one unless "task" says otherwise')
    found = sum(table.run(SummariseTarget(request.target, request.weight)), TargetSummary())
    earlier = inherited.target if inherited else request.live
    task, joined = request.task or (earlier.task if earlier else None), ""
    column, found = settle_numbers(table, request.target, found, task, request.weight)
    if not inherited:
        column, joined = settle_labels(table, column, found, request.features, request.weight)
    target = choose_target(column, found, task)
    target = inherited.target.continued(target) if inherited else target
    target = target.with_decision(request.positive_class, request.threshold, None if inherited else request.live)
    say(f"task: {target.describe()}{joined}")
    if (usable := target.usable_rows(found)) < found.rows:
        weightless = " or that weigh nothing" * bool(request.weight)
        say(f"left out {found.rows - usable} rows whose target is {target.unusable}{weightless}")
    split = Split(target=target, threshold=0, weight=request.weight)
    split, reason = _surveyed(table, split, request, usable, fraction)
    if split.by:
        split = _with_threshold(table, split, request, inherited)
    else:
        drawn = Split.at_random(target, found, fraction, request.weight)
        split = replace(split, threshold=drawn.threshold, rare=drawn.rare)
    if split.by or reason:
        say(split_by.describe(split.by, split.threshold) + f": {reason}" * bool(reason))
    split = split.cross_validating(usable) if crossed else split
    summarise = Summarise(() if inherited else request.features, split, SAMPLE_ROWS / usable)
    summary = reduce(add, filter(None, table.run(summarise)))
    if split.by and not request.split_by and target.labels and not summary.target.all():
        # A split that nobody asked for must not keep a class from being learned.
        split = replace(split, rare=tuple(np.flatnonzero(summary.target == 0).tolist()))
        summary = reduce(add, filter(None, table.run(replace(summarise, split=split))))
    if summary.rows < 2:
        raise data_error("no rows are left to train on", hint='Lower "validation_fraction".')
    target.check_trained(summary.target, say, split_by=bool(split.by))
    return split, summary


def _surveyed(table: ShardedTable, split: Split, request: FitRequest, rows: int, fraction: float) -> tuple[Split, str]:
    """Adds the outliers and the columns to split by. Returns the reason too, if those were not stated."""
    candidates, target = request.split_candidates if fraction else None, split.target
    # A resumed run keeps its rows.
    trims = target.reads_value and (
        HeldOut.of(request.resumed).trimmed if request.resumed else not request.keep_outliers
    )
    split = replace(split, by=request.split_by)
    if not (candidates or trims):
        return split, ""
    features = tuple(feature.field for feature in request.features)
    job = TakeSurvey(split, features)
    if candidates:
        job = replace(job, times=candidates.times, others=candidates.identifiers, compares=True)
    sample, key = survey(table, job, rows), () if set(features) >= set(request.key) else request.key
    if trims and (outliers := find_outliers(table, split, sample, features, key)):
        split = replace(split, outliers=outliers)
        sample = survey(table, replace(job, split=split), rows)
    if not candidates:
        return split, ""
    sample, kept = with_texts_read(sample), candidates.kept
    choice = choose_split(sample, features, candidates, len(target.labels), fraction)
    named = {feature.field for feature in request.features if feature.named}
    if candidates.settled and choice.by != (kept and kept.rule):
        better = f", although {choice.reason}" * bool(choice.by)
        return replace(split, by=kept), f"the earlier version did so{better}"
    if choice.by and choice.near:
        earlier = kept.links if kept else None
        links = earlier if request.resumed else choice.near.links(table, split, sample, earlier)
        return replace(split, by=replace(choice.by, links=links)), choice.reason
    # Folds of whole groups would stop the training before it has learned the known ones. That is only worth it where
    # other features would be learned by heart.
    entity = choice.by.groups[0] if choice.by and choice.is_entity else None
    split = replace(split, entity=entity, folds_of_rows=choice.is_sole_mark)
    if choice.identifier in (None, *named) or request.resumed or request.parent:
        return replace(split, by=choice.by), choice.reason
    return replace(split, by=choice.by, identifier=choice.identifier), f"{choice.reason}; the column is no feature"


def _with_threshold(table: ShardedTable, split: Split, request: FitRequest, inherited: Version | None) -> Split:
    """Keeps out of validation, if it can, what the version to start from has trained on."""
    assert split.by
    unseen = HeldOut.at_most(split.by) & HeldOut.of(inherited) if inherited else None
    sample = sum(table.run(split_by.SampleRanks(split)), split_by.Ranks())
    highest = unseen.threshold if unseen else math.inf
    threshold = split_by.choose_threshold(split.by, sample, request.validation_fraction, highest)
    if split.by.latest:
        return replace(split, threshold=threshold, periods=split_by.periods(sample, threshold))
    few = len(np.unique(sample.ranks)) < _FEWEST_FOLDED_GROUPS
    return replace(split, threshold=threshold, folds_of_rows=split.folds_of_rows or few)
