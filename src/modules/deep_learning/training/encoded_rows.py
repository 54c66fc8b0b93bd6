"""Takes a table that has been read to spools of encoded training and validation rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ...data import Array, Executor, Rows
from ...data.spool import Chunk, Spool, SpoolWriter
from ...features.encoding import Encoding
from ...features.split import Split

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
