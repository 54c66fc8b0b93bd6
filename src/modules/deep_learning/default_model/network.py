"""Plans pgfit's own network: its inputs, its layers and its head."""

import itertools
from collections.abc import Callable, Sequence

from ...features import layout
from ...features.encoders.base import ColumnProfile, Encoder
from ...features.encoding import Encoding
from ...features.summary import TrainingSummary
from ...features.targets.base import Target
from ..architecture.blueprint import Blueprint, Branch
from ..architecture.checks import MAX_WEIGHTS, too_large
from ..parameters import CompileParams
from . import ensemble, fine_tuning

# Above this many categories, a column gets an embedding.
_MOST_ONE_HOT = 24
_TEXT_PENALTY = 8
_PLAIN_BRANCHES = ("image", "tuned")


def own_encoding(columns: Sequence[ColumnProfile], say: Callable[[str], None]) -> Encoding:
    """Gives the numbers, then the codes of the wide categories, and then an input for each text and each image."""
    dense, branches, offset = [], [], 0
    codes: list[Encoder] = []
    for column in layout.useful_columns(columns):
        if input := column.summary.own_input(column):
            branches.append(input)
        elif encoder := column.summary.embedded(column, _MOST_ONE_HOT, offset):
            codes.append(encoder)
            offset += encoder.embedding_size
        else:
            dense.append(column)
    ordinary = [layout.flat_input(own) for own in (layout.dense_encoders(dense, _MOST_ONE_HOT), tuple(codes)) if own]
    return layout.encoding_of(columns, [*ordinary, *branches], say)


def branches_of(columns: Sequence[ColumnProfile]) -> set[str | None]:
    inputs = (column.summary.own_input(column) for column in columns if not column.fault())
    return {input.parts[0].branch for input in inputs if input}


def needs_plain_network(columns: Sequence[ColumnProfile]) -> bool:
    return not branches_of(columns).isdisjoint(_PLAIN_BRANCHES)


def is_ensemble(encoding: Encoding) -> bool:
    """Tells whether the default network for these inputs is the ensemble, which trains no deep branch."""
    return all(encoder.branch not in _PLAIN_BRANCHES for encoder in encoding.encoders)


def blueprint(
    encoding: Encoding,
    target: Target,
    summary: TrainingSummary,
    widths: tuple[int, ...] | None,
    compile: CompileParams,
    *,
    backtest: bool = False,
) -> Blueprint:
    """Plans a plain network of these widths or, without any, the default one. Each text and image gets a branch."""
    encoders = [encoder for encoder in encoding.encoders if not encoder.branch]
    branches = _branches(encoding, target, summary.rows)
    if widths is None and not is_ensemble(encoding):
        # These layers join the branches with each other and with the ordinary columns.
        widths = (128, 128) if encoders else (64,) if len(encoding.read_fields) > 1 else ()
    codes = sum(encoder.width for encoder in encoders if encoder.embedding_size)
    loss = compile.losses[0].builtin if compile.losses else None
    outputs, activation = target.head(loss)
    if compile.losses and compile.losses[0].arguments.get("from_logits"):
        activation = "linear"
    plan = Blueprint(
        values=sum(encoder.width for encoder in encoders) - codes,
        codes=codes,
        categories=sum(encoder.embedding_size for encoder in encoders),
        widths=widths or (),
        dropout=0.0,
        outputs=outputs,
        output_activation=activation,
        branches=branches,
        trends=sum(encoder.branch == "trend" for encoder in encoding.encoders),
    )
    if widths is None:
        numbers = sum(len(encoder.fields) for encoder in encoders[:1] if encoder.is_scalar)
        start, spread = target.initial_output(summary.target, outputs), "quantile" in target.answers
        # A function of the user's own may take the target in any units.
        floor = target.floor(summary.target, loss) if loss or not compile.losses else None
        plan = ensemble.sized(plan, numbers, summary.rows, start, backtest=backtest, spread=spread, floor=floor)
    check_size((plan.values + plan.codes, *plan.widths, outputs))
    return plan


def _branches(encoding: Encoding, target: Target, rows: int) -> tuple[Branch, ...]:
    # A text can memorise the rows in a few epochs, long before the network has learned what the other columns hold.
    penalty = (
        0.0 if all(input.parts[0].branch in ("text", "tuned") for input in encoding.inputs) else _TEXT_PENALTY / rows
    )
    found = []
    for place, input in enumerate(encoding.inputs, 1):
        if (encoder := input.parts[0]).branch == "image":
            found.append(Branch(name=f"image_{place}", shape=input.shape, width=128))
        elif encoder.branch == "text":
            name, width, size = f"text_{place}", 32 if target.width > 8 else 16, encoder.embedding_size
            found.append(Branch(name=name, shape=input.shape, width=width, vocabulary=size, penalty=penalty))
        elif encoder.branch in ("vector", "tuned"):
            found.append(fine_tuning.branch(place, input))
    return tuple(found)


def check_size(widths: Sequence[int]) -> None:
    """Refuses dense layers that would hold too many weights, before any is allocated."""
    if sum(before * after for before, after in itertools.pairwise(widths)) > MAX_WEIGHTS:
        raise too_large("weights", MAX_WEIGHTS)
