"""`fit_forecast` from start to end: from a history to a version and the findings of its backtests."""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from ...errors import data_error, listing
from ..data import Executor, Field
from ..deep_learning.fit.fixed_run import RunRequest
from ..deep_learning.fit.trainer import TrainingResult
from ..deep_learning.stored.kind import KerasScorer
from ..deep_learning.training.engine import Engine
from ..model import Version
from . import backtests, kind
from .model.blend import Blend, Candidates
from .model.design import Design
from .model.forecaster import DEFAULT_LEVEL, Config, Forecaster
from .series import covariates, spacing
from .series.clock import DAY, Clock, Notation, notation_of, zone_of
from .series.frequency import Period
from .series.history import History
from .series.layout import Layout, Series
from .series.rules import Rules
from .training import ForecasterTraining, Panel

# The fit backtests this many series, or fewer if they would take more memory than this many numbers.
_BACKTESTED, _BACKTESTED_CELLS = 200, 1 << 23
# With more series than this, the statistical models take most of a forecast's time, and must earn it.
_MANY_SERIES, _LEAST_GAIN = 2000, 0.03


@dataclass(frozen=True, kw_only=True)
class ForecastRequest:
    """What the user has asked of a forecaster. The `notation` is None for a column of numbers."""

    keys: tuple[str, ...]
    time: str
    target: Field
    horizon: int
    notation: Notation | None
    session_zone: str = "UTC"
    zone: str | None = None
    period: Period | None = None
    season: int | None = None
    rules: Rules = field(default_factory=Rules)
    known_ahead: tuple[str, ...] | None = None
    steps: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class FittedForecaster:
    version: Version
    findings: backtests.BacktestFindings
    outcome: TrainingResult


class _Census:
    """Counts the series as they pass, and keeps the largest one and a sample that does not depend on their order."""

    def __init__(self, seed: int) -> None:
        self.count = self.periods = self.longest = self._cells = 0
        self.digest, self._seed = hashlib.sha256(), seed
        self._sample: list[tuple[bytes, int, Series]] = []
        self._largest: Series | None = None

    def counting(self, series: Iterable[Series]) -> Iterator[Series]:
        for own in series:
            self.count, self.periods = self.count + 1, self.periods + own.length
            self.longest = max(self.longest, own.length)
            self.digest.update(own.points.astype(np.float32).tobytes() + own.fixed.astype(np.float32).tobytes())
            self._largest = max(self._largest or own, own, key=backtests.size_of)
            heapq.heappush(self._sample, (hashlib.sha256(f"{self._seed} {own.key}".encode()).digest(), self.count, own))
            self._cells += own.points.size
            while len(self._sample) > _BACKTESTED or (self._cells > _BACKTESTED_CELLS and len(self._sample) > 1):
                self._cells -= heapq.heappop(self._sample)[2].points.size
            yield own

    @property
    def sample(self) -> list[Series]:
        others = [own for *_, own in sorted(self._sample) if own is not self._largest]
        return [self._largest, *others] if self._largest else []


def fit(
    engine: Engine, executor: Executor, history: History, request: ForecastRequest, run: RunRequest
) -> FittedForecaster:
    observer, census = run.observer, _Census(request.seed)
    observer.report("preparing")
    layout, count = layout_of(history, request, observer.say), backtests.origin_count(history.count)
    panel = Panel.write(census.counting(layout.series(history, request.horizon)), request.horizon, count, executor)
    if census.longest < 3:
        raise data_error(
            f'no series has three periods with a value in "{request.target.name}"',
            detail=f"There are {history.count} series, with a value for every {layout.frequency}.",
            hint='Give more history, or name in "series" only the columns that tell one series from another.',
        )
    span = backtests.span_of(census.longest, request.horizon, count)
    design = Design.choose(layout, request.horizon, request.season, census.longest, span, census.periods)
    config = Config(layout=layout, design=design)
    prints = {
        "arguments": repr((request.horizon, request.steps, request.seed)),
        "source": hashlib.sha256(census.digest.digest() + config.part()["config"]).hexdigest()[:16],
    }
    training = ForecasterTraining(
        engine, config, panel, census.periods, request.steps, request.seed, replace(run, fingerprints=prints)
    )
    outcome = training.train()
    observer.report("finishing")
    scorer = KerasScorer(kind.network_of(config), training.blind_weights(outcome.weights))
    config, findings = _calibrated(Forecaster(config, scorer, executor), census, count)
    version = kind.converted(kind.unconverted(config, outcome.weights), engine.keras)
    return FittedForecaster(version.with_parts(findings.part()), findings, outcome)


