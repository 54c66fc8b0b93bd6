"""All encoders and derivations, and the summaries that recognise their columns."""

from ...data import TEXTS, Field, Reading
from .arrays import ArrayEncoder
from .base import ColumnSummary, Derivation, Encoder, Feature
from .categories import CategoryEncoder, CodeEncoder
from .images import ImageEncoder
from .numbers import CyclicEncoder, NumberEncoder, UnimputedEncoder
from .objects import ObjectLeaves, ObjectSummary
from .pretrained import StateEncoder, VectorEncoder
from .tags import TagEncoder
from .text import NgramEncoder, WordEncoder
from .trends import TrendEncoder
from .written import WrittenNumber, WrittenTime

ENCODERS: tuple[type[Encoder], ...] = (
    NumberEncoder,
    UnimputedEncoder,
    CyclicEncoder,
    CategoryEncoder,
    CodeEncoder,
    TagEncoder,
    ArrayEncoder,
    NgramEncoder,
    WordEncoder,
    ImageEncoder,
    TrendEncoder,
    VectorEncoder,
    StateEncoder,
)
DERIVATIONS: tuple[type[Derivation], ...] = (WrittenNumber, WrittenTime, ObjectLeaves)
_SUMMARIES: tuple[type[ColumnSummary], ...] = (
    *dict.fromkeys(encoder.summary for encoder in ENCODERS if encoder.summary),
    ObjectSummary,
)
# The values of the option `columns`.
KINDS = {kind: summary for summary in _SUMMARIES for kind in summary.kinds}


def summary_for(feature: Feature) -> type[ColumnSummary]:
    return next(summary for summary in _SUMMARIES if summary.recognises(feature))


def feature_of(name: str, usual: Reading | None, as_text: Reading, kind: str | None, named: bool) -> Feature | None:
    """Takes how the column's type is read, how it is read as a text, and its `kind` if the user has given one."""
    reading = KINDS[kind].reading(kind, usual, as_text) if kind else usual
    if reading is None:
        return None
    # Unless there is a text to parse, these two kinds say only how the column is read.
    if (treatment := kind) is None or (kind in ("number", "datetime") and reading not in TEXTS):
        treatment = "category" if reading in TEXTS else "image" if reading == "image" else "number"
    return Feature(
        Field(name, reading), str(treatment), named, guessed=kind is None, loose=kind is None and reading in TEXTS
    )
