"""`fit` with the task "anomaly"."""

import time
from collections.abc import Mapping
from typing import Any

from ...errors import UserError, listing
from ...modules.anomaly import fit as fitting
from ...modules.evaluation.sampling import Sample, united
from ...modules.features.targets.anomaly import Anomaly
from ...ports.postgres.catalog import ownership
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.reading import TableSource
from ..common import Call, arguments, required
from . import fit_columns, refit
from .fit_request import FitArguments

_TAKEN = ("columns", "deploy", "image_size", "keep_versions", "seed")


def is_wanted(call: Call, given: FitArguments) -> bool:
    """A refit keeps the deployed version's task."""
    if given.task is not None:
        return given.task.strip().lower() == Anomaly.task
    deployed = refit.deployed(call.db, given.model) if given.target is None else None
    return deployed is not None and deployed.target.task == Anomaly.task


def fit(call: Call, given: FitArguments, options: Mapping[str, Any], started: float) -> dict[str, Any]:
    """Adds the version, and returns the row of `fit`."""
    db = call.db
    _check(given, options)
    relation, deployed = relations.resolve(db, required("source", given.source)), refit.deployed(db, given.model)
    named, excluded = (
        arguments.names("features", given.features),
        arguments.names("exclude_columns", given.exclude_columns) or [],
    )
    if deployed and named is None:
        excluded += refit.own_predictions(db, relation, deployed, excluded)
    kinds, size = options.get("columns", {}), options.get("image_size")
    features = fit_columns.features(db, relation, named, excluded, kinds, {}, resized=size is not None)
    source = TableSource.of(db, relation, [feature.field for feature in features])
    samples = call.engine.scan(source, Sample(fitting.SAMPLE_ROWS))
    sample, rows = united(samples), sum(seen for seen, _ in samples)
    db.say("task: anomaly detection" + f", from a sample of {sample.count} of the {rows} rows" * (sample.count < rows))
    columns = [column.name for column in relation.columns]
    version = fitting.fit(sample, features, columns, size, options.get("seed", 0), call, db.say)
    result = {"training_rows": rows, "metrics": {}, "seconds": round(time.monotonic() - started, 3)}
    model = ownership.owned_or_new(db, given.model)
    facts = result | {"source": given.source, "options": given.options, "validation_rows": 0}
    number = model.add_version(version, facts, deploy=options.get("deploy", True))
    if "keep_versions" in options:
        model.prune_versions(options["keep_versions"])
    return result | {"model": given.model, "version": number, "task": Anomaly.task}


def _check(given: FitArguments, options: Mapping[str, Any]) -> None:
    if given.target is not None:
        raise UserError(
            'the task "anomaly" takes no target', hint='Give NULL, and leave a label out with "exclude_columns".'
        )
    stated = [name for name in ("architecture", "compile_params", "fit_params", "validation") if getattr(given, name)]
    if stated := stated + [key for key in options if key not in _TAKEN]:
        raise UserError(
            f"an anomaly model trains no network, so it has no use for {listing(stated)}",
            hint=f"Its options are {listing(_TAKEN)}.",
        )
    if options.get("deploy") == "if_better":
        raise UserError("without a target, no version is better than another", hint='Give "deploy" as true or false.')
