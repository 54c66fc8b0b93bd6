"""Flips and crops training images at random, as a function of a seed, so that a resumed run sees the same ones."""

from dataclasses import dataclass, replace

import numpy as np

from ...data import Array
from ...data.hashing import mix
from ...data.spool import Chunk

_SIDE_PER_SHIFT = 12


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
