"""Rolling backtests: forecasts from earlier origins, measured beside the seasonal naive forecast."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ..data import Array
from ..features.targets.base import finite
from .model.design import Design
from .model.forecaster import DEFAULT_LEVEL, Forecaster
from .series.frequency import Frequency
from .series.layout import Series

PART = "backtests"
# The prefix of the metrics of forecasts that are given the coming values of columns which may not be known ahead.
WITH_FUTURE = "with_future_"
_PLOTTED_SERIES, _PLOTTED_PERIODS = 3, 120
_WINDOWS, _FEWEST_ORIGINS, _MOST_ORIGINS = 120, 3, 48
# With this share of zeros, forecasts are means, which only the squared error judges fairly.
_SPARSE = 0.3


def origin_count(series: int) -> int:
    return min(max(math.ceil(_WINDOWS / max(series, 1)), _FEWEST_ORIGINS), _MOST_ORIGINS)


def span_of(length: int, horizon: int, count: int) -> int:
    """Returns how many periods at the end of a series are backtested from `count` origins.

    Few series need many origins, for which they give up a quarter of their length. Many give up an eighth.
    """
    share = length // (4 if count > _FEWEST_ORIGINS else 8)
    return min(max(share, min(4 * horizon // 3, 2 * length // 5)), count * horizon)


def origins(series: Series, horizon: int, count: int) -> list[int]:
    """Returns up to `count` origins, the latest first, so near the end that the network may train on the rest."""
    length, span = series.length, span_of(series.length, horizon, count)
    last = min(horizon, span)
    count = min(count, 1 + (span - last) // math.ceil(horizon / 6))
    places = length - np.linspace(last, span, count).round().astype(int)
    known = ~np.isnan(series.values)
    return [int(place) for place in places if known[:place].any() and known[place : place + horizon].any()]


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """What followed each origin, the seasonal naive forecast of that, and the scale of MASE: its error until then."""

    actual: Array
    naive: Array
    scales: Array

    @classmethod
    def of(cls, design: Design, series: Sequence[Series], places: Sequence[Sequence[int]]) -> "Outcomes":
        actual, naive, scales = [], [], []
        for own, origin in ((own, origin) for own, each in zip(series, places, strict=True) for origin in each):
            past = own.values[:origin]
            season = design.season if origin > design.season else 1
            cycles = np.append(np.full(-origin % season, np.nan), past).reshape(-1, season)[::-1]
            latest = cycles[np.isnan(cycles).argmin(axis=0), np.arange(season)]
            changes = abs(past[season:] - past[:-season])
            actual.append(own.points[origin : origin + design.horizon, 0])
            naive.append(np.resize(np.nan_to_num(latest, nan=past[~np.isnan(past)][-1]), design.horizon))
            scales.append(np.nansum(changes) / max((~np.isnan(changes)).sum(), 1))
        return cls(actual=np.array(actual), naive=np.array(naive), scales=np.array(scales))


@dataclass(frozen=True, kw_only=True)
class Example:
    """A series for the report: its latest values, and the forecast, low and high from its last origin.

    `times` are the seconds of the first and the last value, and `origin` is a position among the values.
    """

    key: str
    size: float
    mase: float | None
    times: tuple[float, float]
    values: tuple[float | None, ...]
    origin: int
    forecast: tuple[tuple[float, float, float], ...]

    def with_values(self, series: Series, frequency: Frequency) -> "Example":
        """Takes the values from a series of its key, if that still has the last of these periods."""
        if not len(last := np.flatnonzero(frequency.starts(series.ticks) == self.times[1])):
            return self
        places = last[0] + np.arange(1 - len(self.values), 1)
        values = np.where((places >= 0) & (places < series.length), series.values.take(places, mode="clip"), np.nan)
        return replace(self, values=_listed(values))


@dataclass(frozen=True, kw_only=True)
class BacktestFindings:
    """The result of backtests. `by_step` has each step's number, its MASE and that of seasonal naive.

    They are `sparse` if many values were zero.
    """

    series: int
    forecasts: int
    metrics: dict[str, float]
    by_step: tuple[tuple[int, float, float], ...]
    largest: tuple[Example, ...]
    worst: tuple[Example, ...]
    sparse: bool

    def part(self) -> dict[str, bytes]:
        """A version stores no value of a history."""
        blank = self.with_examples(lambda own: replace(own, values=(None,) * len(own.values)))
        return {PART: json.dumps(asdict(blank), allow_nan=False).encode()}

    def with_examples(self, changed: Callable[[Example], Example]) -> "BacktestFindings":
        return replace(self, largest=tuple(map(changed, self.largest)), worst=tuple(map(changed, self.worst)))

    def with_history(self, series: Iterable[Series], frequency: Frequency) -> "BacktestFindings":
        keys = {own.key for own in (*self.largest, *self.worst)}
        found = {own.key: own for own in series if own.key in keys}
        return self.with_examples(lambda own: own.with_values(found[own.key], frequency) if own.key in found else own)

    @property
    def warning(self) -> str | None:
        name = "rmse" if self.sparse else "mase"
        ours, naive = self.metrics.get(name), self.metrics.get(f"baseline_{name}")
        if ours is None or naive is None or ours < naive or self.metrics.get("mase", 0) < 1e-6:
            return None
        figures = f"their {name.upper()} is {ours:.3g}, against {naive:.3g}"
        return f"the forecasts do not beat seasonal naive in backtests: {figures}"


class Tally:
    """Adds up the errors of backtests, in bounded memory."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._frequency, self._sums = forecaster.config.layout.frequency, Counter[str]()
        self._by_step = np.zeros((3, forecaster.config.design.horizon))
        self._largest: list[Example] = []
        self._worst: list[Example] = []

    def add(self, series: Sequence[Series], places: Sequence[Sequence[int]], seen: Outcomes, forecasts: Array) -> None:
        known, actual = ~np.isnan(seen.actual), np.nan_to_num(seen.actual)
        errors = abs(np.stack([forecasts[..., 0], seen.naive]) - actual) * known
        counted = known & (seen.scales > 0)[:, None]
        scaled = errors / np.where(seen.scales > 0, seen.scales, np.inf)[:, None]
        self._by_step += np.stack([*scaled, counted]).sum(axis=1)
        slack = 1e-9 * abs(actual)
        covered = known & (forecasts[..., 1] - slack <= actual) & (actual <= forecasts[..., 2] + slack)
        sums = {
            "error": errors[0],
            "baseline_error": errors[1],
            "squares": errors[0] ** 2,
            "baseline_squares": errors[1] ** 2,
            "excess": (forecasts[..., 0] - actual) * known,
            "baseline_excess": (seen.naive - actual) * known,
            "size": abs(actual),
            "zeros": known & (actual == 0),
            "covered": covered,
            "known": known,
        }
        self._sums.update({name: own.sum().item() for name, own in sums.items()})
        start = 0
        for own, each in zip(series, places, strict=True):
            rows, start, mase = slice(start, start + len(each)), start + len(each), None
            if count := counted[rows].sum():
                mase, naive = (scaled[:, rows].sum(axis=(1, 2)) / count).tolist()
                self._sums.update({"mase": mase, "baseline_mase": naive, "scaled": 1})
            self._sums["series"] += 1
            self._keep(own, each[0], mase, forecasts[rows.start])

    def findings(self) -> BacktestFindings:
        sums, metrics = self._sums, dict[str, float]()
        for prefix in ("", "baseline_"):
            shares = {"mase": ("mase", "scaled"), "wape": ("error", "size"), "mae": ("error", "known")}
            shares |= {"rmse": ("squares", "known"), "bias": ("excess", "size")}
            metrics |= {prefix + name: sums[prefix + a] / sums[b] for name, (a, b) in shares.items() if sums[b]}
        metrics |= {name: math.sqrt(own) for name, own in metrics.items() if name.endswith("rmse")}
        metrics |= {"coverage": sums["covered"] / sums["known"]} if sums["known"] else {}
        steps = enumerate(self._by_step.T.tolist(), 1)
        return BacktestFindings(
            series=sums["series"],
            forecasts=sums["known"],
            metrics=finite(metrics),
            by_step=tuple((step, ours / count, naive / count) for step, (ours, naive, count) in steps if count),
            largest=tuple(self._largest),
            worst=tuple(self._worst),
            sparse=sums["zeros"] > _SPARSE * sums["known"],
        )

    def _keep(self, series: Series, origin: int, mase: float | None, forecast: Array) -> None:
        stop = min(origin + len(forecast), series.length)
        start = max(origin - max(_PLOTTED_PERIODS - len(forecast), len(forecast)), 0)
        first, last = self._frequency.starts(series.ticks[[start, stop - 1]]).tolist()
        example = Example(
            key=series.key,
            size=size_of(series),
            mase=mase,
            times=(float(first), float(last)),
            values=_listed(series.values[start:stop]),
            origin=origin - start,
            forecast=tuple(map(tuple, forecast[: stop - origin].tolist())),
        )
        self._largest = sorted([*self._largest, example], key=lambda own: -own.size)[:_PLOTTED_SERIES]
        if mase is not None:
            self._worst = sorted([*self._worst, example], key=lambda own: -(own.mase or 0))[:_PLOTTED_SERIES]


