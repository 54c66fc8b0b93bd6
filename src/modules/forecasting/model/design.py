"""The sizes of a forecaster's network, and its Keras architecture."""

import json
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from ...deep_learning.architecture import Architecture, parse
from ..series.clock import DAY, YEAR
from ..series.layout import Layout

MOST_STEPS = 1000
MOST_CONTEXT = 512
# The network gives the median, and the ends of the central intervals of these levels. Its last output is the mean.
LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
QUANTILES = (*((1 - level) / 2 for level in LEVELS[::-1]), 0.5, *((1 + level) / 2 for level in LEVELS))
NORMAL = np.array([NormalDist().inv_cdf(share) for share in QUANTILES])
MEDIAN = len(LEVELS)
# Each step sees the values at its place in this many earlier seasons.
CYCLES = 4
_STEP_WIDTH, _SHARED_WIDTH, _DECODER_WIDTH, _PAST_WIDTH = 6, 24, 48, 2


@dataclass(frozen=True, kw_only=True)
class Design:
    """A network that reads `context` periods and forecasts `horizon` more.

    `seasons` are the lengths of the cycles. `harmonics` are those of the year, the month and the day that it reads.
    """

    horizon: int
    context: int
    seasons: tuple[int, ...]
    harmonics: tuple[int, int, int]
    weekdays: bool
    width: int

    @classmethod
    def choose(cls, layout: Layout, horizon: int, season: int | None, longest: int, span: int, points: int) -> "Design":
        """Takes the periods of the longest series, the `span` of those that is backtested, and the periods of all.

        A cycle is read only if some series has repeated it. Training must show a full context with a full horizon after
        it, or every forecast would be made from a kind of window that the network has never seen.
        """
        seconds = layout.frequency.period.seconds if layout.frequency.clock.notation != "count" else 0
        seasons = tuple(own for own in ((season,) if season else layout.frequency.seasons) if 1 < own < longest / 1.3)
        context = max(3 * horizon, 4 * min(seasons, default=1), 56 if 0 < seconds <= 2 * DAY else 16)

        def repeats(cycle: float, times: float) -> bool:
            return 0 < seconds < cycle / 1.9 and longest * seconds >= times * cycle

        return cls(
            horizon=horizon,
            context=min(context, MOST_CONTEXT, max(longest - span - horizon, longest // 3, 8)),
            seasons=seasons,
            harmonics=(
                (4 if seconds < 8 * DAY else 2) * repeats(YEAR, 1.95),
                2 * (repeats(YEAR / 12, 12) and seconds > DAY / 2),
                3 * repeats(DAY, 2),
            ),
            weekdays=repeats(7 * DAY, 2),
            width=64 if points < 3000 else 128,
        )

    @property
    def season(self) -> int:
        """The cycle of the seasonal naive forecast, and so of MASE."""
        return min(self.seasons, default=1)

    def architecture(self, shapes: list[tuple[int, ...]]) -> Architecture:
        """Takes the shapes of a window's inputs: its summary, its steps and, if columns vary, their past.

        An encoder reads the history. A small decoder, the same for every step, joins its code with what is known of
        that step.
        """
        layers: list[dict[str, Any]] = []

        def layer(kind: str, *inputs: str, **config: Any) -> str:
            name = f"{kind.lower()}_{len(layers)}"
            tensors = [{"class_name": "__keras_tensor__", "config": {"keras_history": [own, 0, 0]}} for own in inputs]
            nodes = [{"args": [tensors] if len(tensors) > 1 else tensors}] if tensors else []
            layers.append({"class_name": kind, "config": {"name": name, **config}, "inbound_nodes": nodes})
            return name

        def dense(input: str, units: int, activation: str = "linear", **config: Any) -> str:
            return layer("Dense", input, units=units, activation=activation, **config)

        inputs = [layer("InputLayer", batch_shape=[None, *shape]) for shape in shapes]
        summary, steps, *past = inputs
        if past:
            summary = layer("Concatenate", summary, layer("Flatten", dense(past[0], _PAST_WIDTH)))
        code = dense(summary, self.width, "relu")
        for _ in range(2):
            code = layer("Add", code, dense(code, self.width, "relu"))
        code = layer("Dropout", code, rate=0.2)
        own = layer("Reshape", dense(code, self.horizon * _STEP_WIDTH), target_shape=[self.horizon, _STEP_WIDTH])
        shared = layer("RepeatVector", dense(code, _SHARED_WIDTH), n=self.horizon)
        joined = layer("Concatenate", own, shared, steps)
        decoded = layer("Concatenate", dense(dense(joined, _DECODER_WIDTH, "relu"), _DECODER_WIDTH, "relu"), joined)
        start = {"class_name": "Constant", "config": {"value": [*np.round(NORMAL, 3).tolist(), 0.0]}}
        output = dense(decoded, len(QUANTILES) + 1, kernel_initializer="zeros", bias_initializer=start)
        ends = {"input_layers": [[name, 0, 0] for name in inputs], "output_layers": [output, 0, 0]}
        return parse(json.dumps({"class_name": "Functional", "config": {"name": "network", "layers": layers, **ends}}))
