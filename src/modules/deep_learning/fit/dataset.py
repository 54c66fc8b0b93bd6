"""Takes a source to spools of encoded rows, and settles the encoding, the network and the loss."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from ....errors import UserError, data_error, feature_not_supported
from ...data import ShardedTable
from ...features import layout, refinement
from ...features.encoders.base import ColumnProfile
from ...features.encoding import Encoding
from ...features.split import Split
from ...features.summary import TrainingSummary
from ...features.targets.base import Target, only_output
from ...features.targets.summary import SummariseTarget, TargetSummary
from ...model import Version
from ...pretrained.columns import with_encoders
from .. import architecture
from ..default_model.network import blueprint, branches_of, is_ensemble, needs_plain_network, own_encoding
from ..default_model.schedule import ROWS_PER_IMAGE, default_optimizer, watched_share
from ..default_model.trends import with_trend
from ..parameters import CompileParams, Function
from ..stored.kind import network_of
from ..training.batches import Augmentation
from ..training.engine import Engine
from . import checkpoints
from .counts import with_counts
from .holdout import HeldOut
from .profiling import profile_source
from .request import FitRequest, Say
from .spooling import EncodedRows, EncodeRows


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A source ready to train on: its encoded rows, and the encoding, network and loss that they are for.

    `table` and `split` are where the raw validation rows are: in the `source`, or in a table of their own. `fused`
    marks pgfit's own network for images, unless an earlier release began its run.
    """

    source: ShardedTable
    table: ShardedTable
    split: Split
    summary: TrainingSummary
    encoding: Encoding
    network: architecture.Architecture
    compile: CompileParams
    encoded: EncodedRows
    augmentation: Augmentation | None = None
    fused: bool = False

    @property
    def target(self) -> Target:
        return self.split.target

    @property
    def validation_rows(self) -> int:
        return self.encoded.validation_rows


def prepare(
    engine: Engine, table: ShardedTable, validation: ShardedTable | None, request: FitRequest, say: Say
) -> Dataset:
    inherited = request.resumed or request.parent
    split, summary, columns = _profiled(table, request, say, validated=validation is not None)
    split = with_counts(split, table, request.features, summary, say)
    fused = _is_fused(request, columns)
    ways = engine.divide(summary.rows * (ROWS_PER_IMAGE if fused else 1))
    if inherited:
        encoding, network = inherited.encoding, network_of(inherited)[0]
    else:
        if isinstance(request.network, architecture.Architecture):
            encoding = layout.for_architecture(columns, request.network.inputs, say)
            network = request.network.with_input_shapes([input.shape for input in encoding.inputs])
        else:
            encoding = own_encoding(columns, say)
            if request.network is None and is_ensemble(encoding) and not request.compile.losses:
                encoding = with_trend(encoding, table, split, summary)
            backtest = split.crossed and split.needs_backtest
            plan = blueprint(encoding, split.target, summary, request.network, request.compile, backtest=backtest)
            network = architecture.parse(engine.keras.design(plan))
        encoding = encoding.among(request.columns)
        for notice in filter(
            None, (refinement.notice(columns, encoding), *(own.notice() for own in encoding.encoders))
        ):
            say(notice)
    encoding = replace(encoding, related=request.related)
    augment = request.augment and _augmentation(request.augment, encoding)
    output, compile = only_output(engine.keras.outputs(network)), request.compile
    if not inherited:
        split.target.check_output(output)
    loss = compile.losses[0] if compile.losses else Function.of(split.target.default_loss(output))
    target, arguments = split.target.compiled(loss, output, None if inherited else summary.target)
    losses = (replace(loss, arguments=arguments), *compile.losses[1:])
    compile = replace(compile, optimizer=compile.optimizer or default_optimizer(network), losses=losses)
    target = _bounded(target, summary, network, inherited)
    # A version to start from may have trained on the validation rows, with all members but one.
    by_member = split.crossed or (inherited and HeldOut.of(inherited).folds)
    split = replace(split, target=target, folds=network.folds if by_member and not validation else None)
    if network.folds and "quantile" in target.answers and split.by and split.by.entity in encoding.fields:
        split = split.with_single_rows(summary.rows)
    encode = EncodeRows(
        encoding, split, summary.weight / summary.rows, ways, network.folds, watched_share(summary.rows)
    )
    encoded = reduce(add, table.run(encode))
    if validation:
        split = replace(split, threshold=math.inf, rare=())
        held_out = _encode_validation(validation, replace(encode, split=split), request, say)
        encoded = replace(encoded, validation=held_out.validation, validation_rows=held_out.validation_rows)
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
        fused=fused,
    )


