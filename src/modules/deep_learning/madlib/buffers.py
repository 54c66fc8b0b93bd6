"""Takes the buffers of a packed table to spools, keeping their bounds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ....errors import data_error
from ...data import Executor, Field, Rows, Source
from ...data.spool import Chunk, Spool, SpoolWriter
from ..training.batches import SpoolBatches, in_order
from ..training.engine import Engine
from .shapes import as_inputs

BUFFER = Field("buffer", "number")


def variable(place: int) -> Field:
    """The field of an independent variable or, counting on from those, of a dependent one."""
    return Field(str(place), "array")


@dataclass(frozen=True)
class Buffers:
    """One segment's spool, and the rows of each of its buffers in the order of their ids."""

    spool: Spool
    blocks: tuple[range, ...]

    def split(self, fraction: float) -> tuple["Buffers", "Buffers"]:
        """Holds out the last rows of each buffer, as Keras's `validation_split` would."""
        cuts = [(block, math.floor(len(block) * (1 - fraction))) for block in self.blocks]
        first, last = tuple(block[:cut] for block, cut in cuts), tuple(block[cut:] for block, cut in cuts)
        return Buffers(self.spool, first), Buffers(self.spool, last)

    def in_order(self) -> SpoolBatches:
        return in_order(self.spool, self.blocks)


@dataclass(frozen=True, kw_only=True)
class SpoolBuffers:
    """The job that spools buffers, distributing them over the `segments` by id. `inputs` counts the network's."""

    names: tuple[str, ...]
    independent: int
    inputs: int
    segments: int

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> list[Buffers]:
        writers = [SpoolWriter(executor.scratch()) for _ in range(self.segments)]
        blocks: list[list[tuple[int, range]]] = [[] for _ in writers]
        for rows in chunks:
            arrays = [rows.columns[variable(place)] for place in range(len(self.names))]
            for name, array in zip(self.names, arrays, strict=True):
                if not np.isfinite(array).all():
                    raise data_error(
                        f'packed column "{name}" holds NaN or an infinity',
                        hint="Replace such values in the source table, and pack it again.",
                    )
            inputs = as_inputs(arrays[: self.independent], self.inputs)
            chunk = Chunk(inputs, tuple(arrays[self.independent :]), np.ones(rows.count))
            ids, places = rows.columns[BUFFER].values, rows.columns[BUFFER].codes
            bounds = np.searchsorted(places, range(len(ids) + 1)).tolist()
            for id, start, stop in zip(ids, bounds, bounds[1:], strict=False):
                writer = writers[id % self.segments]
                blocks[id % self.segments].append((id, range(writer.spool.rows, writer.spool.rows + stop - start)))
                writer.append(chunk[start:stop])
        return [
            Buffers(writer.spool, tuple(block for _, block in sorted(own, key=lambda pair: pair[0])))
            for writer, own in zip(writers, blocks, strict=True)
        ]


def spooled(
    engine: Engine, source: Source, independent: Sequence[str], dependent: Sequence[str], inputs: int
) -> list[Buffers]:
    job = SpoolBuffers(
        names=(*independent, *dependent), independent=len(independent), inputs=inputs, segments=engine.divide(0)
    )
    return [buffers for shard in engine.scan(source, job) for buffers in shard]
