"""A forecaster: its stored settings, and the forecasts that it makes of series."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby

import numpy as np

from ...data import Array, Executor
from ...model import Scorer, Version
from ...model.conformity import built
from ..series.layout import Layout, Series
from . import statistical
from .blend import Blend, Candidates
from .design import MEDIAN, Design
from .windows import Cuts, windows

PART = "config"
DEFAULT_LEVEL = 0.9
_CELLS_AT_ONCE = 1 << 19
# A series' latest errors are those of so many forecasts, end to end, if it is this many times as long as they are.
_LATEST_FORECASTS, _LONG = 8, 5
# A mean is learned from few large values, so only this share of its distance from the average counts.
_TRUST = 0.7


@dataclass(frozen=True, kw_only=True)
class Config:
    """All of a forecaster but its network. The `informed` blend is for series whose varying columns are known ahead."""

    layout: Layout
    design: Design
    blend: Blend = field(default_factory=Blend)
    informed: Blend = field(default_factory=Blend)

    @classmethod
    def of(cls, version: Version) -> "Config":
        config: Config = built(cls, json.loads(version.parts[PART]), PART)
        return config

    def part(self) -> dict[str, bytes]:
        return {PART: json.dumps(asdict(self), allow_nan=False).encode()}

    def shown(self, names: Collection[str] | None = None) -> Array:
        """Marks the varying columns that have these names, or all."""
        return np.array([names is None or own.field.name in names for own in self.layout.varying], bool)


@dataclass(frozen=True)
class Forecaster:
    """A loaded forecaster."""

    config: Config
    scorer: Scorer
    executor: Executor

    def forecast(self, series: Sequence[Series], origins: Sequence[Sequence[int]], shown: Array, level: float) -> Array:
        """Returns, for each origin of each series and for each step, the forecast and the ends of its interval."""
        config = self.config
        candidates, informed = self.network(series, origins, shown)
        wanted = np.where(informed, config.informed.is_statistical, config.blend.is_statistical)
        candidates = self.with_statistical(candidates, series, origins, wanted)
        latest = self._latest_surprises(series, origins, shown, candidates.lumpy < 0.5)
        plain, with_columns = (blend.forecast(candidates, level, latest) for blend in (config.blend, config.informed))
        return np.where(informed[:, None, None], with_columns, plain)

    def network(
        self, series: Sequence[Series], origins: Sequence[Sequence[int]], shown: Array
    ) -> tuple[Candidates, Array]:
        """Returns the network's candidates, and marks the windows in which it has read a varying column."""
        design, cuts = self.config.design, Cuts.of(series, origins, shown)
        cut = windows(design, self.config.layout, cuts)
        outputs = self.scorer.score(cut.inputs, self.executor)[0]
        center, scale = cut.center[:, None, None], cut.scale[:, None, None]
        pasts = list(_histories(series, origins))
        floor = np.array([-np.inf if (past < 0).any() else 0 for past in pasts])
        quantiles = np.maximum(center + scale * np.sort(outputs[..., :-1], axis=-1), floor[:, None, None])
        # A series that is often zero has many quantiles at exactly zero, which a network only comes close to.
        has_zeros = (cuts.values(np.arange(-design.context, 0)) == 0).any(axis=1)
        quantiles[has_zeros[:, None, None] & (abs(quantiles) < 0.1 * scale)] = 0
        mean = np.maximum(cut.average[:, None] + _TRUST * cut.scale[:, None] * outputs[..., -1], 0)
        # A step that is surely zero among steps that are not, such as a closing day, has no mean either.
        mean[(quantiles[..., -1] == 0) & quantiles[..., MEDIAN].any(axis=1, keepdims=True)] = 0
        lumpy = cut.lumpy.copy()
        for place in np.flatnonzero((cut.scale == 0) & (cut.center == 0) & (floor == 0)):
            mean[place], lumpy[place] = statistical.dormant_mean(pasts[place]), 1
        points = np.zeros((len(floor), len(statistical.MODELS), design.horizon))
        candidates = Candidates(
            quantiles=quantiles, mean=mean, lumpy=lumpy, points=points, deviation=points[:, 0], floor=floor
        )
        return candidates, cut.informed

    def _latest_surprises(
        self, series: Sequence[Series], origins: Sequence[Sequence[int]], shown: Array, wanted: Array
    ) -> Array:
        """Returns the mean surprise of the forecasts before each `wanted` origin of a long series, and else 0.

        The backtests were of one season, and the next may be harder to forecast.
        """
        horizon = self.config.design.horizon
        each = [(own, origin) for own, places in zip(series, origins, strict=True) for origin in places]
        chosen = np.flatnonzero(wanted & [origin >= _LONG * _LATEST_FORECASTS * horizon for _, origin in each])
        sums, counts = np.zeros((2, len(each)))
        for back in range(1, _LATEST_FORECASTS + 1) if len(chosen) else ():
            earlier = [(each[place][0], each[place][1] - back * horizon) for place in chosen]
            by_series = [list(group) for _, group in groupby(earlier, lambda pair: id(pair[0]))]
            candidates, _ = self.network(
                [group[0][0] for group in by_series], [[origin for _, origin in group] for group in by_series], shown
            )
            surprises = candidates.surprises(np.array([own.values[at : at + horizon] for own, at in earlier]))
            sums[chosen] += np.nansum(surprises, axis=1)
            counts[chosen] += (~np.isnan(surprises)).sum(axis=1)
        # The root discounts what is chance among few values.
        return np.asarray(sums / np.maximum(counts + counts**0.5 / 2, 1))

    def with_statistical(
        self, candidates: Candidates, series: Sequence[Series], origins: Sequence[Sequence[int]], wanted: Array
    ) -> Candidates:
        design, points, deviation = self.config.design, candidates.points.copy(), candidates.deviation.copy()
        for place, past in enumerate(_histories(series, origins)):
            if wanted[place]:
                points[place], deviation[place] = statistical.forecasts(past, design.seasons, design.horizon)
        return replace(candidates, points=points, deviation=deviation)

    def batches(self, series: Iterable[Series], origins: int = 1) -> Iterator[list[Series]]:
        """Groups series so that a group's points and windows take a few megabytes."""
        design, cells = self.config.design, 0
        batch: list[Series] = []
        for own in series:
            batch.append(own)
            cells += own.points.size + origins * (design.context + 8 * design.horizon) * own.points.shape[1]
            if cells >= _CELLS_AT_ONCE:
                yield batch
                batch, cells = [], 0
        if batch:
            yield batch


def _histories(series: Sequence[Series], origins: Sequence[Sequence[int]]) -> Iterator[Array]:
    return (own.values[:origin] for own, places in zip(series, origins, strict=True) for origin in places)