def _is_fused(request: FitRequest, columns: list[ColumnProfile]) -> bool:
    if request.resumed:
        return bool(checkpoints.facts(request.resumed).get("fused"))
    branches = {own.branch for own in request.parent.encoding.encoders} if request.parent else branches_of(columns)
    return "image" in branches and not isinstance(request.network, architecture.Architecture)


def _profiled(
    table: ShardedTable, request: FitRequest, say: Say, *, validated: bool
) -> tuple[Split, TrainingSummary, list[ColumnProfile]]:
    """The default ensemble trains on all rows, unless the user has said which to hold out."""
    inherited, fraction = request.resumed or request.parent, 0 if validated else request.validation_fraction
    unstated = not validated and request.fit.validation_split is None
    if inherited:
        folds = network_of(inherited)[0].folds if unstated else None
        split, summary = profile_source(table, request, inherited, fraction, say, crossed=folds is not None)
        if folds and split.needs_backtest and not folds.backtest:
            # No member is there to be measured on the validation rows.
            split, summary = profile_source(table, request, inherited, fraction, lambda _: None)
        return split, summary, []

    def profile(say: Say, *, crossed: bool) -> tuple[Split, TrainingSummary, list[ColumnProfile]]:
        split, summary = profile_source(table, request, None, fraction, say, crossed=crossed)
        columns = _refined(table, split, summary.profiles(request.features), request)
        own_network = not isinstance(request.network, architecture.Architecture)
        return split, summary, with_encoders(table, split, columns, request.encoders, say, ngrams=own_network)

    wanted = unstated and request.network is None
    images = {feature.field.name for feature in request.features if feature.treatment == "image"}
    tuned = any(own.frozen is not None for own in request.encoders.values())
    first = profile(say, crossed=wanted and not tuned and images <= request.encoders.keys())
    # Only the values tell whether an array or a file is an image.
    crossed = wanted and not needs_plain_network(first[2])
    return first if first[0].crossed == crossed else profile(lambda _: None, crossed=crossed)


def _bounded(
    target: Target, summary: TrainingSummary, network: architecture.Architecture, inherited: Version | None
) -> Target:
    bounded = target.bounded(summary.target)
    if inherited and network.folds and target.non_negative and not bounded.non_negative:
        raise data_error(
            f'"{target.column}" has negative values, which the earlier model cannot predict',
            detail="None of its own training rows was negative.",
            hint='Leave those rows out, or fit without "warm_start".',
        )
    # A run that an earlier release began ends as it would have there.
    return target if inherited and bounded.non_negative else bounded


def _refined(
    table: ShardedTable, split: Split, columns: list[ColumnProfile], request: FitRequest
) -> list[ColumnProfile]:
    network = request.network
    guessing = not isinstance(network, architecture.Architecture) or layout.takes_any_encoding(network.inputs)
    columns = refinement.refine(table, split, columns, guessing=guessing)
    resized = [column.summary.resized(request.image_size) for column in columns]
    if request.image_size and not any(resized):
        raise _no_images("image_size")
    # Layer widths ask for a dense network, so no array is then taken for an image.
    guessed = network is None
    return [
        replace(c, summary=summary or c.summary, feature=replace(c.feature, guessed=c.feature.guessed and guessed))
        for c, summary in zip(columns, resized, strict=True)
    ]


def _augmentation(wanted: Augmentation, encoding: Encoding) -> Augmentation:
    sizes = (len(input.parts) == 1 and input.parts[0].image_size(input.shape) for input in encoding.inputs)
    if images := tuple((place, *size) for place, size in enumerate(sizes) if size):
        return replace(wanted, images=images)
    if encoding.shared_parts():
        raise feature_not_supported(
            'option "augment" does not go with a pretrained encoder, which reads each image once',
            hint="Leave one of them out.",
        )
    raise _no_images("augment")


def _no_images(option: str) -> UserError:
    return UserError(
        f'option "{option}" needs a column of images',
        hint="""Leave it out, or name one, as in {"columns": {"photo": "image"}}.""",
    )


def no_usable_validation() -> UserError:
    return data_error(
        "the validation source has no usable rows",
        hint="It needs rows whose target is not NULL and, if it is a class, occurs in the training rows.",
    )


def _encode_validation(table: ShardedTable, encode: EncodeRows, request: FitRequest, say: Say) -> EncodedRows:
    rows = sum(table.run(SummariseTarget(request.target, request.weight)), TargetSummary()).rows
    encoded = reduce(add, table.run(encode))
    usable = encoded.validation_rows
    if not usable:
        raise no_usable_validation()
    if usable < rows:
        say(
            f"left out {rows - usable} validation rows whose target is NULL or unknown"
            + ", or an outlier" * bool(encode.split.outliers)
        )
    return encoded
