"""The columns that a fit reads through pretrained encoders: what their training rows hold, and their encoders."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from ...errors import datatype_mismatch
from ..data import Array, Executor, Field, Rows, ShardedTable, show_shape
from ..features.encoders.base import ColumnProfile, ColumnSummary, Encoder, Feature, Input, InputSpec
from ..features.encoders.pretrained import StateEncoder, VectorEncoder
from ..features.split import Split
from .backbone import Backbone

_ROWS_AT_ONCE = 4096
# A fine-tuned text has room for this share of the training rows, since every row takes that room in the spool.
_ROWS_THAT_FIT = 0.995
_SHORTEST = 64


@dataclass(frozen=True)
class EncoderChoice:
    """The encoder that the user has named for a column. With `frozen`, only that many layers stay as they are."""

    name: str
    backbone: Backbone
    frozen: int | None = None


@dataclass(frozen=True)
class EncodedSummary(ColumnSummary):
    """The number of a column's values, the sums of their vectors and squares, and the count of texts by length."""

    noun = "read by an encoder"
    is_media = True

    choice: EncoderChoice
    count: int
    total: Array
    squares: float
    lengths: Array

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> Self:
        raise NotImplementedError("only the option names such a column")

    def __add__(self, other: "EncodedSummary") -> "EncodedSummary":
        sums = {name: own + getattr(other, name) for name, own in vars(self).items() if name != "choice"}
        return replace(self, **sums)

    @property
    def size(self) -> int:
        return self.choice.backbone.width

    @property
    def length(self) -> int:
        """The tokens that a text is cut to."""
        limit = len(self.lengths) - 2
        if self.choice.frozen is None:
            return limit
        return min(max(int(np.searchsorted(self.lengths.cumsum(), _ROWS_THAT_FIT * self.count)), _SHORTEST), limit)

    def fault(self, column: ColumnProfile) -> str | None:
        return None if self.count else "all NULL"

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        return (self._vectors(column, length=math.sqrt(self.size)),)

    def own_input(self, column: ColumnProfile) -> Input:
        name, backbone, frozen = self.choice.name, self.choice.backbone, self.choice.frozen
        if frozen is None:
            return Input((self.size,), (self._vectors(column, length=1.0),))
        states = StateEncoder(
            fields=column.fields,
            digest=backbone.digest,
            name=name,
            frozen=frozen,
            length=self.length,
            backbone=backbone,
        )
        return Input(backbone.state_shape(frozen, self.length), (states,))

    def needs_input(self, *, looked_up: bool) -> bool:
        return True

    def whole_input(self, column: ColumnProfile, input: InputSpec, *, alone: bool) -> Input | None:
        if math.prod(shape := input.completed((self.size,))) != self.size:
            raise datatype_mismatch(
                f'the vectors of column "{column.name}" do not match the input of the architecture',
                detail=f'Input "{input.name}" takes {show_shape(shape)} values per row, and a vector has {self.size}.',
                hint=f"Give the input the shape ({self.size},).",
            )
        return Input(shape, self.encoders(column, 0))

    def _vectors(self, column: ColumnProfile, length: float) -> Encoder:
        """Centres the vectors, and scales them to that mean length. Some encoders' vectors lie very close together."""
        center, backbone = self.total / self.count, self.choice.backbone
        spread = (
            math.sqrt(max(self.squares / self.count - float(center @ center), 1e-6 * self.squares / self.count)) or 1.0
        )
        return VectorEncoder(
            fields=column.fields,
            digest=backbone.digest,
            name=self.choice.name,
            center=tuple(center.round(7).tolist()),
            scale=spread / length,
            backbone=backbone,
        )


@dataclass(frozen=True)
class _Summarise:
    """The job that summarises one column's training rows, and so fills the memo with their vectors."""

    field: Field
    choice: EncoderChoice
    split: Split

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> tuple[int, Array, float, Array]:
        """Gives the sums of an `EncodedSummary`. The backbone need not come back."""
        backbone, text = self.choice.backbone, self.choice.backbone.design.text
        count, total, squares = 0, np.zeros(backbone.width), 0.0
        lengths = np.zeros((text.length if text else 0) + 2, np.int64)
        training = (chunk.where(self.split.sides(chunk)[0]) for chunk in chunks)
        for rows in (piece for chunk in training for piece in chunk.pieces(_ROWS_AT_ONCE)):
            counts = rows.categorical(self.field).counts()
            counts.pop(None, None)
            values, copies = list(counts), np.array(list(counts.values()), np.int64)
            count += int(copies.sum())
            if text and values:
                tokens, cut = backbone.reader.read(values)
                np.add.at(lengths, np.where(cut, -1, list(map(len, tokens))), copies)
            if self.choice.frozen is None:
                vectors = backbone.vectors(values).astype(np.float64)
                total, squares = total + copies @ vectors, squares + float(copies @ (vectors**2).sum(axis=1))
        return count, total, squares, lengths


def with_encoders(
    table: ShardedTable,
    split: Split,
    columns: Sequence[ColumnProfile],
    choices: Mapping[str, EncoderChoice],
    say: Callable[[str], None],
    *,
    ngrams: bool,
) -> list[ColumnProfile]:
    """Puts an encoded column in the place of each one that is named. With `ngrams`, a text stays beside it."""
    result = []
    for column in columns:
        choice = choices.get(column.name)
        if not choice or (ngrams and choice.backbone.reads == "text"):
            result.append(column)
        if choice:
            found = table.run(_Summarise(column.feature.field, choice, split))
            summary: EncodedSummary = reduce(add, (EncodedSummary(choice, *own) for own in found))
            if cut := int(summary.lengths[summary.length + 1 :].sum()):
                say(f'{cut_notice(cut, summary.length)} in "{column.name}", for the encoder')
            result.append(replace(column, summary=summary))
    return result


def cut_notice(count: int, length: int) -> str:
    return f"cut {count} long text{'s' * (count > 1)} to the first {length} tokens"
