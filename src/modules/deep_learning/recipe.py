"""Fills in what the user left open: the network, the loss, the optimizer, the batch size and when to stop."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import DATATYPE_MISMATCH, UserError
from . import ensemble
from .architecture import Architecture
from .architecture.checks import MAX_WEIGHTS, too_large
from .blueprint import Blueprint
from .engine import Output, RateSchedule
from .features.census import find_class
from .features.encoding import Categories, Encoding, Numbers
from .features.summary import Summary
from .features.targets import Classes, Quantity, Target
from .parameters import CompileParams, EarlyStopping, FitParams, Function, Optimizer
from .rows import Array, show_shape

_OPTIMIZER = Optimizer("AdamW", {"learning_rate": 0.002, "weight_decay": 0.01})
_MOST_EPOCHS = 500
_STEPS_BETWEEN_MERGES = 200
# These losses depend only on the difference between target and prediction, so the target can be standardised.
_DIFFERENCE_LOSSES = ("MeanSquaredError", "MeanAbsoluteError", "Huber", "LogCosh")
_UNBOUNDED_POSITIVE = ("relu", "softplus", "exponential")


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """With `halve_after`, the learning rate halves whenever that many epochs have brought no progress.

    With `averaged_epochs`, what is measured and kept is an average of the weights over about that many epochs.
    """

    batch_size: int
    epochs: int
    likely_epochs: int
    stopping: EarlyStopping
    tolerance: float = 0.0
    halve_after: int | None = None
    rate: RateSchedule | None = None
    averaged_epochs: float = 0.0


def blueprint(
    encoding: Encoding,
    target: Target,
    rows: int,
    widths: tuple[int, ...] | None,
    compile: CompileParams,
    class_counts: Array | None = None,
) -> Blueprint:
    """Plans a plain network of these widths or, without any, the default one."""
    parts = [part for input in encoding.inputs for part in input.parts]
    embedded = [part for part in parts if isinstance(part, Categories) and part.offset is not None]
    loss = str(compile.losses[0].builtin) if compile.losses else None
    if isinstance(target, Quantity):
        outputs, activation = 1, "softplus" if loss in ("Poisson", "MeanSquaredLogarithmicError") else "linear"
    elif loss and "Hinge" in loss:
        outputs, activation = (
            1 if len(target.labels) == 2 and "Categorical" not in loss else len(target.labels),
            "linear",
        )
    elif len(target.labels) == 2 and (loss is None or "Categorical" not in loss):
        outputs, activation = 1, "sigmoid"
    else:
        outputs, activation = len(target.labels), "softmax"
    if compile.losses and compile.losses[0].arguments.get("from_logits"):
        activation = "linear"
    plan = Blueprint(
        values=sum(part.width for part in parts) - len(embedded),
        codes=len(embedded),
        categories=sum(len(part.values) + 1 for part in embedded),
        widths=widths or (),
        dropout=0.0,
        outputs=outputs,
        output_activation=activation,
    )
    if widths is None:
        numbers = sum(len(part.fields) for part in parts[:1] if isinstance(part, Numbers))
        plan = ensemble.sized(plan, numbers, rows, class_counts)
    check_size((plan.values + plan.codes, *plan.widths, outputs))
    return plan


def check_size(widths: Sequence[int]) -> None:
    """Refuses dense layers that would hold too many weights, before any is allocated."""
    if sum(before * after for before, after in itertools.pairwise(widths)) > MAX_WEIGHTS:
        raise too_large("weights", MAX_WEIGHTS)


def check_outputs(outputs: tuple[Output, ...], target: Target | None = None) -> None:
    if len(outputs) != 1:
        raise UserError(
            f"the architecture has {len(outputs)} outputs, but fit predicts one column",
            hint="Keep one output, or train it with madlib_keras_fit.",
        )
    if target is None:
        return
    classes = len(target.labels) if isinstance(target, Classes) else 1
    if outputs[0].shape not in ((classes,), (1,) if classes == 2 else None):
        needs = f"has {classes} classes" if classes > 1 else "is one number"
        raise UserError(
            f'the architecture\'s output does not match column "{target.column}"',
            sqlstate=DATATYPE_MISMATCH,
            detail=f"The last layer gives {show_shape(outputs[0].shape)} values per row, but the target {needs}.",
            hint=f'End the network with Dense({classes}), or set "task".',
        )


def default_optimizer(network: Architecture) -> Optimizer:
    return ensemble.OPTIMIZER if network.ensemble else _OPTIMIZER


def objective(
    compile: CompileParams, target: Target, network: Architecture, output: Output, summary: Summary | None
) -> tuple[CompileParams, Target]:
    """Completes the compile parameters, and tells the target how the network's output stands for it.

    Without a summary, a quantity keeps the scale that it has.
    """
    optimizer = compile.optimizer or default_optimizer(network)
    if isinstance(target, Quantity):
        loss = compile.losses[0] if compile.losses else Function.of("MeanSquaredError")
        if "Crossentropy" in str(loss.builtin) and output.activation != "sigmoid":
            raise UserError(
                f'loss "{loss.written}" is for classes, but "{target.column}" is being predicted as a number',
                hint="Give task => 'classification', or a loss such as mse.",
            )
        target = _scaled(target, loss, output, summary) if summary else target
        if "delta" in loss.arguments:
            loss = replace(loss, arguments={**loss.arguments, "delta": loss.arguments["delta"] / target.scale})
    else:
        default = "BinaryCrossentropy" if output.shape == (1,) else "SparseCategoricalCrossentropy"
        loss = compile.losses[0] if compile.losses else Function.of(default)
        if output.shape == (1,) and "Categorical" in str(loss.builtin):
            raise UserError(
                f'loss "{loss.written}" needs an output for each class, but the architecture has one',
                hint="Use binary_crossentropy, or end the network with Dense(2, activation='softmax').",
            )
        target = replace(target, logits=output.activation not in ("softmax", "sigmoid"))
        if target.logits and "Crossentropy" in str(loss.builtin):
            loss = replace(loss, arguments={**loss.arguments, "from_logits": True})
    return replace(compile, optimizer=optimizer, losses=(loss, *compile.losses[1:])), target


def schedule(
    network: Architecture,
    fit: FitParams,
    segment_rows: Sequence[int],
    patience: int | None,
    max_steps: int | None,
    *,
    own_optimizer: bool,
    validated: bool,
) -> Schedule:
    """A run of a stated length stops early only if it is given a patience."""
    watched = validated or fit.early_stopping is not None
    if network.ensemble and own_optimizer:
        usual = _annealed(fit, segment_rows, watched=watched)
    else:
        usual = _open_ended(fit, max(segment_rows), watched=watched, halving=own_optimizer)
    epochs = (fit.epochs or max_steps or usual.epochs) - fit.initial_epoch
    plan = replace(usual, epochs=epochs, likely_epochs=fit.epochs or usual.likely_epochs)
    if fit.early_stopping:
        return replace(plan, stopping=fit.early_stopping, halve_after=None)
    patience = patience or (epochs if fit.epochs or max_steps else usual.stopping.patience)
    stopping = EarlyStopping(patience=patience, min_delta=1e-5, restore_best_weights=validated)
    return replace(plan, stopping=stopping, tolerance=1e-3)


def _open_ended(fit: FitParams, rows: int, *, watched: bool, halving: bool) -> Schedule:
    """`rows` are those of the largest segment."""
    batch_size = fit.batch_size or min(max(2 ** round(math.log2(rows / 64)), 32), 512)
    steps = min(math.ceil(rows / batch_size), fit.steps_per_epoch or rows)
    wait = min(max(math.ceil(1000 / steps), 4), 30)
    # Without validation rows nothing notices overfitting, so the default is then a moderate amount of training.
    epochs = _MOST_EPOCHS if watched else min(max(math.ceil(3000 / steps), 5), 100)
    return Schedule(
        batch_size=batch_size,
        epochs=epochs,
        likely_epochs=min(3 * wait, epochs),
        stopping=EarlyStopping(patience=wait),
        halve_after=max(wait // 3, 1) if halving else None,
    )


def _annealed(fit: FitParams, segment_rows: Sequence[int], *, watched: bool) -> Schedule:
    """The rate falls over the usual epochs and not the stated ones, which a resumed run is free to change."""
    rows = max(segment_rows)
    batch_size = fit.batch_size or ensemble.batch_size(rows)
    steps = min(math.ceil(rows / batch_size), fit.steps_per_epoch or rows)
    epochs = ensemble.epochs(sum(segment_rows)) // (1 if watched else 2)
    return Schedule(
        batch_size=batch_size,
        epochs=epochs,
        likely_epochs=epochs,
        stopping=EarlyStopping(patience=max(epochs // 4, 4)),
        rate=ensemble.rate_schedule(epochs * steps),
        averaged_epochs=epochs / 8,
    )


def merges_per_epoch(steps: int, segments: int) -> int:
    """Segments that train apart for long drift to weights whose mean is poor; a merge costs a few milliseconds."""
    return max(round(steps / _STEPS_BETWEEN_MERGES), min(steps, 4)) if segments > 1 else 1


def class_weights(fit: FitParams, target: Target, summary: Summary) -> tuple[float, ...] | None:
    if fit.class_weight is None:
        return None
    if not isinstance(target, Classes):
        raise UserError("class_weight needs a classification task", hint='Use the option "weight_column".')
    if fit.class_weight == "balanced":
        return tuple(summary.rows / (len(target.labels) * max(count, 1)) for count in summary.target.tolist())
    keys, weights = list(fit.class_weight), [1.0] * len(target.labels)
    # Keras's keys are class numbers. They count as such only where they are not all labels.
    by_number = any(target.index(str(key)) < 0 for key in keys) and all(key in range(len(weights)) for key in keys)
    for key, weight in fit.class_weight.items():
        weights[int(key) if by_number else find_class(target, str(key), "class_weight")] = weight
    return tuple(weights)


def _scaled(target: Quantity, loss: Function, output: Output, summary: Summary) -> Quantity:
    mean, deviation = float(summary.target.mean), float(summary.target.deviation)
    if loss.builtin in _DIFFERENCE_LOSSES and output.activation == "linear":
        return replace(target, center=mean, scale=deviation)
    scalable = loss.builtin in (*_DIFFERENCE_LOSSES, "MeanAbsolutePercentageError", "Poisson")
    if scalable and output.activation in ("linear", *_UNBOUNDED_POSITIVE):
        return replace(target, scale=math.hypot(mean, deviation))
    return target
