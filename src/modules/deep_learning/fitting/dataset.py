"""Takes a source to spools of encoded rows, and settles the target, the encoding, the network and the loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from ....errors import DATA_EXCEPTION, DATATYPE_MISMATCH, UserError, listing
from .. import architecture, media, recipe
from ..architecture import Architecture
from ..augmenting import Augmentation
from ..blueprint import Blueprint
from ..engine import Engine, Table
from ..features import boundary, layout
from ..features.census import Census, TakeCensus, choose_split, choose_target, constant_target, find_class
from ..features.columns import Column
from ..features.encoding import Encoding
from ..features.split import Split
from ..features.summary import SAMPLE_ROWS, Summarise, Summary
from ..features.targets import Classes, Target
from ..parameters import CompileParams
from ..preparing import Encode, Encoded
from ..rows import Array
from ..version import Version
from .holdout import HeldOut
from .media import announce, augmentation, recognised
from .request import Request

Say = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`table` and `split` are where the raw validation rows are: in the `source`, or in a table of their own."""

    source: Table
    table: Table
    split: Split
    summary: Summary
    encoding: Encoding
    network: Architecture
    compile: CompileParams
    encoded: Encoded
    augmentation: Augmentation | None = None

    @property
    def target(self) -> Target:
        return self.split.target

    @property
    def validation_rows(self) -> int:
        return sum(spool.rows for spool in self.encoded.validation)


def prepare(engine: Engine, table: Table, validation: Table | None, request: Request, say: Say) -> Dataset:
    inherited = request.resumed or request.parent
    split, summary = study(table, request, inherited, 0 if validation else request.validation_fraction, say)
    ways = engine.divide(summary.rows)
    if inherited:
        encoding, network = inherited.encoding, inherited.network()[0]
    else:
        columns = [Column(f, of, summary.rows) for f, of in zip(request.features, summary.columns, strict=True)]
        columns = recognised(table, split, columns, request)
        encoding, network = _lay_out(engine, request, columns, split.target, summary, say)
        announce(encoding, columns, say)
    augment = augmentation(request.augment, encoding)
    outputs = engine.keras.outputs(network)
    recipe.check_outputs(outputs, None if inherited else split.target)
    compile, target = recipe.objective(
        request.compile, split.target, network, outputs[0], None if inherited else summary
    )
    split = replace(split, target=target)
    encode = Encode(encoding, split, summary.weight / summary.rows, ways)
    encoded = reduce(add, table.run(encode))
    if validation:
        split = replace(split, threshold=math.inf, rare=())
        held_out = _encode_validation(validation, replace(encode, split=split), request, say)
        encoded = replace(encoded, validation=held_out.validation)
    return Dataset(
        source=table,
        table=validation or table,
        split=split,
        summary=summary,
        encoding=encoding,
        network=network,
        compile=compile,
        encoded=encoded,
        augmentation=augment,
    )


def study(
    table: Table, request: Request, inherited: Version | None, fraction: float, say: Say
) -> tuple[Split, Summary]:
    census = sum(table.run(TakeCensus(request.target, request.weight)), Census())
    target = choose_target(request.target, census, inherited.target.task if inherited else request.task)
    target = _with_decision(_inherited_target(inherited, target) if inherited else target, request)
    if isinstance(target, Classes):
        usable, unusable = census.labelled, "NULL"
        say(
            f'task: classification of "{target.column}" into {len(target.labels)} classes: '
            + listing(map(str, target.labels))
        )
    else:
        usable, unusable = census.finite, "NULL, NaN or infinite"
        say(f'task: regression of "{target.column}"')
    if usable < census.rows:
        say(
            f"left out {census.rows - usable} rows whose target is {unusable}"
            + " or that weigh nothing" * bool(request.weight)
        )
    split = choose_split(target, census, 0 if request.split_by else fraction, request.weight)
    if request.split_by:
        split = _split_by(table, replace(split, by=request.split_by), request, inherited, say)
    summary = reduce(
        add, filter(None, table.run(Summarise(() if inherited else request.features, split, SAMPLE_ROWS / usable)))
    )
    if summary.rows < 2:
        raise UserError("no rows are left to train on", sqlstate=DATA_EXCEPTION, hint='Lower "validation_fraction".')
    if not isinstance(target, Classes) and summary.target.deviation <= 1e-17 * abs(summary.target.mean):
        raise constant_target(target.column, f"{float(summary.target.mean):g}")
    if split.by and isinstance(target, Classes):
        _check_trained_classes(target, summary, say)
    return split, summary


