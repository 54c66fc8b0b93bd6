"""The step of the aggregate that merges weights. It holds two sets at a time, however many segments there are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...modules.deep_learning.training.run import merge
from ...modules.model import Weights
from .messages import SegmentReply


class WeightedMean(NamedTuple):
    """Weights that are averaged over so many rows."""

    weights: Weights
    rows: int


def combine(means: Sequence[WeightedMean]) -> WeightedMean:
    if len(means) == 1:
        return means[0]
    # The running mean stays wide, so that rounding does not add up over the segments.
    wide = [[array.astype(np.float64) for array in mean.weights] for mean in means]
    rows = [mean.rows for mean in means]
    return WeightedMean(merge(wide, rows), sum(rows))


def step(total: bytes, part: bytes) -> bytes:
    """Takes two replies that each hold one mean, and returns a third."""
    replies = SegmentReply.load(total), SegmentReply.load(part)
    failed = next((reply for reply in replies if reply.error), None)
    return (failed or SegmentReply([combine([reply.results[0] for reply in replies])])).dump()
