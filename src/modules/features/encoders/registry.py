"""All encoders, and the summaries that recognise their columns."""

from ...data import TEXTS, Field, Reading
from .arrays import ArrayEncoder
from .base import ColumnSummary, Encoder, Feature
from .categories import CategoryEncoder
from .images import ImageEncoder
from .numbers import CyclicEncoder, NumberEncoder, UnimputedEncoder
from .text import NgramEncoder, WordEncoder

ENCODERS: tuple[type[Encoder], ...] = (
    NumberEncoder,
    UnimputedEncoder,
    CyclicEncoder,
    CategoryEncoder,
    ArrayEncoder,
    NgramEncoder,
    WordEncoder,
    ImageEncoder,
)
_SUMMARIES = tuple(dict.fromkeys(encoder.summary for encoder in ENCODERS if encoder.summary))
# The values of the option `columns`.
KINDS = {kind: summary for summary in _SUMMARIES for kind in summary.kinds}


def summary_for(feature: Feature) -> type[ColumnSummary]:
    return next(summary for summary in _SUMMARIES if summary.recognises(feature))


def feature_of(name: str, usual: Reading | None, as_text: Reading, kind: str | None, named: bool) -> Feature | None:
    """Takes how the column's type is read, how it is read as a text, and its `kind` if the user has given one."""
    reading = KINDS[kind].reading(kind, usual, as_text) if kind else usual
    if reading is None:
        return None
    # These two kinds say only how the column is read.
    if (treatment := kind) in (None, "number", "datetime"):
        treatment = "category" if reading in TEXTS else "image" if reading == "image" else "number"
    return Feature(Field(name, reading), str(treatment), named, guessed=kind is None)
