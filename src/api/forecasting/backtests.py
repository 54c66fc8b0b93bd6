"""`evaluate` and `report` for a forecaster."""

from ...errors import data_error
from ...modules.forecasting import backtests, kind
from ...modules.forecasting.model.forecaster import Config, Forecaster
from ...ports.postgres.catalog import versions
from ...ports.postgres.tables import relations
from ..common import Call, required
from .loading import load, read_history


def evaluate(call: Call, stored: versions.StoredVersion, *, source: str | None) -> dict[str, float]:
    findings = backtest(call, load(call, stored), required("source", source))
    if findings.warning:
        call.db.say(findings.warning, "warning")
    return findings.metrics


def report(call: Call, stored: versions.StoredVersion, *, source: str | None) -> dict[str, str]:
    from ...modules.report.forecasts import render
    from ...ports.postgres.catalog.history import history

    version = versions.load(call.db, stored, whole=True, networks=True)
    findings = kind.findings_of(version) if source is None else backtest(call, load(call, stored), source)
    return {"page": render(version, Config.of(version), history(call.db, stored), source, findings)}


def backtest(call: Call, forecaster: Forecaster, source: str) -> backtests.BacktestFindings:
    relation = relations.resolve(call.db, source)
    forecaster, history = read_history(call, forecaster, relation)
    config = forecaster.config
    findings = backtests.backtest(forecaster, config.layout.series(history, config.design.horizon), history.count)
    if not findings.series:
        raise data_error(
            f'{relation.shown} has no series with three periods of "{config.layout.target.name}"',
            hint="A backtest forecasts the end of a history from its beginning. To forecast only, use forecast.",
        )
    return findings
