"""Checks the arguments of `fit` and `train`, and finds the columns and versions that they name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...errors import UserError
from ...modules.data import Field
from ...modules.deep_learning.architecture import Architecture
from ...modules.deep_learning.default_model import fine_tuning
from ...modules.deep_learning.default_model.schedule import VALIDATION_FRACTION
from ...modules.deep_learning.fit.request import FitRequest
from ...modules.deep_learning.parameters import parse_compile_params, parse_fit_params
from ...modules.features.encoders.base import Feature
from ...modules.features.targets.registry import TARGETS
from ...modules.model import Version
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import versions
from ...ports.postgres.tables import objects, relations
from ...ports.postgres.tables.reading import TableSource
from ...values import choice
from ..common import arguments, required
from . import encoders, fit_columns, fit_options, fit_split, refit, run_options
from .related.linking import Examples, Linking, is_wanted


@dataclass(frozen=True, kw_only=True)
class FitArguments:
    """The arguments of `fit` as SQL gave them."""

    model: str
    source: str | None
    target: str | None
    features: list[str] | None
    exclude_columns: list[str] | None
    task: str | None
    architecture: str | None
    compile_params: str | None
    fit_params: str | None
    validation: str | None
    options: Any
    examples: Examples | None = None


def read(
    db: Database, given: FitArguments, options: Mapping[str, Any], resumed: Version | None = None
) -> tuple[FitRequest, TableSource, TableSource | None]:
    """Returns the request, the training source and the validation source."""
    fit = fit_options.combined(parse_fit_params(given.fit_params), options)
    if given.validation is not None and fit.validation_split:
        raise UserError("a validation source and a validation fraction contradict each other", hint="Give one of them.")
    if options.get("split_by") and (given.validation is not None or fit.validation_split == 0):
        raise UserError(
            'option "split_by" has no rows to hold out',
            hint='Give it without "validation", and with a validation fraction above 0.',
        )
    if fit.tensorboard:
        objects.require_superuser(db, "write TensorBoard files")
    object_table = objects.ObjectTable.find(db, options["object_table"]) if "object_table" in options else None
    compile = objects.resolved(parse_compile_params(given.compile_params), object_table)
    network, task = fit_options.network(given.architecture), given.task
    task = None if task is None else choice('argument "task"', task, sorted(TARGETS))
    deployed = refit.deployed(db, given.model)
    parent = _parent(db, given.model, options.get("warm_start", False), deployed)
    if parent and task not in (None, parent.target.task):
        raise UserError(f"the version to start from is for {parent.target.task}", hint='Leave "task" out.')

    relation = given.examples.relation if given.examples else relations.resolve(db, required("source", given.source))
    column = relation.column(required("target", given.target))
    live = deployed.target if deployed and deployed.target.column == column.name else None
    named = arguments.names("features", given.features)
    target = fit_columns.target_column(
        db, relation, column, parent.target.task if parent else task, live, options.get("columns", {})
    )
    weight = Field(relation.column(options["weight_column"]).name, "number") if "weight_column" in options else None
    excluded = arguments.names("exclude_columns", given.exclude_columns) or []
    earlier = resumed or parent
    linking = None
    if given.examples or is_wanted(options, earlier):
        inherited = earlier.encoding.related if earlier else None
        linking = Linking(db, relation, column.name, options, excluded, given.examples, inherited)
        linking.prepare(named=named is not None, holds_out=given.validation is None and fit.validation_split != 0)
        relation, options, excluded = linking.source, linking.options, linking.excluded
    pretrained = encoders.choices(db, relation, options, network, parent)
    kinds = options.get("columns", {}) | encoders.kinds(pretrained)
    split_by = fit_columns.split_by(db, relation, options["split_by"], kinds) if options.get("split_by") else None
    if split_by and len(split_by.groups) == 1 and named is None:
        # What is learned about one group says nothing about those that are held out.
        excluded.append(split_by.groups[0].name)
    if deployed and named is None:
        excluded += refit.own_predictions(db, relation, deployed, excluded)
    features = fit_columns.features(
        db,
        relation,
        named=named,
        excluded=excluded,
        kinds=kinds,
        reserved=({weight.name: "weight"} if weight else {}) | {target.name: "target"},
        resized="image_size" in options,
        own_network=not isinstance(network, Architecture),
        earlier=earlier.encoding if earlier else None,
        alone=not linking,
    )
    if earlier and target.value and earlier.target.reads_value:
        target = replace(target, value=Field(target.name, earlier.target.field.reading))
    encoders.check_features(pretrained, features)
    tuned = options.get("fine_tune") or (parent and fine_tuning.is_tuned(parent.encoding))
    fraction = fine_tuning.VALIDATION_FRACTION if tuned else VALIDATION_FRACTION
    key = fit_columns.key(relation, features)
    request = FitRequest(
        features=tuple(map(Feature, parent.encoding.fields)) if parent else features,
        target=target,
        key=key,
        weight=weight,
        task=task,
        network=network,
        compile=compile,
        fit=fit,
        controls=run_options.controls(options, fit, compile),
        limits=run_options.limits(options),
        steps_per_execution=options.get("steps_per_execution"),
        validation_fraction=fraction if fit.validation_split is None else fit.validation_split,
        positive_class=options.get("positive_class"),
        threshold=options.get("threshold"),
        seed=options.get("seed", 0),
        split_by=split_by,
        keep_outliers=options.get("keep_outliers", False),
        image_size=options.get("image_size"),
        augment=options.get("augment"),
        parent=parent,
        resumed=resumed,
        live=live,
        encoders=pretrained,
        columns=tuple(column.name for column in relation.columns),
    )
    validation = None if given.validation is None else relations.resolve(db, given.validation)
    plain, own = relation, request.features
    if linking:
        request, relation, validation = linking.joined(request, validation)
    held_out_in, key, champion = validation or relation, request.key, None
    if deployed:
        held_out_in = refit.with_its_features(db, held_out_in, deployed, options.get("deploy"))
        champion = refit.champion(deployed, held_out_in, column.name, key, options.get("deploy"))
        request = replace(request, champion=champion)
    fields = [feature.field for feature in request.features] + list(filter(None, (target.label, target.value, weight)))
    fields += split_by.fields if split_by else ()
    if "split_by" not in options and given.validation is None and request.validation_fraction:
        candidates = fit_split.candidates(db, plain, replace(request, features=own))
        request = replace(request, split_candidates=candidates)
        fields += candidates.fields
    compared = [*champion.version.encoding.fields, champion.version.target.field] if champion else []
    if validation:
        held_out = TableSource.of(db, held_out_in, [*fields, *compared])
        return request, TableSource.of(db, relation, [*fields, *key]), held_out
    return (
        request,
        TableSource.of(db, held_out_in, [*fields, *key, *compared, *(champion.key if champion else ())]),
        None,
    )


def _parent(db: Database, model: str, wanted: bool | int | str, deployed: Version | None) -> Version | None:
    if wanted is False:
        return None
    if wanted is True and deployed:
        return deployed
    reference = model if wanted is True else f"{model}@{wanted}" if isinstance(wanted, int) else wanted
    return versions.load(db, versions.find(db, reference), whole=True)
