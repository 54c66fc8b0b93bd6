"""Finds a plain trend: a straight line in time that the other columns do not explain, and that both halves follow."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ...data import Array, Executor, Field, Rows, ShardedTable
from ...evaluation.sampling import joined, taken
from ...features.encoders.trends import TrendEncoder, is_known
from ...features.encoding import Encoding
from ...features.layout import flat_input
from ...features.split import Split
from ...features.summary import TrainingSummary, is_sampled

_SAMPLE_ROWS = 4000
_FEWEST_ROWS = 20
_STANDARD_ERRORS = 6
# The earlier and the later half of the rows must have at least these shares of the whole slope.
_HALVES = (0.2, 0.5)
# A trend is followed for this many times the span of the rows.
_REACH = 10
_MOST_TERMS = 200


def with_trend(encoding: Encoding, table: ShardedTable, split: Split, summary: TrainingSummary) -> Encoding:
    """Adds an input for the clearest trend, if there is one: along a date, or whatever tells the latest rows."""
    latest = split.by.latest if split.by else None
    times = [
        own for own in encoding.read_fields if own.reading == "datetime" or (own == latest and own.reading == "number")
    ]
    if not (times and split.target.reads_value):
        return encoding
    # The trend is to be measured on the latest rows.
    earlier = replace(split, crossed=False) if latest else split
    if not (parts := [*chain(*table.run(_SampleTraining(earlier, _SAMPLE_ROWS / summary.rows)))]):
        return encoding
    sample, target = encoding.derived(joined(parts)), split.target.standardised(summary.target)
    plain = replace(encoding, inputs=tuple(own for own in encoding.inputs[:1] if not own.parts[0].embedding_size))
    terms = np.concatenate([np.ones((sample.count, 1)), *plain.encode(sample)], axis=1)
    values = target.encode(target.read(sample))[:, 0]
    sentinels = {field: own for encoder in encoding.encoders for field, own in encoder.sentinels_by_field().items()}
    trends = (_trend(field, sample.columns[field], sentinels.get(field, ()), terms, values) for field in times)
    found = [trend for trend in trends if trend]
    if not found:
        return encoding
    return replace(encoding, inputs=(*encoding.inputs, flat_input((max(found, key=lambda trend: trend[0])[1],))))


@dataclass(frozen=True)
class _SampleTraining:
    """The job that gives that `share` of the training rows."""

    split: Split
    share: float

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> list[Rows]:
        chosen = ((rows, self.split.sides(rows)[0] & is_sampled(rows, self.share)) for rows in chunks)
        return [taken(rows, np.flatnonzero(marks)) for rows, marks in chosen if marks.any()]


def _trend(
    field: Field, times: Array, sentinels: tuple[float, ...], terms: Array, values: Array
) -> tuple[float, TrendEncoder] | None:
    """Returns the slope in standard errors, and its encoder."""
    known = is_known(field, times, sentinels)
    times, terms, values = times[known], terms[known, : min(_MOST_TERMS, known.sum() // 5)], values[known]
    if len(times) < _FEWEST_ROWS:
        return None
    low, center, high = np.quantile(times, [0.05, 0.5, 0.95]).tolist()
    if not 0 < np.ptp(times) < 5 * (high - low):
        return None
    steps = (times - center) / (high - low)
    # The time's own encoding, and whatever merely restates it, would leave the line nothing to explain.
    centred = terms - terms.mean(axis=0)
    terms = terms[:, abs(steps @ centred) <= 0.95 * steps.std() * terms.std(axis=0) * len(steps) + 1e-9]
    both = np.stack([steps, values], axis=1)
    own, rest = (both - terms @ np.linalg.lstsq(terms, both, rcond=1e-6)[0]).T
    slope = _slope(own, rest)
    errors = rest - slope * own
    clarity = abs(slope) * (own @ own) / max(math.sqrt(np.square(own * errors).sum()), 1e-12)
    # Seasons and the other columns keep their effects over all the rows, so a half need not tell them from a trend.
    halves = [slope + _slope(steps[half], errors[half]) for half in (steps < 0, steps >= 0)]
    if clarity < _STANDARD_ERRORS or any(half / slope < share for half, share in zip(halves, _HALVES, strict=True)):
        return None
    # The line goes through the rows' mean, so that the network starts with nothing to make up for.
    span = high - low
    center += span * float(np.clip(steps.mean() - values.mean() / slope, -2, 2))
    return clarity, TrendEncoder(
        fields=(field,), center=center, reach=_REACH * span, slope=slope / span, sentinels=sentinels
    )


def _slope(steps: Array, values: Array) -> float:
    steps = steps - steps.sum() / max(len(steps), 1)
    return float(steps @ values / max(steps @ steps, 1e-12))
