"""`fit` with the task "anomaly"."""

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
from . import fit_columns, refit, storing
from .fit_request import FitArguments

_TAKEN = ("columns", "deploy", "image_size", "keep_versions", "seed")


def fit_if_wanted(call: Call, given: FitArguments, options: Mapping[str, Any], started: float) -> dict[str, Any] | None:
    """Adds the version and returns the row of `fit`, unless the task is another. A refit keeps the deployed one's."""
    if not (given.target is None if given.task is None else given.task.strip().lower() == Anomaly.task):
        return None
    db, deployed = call.db, refit.deployed(call.db, given.model)
    if given.task is None and (deployed is None or deployed.target.task != Anomaly.task):
        return None
    _check(given, options)
    relation = relations.resolve(db, required("source", given.source))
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
    facts = {
        "source": given.source,
        "options": given.options,
        "training_rows": rows,
        "validation_rows": 0,
        "metrics": {},
    }
    model = ownership.owned_or_new(db, given.model)
    return storing.add_version(model, version, facts, None, options, started, deploy=options.get("deploy", True))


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
