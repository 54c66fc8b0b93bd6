"""Takes a source to spools of encoded rows, and settles the encoding, the network and the loss."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import add

import numpy as np

from ....errors import UserError, data_error, listing
from ...data import Array, Executor, Rows, ShardedTable
from ...data.spool import Chunk, Spool, SpoolWriter
from ...features import layout
from ...features.encoders.base import ColumnProfile
from ...features.encoding import Encoding
from ...features.split import Split
from ...features.summary import Summarise, TrainingSummary
from ...features.targets.base import Target, only_output
from ...features.targets.summary import SummariseTarget, TargetSummary
from .. import architecture
from ..default_model.network import blueprint, own_encoding
from ..default_model.schedule import default_optimizer
from ..parameters import CompileParams, Function
from ..stored.kind import network_of
from ..training.batches import Augmentation
from ..training.engine import Engine
from .profiling import profile_source
from .request import FitRequest, Say

_SAMPLE_ROWS = 16


@dataclass(frozen=True)
class EncodedRows:
    """One spool per segment on each side, and the inputs of a few rows to check an export on."""

    training: tuple[Spool, ...] = ()
    validation: tuple[Spool, ...] = ()
    samples: tuple[Array, ...] = ()

    def __add__(self, other: "EncodedRows") -> "EncodedRows":
        return EncodedRows(
            self.training + other.training, self.validation + other.validation, self.samples or other.samples
        )


@dataclass(frozen=True)
class EncodeRows:
    """Deals the rows out to `ways` segments in turn, so that each gets a like share however they are ordered."""

    encoding: Encoding
    split: Split
    mean_weight: float
    ways: int = 1

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> EncodedRows:
        sides = [[SpoolWriter(executor.scratch()) for _ in range(self.ways)] for _ in range(2)]
        samples: tuple[Array, ...] = ()
        for rows in chain.from_iterable(map(self.encoding.pieces, chunks)):
            target = self.split.target
            with np.errstate(all="ignore"):
                targets = target.encode(target.read(rows))
            chunk = Chunk(self.encoding.encode(rows), (targets,), self.split.weights(rows) / self.mean_weight)
            samples = samples or tuple(x[:_SAMPLE_ROWS].copy() for x in chunk.inputs)
            for writers, chosen in zip(sides, self.split.sides(rows), strict=True):
                places, dealt = np.flatnonzero(chosen), sum(writer.spool.rows for writer in writers)
                for i, writer in enumerate(writers):
                    writer.append(chunk[places[(i - dealt) % self.ways :: self.ways]])
        training, validation = (tuple(writer.spool for writer in writers) for writers in sides)
        return EncodedRows(training, validation, samples)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A source ready to train on: its encoded rows, and the encoding, network and loss that they are for.

    `table` and `split` are where the raw validation rows are: in the `source`, or in a table of their own.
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

    @property
    def target(self) -> Target:
        return self.split.target

    @property
    def validation_rows(self) -> int:
        return sum(spool.rows for spool in self.encoded.validation)


def prepare(
    engine: Engine, table: ShardedTable, validation: ShardedTable | None, request: FitRequest, say: Say
) -> Dataset:
    inherited = request.resumed or request.parent
    split, summary = profile_source(table, request, inherited, 0 if validation else request.validation_fraction, say)
    ways = engine.divide(summary.rows)
    if inherited:
        encoding, network = inherited.encoding, network_of(inherited)[0]
    else:
        columns = _refined(table, split, summary.profiles(request.features), request)
        if isinstance(request.network, architecture.Architecture):
            encoding = layout.for_architecture(columns, request.network.inputs, say)
            network = request.network.with_input_shapes([input.shape for input in encoding.inputs])
        else:
            encoding = own_encoding(columns, say)
            plan = blueprint(encoding, split.target, summary, request.network, request.compile)
            network = architecture.parse(engine.keras.design(plan))
        encoding = encoding.among(request.columns)
        if texts := [c.name for c in columns if c.feature.treatment == "text" and c.feature.field in encoding.fields]:
            say(f"reading {listing(texts)} as text")
        for notice in filter(None, (encoder.notice() for encoder in encoding.encoders)):
            say(notice)
    augment = request.augment and _augmentation(request.augment, encoding)
    output, compile = only_output(engine.keras.outputs(network)), request.compile
    if not inherited:
        split.target.check_output(output)
    loss = compile.losses[0] if compile.losses else Function.of(split.target.default_loss(output))
    target, arguments = split.target.compiled(loss, output, None if inherited else summary.target)
    losses = (replace(loss, arguments=arguments), *compile.losses[1:])
    compile = replace(compile, optimizer=compile.optimizer or default_optimizer(network), losses=losses)
    split = replace(split, target=target)
    encode = EncodeRows(encoding, split, summary.weight / summary.rows, ways)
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


def _refined(
    table: ShardedTable, split: Split, columns: list[ColumnProfile], request: FitRequest
) -> list[ColumnProfile]:
    """Summarises again the columns whose values call for it, so that plain categories never pay for sentences."""
    useful = {column.name for column in columns if not column.fault()}
    if again := tuple(filter(None, (c.summary.refined(c, alone=useful <= {c.name}) for c in columns))):
        found = {c.name: c for c in reduce(add, filter(None, table.run(Summarise(again, split, 0)))).profiles(again)}
        columns = [found.get(column.name, column) for column in columns]
    resized = [column.summary.resized(request.image_size) for column in columns]
    if request.image_size and not any(resized):
        raise _no_images("image_size")
    # Layer widths ask for a dense network, so no array is then taken for an image.
    guessed = request.network is None
    return [
        replace(c, summary=summary or c.summary, feature=replace(c.feature, guessed=c.feature.guessed and guessed))
        for c, summary in zip(columns, resized, strict=True)
    ]


def _augmentation(wanted: Augmentation, encoding: Encoding) -> Augmentation:
    sizes = (len(input.parts) == 1 and input.parts[0].image_size(input.shape) for input in encoding.inputs)
    if images := tuple((place, *size) for place, size in enumerate(sizes) if size):
        return replace(wanted, images=images)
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
    usable = sum(spool.rows for spool in encoded.validation)
    if not usable:
        raise no_usable_validation()
    if usable < rows:
        say(f"left out {rows - usable} validation rows whose target is NULL or unknown")
    return encoded
