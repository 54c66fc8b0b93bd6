"""Takes a source to spools of encoded rows, and settles the encoding, the network and the loss."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from ....errors import DATA_EXCEPTION, UserError
from .. import architecture, recipe
from ..architecture import Architecture
from ..augmenting import Augmentation
from ..engine import Engine, Table
from ..features import layout
from ..features.census import Census, TakeCensus
from ..features.columns import Column
from ..features.encoding import Encoding
from ..features.split import Split
from ..features.summary import Summary
from ..features.targets import Classes, Target
from ..parameters import CompileParams
from ..planning import blueprint
from ..preparing import Encode, Encoded
from .media import announce, augmentation, recognised
from .request import Request, Say
from .study import study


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
        encoding = encoding.among(request.columns)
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
