"""The report's plots, as SVG in data URLs. They hold no text of the user's, which the page sets beside them."""

import base64
import io
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest.mock import patch

import numpy as np

# On import, matplotlib reads its settings from the home folder, lists the system's fonts, and writes that list there.
with (
    tempfile.TemporaryDirectory(prefix="pgfit-") as _folder,
    patch.dict(os.environ, MPLCONFIGDIR=_folder, MATPLOTLIBRC=os.devnull, MPLBACKEND="", MPL_IGNORE_SYSTEM_FONTS="1"),
):
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

COLOURS = ("#2563a8", "#d9731a", "#2f9160", "#c23b4b", "#8160b3", "#8a5a44", "#d066ae", "#5f6b76", "#a3a318", "#1ba6b8")
_GREY = "#8a939c"
_STYLE: Any = {
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "pgfit",
}

Points = Sequence[tuple[float, float]]


def learning_curves(series: Mapping[str, Points], measure: str, kept: int | None) -> str:
    def draw(axes: Axes) -> None:
        for name, points in series.items():
            axes.plot(*zip(*points, strict=True), marker="." if len(points) < 30 else "", label=name)
        if kept:
            axes.axvline(kept, color=_GREY, linestyle=":", label="weights kept")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.legend()

    return _plot(draw, "epoch", measure)


def roc_curves(curves: Sequence[tuple[Sequence[float], Sequence[float]]]) -> str:
    """Draws them in the order of `COLOURS`."""

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":")
        for false, true in curves:
            axes.plot(false, true)

    return _plot(draw, "false positive rate", "true positive rate")


def calibration(points: Points) -> str:
    def draw(axes: Axes) -> None:
        top = min(1.1 * max(map(max, points)), 1)
        axes.plot([0, top], [0, top], color=_GREY, linestyle=":")
        axes.plot(*zip(*points, strict=True), marker="o", markersize=4)

    return _plot(draw, "predicted probability", "actual share")


def lift(points: Points) -> str:
    def draw(axes: Axes) -> None:
        axes.axhline(1, color=_GREY, linestyle=":")
        axes.plot(*zip(*points, strict=True))
        axes.set(xlim=(0, 1), ylim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1))

    return _plot(draw, "rows flagged, the likeliest first", "lift")


def residuals(cells: Sequence[tuple[float, float, int]]) -> str:
    def draw(axes: Axes) -> None:
        predicted, errors, counts = np.array(cells).T
        axes.axhline(0, color=_GREY, linestyle=":")
        # Dots of one size share their outline, which keeps the page small.
        sizes = 2.5 + np.round(4 * ((counts - 1) / counts.max()) ** 0.5)
        for size in np.unique(sizes):
            own = sizes == size
            axes.plot(predicted[own], errors[own], "o", color=COLOURS[0], markersize=size, markeredgewidth=0, alpha=0.6)

    return _plot(draw, "predicted", "actual minus predicted")


def trials(points: Points, *, maximize: bool) -> str:
    def draw(axes: Axes) -> None:
        numbers, values = np.array(points).T
        axes.scatter(numbers, values, s=14, label="trial")
        best = (np.maximum if maximize else np.minimum).accumulate(values)
        axes.step(numbers, best, where="post", color=COLOURS[1], label="best so far")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.legend()

    return _plot(draw, "trial", "value")


def forecast(times: Any, values: Sequence[float | None], origin: int, steps: Sequence[Sequence[float]]) -> str:
    """Takes the forecast, the low and the high of each step from the position `origin` on."""

    def draw(axes: Axes) -> None:
        (point, low, high), ahead = np.array(steps).T, times[origin : origin + len(steps)]
        marker = "." if len(values) < 30 or len(steps) == 1 else ""
        axes.plot(times, np.array(values, float), marker=marker, linewidth=1, label="history")
        axes.plot(ahead, point, marker=marker, label="forecast")
        axes.fill_between(ahead, low, high, color=COLOURS[1], alpha=0.25, label="interval")
        axes.legend()

    with matplotlib.rc_context({"date.converter": "concise"}):
        return _plot(draw, "", "")


def error_by_step(steps: Sequence[Sequence[float]]) -> str:
    def draw(axes: Axes) -> None:
        numbers, *errors = np.array(steps).T
        for name, own in zip(("model", "seasonal naive"), errors, strict=True):
            axes.plot(numbers, own, marker="." if len(steps) < 30 else "", label=name)
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.legend()

    return _plot(draw, "step", "MASE")


def _plot(draw: Callable[[Axes], None], x: str, y: str) -> str:
    with matplotlib.rc_context(_STYLE):
        figure, svg = Figure((4.6, 3), layout="constrained"), io.BytesIO()
        draw(figure.add_subplot(xlabel=x, ylabel=y))
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
