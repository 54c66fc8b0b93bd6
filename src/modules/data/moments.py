"""Means and deviations that add up over chunks and shards, and scaling by them."""

import struct
from dataclasses import dataclass

import numpy as np

from .rows import Array

LARGEST_RAW = 1e30
LARGEST_SCALED = 12.0
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_SINGLE = struct.Struct("f")


@dataclass(frozen=True)
class Moments:
    """The count, mean and sum of squared deviations of the finite values, along the first axis."""

    count: Array
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> "Moments":
        finite = np.isfinite(values)
        shares = finite if weights is None else finite * weights
        count, known = shares.sum(axis=0), np.where(finite, values, 0)
        mean = (known * shares).sum(axis=0) / np.where(count, count, 1)
        return cls(count, mean, ((known - mean) ** 2 * shares).sum(axis=0))

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / np.where(count, count, 1)
        return Moments(count, self.mean + gap * share, self.squares + other.squares + gap**2 * self.count * share)

    def pooled(self, channels: int) -> "Moments":
        """Joins the elements that share a position on a last axis of that length."""
        counts, means, squares = (array.reshape(-1, channels) for array in (self.count, self.mean, self.squares))
        between = Moments.of(means, counts)
        return Moments(between.count, between.mean, between.squares + squares.sum(axis=0))

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.squares / np.where(self.count, self.count, 1))

    def scaling(self, channels: int, *, raw: bool) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Returns the center and the scale of each channel."""
        if raw:
            return (0.0,), (1.0,)
        with np.errstate(all="ignore"):
            moments = self.pooled(channels)
        center = np.nan_to_num(moments.mean)
        # Rounding leaves a constant with a tiny deviation.
        scale = np.where(moments.deviation > 1e-12 * abs(center), np.nan_to_num(moments.deviation), 1)
        return tuple(center.tolist()), tuple(scale.tolist())


def standardised(values: Array, center: Array, scale: Array, *, raw: bool) -> Array:
    """Returns float32 within the limits, in which NaN has become 0."""
    limit, scaled = LARGEST_RAW if raw else LARGEST_SCALED, (values - center) / scale
    narrow: Array = np.clip(scaled, -limit, limit, out=scaled).astype(np.float32)
    narrow[np.isnan(narrow)] = 0
    return narrow


def as_single(values: Array) -> Array:
    """Rounds to the nearest `real`, so that its shortest decimal form, which JSON has, gives what the table gives."""
    rounded = values.clip(-_LARGEST_SINGLE, _LARGEST_SINGLE).astype(np.float32)
    return np.where(abs(values) < _LARGEST_SINGLE, rounded, values)


def one_as_single(value: float) -> float:
    """`as_single` for one value, in plain Python."""
    return _SINGLE.unpack(_SINGLE.pack(value))[0] if abs(value) < _LARGEST_SINGLE else value