def _listed(values: Array) -> tuple[float | None, ...]:
    return tuple(None if math.isnan(value) else value for value in values.tolist())


def size_of(series: Series) -> float:
    return float(np.nansum(abs(series.values[-_PLOTTED_PERIODS:])))


def backtest(forecaster: Forecaster, series: Iterable[Series], count: int) -> BacktestFindings:
    """Backtests each of `count` series."""
    config, count = forecaster.config, origin_count(count)
    tallies = [(Tally(forecaster), shown) for shown in variants(forecaster)]
    for batch in forecaster.batches(series, count):
        if tested := [(own, places) for own in batch if (places := origins(own, config.design.horizon, count))]:
            chosen, each = zip(*tested, strict=True)
            seen = Outcomes.of(config.design, chosen, each)
            for tally, shown in tallies:
                tally.add(chosen, each, seen, forecaster.forecast(chosen, each, shown, DEFAULT_LEVEL))
    return joined([tally for tally, _ in tallies])


def variants(forecaster: Forecaster) -> list[Array]:
    """Returns the varying columns that each backtest reads. The first reads only those that are surely known ahead."""
    config = forecaster.config
    if config.layout.known_ahead or not config.layout.varying:
        return [config.shown()]
    return [config.shown(()), config.shown()]


def joined(tallies: Sequence[Tally]) -> BacktestFindings:
    """Takes a tally for each of the `variants`."""
    findings, *others = (tally.findings() for tally in tallies)
    for other in others:
        findings.metrics.update({WITH_FUTURE + k: v for k, v in other.metrics.items() if "baseline_" not in k})
    return findings
