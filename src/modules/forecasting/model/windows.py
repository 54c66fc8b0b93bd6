"""Windows: what the network reads of a series at one origin, each scaled by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data import Array
from ..series.layout import CALENDAR, CHANNELS, Layout, Series
from .design import CYCLES, Design

LARGEST = 12.0
_RIDGE = 4.0
# Between these ratios of the mean change to the mean, a forecast turns from the median into the mean.
_LUMPY = (0.6, 0.9)


@dataclass(frozen=True, kw_only=True)
class Cuts:
    """Places in a matrix of `points`. For each window: its first row, its origin, and its fixed channels.

    The origin is the row of the first step. `shown` marks, for each window, the varying columns that it may read.
    """

    points: Array
    starts: Array
    origins: Array
    fixed: Array
    shown: Array

    @classmethod
    def of(cls, series: Sequence[Series], origins: Sequence[Sequence[int]], shown: Array) -> "Cuts":
        counts = [len(own) for own in origins]
        starts = np.repeat(np.cumsum([0, *(len(own.points) for own in series[:-1])]), counts)
        return cls(
            points=np.concatenate([own.points for own in series]),
            starts=starts,
            origins=starts + np.concatenate(origins).astype(np.int64),
            fixed=np.repeat([own.fixed for own in series], counts, axis=0),
            shown=np.tile(shown, (len(starts), 1)),
        )

    def values(self, offsets: Array) -> Array:
        """Returns the values at these distances from each origin."""
        rows = self.origins[:, None] + offsets.ravel()
        found = np.where(rows >= self.starts[:, None], self.points[np.maximum(rows, 0), 0], np.nan)
        return found.reshape(len(rows), *offsets.shape)


@dataclass(frozen=True)
class Windows:
    """The network's inputs. Its quantiles stand for `center + scale * output`, and its mean starts from the `average`.

    `lumpy` goes from 0 to 1 as the values come to be mostly small and sometimes large. The `informed` read a column.
    """

    inputs: tuple[Array, ...]
    center: Array
    scale: Array
    average: Array
    lumpy: Array
    informed: Array


def windows(design: Design, layout: Layout, cuts: Cuts) -> Windows:
    past, ahead = np.arange(-design.context, 0), np.arange(design.horizon)
    context = cuts.values(past)
    known = ~np.isnan(context)
    center, scale = _scaling(context, known, design.season)
    unit = np.where(scale > 0, scale, 1)

    def scaled(values: Array) -> Array:
        shape = (-1, *[1] * (values.ndim - 1))
        return np.asarray(
            np.clip((values - center.reshape(shape)) / unit.reshape(shape), -LARGEST, LARGEST), np.float32
        )

    history, coming = scaled(context), cuts.points[cuts.origins[:, None] + ahead]
    # Where zero lies tells how far the series can fall, and whether its swings grow with its level.
    level = np.arcsinh(center / unit)[:, None] / 3
    summary = [history, ~known, level, (context == 0).mean(axis=1, keepdims=True), cuts.fixed]
    steps = [np.broadcast_to((ahead / design.horizon)[:, None], (len(center), design.horizon, 1))]
    steps += _calendar(design, coming[..., CALENDAR])
    for season in design.seasons:
        lags = scaled(cuts.values((ahead % season)[:, None] - season * np.arange(1, CYCLES + 1)))
        # The level in the same seasons, against which those values are high or low.
        recent = np.arange(-min(design.season, design.context), 0)
        levels = _mean(scaled(cuts.values(recent - season * np.arange(CYCLES + 1)[:, None])), axis=2)
        swings = lags - (levels[:, None, :-1] if season == design.season else levels[:, None, 1:])
        steps += [lags[..., :2], swings[..., :1], _mean(swings, axis=2)[..., None], np.isnan(lags[..., :2])]
        summary.append(levels[:, 1:3])
    inputs, informed = [], np.zeros(len(center), bool)
    if layout.varying:
        before = cuts.points[np.maximum(cuts.origins[:, None] + past, 0), CHANNELS]
        before[~known] = np.nan
        shown, own, earlier = _covariates(layout, cuts.shown, before, coming[..., CHANNELS], history)
        summary, steps, inputs, informed = [*summary, shown], steps + own, [earlier], np.asarray(shown.any(axis=1))
    joined = [np.concatenate(parts, axis=-1, dtype=np.float32) for parts in (summary, steps)]
    average = _known(_mean(context, axis=1))
    lumpy = _lumpiness(context, average, design.season)
    return Windows(tuple(_known(own) for own in (*joined, *inputs)), center, scale, average, lumpy, informed)


def sample_inputs(design: Design, layout: Layout) -> tuple[Array, ...]:
    """Returns the inputs for a few made-up series."""
    random, size = np.random.default_rng(0), design.context + design.horizon
    starts = np.arange(4) * size
    cuts = Cuts(
        points=random.random((4 * size, CHANNELS.start + sum(own.width for own in layout.varying))),
        starts=starts,
        origins=starts + design.context,
        fixed=random.random((4, sum(own.width for own in layout.fixed))),
        shown=np.ones((4, len(layout.varying)), bool),
    )
    return windows(design, layout, cuts).inputs


def _scaling(context: Array, known: Array, season: int) -> tuple[Array, Array]:
    """Returns the mean of the latest season, and the mean deviation in the whole context. That of a constant is 0."""
    latest = known & (np.cumsum(known[:, ::-1], axis=1)[:, ::-1] <= season)
    center = _known(_mean(np.where(latest, context, np.nan), axis=1))
    scale = _known(_mean(abs(context - _mean(context, axis=1)[:, None]), axis=1))
    scale = np.where(scale > 1e-6 * abs(center), scale, 0)
    # One or two values say little about how much the series varies.
    return center, np.where(known.sum(axis=1) < 3, np.maximum(scale, 0.1 * abs(center)), scale)


def _lumpiness(context: Array, average: Array, season: int) -> Array:
    """A trend or a season makes values differ too, but not from both the one before and the one a season before."""
    changes = np.fmin(*(_mean(abs(context[:, lag:] - context[:, :-lag]), axis=1) for lag in (1, season)))
    lumpy = np.interp(_known(changes) / np.where(average > 0, average, np.inf), _LUMPY, (0, 1))
    return np.asarray(lumpy * ~(context < 0).any(axis=1))


def _calendar(design: Design, calendar: Array) -> list[Array]:
    shares = (calendar[..., :1], calendar[..., 1:2], calendar[..., 2:] % 1)
    turns = [share * np.arange(1, count + 1) for share, count in zip(shares, design.harmonics, strict=True)]
    angles = np.concatenate(turns, axis=-1, dtype=np.float32) * np.float32(2 * np.pi)
    return [np.sin(angles), np.cos(angles), calendar[..., 2:] // 1 == np.arange(7 * design.weekdays)]


def _covariates(
    layout: Layout, shown: Array, before: Array, coming: Array, history: Array
) -> tuple[Array, list[Array], Array]:
    """Returns the channels that each window reads, their features for each step, and their past.

    A channel counts by its distance from its mean in the context. A ridge regression within the window adds what that
    distance has meant for this very series.
    """
    widths = [own.width for own in layout.varying]
    shown = np.repeat(shown, widths, axis=1) & ~np.isnan(coming).all(axis=1)
    spreads = np.array([own.spread if not place else 1 for own in layout.varying for place in range(own.width)])
    usual = _mean(before, axis=1)[:, None]
    factor = (shown / spreads)[:, None].astype(np.float32)
    earlier, later = (_known(np.clip((own - usual) * factor, -8, 8).astype(np.float32)) for own in (before, coming))
    transposed, deviations = earlier.transpose(0, 2, 1), _known(history - _mean(history, axis=1)[:, None])
    penalty = _RIDGE * np.eye(len(spreads), dtype=np.float32)
    effects = later @ np.linalg.solve(transposed @ earlier + penalty, transposed @ deviations[..., None])
    levels = np.where(np.isnan(coming), usual, coming) * shown[:, None]
    return shown, [later, levels, np.clip(effects, -LARGEST, LARGEST)], earlier


def _mean(values: Array, axis: int) -> Array:
    """The mean of the known values, or NaN."""
    known = ~np.isnan(values)
    counts = known.sum(axis=axis, dtype=values.dtype)
    return np.asarray(np.where(known, values, 0).sum(axis=axis) / np.where(counts, counts, np.nan))


def _known(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values)