def layout_of(history: History, request: ForecastRequest, say: Callable[[str], None]) -> Layout:
    times = history.summary.times
    clock = Clock(request.notation or notation_of(times, request.time))
    if clock.notation in ("instant", "epoch"):
        gaps = history.summary.gaps(clock)
        is_daily = len(gaps) and np.quantile(gaps, 0.1) > 0.9 * DAY
        zone = request.zone or (zone_of(times, request.session_zone) if is_daily else request.session_zone)
        clock = replace(clock, zone=zone)
    frequency = spacing.infer(history.summary, clock, request.period, request.time)
    zone = f", by the clocks of {clock.zone}" if clock.zone != "UTC" else ""
    say(
        f"found {history.count} series, with a value for every {frequency}{zone}; "
        'the option "frequency" can name another'
    )
    rules = request.rules.settled(history, frequency, request.target.name, say)
    fixed, varying = covariates.choose(history, request.keys, request.known_ahead, say)
    if varying and request.known_ahead is None:
        say(
            f'a forecast reads {listing(own.field.name for own in varying)} if its argument "future" has them; the '
            'metrics are those without, unless the option "known_ahead" names them'
        )
    return Layout(
        keys=request.keys,
        time=request.time,
        target=request.target,
        frequency=frequency,
        rules=rules,
        fixed=fixed,
        varying=varying,
        known_ahead=request.known_ahead is not None,
    )


def _calibrated(forecaster: Forecaster, census: _Census, count: int) -> tuple[Config, backtests.BacktestFindings]:
    """Fits the blends to backtests. Each origin is then measured with a blend that was fitted to the other origins."""
    config, horizon = forecaster.config, forecaster.config.design.horizon
    tested = [(own, each) for own in census.sample if (each := backtests.origins(own, horizon, count))]
    if not tested:
        return config, backtests.Tally(forecaster).findings()
    series, places = zip(*tested, strict=True)
    seen, folds = backtests.Outcomes.of(config.design, series, places), np.concatenate([range(len(p)) for p in places])
    least_gain = _LEAST_GAIN if census.count > _MANY_SERIES else 0

    everything = np.ones(len(folds), bool)
    plain = forecaster.with_statistical(_network(forecaster, tested, config.shown(())), series, places, everything)
    informed = plain
    if config.layout.varying:
        informed = replace(plain, quantiles=_network(forecaster, tested, config.shown()).quantiles)
    # Windows that overlap are worth less than one each.
    worth = sum(min(own.length - each[-1], len(each) * horizon) / horizon for own, each in tested) / len(folds)
    effect = plain.design_effect(seen.actual, folds)

    def fitted(candidates: Candidates, chosen: np.ndarray) -> Blend:
        actual, scales, ages = seen.actual[chosen], seen.scales[chosen], folds[chosen] / max(folds.max(), 1)
        return Blend.fit(
            candidates[chosen], actual, scales, worth * chosen.sum(), least_gain, effect, ages, len(tested)
        )

    tallies = []
    for shown in backtests.variants(forecaster):
        candidates, forecasts = informed if shown.any() else plain, np.zeros((len(folds), horizon, 3))
        for fold in range(folds.max() + 1):
            forecasts[folds == fold] = fitted(candidates, folds != fold).forecast(
                candidates[folds == fold], DEFAULT_LEVEL
            )
        tallies.append(backtests.Tally(forecaster))
        tallies[-1].add(series, places, seen, forecasts)
    blend, with_columns = (fitted(own, everything) for own in (plain, informed))
    return replace(config, blend=blend, informed=with_columns), backtests.joined(tallies)


def _network(forecaster: Forecaster, tested: Sequence[tuple[Series, list[int]]], shown: np.ndarray) -> Candidates:
    places = {id(own): each for own, each in tested}
    batches = forecaster.batches((own for own, _ in tested), max(map(len, places.values())))
    parts = [forecaster.network(batch, [places[id(own)] for own in batch], shown)[0] for batch in batches]
    return Candidates(**{f.name: np.concatenate([getattr(own, f.name) for own in parts]) for f in fields(Candidates)})
