"""`fit` for a prior-fitted model, which keeps the encoded rows as its context and trains nothing."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...errors import UserError, data_error, feature_not_supported
from ..data import Array, Rows
from ..data.sources import Executor, LocalTable, Source
from ..deep_learning.architecture.transformer import TransformerDesign
from ..deep_learning.fit import holdout
from ..deep_learning.fit.comparison import compare
from ..deep_learning.fit.dataset import no_usable_validation
from ..deep_learning.fit.fit import FitResult
from ..deep_learning.fit.profiling import profile_source
from ..deep_learning.fit.request import FitRequest, Say
from ..deep_learning.training.engine import Engine
from ..evaluation.evaluate import Evaluation
from ..evaluation.findings import Diagnose
from ..evaluation.profile import make_profile
from ..features import layout, refinement
from ..features.encoders.base import ColumnProfile, InputSpec
from ..features.encoders.categories import MOST_IN_A_CONTEXT
from ..features.encoding import Encoding
from ..features.split import Split, with_draws
from ..model import Version
from . import kinds
from .ensemble import Context, check_size, most_rows
from .style import tuned_style


@dataclass(frozen=True, kw_only=True)
class PriorFittedOptions:
    """The options of such a fit.

    Without a `network`, the shipped one for the task is taken. A `tuner` tunes the style. If it is to `keep_all`, the
    rows that were held out join the context once the model has been measured on them.
    """

    network: Version | None
    tuner: Engine | None
    keep_all: bool


def fit(
    executor: Executor,
    source: Source,
    validation: Source | None,
    request: FitRequest,
    options: PriorFittedOptions,
    say: Say,
) -> FitResult:
    chunks = _labelled(source, request, TransformerDesign.of(options.network or kinds.shipped("classification")), say)
    table = LocalTable(lambda: chunks, executor)
    split, summary = profile_source(table, request, None, 0 if validation else request.validation_fraction, say)
    target, pretrained = split.target, options.network or kinds.shipped(split.target.task)
    design, classes = TransformerDesign.of(pretrained), len(target.labels)
    split = replace(split, target=(target := target.standardised(summary.target)))
    columns = refinement.refine(
        table, split, summary.profiles(request.features), sentences=False, most_codes=MOST_IN_A_CONTEXT
    )
    encoding = replace(_encoding(columns, say).among(request.columns), related=request.related)
    check_size(design, columns=encoding.inputs[0].shape[0], classes=classes)

    held_out, by = table, split
    if validation:
        held_out, by = LocalTable(validation.chunks, executor), replace(split, threshold=math.inf, rare=())
    context = _context(chunks, encoding, split, 0, design)
    others = _context(held_out.chunks(), encoding, by, 1, design)
    if validation and not len(others.labels):
        raise no_usable_validation()
    if options.tuner:
        if not len(others.labels):
            raise UserError('option "tune_style" needs validation rows', hint='Raise "validation_fraction" above 0.')
        context = replace(context, style=tuned_style(options.tuner, pretrained, context, others, classes, request.seed))
        say(f"tuned the style to {', '.join(f'{value:.2f}' for value in context.style)}")

    version = kinds.with_context(pretrained, encoding, target, context)
    validated = len(others.labels) > 0
    diagnosed = sum(held_out.run(Diagnose(version, by, int(validated))), Evaluation())
    version = version.with_parts(holdout.HeldOut.by(request, by).part())
    comparison = compare(held_out, by, version, request)
    if keeps_all := options.keep_all and validated and not validation:
        values, labels = np.concatenate([context.values, others.values]), np.append(context.labels, others.labels)
        context = Context.sorted(values, labels, context.style)
        version = kinds.with_context(pretrained, encoding, target, context)
        say(f"measured on {diagnosed.rows} held-out rows, which then joined the context")
    say(f"the model contains {len(context.labels)} rows of the source as its context")
    version = version.with_parts(holdout.HeldOut.by(request, None if keeps_all else by).part())
    surveyed = replace(split, threshold=-math.inf) if validation else split
    profile = make_profile(version, table, surveyed, sum(rows.count for rows in chunks), diagnosed)
    metrics = profile.findings.metrics | profile.baseline_metrics()
    return FitResult(
        version=version.with_parts(profile.part()),
        profile=profile,
        training_rows=len(context.labels),
        validation_rows=diagnosed.rows * validated,
        metrics=metrics if validated else {f"training_{name}": value for name, value in metrics.items()},
        outcome=None,
        comparison=comparison,
    )


def _labelled(source: Source, request: FitRequest, design: TransformerDesign, say: Say) -> list[Rows]:
    """Keeps only the rows with a target, so that a large table with few of them will do."""
    chunks, read, kept, (label, value) = [], 0, 0, (request.target.label, request.target.value)
    for rows in source.chunks():
        if label:
            column = rows.categorical(label)
            known = np.array([text is not None for text in column.values])[column.codes]
        else:
            assert value
            known = ~np.isnan(rows.columns[value])
        read, kept = read + rows.count, kept + int(known.sum())
        check_size(design, rows=kept)
        if known.any():
            chunks.append(with_draws(rows, request.key).where(known))
    if not kept:
        raise data_error(
            f'the source has no row with a value in "{request.target.name}"', hint="A model needs labelled rows."
        )
    if kept < read:
        say(f"left out {read - kept} rows whose target is NULL")
    return chunks


def _encoding(columns: list[ColumnProfile], say: Say) -> Encoding:
    for column in columns:
        if column.summary.is_media and not column.fault():
            raise feature_not_supported(
                f'a prior-fitted model cannot read column "{column.name}" as {column.feature.treatment}',
                hint='Leave it out with "exclude_columns", or leave "architecture" out to train a network.',
            )
    encoding = layout.for_architecture(columns, [InputSpec("values", None, raw=False)], say)
    if notice := refinement.notice(columns, encoding):
        say(notice)
    return replace(encoding, inputs=(layout.flat_input(tuple(own.for_context() for own in encoding.encoders)),))


def _context(chunks: Iterable[Rows], encoding: Encoding, split: Split, side: int, design: TransformerDesign) -> Context:
    """Takes no further chunk once it has as many rows as a context can hold, for a validation source may be large."""
    target = split.target
    values: list[Array] = [np.zeros((0, *encoding.inputs[0].shape), np.float32)]
    labels: list[Array] = [np.zeros(0, np.int64)]
    for rows in (own for rows in chunks if (own := rows.where(split.sides(rows)[side])).count):
        if sum(map(len, labels)) < most_rows(design):
            values += encoding.encode(rows)
            labels.append(target.encode(target.read(rows)).ravel())
    return Context.sorted(np.concatenate(values), np.concatenate(labels), np.zeros(design.styles, np.float32))
