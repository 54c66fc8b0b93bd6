"""Trains a forecaster's network on the one loop, from windows of a spool."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..data import Array, Executor
from ..data.spool import Chunk, Spool, SpoolWriter
from ..deep_learning.fit.fixed_run import FixedRun, RunRequest
from ..deep_learning.parameters import CompileParams, Function, Optimizer
from ..deep_learning.training.engine import Engine, TrainingControls, TrainingSpec
from ..deep_learning.training.run import TrainingRun
from ..model import Version, Weights
from . import kind
from .backtests import origins
from .model.design import QUANTILES, Design
from .model.forecaster import Config
from .model.windows import LARGEST, Cuts, windows
from .series.layout import Layout, Series

# The first epochs leave out the periods that the backtests forecast. The rest train on all.
BLIND_EPOCHS, EPOCHS = 16, 24
_LEARNING_RATE = 3e-3
_MEAN_WEIGHT = 0.03
_FEWEST_STEPS, _MOST_STEPS = 240, 2400
_CHUNK_VALUES = 1 << 20
# A spool holds float32, so a row's number is stored in two parts.
_SPLIT = 1 << 20


@dataclass(frozen=True)
class Panel:
    """All series in two spools. `points` has theirs, one series after another, and `index` has a row for each.

    That row holds where the series starts, in two parts; its periods before the backtests; all its periods; and its
    fixed channels.
    """

    points: Spool
    index: Spool

    @classmethod
    def write(cls, series: Iterable[Series], horizon: int, count: int, executor: Executor) -> "Panel":
        """Takes the `count` of origins that a series is backtested from."""
        points, index = SpoolWriter(executor.scratch()), SpoolWriter(executor.scratch())
        for own in series:
            blind = min(origins(own, horizon, count), default=own.length)
            row = np.array([[*divmod(points.spool.rows, _SPLIT), blind, own.length, *own.fixed]])
            index.append(Chunk((row,), (), np.ones(1)))
            # Every window is scaled by itself, so this changes nothing but that the values fit a float32.
            values = own.points[:, :1] / (np.nanmax(abs(own.values), initial=0) or 1)
            points.append(Chunk((values, own.points[:, 1:]), (), np.ones(len(values))))
        return cls(points.spool, index.spool)


@dataclass(frozen=True, kw_only=True)
class WindowBatches:
    """Random windows of random series, which before the step `blind_steps` end where the backtests begin."""

    panel: Panel
    design: Design
    layout: Layout
    batch_size: int
    steps: int
    blind_steps: int

    @property
    def chunk_steps(self) -> int:
        values = (self.design.context + 8 * self.design.horizon) * self.panel.points.width
        return min(max(_CHUNK_VALUES // (values * self.batch_size), 1), self.steps)

    def chunks(self, seed: int, start: int, stop: int) -> Iterator[Chunk]:
        points, index = self.panel.points.map()[:, :-1], self.panel.index.map()[:, :-1]
        for first in range(start, stop, self.chunk_steps):
            steps = np.arange(first, min(first + self.chunk_steps, stop))
            shape = (self.batch_size, 6 + len(self.layout.varying))
            draws = np.concatenate([np.random.default_rng([seed, step]).random(shape) for step in steps.tolist()])
            yield self._chunk(points, index, draws.T, np.repeat(steps < self.blind_steps, self.batch_size))

    def _chunk(self, points: Array, index: Array, draws: Array, is_blind: Array) -> Chunk:
        design, (which, when, cut_short, kept, unnamed, unaided) = self.design, draws[:6]
        rows = index[(which * len(index)).astype(np.int64)]
        high, low, blind, whole = rows[:, :4].astype(np.int64).T
        starts, lengths = high * _SPLIT + low, np.where(is_blind, blind, whole)
        # Later origins are drawn more often. Some windows are cut short, and some lack columns, as new series will.
        places = np.minimum(1 + (when**0.7 * (lengths - 1)).astype(np.int64), np.maximum(lengths - 1, 1))
        skipped = np.where(cut_short < 0.05, np.maximum(places - 1 - (kept * design.context).astype(np.int64), 0), 0)
        share = 0.03 if self.layout.known_ahead else 0.3
        cuts = Cuts(
            points=points,
            starts=starts + skipped,
            origins=starts + places,
            fixed=rows[:, 4:] * (unnamed > 0.3)[:, None],
            shown=((draws[6:] > share * (kept < 0.7)) & (unaided > share)).T,
        )
        cut, ahead = windows(design, self.layout, cuts), np.arange(design.horizon)
        values, unit = cuts.values(ahead), np.where(cut.scale > 0, cut.scale, np.nan)[:, None]
        known = ~np.isnan(values / unit) & (places[:, None] + ahead < lengths[:, None])
        actual, for_mean = (
            np.where(known, np.clip((values - own[:, None]) / unit, -2 * LARGEST, 2 * LARGEST), 0)
            for own in (cut.center, cut.average)
        )
        target = np.stack([actual, known, for_mean, _MEAN_WEIGHT * known * cut.lumpy[:, None]], axis=-1)
        # A series of a few points has few windows, each of which would otherwise count very often.
        return Chunk(cut.inputs, (target.astype(np.float32),), np.minimum(lengths / 16, 1).astype(np.float32))


class ForecasterTraining(FixedRun):
    """The rate falls to near zero over the blind epochs, and again over the rest."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        panel: Panel,
        periods: int,
        steps: int | None,
        seed: int,
        request: RunRequest,
    ) -> None:
        self._config, design = config, config.design
        size = min(max(4096 // design.horizon, 16), 128)
        # With more steps the network learns few series by heart. The effects of columns take longer to learn.
        usual = round((16 if config.layout.varying else 9) * math.sqrt(periods))
        steps = steps or min(max(usual, _FEWEST_STEPS), _MOST_STEPS)
        each = math.ceil(steps / EPOCHS)
        batches = WindowBatches(
            panel=panel,
            design=design,
            layout=config.layout,
            batch_size=size,
            steps=each,
            blind_steps=BLIND_EPOCHS * each,
        )
        optimizer = Optimizer("AdamW", {"learning_rate": _LEARNING_RATE, "weight_decay": 0.1})
        spec = TrainingSpec(
            architecture=kind.network_of(config),
            compile=CompileParams(optimizer=optimizer, losses=(Function.of("MaskedPinball", quantiles=QUANTILES),)),
            controls=TrainingControls(clip_norm=1.0),
        )
        start = replace(engine.keras.initialise(spec.architecture, seed), seed=seed << 16, rate=_rate(0))
        super().__init__(engine, spec, start, batches, EPOCHS * each, request)

    def blind_weights(self, final: Weights) -> Weights:
        """Returns the latest weights that have seen nothing of the backtests."""
        return self.monitor.best_weights or final

    def epoch_ended(self, run: TrainingRun) -> None:
        run.states = [replace(state, rate=_rate(run.epochs)) for state in run.states]
        if run.epochs == BLIND_EPOCHS:
            self.monitor.best_weights = run.weights

    def version(self, weights: Weights) -> Version:
        return kind.unconverted(self._config, weights)


def _rate(epoch: int) -> float:
    if epoch < BLIND_EPOCHS:
        return (1 + math.cos(math.pi * (epoch + 0.5) / BLIND_EPOCHS)) / 2
    return (1 + math.cos(math.pi * (epoch - BLIND_EPOCHS + 0.5) / (EPOCHS - BLIND_EPOCHS))) / 4
