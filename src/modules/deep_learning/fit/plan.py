"""Resolves a request, once its rows are known, into the one plan that a run of training reads."""

from dataclasses import dataclass, replace

from ...model import Version, Weights
from ..architecture import Architecture
from ..default_model import fine_tuning
from ..default_model.network import is_ensemble
from ..default_model.schedule import IMAGE_RATE, Schedule, image_lengths, merges_per_epoch, passes_of_counts, schedule
from ..parameters import EarlyStopping, TensorBoard
from ..stored.kind import network_of
from ..training.batches import SpoolBatches, in_order
from ..training.engine import TrainingControls, TrainingSpec
from ..training.run import pays_to_compile
from ..training.stopping import needs_tally
from . import checkpoints
from .dataset import Dataset
from .fingerprints import Fingerprint
from .holdout import HeldOut
from .request import CheckpointInterval, FitRequest, StopRules


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """Everything that a run of training does, with no default left open.

    `training` and `measured` have each segment's batches; the latter are of the training rows if there are no others.
    A run starts from the checkpoint `resumed`, else from the `start` weights, else from random ones.
    """

    dataset: Dataset
    spec: TrainingSpec
    schedule: Schedule
    training: list[SpoolBatches]
    measured: list[SpoolBatches]
    steps_per_epoch: int
    merges_per_epoch: int
    limits: StopRules
    interval: CheckpointInterval | None
    tensorboard: TensorBoard | None
    seed: int
    start: Weights | None
    resumed: Version | None
    held_out: HeldOut
    fingerprints: Fingerprint

    @property
    def placement(self) -> dict[str, str]:
        """The fingerprints of what only the plan knows, and a resumed run must repeat."""
        rate = self.spec.controls.schedule
        return {"segments": str(len(self.training)), "the length of the schedule": str(rate and rate.steps)}


def plan_training(request: FitRequest, dataset: Dataset, fingerprints: Fingerprint) -> TrainingPlan:
    request = with_image_defaults(request, dataset)
    fit, limits, encoded, target = request.fit, request.limits, dataset.encoded, dataset.target
    validated, rows = dataset.validation_rows > 0, [spool.rows for spool in encoded.training]
    repeats = passes_of_counts(sum(rows), dataset.summary.weight) if dataset.split.counted and not fit.batch_size else 1
    if repeats > 1:
        fit, rows = replace(fit, batch_size=max(rows)), [own * repeats for own in rows]
    own_optimizer = request.compile.optimizer is None
    planned = schedule(
        dataset.network, fit, rows, limits.patience, limits.max_steps, own_optimizer=own_optimizer, validated=validated
    )
    if repeats > 1 and not (fit.early_stopping or limits.patience):
        planned = replace(planned, stopping=EarlyStopping(patience=planned.epochs))
    if request.controls.paced and not (fit.early_stopping or limits.monitor):
        planned = replace(planned, unsettled_epochs=fine_tuning.UNSETTLED_EPOCHS)
    if limits.monitor:
        planned = replace(planned, stopping=replace(planned.stopping, monitor=limits.monitor))
    by_class = None if fit.class_weight is None else target.class_weights(fit.class_weight, dataset.summary.target)
    training = [
        SpoolBatches(
            spool=spool,
            batch_size=planned.batch_size,
            repeats=repeats,
            shuffle=fit.shuffle,
            steps_per_pass=fit.steps_per_epoch,
            most_chunk_steps=request.steps_per_execution,
            class_weights=by_class,
            augment=dataset.augmentation,
        )
        for spool in encoded.training
    ]
    measured = encoded.validation if validated else encoded.training
    steps = max(batches.steps for batches in training)
    xla = pays_to_compile(dataset.network, planned.likely_epochs * steps, planned.batch_size)
    return TrainingPlan(
        dataset=dataset,
        spec=TrainingSpec(
            architecture=dataset.network,
            compile=dataset.compile,
            controls=_controls(request, dataset, planned, steps),
            xla=checkpoints.facts(request.resumed)["xla"] if request.resumed else xla,
            center=target.center,
            scale=target.scale,
            tallied=target if needs_tally(planned.stopping.monitor, dataset.compile, target) else None,
        ),
        schedule=planned,
        training=training,
        measured=[in_order(spool, class_weights=by_class) for spool in measured],
        steps_per_epoch=steps,
        merges_per_epoch=merges_per_epoch(steps, len(training)),
        limits=limits,
        interval=request.interval,
        tensorboard=fit.tensorboard,
        seed=request.seed,
        start=network_of(request.parent)[1] if request.parent else None,
        resumed=request.resumed,
        held_out=HeldOut.by(request, dataset.split),
        fingerprints=fingerprints,
    )


def with_image_defaults(request: FitRequest, dataset: Dataset) -> FitRequest:
    """States the batch size, the epochs and the rate of pgfit's own deep networks, where the user has not."""
    if isinstance(request.network, Architecture) or is_ensemble(dataset.encoding):
        return request
    rows = max(spool.rows for spool in dataset.encoded.training)
    if fine_tuning.is_tuned(dataset.encoding):
        fit, controls = fine_tuning.defaults(request.fit, request.controls, rows, not request.compile.optimizer)
        return replace(request, fit=fit, controls=controls)
    rate = request.controls.schedule or (None if request.compile.optimizer else IMAGE_RATE)
    if dataset.fused:
        # Two segments share the steps of one between them. More than two each take as many steps as those.
        rows = sum(sorted(spool.rows for spool in dataset.encoded.training)[-2:])
    fit = image_lengths(request.fit, rows, augmented=request.augment is not None)
    return replace(request, fit=fit, controls=replace(request.controls, schedule=rate))


def _controls(request: FitRequest, dataset: Dataset, planned: Schedule, steps_per_epoch: int) -> TrainingControls:
    rate = request.controls.schedule or planned.rate
    if rate and rate.kind == "cosine" and not rate.steps:
        rate = replace(rate, steps=planned.epochs * steps_per_epoch if request.fit.epochs else request.limits.max_steps)
    penalty = (
        1 / (dataset.summary.weight if dataset.split.counted else dataset.summary.rows)
        if dataset.network.ensemble
        else 0.0
    )
    folds = dataset.network.folds
    row_share = 1 / (planned.batch_size * folds.members) if folds else 0.0
    return replace(request.controls, schedule=rate, penalty=penalty, row_share=row_share, fused=dataset.fused)
