"""The first passes over a source: they settle the target and the split, and summarise the training rows."""

import math
from dataclasses import replace
from functools import reduce
from operator import add

from ....errors import data_error
from ...data import ShardedTable
from ...features import split_by
from ...features.split import Split
from ...features.summary import SAMPLE_ROWS, Summarise, TrainingSummary
from ...features.targets.registry import choose_target
from ...features.targets.summary import SummariseTarget, TargetSummary
from ...model import Version
from .holdout import HeldOut
from .request import FitRequest, Say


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
    target = choose_target(request.target, found, request.task or (earlier.task if earlier else None))
    target = inherited.target.continued(target) if inherited else target
    target = target.with_decision(request.positive_class, request.threshold, None if inherited else request.live)
    say(f"task: {target.describe()}")
    if (usable := target.usable_rows(found)) < found.rows:
        weightless = " or that weigh nothing" * bool(request.weight)
        say(f"left out {found.rows - usable} rows whose target is {target.unusable}{weightless}")
    split = Split.at_random(target, found, 0 if request.split_by else fraction, request.weight)
    if request.split_by:
        split = _split_by(table, replace(split, by=request.split_by), request, inherited, say)
    split = split.cross_validating(usable) if crossed else split
    summarise = Summarise(() if inherited else request.features, split, SAMPLE_ROWS / usable)
    summary = reduce(add, filter(None, table.run(summarise)))
    if summary.rows < 2:
        raise data_error("no rows are left to train on", hint='Lower "validation_fraction".')
    target.check_trained(summary.target, say, split_by=bool(split.by))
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
