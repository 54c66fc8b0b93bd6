"""Fits a network's output to the target, and fills in the loss, the optimizer and the classes' weights."""

import math
from dataclasses import replace

from ....errors import DATATYPE_MISMATCH, UserError
from ...data.rows import show_shape
from ...features.summary import TrainingSummary
from ...features.target_summary import find_class
from ...features.targets.base import Classification, Regression, Target
from ..architecture import Architecture
from ..parameters import CompileParams, FitParams, Function, Optimizer
from ..training.engine import OutputSpec
from . import ensemble

_OPTIMIZER = Optimizer("AdamW", {"learning_rate": 0.002, "weight_decay": 0.01})
# These losses depend only on the difference between target and prediction, so the target can be standardised.
_DIFFERENCE_LOSSES = ("MeanSquaredError", "MeanAbsoluteError", "Huber", "LogCosh")
_UNBOUNDED_POSITIVE = ("relu", "softplus", "exponential")


def check_outputs(outputs: tuple[OutputSpec, ...], target: Target | None = None) -> None:
    if len(outputs) != 1:
        raise UserError(
            f"the architecture has {len(outputs)} outputs, but fit predicts one column",
            hint="Keep one output, or train it with madlib_keras_fit.",
        )
    if target is None:
        return
    classes = len(target.labels) if isinstance(target, Classification) else 1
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
    compile: CompileParams, target: Target, network: Architecture, output: OutputSpec, summary: TrainingSummary | None
) -> tuple[CompileParams, Target]:
    """Completes the compile parameters, and tells the target how the network's output stands for it.

    Without a summary, a quantity keeps the scale that it has.
    """
    optimizer = compile.optimizer or default_optimizer(network)
    if isinstance(target, Regression):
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


def class_weights(fit: FitParams, target: Target, summary: TrainingSummary) -> tuple[float, ...] | None:
    if fit.class_weight is None:
        return None
    if not isinstance(target, Classification):
        raise UserError("class_weight needs a classification task", hint='Use the option "weight_column".')
    if fit.class_weight == "balanced":
        return tuple(summary.rows / (len(target.labels) * max(count, 1)) for count in summary.target.tolist())
    keys, weights = list(fit.class_weight), [1.0] * len(target.labels)
    # Keras's keys are class numbers. They count as such only where they are not all labels.
    by_number = any(target.index(str(key)) < 0 for key in keys) and all(key in range(len(weights)) for key in keys)
    for key, weight in fit.class_weight.items():
        weights[int(key) if by_number else find_class(target, str(key), "class_weight")] = weight
    return tuple(weights)


def _scaled(target: Regression, loss: Function, output: OutputSpec, summary: TrainingSummary) -> Regression:
    mean, deviation = float(summary.target.mean), float(summary.target.deviation)
    if loss.builtin in _DIFFERENCE_LOSSES and output.activation == "linear":
        return replace(target, center=mean, scale=deviation)
    scalable = loss.builtin in (*_DIFFERENCE_LOSSES, "MeanAbsolutePercentageError", "Poisson")
    if scalable and output.activation in ("linear", *_UNBOUNDED_POSITIVE):
        return replace(target, scale=math.hypot(mean, deviation))
    return target
