"""`fit` and `train`, which differ only in that `train` commits at every checkpoint."""

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ...modules.deep_learning.fit import fingerprints
from ...modules.deep_learning.fit import fit as fitting
from ...modules.evaluation import thresholds
from ...modules.model import Version
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import jobs, ownership, runs
from ..common import Call, arguments, required
from ..forecasting.hint import hint_at_forecasting
from . import anomaly, fit_options, fit_request, prior_fitted, refit, run_options, storing
from .encoders import hint_at_encoders
from .fit_request import FitArguments
from .observers import CheckpointBuffer, CheckpointWriter


def fit(call: Call, **given: Any) -> dict[str, Any]:
    return _run(call, FitArguments(**given), commits=False)


def train(call: Call, **given: Any) -> None:
    call.db.check_can_commit("train", "at every checkpoint", "fit")
    result = _run(call, FitArguments(**given), commits=True)
    call.db.say(
        f'stored version {result["version"]} of model "{result["model"]}": {result["task"]} on '
        f"{result['training_rows']} rows in {result['seconds']} s, with the metrics {json.dumps(result['metrics'])}"
    )


def _run(call: Call, given: FitArguments, *, commits: bool) -> dict[str, Any]:
    started = time.monotonic()
    ownership.check_can_store(call.db, required("model", given.model))
    options = arguments.options(given.options, fit_options.READERS | prior_fitted.READERS)
    return run(call, given, options, started, commits=commits)


def run(
    call: Call, given: FitArguments, options: Mapping[str, Any], started: float, *, commits: bool = False
) -> dict[str, Any]:
    """Fits and stores a version, given the options as their readers made them."""
    db, name = call.db, given.model
    if row := anomaly.fit_if_wanted(call, given, options, started):
        return row
    if prior_fitted.is_wanted(given, options):
        return store(db, given, prior_fitted.fit(call, given, options), options, started)
    in_job = jobs.current(db) is not None
    interval = run_options.interval(options, commits=commits, in_job=in_job)
    with runs.running(db, name, "train" if commits else "fit", alone=interval is not None) as progress:
        keep = options.get("keep_checkpoints", run_options.DEFAULT_KEPT_CHECKPOINTS)
        writer = CheckpointWriter(
            db, name, progress, _facts(given), keep, temporary=bool(interval and interval.temporary)
        )
        resumed = writer.resume(partial(_suits, db, given, options), wanted=options.get("resume", False))
        request, source, validation = fit_request.read(db, given, options, resumed)
        request = replace(request, interval=interval)
        buffer = CheckpointBuffer(call, progress, writer, keep)
        if interval:
            writer.warn_of_restart()
        fitted = fitting.fit(call.place(options), source, validation, request, writer if commits or in_job else buffer)
        buffer.flush()
        result = store(db, given, fitted, options, started)
        writer.finish()
        return result


def _suits(db: Database, given: FitArguments, options: Mapping[str, Any], checkpoint: Version) -> bool:
    request, _, validation = fit_request.read(db, given, options, checkpoint)
    return fingerprints.match(checkpoint, fingerprints.of_arguments(request, validated=validation is not None))


def _facts(given: FitArguments) -> dict[str, Any]:
    return {key: getattr(given, key) for key in ("source", "compile_params", "fit_params", "options")}


def store(
    db: Database, given: FitArguments, fitted: fitting.FitResult, options: Mapping[str, Any], started: float
) -> dict[str, Any]:
    """Adds the version, and returns the row of `fit`."""
    db.say(fitted.profile.comparison(fitted.version.target))
    for warning in fitted.profile.warnings:
        db.say(warning, "warning")
    if advice := thresholds.advice(fitted.version.target, fitted.profile.scores):
        db.say(advice)
    hint_at_forecasting(db, given.source, fitted.version)
    hint_at_encoders(db, fitted.version)
    facts = _facts(given) | {key: getattr(fitted, key) for key in ("training_rows", "validation_rows", "metrics")}
    model = ownership.owned_or_new(db, given.model)
    deploy = refit.should_deploy(model, fitted, options.get("deploy"))
    return storing.add_version(model, fitted.version, facts, fitted.outcome, options, started, deploy=deploy)
