"""Randomness that is a function of its arguments, so that it needs no memory and can start anywhere."""

import numpy as np

from .rows import Array

_ROUNDS = 4


def mix(values: Array) -> Array:
    """Scrambles 64-bit integers with the SplitMix64 finaliser."""
    mixed = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def shuffled(start: int, stop: int, count: int, *seed: int) -> Array:
    """Returns part of a random permutation of `range(count)` without building the rest."""
    random = np.random.default_rng(seed)
    if count <= 1 << 16:
        return random.permutation(count)[start:stop]
    # A Feistel network permutes a power of two; values that land beyond `count` go through it again.
    bits = (count - 1).bit_length()
    keys = random.integers(1 << 63, size=_ROUNDS, dtype=np.uint64)
    order = np.arange(start, stop, dtype=np.uint64)
    outside = np.arange(len(order))
    while outside.size:
        values: Array = order[outside]
        low_bits = bits // 2
        for key in keys:
            high_bits = bits - low_bits
            low = values & np.uint64((1 << low_bits) - 1)
            values = low << np.uint64(high_bits) | (
                values >> np.uint64(low_bits) ^ mix(low ^ key) >> np.uint64(64 - high_bits)
            )
            low_bits = high_bits
        order[outside] = values
        outside = outside[values >= count]
    return order.astype(np.int64)
