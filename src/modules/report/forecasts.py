"""The report of a forecaster."""

import json

import numpy as np

from ..forecasting.backtests import WITH_FUTURE, BacktestFindings, Example
from ..forecasting.model.forecaster import Config
from ..model import Version
from . import figures
from .page import History, learning_plots, template


def render(
    version: Version, config: Config, history: History, source: str | None, findings: BacktestFindings | None
) -> str:
    """Without a `source`, the findings are the fit's."""
    layout, clock = config.layout, config.layout.frequency.clock
    readings = dict.fromkeys(layout.keys, "tells the series apart")
    readings |= {layout.time: f"the time, with a value for every {layout.frequency}"}
    readings |= {own.field.name: f"fixed for a series: {own.describe()}" for own in layout.fixed}
    ahead = "known ahead" if layout.known_ahead else "read if the future has it"
    readings |= {own.field.name: f"{ahead}: {own.describe()}" for own in layout.varying}

    def plotted(example: Example) -> tuple[str, float | None, str]:
        times = np.linspace(*example.times, len(example.values))
        times = times if clock.notation == "count" else clock.to_local(times).astype(np.int64).astype("M8[s]")
        key = ", ".join(f"{name} = {value}" for name, value in json.loads(example.key).items())
        return key, example.mase, figures.forecast(times, example.values, example.origin, example.forecast)

    groups = {"largest": findings.largest, "worst": findings.worst * (findings.series > 1)} if findings else {}
    return template("forecasts.html").render(
        **vars(history),
        target=version.target,
        labels=[],
        config=config,
        source=source,
        findings=findings,
        with_future=WITH_FUTURE,
        warnings=[findings.warning] if findings and findings.warning and not source else [],
        examples={name: list(map(plotted, own)) for name, own in groups.items() if own},
        has_history=any(value is not None for own in groups.get("largest", ()) for value in own.values),
        by_step=findings and findings.by_step and figures.error_by_step(findings.by_step),
        learning=learning_plots(history),
        readings=readings,
        compared=("mase", "wape", "coverage"),
    )
