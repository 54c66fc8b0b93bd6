"""Encodes a source's rows into the spools that the workers train and measure on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ...data import Array, Executor, Rows
from ...data.spool import Chunk, Spool, SpoolWriter
from ...features.encoding import Encoding
from ...features.split import Folds, Split
from ...features.summary import is_sampled

_SAMPLE_ROWS = 16


@dataclass(frozen=True)
class EncodedRows:
    """One spool per segment on each side, the count of validation rows, and a few inputs to check an export on."""

    training: tuple[Spool, ...] = ()
    validation: tuple[Spool, ...] = ()
    validation_rows: int = 0
    samples: tuple[Array, ...] = ()

    def __add__(self, other: "EncodedRows") -> "EncodedRows":
        spools = self.training + other.training, self.validation + other.validation
        return EncodedRows(*spools, self.validation_rows + other.validation_rows, self.samples or other.samples)


@dataclass(frozen=True)
class EncodeRows:
    """Deals the rows out to `ways` segments in turn, so that each gets a like share however they are ordered.

    For a network with `folds`, a second target marks the members that leave a training row out, or that predict a
    validation row. If all rows train, the epochs are judged on the `watched` share of them, each in its fold.
    """

    encoding: Encoding
    split: Split
    mean_weight: float
    ways: int = 1
    folds: Folds | None = None
    watched: float = 1.0

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> EncodedRows:
        split, target = self.split, self.split.target
        sides = [[SpoolWriter(executor.scratch()) for _ in range(self.ways)] for _ in range(2)]
        samples: tuple[Array, ...] = ()
        count = 0
        for rows in chain.from_iterable(map(self.encoding.pieces, chunks)):
            with np.errstate(all="ignore"):
                targets = target.encode(target.read(rows))
            chunk = Chunk(self.encoding.encode(rows), (targets,), split.weights(rows) / self.mean_weight)
            samples = samples or tuple(x[:_SAMPLE_ROWS].copy() for x in chunk.inputs)
            trains, validates = split.sides(rows)
            count += int(validates.sum())
            measured = trains & is_sampled(rows, self.watched) if split.crossed else validates
            for writers, chosen, marks in zip(sides, (trains, measured), self._marks(rows), strict=True):
                own = replace(chunk, targets=(targets, *marks))
                places, dealt = np.flatnonzero(chosen), sum(writer.spool.rows for writer in writers)
                for i, writer in enumerate(writers):
                    writer.append(own[places[(i - dealt) % self.ways :: self.ways]])
        training, validation = (tuple(writer.spool for writer in writers) for writers in sides)
        return EncodedRows(training, validation, count, samples)

    def _marks(self, rows: Rows) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        """Returns the further targets of the rows on each side."""
        if (folds := self.folds) is None:
            return (), ()
        judges = (self.split.in_folds(folds) if self.split.crossed else self.split).judges(rows)
        return (self.split.left_out(rows, folds),), (
            folds.marks(np.full(rows.count, -1) if judges is None else judges),
        )
