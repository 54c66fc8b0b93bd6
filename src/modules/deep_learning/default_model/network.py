"""Plans pgfit's own network for an encoding and a target."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ...data.rows import Array
from ...features.encoding import CategoryEncoder, Encoding, NumberEncoder
from ...features.targets.base import Regression, Target
from ..architecture.blueprint import Blueprint
from ..architecture.checks import MAX_WEIGHTS, too_large
from ..parameters import CompileParams
from . import ensemble, media


def blueprint(
    encoding: Encoding,
    target: Target,
    rows: int,
    widths: tuple[int, ...] | None,
    compile: CompileParams,
    class_counts: Array | None = None,
) -> Blueprint:
    """Plans a plain network of these widths or, without any, the default one. Each text and image gets a branch."""
    ordinary, branches = media.branches(encoding, target, rows)
    widths = media.widths(ordinary, branches) if branches and widths is None else widths
    parts = [part for input in ordinary.inputs for part in input.parts]
    embedded = [part for part in parts if isinstance(part, CategoryEncoder) and part.offset is not None]
    loss = str(compile.losses[0].builtin) if compile.losses else None
    if isinstance(target, Regression):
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
        numbers = sum(len(part.fields) for part in parts[:1] if isinstance(part, NumberEncoder))
        plan = ensemble.sized(plan, numbers, rows, class_counts)
    check_size((plan.values + plan.codes, *plan.widths, outputs))
    return replace(plan, branches=branches)


def check_size(widths: Sequence[int]) -> None:
    """Refuses dense layers that would hold too many weights, before any is allocated."""
    if sum(before * after for before, after in itertools.pairwise(widths)) > MAX_WEIGHTS:
        raise too_large("weights", MAX_WEIGHTS)
