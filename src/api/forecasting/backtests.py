"""`evaluate` and `report` for a forecaster."""

from contextlib import suppress

from ...errors import UserError, data_error
from ...modules.forecasting import backtests, kind
from ...modules.forecasting.model.forecaster import Config, Forecaster
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.trust import foreign_code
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

    version, records = versions.load(call.db, stored, whole=True, networks=True), history(call.db, stored)
    if source is not None:
        findings: backtests.BacktestFindings | None = backtest(call, load(call, stored), source)
    elif findings := kind.findings_of(version):
        findings = _with_history(call, load(call, stored), findings, records.own["source"])
    return {"page": render(version, Config.of(version), records, source, findings)}


def _with_history(
    call: Call, forecaster: Forecaster, findings: backtests.BacktestFindings, source: str | None
) -> backtests.BacktestFindings:
    """Reads the plotted series from the fit's table or view, if the caller safely can. A query is never run again."""
    with suppress(UserError):
        if source and not source.lstrip().startswith("("):
            relation = relations.resolve(call.db, source)
            if relation.oid and not foreign_code(call.db, relation.oid):
                forecaster, history = read_history(call, forecaster, relation)
                layout = forecaster.config.layout
                return findings.with_history(layout.series(history, 1), layout.frequency)
    return findings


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
