"""Takes a source to spools of encoded rows, and settles the encoding, the network and the loss."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from ....errors import DATA_EXCEPTION, UserError
from ...data.sources import ShardedTable
from ...features.columns import ColumnProfile
from ...features.encoding import Encoding
from ...features.split import Split
from ...features.summary import TrainingSummary
from ...features.target_summary import SummariseTarget, TargetSummary
from ...features.targets.base import Classification, Target
from .. import architecture
from ..architecture import Architecture
from ..default_model import objective
from ..default_model.network import blueprint
from ..parameters import CompileParams
from ..training.augmentation import Augmentation
from ..training.encoded_rows import EncodedRows, EncodeRows
from ..training.engine import Engine
from . import inputs
from .media import announce, augmentation, recognised
from .profiling import profile_source
from .request import FitRequest, Say


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`table` and `split` are where the raw validation rows are: in the `source`, or in a table of their own."""

    source: ShardedTable
    table: ShardedTable
    split: Split
    summary: TrainingSummary
    encoding: Encoding
    network: Architecture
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
        encoding, network = inherited.encoding, inherited.network()[0]
    else:
        columns = [ColumnProfile(f, of, summary.rows) for f, of in zip(request.features, summary.columns, strict=True)]
        columns = recognised(table, split, columns, request)
        encoding, network = _lay_out(engine, request, columns, split.target, summary, say)
        encoding = encoding.among(request.columns)
        announce(encoding, columns, say)
    augment = augmentation(request.augment, encoding)
    outputs = engine.keras.outputs(network)
    objective.check_outputs(outputs, None if inherited else split.target)
    compile, target = objective.objective(
        request.compile, split.target, network, outputs[0], None if inherited else summary
    )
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


def _lay_out(
    engine: Engine,
    request: FitRequest,
    columns: list[ColumnProfile],
    target: Target,
    summary: TrainingSummary,
    say: Say,
) -> tuple[Encoding, Architecture]:
    if isinstance(request.network, Architecture):
        encoding = inputs.for_architecture(columns, request.network.inputs, say)
        return encoding, request.network.with_input_shapes([input.shape for input in encoding.inputs])
    encoding = inputs.for_own_network(columns, say)
    class_counts = summary.target if isinstance(target, Classification) else None
    plan = blueprint(encoding, target, summary.rows, request.network, request.compile, class_counts)
    return encoding, architecture.parse(engine.keras.design(plan))


def no_usable_validation() -> UserError:
    return UserError(
        "the validation source has no usable rows",
        sqlstate=DATA_EXCEPTION,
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