def _split_by(table: Table, split: Split, request: Request, inherited: Version | None, say: Say) -> Split:
    """Keeps out of validation, if it can, what the version to start from has trained on."""
    assert split.by
    unseen = HeldOut.planned(request) & HeldOut.of(inherited) if inherited else None
    sample = sum(table.run(boundary.SampleRanks(split)), boundary.Ranks())
    highest = unseen.threshold if unseen else math.inf
    threshold = boundary.choose_threshold(split.by, sample, request.validation_fraction, highest)
    say(boundary.describe(split.by, threshold))
    return replace(split, threshold=threshold)


def _check_trained_classes(target: Classes, summary: Summary, say: Say) -> None:
    """Moving a class's rows to training, as a random split does, would cut through the groups or the time."""
    absent = [str(label) for label, count in zip(target.labels, summary.target, strict=True) if not count]
    if len(absent) >= len(target.labels) - 1:
        raise UserError(
            f'the rows that "split_by" leaves to train on have only one class of "{target.column}"',
            sqlstate=DATA_EXCEPTION,
            detail=f"They have no {listing(absent)}.",
            hint='Lower "validation_fraction", or split by another column.',
        )
    if absent:
        say(f"no training row has the class {listing(absent)}")


def _inherited_target(version: Version, found: Target) -> Target:
    target = version.target
    if not isinstance(target, Classes) or not isinstance(found, Classes):
        return replace(target, column=found.column, type=found.type)
    if unknown := [str(label) for label in found.labels if target.index(label) < 0]:
        raise UserError(
            f'"{found.column}" has classes that the earlier model has no output for',
            sqlstate=DATATYPE_MISMATCH,
            detail=f"They are {listing(unknown)}.",
            hint='Leave those rows out, or fit without "warm_start".',
        )
    return replace(target, column=found.column)


def _with_decision(target: Target, request: Request) -> Target:
    positive, threshold = request.positive_class, request.threshold
    if positive is None and threshold is None:
        return target
    if not isinstance(target, Classes) or target.positive is None:
        raise UserError(
            f'option "{"threshold" if positive is None else "positive_class"}" needs a target with two classes',
            hint="Leave the option out.",
        )
    index = target.positive if positive is None else find_class(target, positive, "positive_class")
    return replace(target, positive=index, threshold=target.threshold if threshold is None else threshold)


def _lay_out(
    engine: Engine, request: Request, columns: list[Column], target: Target, summary: Summary, say: Say
) -> tuple[Encoding, Architecture]:
    if isinstance(request.network, Architecture):
        encoding = layout.for_architecture(columns, request.network.inputs, say)
        return encoding, request.network.with_input_shapes([input.shape for input in encoding.inputs])
    encoding = layout.for_own_network(columns, say)
    class_counts = summary.target if isinstance(target, Classes) else None
    plan = blueprint(encoding, target, summary.rows, request.network, request.compile, class_counts)
    return encoding, architecture.parse(engine.keras.design(plan))


def blueprint(
    encoding: Encoding,
    target: Target,
    rows: int,
    widths: tuple[int, ...] | None,
    compile: CompileParams,
    class_counts: Array | None = None,
) -> Blueprint:
    """Plans pgfit's own network, with a branch for each text and image."""
    ordinary, branches = media.branches(encoding, target, rows)
    widths = media.widths(ordinary, branches) if branches and widths is None else widths
    return replace(recipe.blueprint(ordinary, target, rows, widths, compile, class_counts), branches=branches)


def no_usable_validation() -> UserError:
    return UserError(
        "the validation source has no usable rows",
        sqlstate=DATA_EXCEPTION,
        hint="It needs rows whose target is not NULL and, if it is a class, occurs in the training rows.",
    )


def _encode_validation(table: Table, encode: Encode, request: Request, say: Say) -> Encoded:
    rows = sum(table.run(TakeCensus(request.target, request.weight)), Census()).rows
    encoded = reduce(add, table.run(encode))
    usable = sum(spool.rows for spool in encoded.validation)
    if not usable:
        raise no_usable_validation()
    if usable < rows:
        say(f"left out {rows - usable} validation rows whose target is NULL or unknown")
    return encoded
