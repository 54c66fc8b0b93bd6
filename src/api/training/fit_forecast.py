"""`fit_forecast`."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ...errors import UserError, data_error, datatype_mismatch, feature_not_supported, listing
from ...modules.data import Field
from ...modules.deep_learning.fit.fixed_run import RunRequest
from ...modules.forecasting import fit as fitting
from ...modules.forecasting.backtests import BacktestFindings
from ...modules.forecasting.kind import FORECASTER
from ...modules.forecasting.model.design import MOST_STEPS
from ...modules.forecasting.series.clock import is_zone
from ...modules.forecasting.series.frequency import Period
from ...modules.forecasting.series.history import History
from ...modules.forecasting.series.layout import MOST_PERIODS
from ...modules.forecasting.series.rules import Rules
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import jobs, ownership, runs
from ...ports.postgres.forecasting.reading import SeriesSource, notation_of, session_zone
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.columns import NUMBERS
from ...ports.postgres.tables.relations import Relation
from ...values import choice, flag, invalid, text, texts, whole
from ..common import Call, Reader, arguments, placement, required
from . import run_options, storing
from .observers import CheckpointBuffer, CheckpointWriter

_OF_RUNS = ("checkpoint_seconds", "checkpoint_steps", "keep_checkpoints", "keep_versions", "max_steps", "resume")


def _zone(what: str, value: Any) -> str:
    if not is_zone(text(what, value)):
        raise invalid(what, value, 'the name of a zone, such as "Europe/Berlin"')
    return str(value)


_READERS: dict[str, Reader] = {
    **placement.READERS,
    **{name: run_options.READERS[name] for name in (*_OF_RUNS, "time_budget")},
    "absent": partial(choice, choices=("zero", "unknown")),
    "deploy": flag,
    "duplicates": partial(choice, choices=("sum", "mean")),
    "exclude_columns": texts,
    "frequency": Period.parse,
    "known_ahead": texts,
    "season": partial(whole, high=MOST_PERIODS),
    "seed": partial(whole, low=0),
    "steps": whole,
    "time_zone": _zone,
}


def fit_forecast(
    call: Call,
    *,
    model: str | None,
    source: str | None,
    target: str | None,
    time_column: str | None,
    horizon: int | None,
    series: list[str] | None,
    options: Any,
) -> dict[str, Any]:
    db, started, name = call.db, time.monotonic(), required("model", model)
    ownership.check_can_store(db, name)
    chosen, relation = arguments.options(options, _READERS), relations.resolve(db, required("source", source))
    if chosen.get("engine") == "greenplum":
        raise feature_not_supported(
            'fit_forecast cannot use the engine "greenplum"',
            detail="That engine trains where a table's rows are, and a window needs the rows of a series together.",
            hint='Use the engine "local" or "ray".',
        )
    request = _request(db, relation, target, time_column, horizon, series, chosen)
    in_job = jobs.current(db) is not None
    fields, interval = (
        _fields(db, relation, request, chosen),
        run_options.interval(chosen, commits=False, in_job=in_job),
    )
    facts: dict[str, Any] = {"source": source, "options": options}
    with runs.running(db, name, "fit_forecast", alone=interval is not None) as progress:
        keep = chosen.get("keep_checkpoints", run_options.DEFAULT_KEPT_CHECKPOINTS)
        writer = CheckpointWriter(db, name, progress, facts, keep, temporary=bool(interval and interval.temporary))
        resumed = writer.resume(lambda checkpoint: checkpoint.kind is FORECASTER, wanted=chosen.get("resume", False))
        if interval:
            writer.warn_of_restart()
        buffer = CheckpointBuffer(call, progress, writer, keep)
        engine = call.place({"engine": "local"} | chosen if db.greenplum else chosen)
        # The workers load TensorFlow while the source is read.
        engine.divide(0)
        progress.report("reading")
        history = _history(call, relation, request, fields)
        run = RunRequest(
            observer=writer if in_job else buffer, limits=run_options.limits(chosen), interval=interval, resumed=resumed
        )
        fitted = fitting.fit(engine, call, history, request, run)
        buffer.flush()
        findings = fitted.findings
        _tell(db, findings, history.count)
        facts |= {"training_rows": history.rows, "validation_rows": findings.forecasts, "metrics": findings.metrics}
        owned = ownership.owned_or_new(db, name)
        deploy = chosen.get("deploy", owned.deployed is None or findings.warning is None)
        if not deploy and "deploy" not in chosen:
            db.say(
                f"not deploying the new version: it is no better than seasonal naive. Version {owned.deployed} stays "
                f'deployed; {db.schema_name}.deploy, or the option "deploy": true, overrides that',
                "warning",
            )
        row = storing.add_version(owned, fitted.version, facts, fitted.outcome, chosen, started, deploy=deploy)
        writer.finish()
    return row


def _request(
    db: Database,
    relation: Relation,
    target: str | None,
    time_column: str | None,
    horizon: int | None,
    series: list[str] | None,
    options: Mapping[str, Any],
) -> fitting.ForecastRequest:
    value, times = relation.column(required("target", target)), relation.column(required("time_column", time_column))
    if value.family not in (*NUMBERS, "boolean", "text"):
        raise datatype_mismatch(
            f'column "{value.name}" is of type {value.type}, which cannot be forecast', hint="Name a column of numbers."
        )
    keys = tuple(dict.fromkeys(relation.column(name).name for name in arguments.names("series", series) or ()))
    known = tuple(dict.fromkeys(relation.column(name).name for name in options.get("known_ahead", ())))
    names = [value.name, times.name, *keys, *known]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UserError(
            f'column "{twice[0]}" is named twice',
            hint='The target, the time, the "series" and the columns in "known_ahead" must all differ.',
        )
    return fitting.ForecastRequest(
        keys=keys,
        time=times.name,
        target=Field(value.name, (value.family != "text" and value.reading) or "number"),
        horizon=whole('argument "horizon"', required("horizon", horizon), high=MOST_STEPS),
        notation=notation_of(times),
        session_zone=session_zone(db),
        zone=options.get("time_zone"),
        period=options.get("frequency"),
        season=options.get("season"),
        rules=Rules(options.get("duplicates"), options.get("absent")),
        known_ahead=known if "known_ahead" in options else None,
        steps=options.get("steps"),
        seed=options.get("seed", 0),
    )


def _fields(
    db: Database, relation: Relation, request: fitting.ForecastRequest, options: Mapping[str, Any]
) -> list[Field]:
    """Returns the other columns that may help a forecast."""
    excluded = (relation.column(name).name for name in options.get("exclude_columns", ()))
    taken, fields, unsuited = {*request.keys, request.time, request.target.name, *excluded}, [], []
    for column in (column for column in relation.columns if column.name not in taken):
        is_named = column.name in (request.known_ahead or ())
        if column.family not in (*NUMBERS, "boolean", "text") or not column.reading:
            if is_named:
                raise datatype_mismatch(
                    f'column "{column.name}" is of type {column.type}, which a forecaster cannot read',
                    hint="It reads numbers, booleans and texts.",
                )
            unsuited.append(column.name)
        elif is_named or column.name not in relation.hidden | relation.identifiers:
            fields.append(Field(column.name, column.reading))
    if unsuited:
        db.say(f"left out {listing(unsuited)}: a forecaster reads numbers, booleans and texts")
    return fields


def _history(call: Call, relation: Relation, request: fitting.ForecastRequest, fields: Sequence[Field]) -> History:
    source = SeriesSource(
        db=call.db,
        relation=relation,
        keys=request.keys,
        time=request.time,
        notation=request.notation,
        target=request.target,
        fields=fields,
    )
    history = History(source.chunks(), fields, call.scratch())
    if not history.count:
        raise data_error(
            f'{relation.shown} has no row with a time and a value in "{request.target.name}"',
            hint="A forecast needs a history.",
        )
    history.tell(call.db.say)
    return history


def _tell(db: Database, findings: BacktestFindings, series: int) -> None:
    metrics = findings.metrics
    if "mase" in metrics:
        db.say(
            f"backtests of {findings.series} {f'of the {series} ' * (findings.series < series)}series give a MASE of "
            f"{metrics['mase']:.3g}, against {metrics['baseline_mase']:.3g} for seasonal naive, and their 90% "
            f"intervals cover {metrics['coverage']:.0%}"
        )
    elif not metrics:
        db.say("no series is long enough for a backtest, so nothing is known of the forecasts' quality", "warning")
    if findings.warning:
        db.say(findings.warning, "warning")
