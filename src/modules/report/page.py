"""Puts the report together as one HTML page that loads nothing and runs nothing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2

from ..evaluation.drift.comparison import Drift
from ..evaluation.findings import Findings
from ..evaluation.importance import Importance
from ..evaluation.standard_errors import SUFFIX
from ..evaluation.thresholds import ScoreCounts, threshold_of
from ..model import Version
from . import distributions, figures

Record = Mapping[str, Any]

_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_THRESHOLDS = 12


@dataclass(frozen=True, kw_only=True)
class History:
    """Rows of the catalog's views. `own` is the version's among `versions`; `study` is the search that made it."""

    own: Record
    versions: Sequence[Record]
    epochs: Sequence[Record]
    study: Record | None
    trials: Sequence[Record]


@dataclass(frozen=True, kw_only=True)
class Report:
    """What the page shows.

    If it is `measured` on a `source`, the findings, scores and importances are of its rows. Otherwise they are the
    fit's and sensitivities. A source without the target has only its `drift`.
    """

    version: Version
    history: History
    source: str | None
    measured: bool
    findings: Findings | None
    scores: ScoreCounts | None
    drift: Sequence[Drift] | None
    importances: Sequence[Importance]
    warnings: Sequence[str]


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda own: files(__package__).joinpath(own).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "share": _share,
        "json": lambda value: json.dumps(value, ensure_ascii=False),
    }
    return environment.get_template(name)


def render(report: Report) -> str:
    target, findings = report.version.target, report.findings
    return template("page.html").render(
        **vars(report),
        **vars(report.history),
        target=target,
        labels=["NULL" if label is None else label for label in target.labels],
        guessing=target.guessing,
        metrics={name: value for name, value in _metrics(report).items() if "baseline_" not in name},
        suffix=SUFFIX,
        readings=report.version.encoding.describe(),
        colours=figures.COLOURS,
        learning=learning_plots(report.history),
        roc=findings and findings.curves and figures.roc_curves([curve[2:] for curve in findings.curves]),
        residuals=findings and findings.residuals and figures.residuals(findings.residuals),
        search=_search(report.history),
        calibration=report.scores and figures.calibration(report.scores.calibration()),
        **_decision(report),
        drifted=_drifted(report),
    )


def _decision(report: Report) -> dict[str, Any]:
    """Gives the lift curve, and a few thresholds: the current, the best, and round ones that flag other rows."""
    scores, current = report.scores, threshold_of(report.version.target)
    if scores is None or current is None or not any(scores.positive):
        return {"lift": None, "thresholds": []}
    best = scores.best().threshold
    rounded = {row.flagged: row.threshold for row in scores.at(_THRESHOLDS) if 0 < row.flagged < 0.99 * scores.total}
    rows = scores.at(sorted({*list(rounded.values())[-_MOST_THRESHOLDS:], current, best}))
    return {"lift": figures.lift(scores.lift_curve()), "thresholds": rows, "current": current, "best": best}


def _drifted(report: Report) -> list[tuple[Drift, list[distributions.Bin]]]:
    """Gives each drifted column with its bins."""
    readings = {field.name: field.reading for field in report.version.encoding.read_fields}
    found = [part for own in report.drift or () if own.drifted for part in own.parts or [own]]
    return [(own, distributions.bins(own, readings.get(str(own.feature), "number"))) for own in found]


def _metrics(report: Report) -> Mapping[str, float]:
    metrics = report.findings.metrics if report.findings else report.history.own["metrics"]
    # The loss says again what the log loss or the RMSE does.
    repeated = not metrics.keys().isdisjoint(("log_loss", "rmse"))
    return {name: value for name, value in metrics.items() if name != "loss" or not repeated}


def learning_plots(history: History) -> dict[str, str]:
    """Plots the losses, and the first other metric that training measured."""
    epochs, kept = history.epochs, history.own["best_epoch"]
    losses = {
        side: points
        for side, key in (("training", "loss"), ("validation", "validation_loss"))
        if (points := [(epoch["epoch"], epoch[key]) for epoch in epochs if epoch[key] is not None])
    }
    plots = {"Loss": figures.learning_curves(losses, "loss", kept)} if losses else {}
    if name := next((name for epoch in epochs for name in epoch["metrics"]), None):
        points = [(epoch["epoch"], epoch["metrics"][name]) for epoch in epochs if name in epoch["metrics"]]
        side = "validation" if "validation" in losses else "training"
        plots[name] = figures.learning_curves({side: points}, "metric", kept)
    return plots


def _search(history: History) -> str | None:
    points = [(trial["trial"], trial["value"]) for trial in history.trials if trial["state"] == "complete"]
    if not history.study or not points:
        return None
    return figures.trials(points, maximize=history.study["direction"] == "maximize")


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if isinstance(value, int) or 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _share(value: float | None) -> str:
    if value is None:
        return ""
    return "<0.1%" if 0 < value < 0.001 else f"{value:.1%}" if 0 < value < 0.1 else f"{value:.0%}"
