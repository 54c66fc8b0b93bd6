"""`fit` from start to end: from a source of raw rows to a version and its metrics."""

import math
import time
from dataclasses import dataclass, replace

from ....errors import datatype_mismatch
from ...data import Source
from ...evaluation.calibration import FEWEST_ROWS, calibrated
from ...evaluation.evaluate import Evaluation
from ...evaluation.findings import Diagnose
from ...evaluation.profile import Profile, make_profile
from ...features.targets.base import finite, only_output
from ...model import Version
from ...pretrained.memo import MemoTable
from ..architecture import Architecture
from ..stored.kind import converted, network_of, trained_version
from ..training.engine import Engine
from ..training.stopping import monitored
from . import checkpoints, fingerprints, holdout
from .comparison import Comparison, check_comparable, compare
from .dataset import Dataset, prepare
from .plan import plan_training
from .request import FitRequest, Observer
from .trainer import Trainer, TrainingResult


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """A new version with its metrics. A model that needs no training has no `outcome`."""

    version: Version
    profile: Profile
    training_rows: int
    validation_rows: int
    metrics: dict[str, float]
    outcome: TrainingResult | None
    comparison: Comparison | None


def fit(
    engine: Engine, source: Source, validation: Source | None, request: FitRequest, observer: Observer
) -> FitResult:
    started = time.monotonic()
    dataset, request, digests = read(engine, source, validation, request, observer)
    outcome = Trainer(engine, plan_training(request, dataset, digests), observer, started).train()
    last, kept = outcome.log[-1], outcome.kept
    observer.say(f"stopped by {outcome.stop_reason} in epoch {last.epoch}, and kept the weights of epoch {kept.epoch}")
    observer.report("finishing")
    return finish(engine, dataset, request, outcome)


def read(
    engine: Engine, source: Source, validation: Source | None, request: FitRequest, observer: Observer
) -> tuple[Dataset, FitRequest, fingerprints.Fingerprint]:
    """Returns the rows ready to train on, the request as a resumed run keeps it, and the fingerprints of both."""
    if request.resumed:
        request = fingerprints.with_resumed_groups(request, checkpoints.facts(request.resumed)["prints"])
    digests = dict(fingerprints.of_arguments(request, validated=validation is not None))
    _check_before_reading(engine, request, digests, validated=validation is not None)
    observer.report("reading")
    table, held_out = engine.open(source, request.key), engine.open(validation) if validation else None
    if request.encoders or (request.parent and request.parent.encoding.shared_parts()):
        table = memo = MemoTable(table)
        held_out = held_out and replace(memo, table=held_out)
    observer.report("preparing")
    if request.interval:
        rows = fingerprints.of_rows(table, request, "source")
        rows |= fingerprints.of_rows(held_out, request, "validation") if held_out else {}
        if request.resumed and fingerprints.check(request.resumed, rows, "rows"):
            observer.say("the rows come in another order now, so the result will differ from an uninterrupted run's")
        digests |= rows
    dataset = prepare(engine, table, held_out, request, observer.say)
    segments = len(dataset.encoded.training)
    where = f" in {segments} segments" if segments > 1 else ""
    observer.say(f"training on {dataset.summary.rows} rows{where}, {_validating(dataset)}")
    return dataset, request, digests


def _validating(dataset: Dataset) -> str:
    split, rows = dataset.split, dataset.validation_rows
    if not (split.crossed and split.folds):
        return f"with {rows} more for validation"
    if split.needs_backtest:
        return f"and measuring a copy of the network that leaves out {rows} of them"
    return f"and measuring {rows} of them by cross-validation in {split.folds.members - split.folds.backtest} folds"


def finish(engine: Engine, dataset: Dataset, request: FitRequest, outcome: TrainingResult) -> FitResult:
    """Makes a version of trained weights, and measures it."""
    version = trained_version(dataset.network, outcome.weights, dataset.encoding, dataset.target)
    version = converted(version, engine.keras, dataset.encoded.samples)
    version = version.with_parts(holdout.HeldOut.by(request, dataset.split).part())
    version = _calibrated(version, dataset)
    split, rows = dataset.split, dataset.summary.rows
    diagnosed = sum(dataset.table.run(Diagnose(version, split, 1 if dataset.validation_rows else 0)), Evaluation())
    if dataset.source is dataset.table:
        profile = make_profile(
            version, dataset.source, split, rows + dataset.validation_rows * (not split.crossed), diagnosed
        )
    else:
        profile = make_profile(version, dataset.source, replace(split, threshold=-math.inf), rows, diagnosed)
    metrics = finite(outcome.kept.metrics) | profile.findings.metrics | profile.baseline_metrics()
    return FitResult(
        version=version.with_parts(profile.part()),
        profile=profile,
        training_rows=rows,
        validation_rows=dataset.validation_rows,
        metrics=metrics if dataset.validation_rows else {f"training_{name}": value for name, value in metrics.items()},
        outcome=outcome,
        comparison=compare(dataset.table, split, version, request),
    )


def _calibrated(version: Version, dataset: Dataset) -> Version:
    """Where there are few validation rows, the quantiles come from the folds of the training rows.

    Folds that divide an entity's rows cannot stand in for them, since they show only the error on known entities.
    """
    folds, split, rows = dataset.network.folds, dataset.split, dataset.validation_rows
    if not (folds and "quantile" in dataset.target.answers):
        return version
    divided = split.folds_of_rows and split.by and split.by.entity in dataset.encoding.fields
    if rows >= (2 if divided else FEWEST_ROWS):
        return calibrated(version, dataset.table, split, folds, rows, dataset.summary.rows)
    return calibrated(version, dataset.source, split.in_folds(folds), folds, dataset.summary.rows, dataset.summary.rows)


def _check_before_reading(
    engine: Engine, request: FitRequest, digests: fingerprints.Fingerprint, *, validated: bool
) -> None:
    if request.resumed:
        fingerprints.check(request.resumed, digests, "arguments")
    check_comparable(request, validated=validated)
    if request.parent and (given := request.network) is not None:
        inherited = network_of(request.parent)[0].units
        if (given.units if isinstance(given, Architecture) else (*given, *inherited[-1:])) != inherited:
            raise datatype_mismatch(
                "the architecture differs from that of the version to start from",
                hint='A warm start keeps the architecture, so leave "architecture" out.',
            )
    if monitor := request.limits.monitor or (request.fit.early_stopping and request.fit.early_stopping.monitor):
        monitored(monitor, request.compile, tallied=True)
    if isinstance(request.network, Architecture) and request.network.inputs[0].shape is not None:
        only_output(engine.keras.outputs(request.network))
    if any(function.arguments or function.pickled for function in request.compile.functions):
        engine.keras.check(request.compile)
