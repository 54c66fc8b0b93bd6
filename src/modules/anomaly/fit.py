"""`fit` for anomaly detection, from a sample of the source that this process holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...errors import UserError, data_error
from ..data import Array, Executor, Rows
from ..data.sources import LocalTable
from ..evaluation.drift.clocks import is_clock
from ..evaluation.drift.reference import Survey, with_roles
from ..evaluation.findings import Findings
from ..evaluation.profile import SAMPLE_ROWS as SURVEY_ROWS
from ..evaluation.profile import Profile
from ..evaluation.sampling import first, taken
from ..features import layout, refinement
from ..features.encoders.base import ColumnProfile, Encoder, Feature
from ..features.encoding import Encoding
from ..features.split import Split
from ..features.summary import Summarise
from ..features.targets.anomaly import Anomaly
from ..features.targets.summary import MIN_ROWS
from ..model import Predictor, Version
from .blocks import MOST_CATEGORIES, Block, component_counts, groups
from .detector import Detector
from .kind import anomaly_version

SAMPLE_ROWS = 30_000
_MOST_VALUES = 1 << 23


def fit(
    sample: Rows,
    features: tuple[Feature, ...],
    columns: Sequence[str],
    image_size: tuple[int, int] | None,
    seed: int,
    executor: Executor,
    say: Callable[[str], None],
) -> Version:
    """`columns` are all the source's."""
    if sample.count < MIN_ROWS:
        raise data_error(
            f"too few rows to learn from: at least {MIN_ROWS} are needed",
            detail=f"The source has {sample.count} rows.",
            hint="Add rows. A few hundred make a good start.",
        )
    random = np.random.default_rng(seed)
    sample = replace(taken(sample, random.permutation(sample.count)), draws=random.random(sample.count))
    split = Split(target=Anomaly(), threshold=0)
    encoding = _encoding(_profiles(sample, features, split, image_size, executor), say).among(columns)
    blocks = _blocks(encoding, sample, random)
    widths = [group.shape[1] for group in groups(blocks, encoding.encode(first(sample, 1)))]
    used = first(sample, max(_MOST_VALUES // sum(widths), 1000))
    values = [np.concatenate(groups(blocks, encoding.encode(piece)), axis=1) for piece in encoding.pieces(used)]
    starts = np.cumsum([0, *widths[:-1]])
    is_scalar = np.repeat([bool(block.is_scalar) for block in blocks], [block.group_count for block in blocks])
    version = anomaly_version(encoding, blocks, Detector.fitted(np.concatenate(values), starts, starts[is_scalar]))

    survey = Survey.of(Predictor(version), with_roles(first(used, SURVEY_ROWS), split), 1.0, executor)
    background, reference = survey.recorded(encoding, None)
    findings = Findings(rows=used.count, metrics={}, baseline={})
    return version.with_parts(Profile([], background, findings, [], reference).part())


def _profiles(
    sample: Rows, features: tuple[Feature, ...], split: Split, image_size: tuple[int, int] | None, executor: Executor
) -> list[ColumnProfile]:
    table = LocalTable(lambda: [sample], executor)
    (summary,) = table.run(Summarise(features, split, 1.0))
    assert summary
    with np.errstate(all="ignore"):
        columns = refinement.refine(table, split, summary.profiles(features), most_codes=MOST_CATEGORIES)
    resized = [column.summary.resized(image_size) for column in columns]
    if image_size and not any(resized):
        raise UserError('option "image_size" needs a column of images', hint="Leave it out.")
    return [replace(column, summary=own or column.summary) for column, own in zip(columns, resized, strict=True)]


def _encoding(columns: Sequence[ColumnProfile], say: Callable[[str], None]) -> Encoding:
    """Gives each encoder an input of its own. A NULL must show in a number that had none."""
    # A date whose reading was only guessed would be held to the range of the training rows.
    useful = [replace(c, feature=replace(c.feature, guessed=False)) for c in layout.useful_columns(columns)]
    encoders = [own for column in useful for own in column.summary.encoders(column, MOST_CATEGORIES)]
    inputs = [layout.flat_input((own.for_context() if own.is_scalar else own,)) for own in encoders]
    encoding = layout.encoding_of(columns, inputs, say, guarded=False)
    for notice in filter(None, (refinement.notice(columns, encoding), *(own.notice() for own in encoders))):
        say(notice)
    return encoding


def _blocks(encoding: Encoding, sample: Rows, random: np.random.Generator) -> list[Block]:
    rows, blocks = encoding.derived(sample), []
    counts = component_counts([encoder.width for encoder in encoding.encoders])
    with np.errstate(all="ignore"):
        for encoder, components in zip(encoding.encoders, counts, strict=True):
            own = next(iter(rows.pieces(max(_MOST_VALUES // max(encoder.width, 1), 64))))
            calm = _calm(encoder, rows) if encoder.is_scalar else None
            blocks.append(Block.fitted(encoder.encode(own), components, calm, random))
    return blocks


def _calm(encoder: Encoder, rows: Rows) -> tuple[float, float]:
    """Returns the encoded range in which a number says nothing. Time moves on, so that of a point in time is wide."""
    field = encoder.fields[0]
    values: Array = rows.columns[field][np.isfinite(rows.columns[field])]
    low, high = np.quantile(values, [0.01, 0.99]).tolist() if len(values) else (0, 0)
    if field.reading != "datetime" and not (low > 1e5 and is_clock(field, [low, high])):
        return 0.0, 0.0
    ends = np.array([low - (high - low), high + max(2 * (high - low), abs(high) / 10)])
    lowest, highest = encoder.encode(Rows(2, {field: ends}))[:, 0].tolist()
    return (lowest, highest) if math.isfinite(highest - lowest) else (0.0, 0.0)
