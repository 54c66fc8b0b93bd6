"""Puts the report together as one HTML page that loads nothing and runs nothing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2

from ..evaluation.findings import Findings
from ..evaluation.importance import Importance
from ..model import Version
from . import figures

Record = Mapping[str, Any]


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

    With a `source`, the findings and importances are of its rows. Without, they are the fit's and sensitivities.
    """

    version: Version
    history: History
    source: str | None
    findings: Findings | None
    importances: Sequence[Importance]
    warnings: Sequence[str]


def render(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "json": lambda value: json.dumps(value, ensure_ascii=False)}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    target, findings = report.version.target, report.findings
    return template.render(
        **vars(report),
        **vars(report.history),
        target=target,
        labels=["NULL" if label is None else label for label in target.labels],
        guessing=target.guessing,
        metrics={name: value for name, value in _metrics(report).items() if "baseline_" not in name},
        readings=report.version.encoding.describe(),
        colours=figures.COLOURS,
        learning=_learning(report.history),
        roc=findings and findings.curves and figures.roc_curves([curve[2:] for curve in findings.curves]),
        residuals=findings and findings.residuals and figures.residuals(findings.residuals),
        search=_search(report.history),
    )


def _metrics(report: Report) -> Mapping[str, float]:
    metrics = report.findings.metrics if report.findings else report.history.own["metrics"]
    # The loss says again what the log loss or the RMSE does.
    repeated = not metrics.keys().isdisjoint(("log_loss", "rmse"))
    return {name: value for name, value in metrics.items() if name != "loss" or not repeated}


def _learning(history: History) -> dict[str, str]:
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
