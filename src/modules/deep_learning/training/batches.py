"""Batch sources: which rows each training step sees, and how their images are augmented.

Both are a function of a seed and a position, so that a resumed run sees the same.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from ...data import Array
from ...data.hashing import mix, shuffled
from ...data.rows import inference_batch_size
from ...data.spool import Chunk, Spool

_SIDE_PER_SHIFT = 12
Staged = TypeVar("Staged")

_CHUNK_BYTES = 8 << 20
_CHUNK_STEPS = 2048


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Random flips and crops.

    `images` gives the place among the inputs, and the height and width, of each that is one.
    """

    flip: bool
    crop: bool
    images: tuple[tuple[int, int, int], ...] = ()

    def apply(self, chunk: Chunk, rows: Array, *seed: int) -> Chunk:
        """`rows` number the chunk's rows. The images of one row move together."""
        draws = mix(rows.astype(np.uint64) + np.random.default_rng(seed).integers(1 << 63, dtype=np.uint64))
        inputs = list(chunk.inputs)
        for place, height, width in self.images:
            downs, acrosses = self._sources(draws >> 8, height), self._sources(draws >> 32, width)
            if self.flip:
                acrosses = np.where(draws[:, None] % 2, acrosses[:, ::-1], acrosses)
            images = inputs[place].reshape(len(chunk), height, width, -1)
            moved = images[np.arange(len(chunk))[:, None, None], downs[:, :, None], acrosses[:, None, :]]
            inputs[place] = moved.reshape(inputs[place].shape)
        return replace(chunk, inputs=tuple(inputs))

    def _sources(self, draws: Array, side: int) -> Array:
        """Says where each pixel along a side comes from. The edge is repeated to make up for what is cropped."""
        most = max(side // _SIDE_PER_SHIFT, 1) if self.crop else 0
        shifts = (draws % (2 * most + 1)).astype(np.int64) - most
        sources: Array = np.clip(np.arange(side) + shifts[:, None], 0, side - 1)
        return sources


class BatchSource(Protocol):
    """The batches of a run, in chunks of steps."""

    @property
    def batch_size(self) -> int: ...

    @property
    def steps(self) -> int:
        """The number of steps in an epoch."""

    @property
    def chunk_steps(self) -> int:
        """The most steps that one chunk holds."""

    def chunks(self, seed: int, start: int, stop: int) -> Iterator[Chunk]:
        """Yields the rows of the steps from `start` up to `stop`. Only a chunk's last batch may be short."""


@dataclass(frozen=True, kw_only=True)
class SpoolBatches:
    """An epoch visits the blocks in order and makes `repeats` passes over each. No batch spans two passes.

    A block is a range of rows; `fit` has one, and a MADlib table has one per buffer. With `steps_per_pass`, a pass
    stops early, and the next one is shuffled anew.
    """

    spool: Spool
    batch_size: int
    blocks: tuple[range, ...] | None = None
    repeats: int = 1
    shuffle: bool = True
    steps_per_pass: int | None = None
    most_chunk_steps: int | None = None
    class_weights: tuple[float, ...] | None = None
    augment: Augmentation | None = None

    @property
    def steps(self) -> int:
        return self.repeats * sum(steps for _, steps in self._blocks())

    @property
    def chunk_steps(self) -> int:
        longest = max((steps for _, steps in self._blocks()), default=1)
        fitting = _CHUNK_BYTES // (4 * self.spool.width * self.batch_size)
        return max(1, min(longest, self.most_chunk_steps or _CHUNK_STEPS, fitting))

    def chunks(self, seed: int, start: int, stop: int) -> Iterator[Chunk]:
        if start >= stop:
            return
        matrix, most, steps_per_epoch = self.spool.map(), self.chunk_steps, self.steps
        begin = start - start % steps_per_epoch
        while begin < stop:
            for block, steps in self._blocks():
                for _ in range(self.repeats):
                    end = min(stop - begin, steps)
                    for step in range(max(start - begin, 0), end, most):
                        low, high = step * self.batch_size, min(min(step + most, end) * self.batch_size, len(block))
                        order = shuffled(low, high, len(block), seed, begin) if self.shuffle else np.arange(low, high)
                        chunk = self._weighted(self.spool.split(matrix.take(order + block.start, axis=0)))
                        yield self.augment.apply(chunk, order, seed, begin) if self.augment else chunk
                    begin += steps

    def _blocks(self) -> list[tuple[range, int]]:
        blocks = [range(self.spool.rows)] if self.blocks is None else self.blocks
        return [(b, min(-(-len(b) // self.batch_size), self.steps_per_pass or len(b))) for b in blocks if b]

    def _weighted(self, chunk: Chunk) -> Chunk:
        if self.class_weights is None:
            return chunk
        target = chunk.targets[0].reshape(len(chunk), -1)
        classes = target.argmax(axis=1) if target.shape[1] > 1 else target[:, 0].round().astype(np.int64)
        factors = np.array(self.class_weights, np.float32).take(classes, mode="clip")
        return replace(chunk, weights=chunk.weights * factors)


def staged(chunks: Iterator[Staged]) -> Iterator[Staged]:
    """Prepares the next chunk in a thread while the caller trains on this one."""
    with ThreadPoolExecutor(1) as thread:
        chunk = next(chunks, None)
        while chunk is not None:
            coming = thread.submit(lambda: next(chunks, None))
            yield chunk
            chunk = coming.result()


def in_order(
    spool: Spool, blocks: tuple[range, ...] | None = None, class_weights: tuple[float, ...] | None = None
) -> SpoolBatches:
    """Returns every row once, in batches as large as a network's activations are likely to allow."""
    batch_size = inference_batch_size(spool.width)
    return SpoolBatches(spool=spool, blocks=blocks, batch_size=batch_size, shuffle=False, class_weights=class_weights)
