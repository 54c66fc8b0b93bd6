"""Turns each column's encoded numbers into a block of bounded width, in which a NULL or an unknown value shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Array
from ..data.moments import LARGEST_SCALED

# Wide columns are cut to their principal components, so that all together have about this many numbers.
_MOST_NUMBERS = 384
_FEWEST_COMPONENTS = 8
# A column that is wider than any one-hot category is a text, an image or a long array, and gets this many at most.
MOST_CATEGORIES, _MOST_COMPONENTS = 256, 32


@dataclass(frozen=True)
class Block:
    """How one column is read.

    A block that `is_scalar` begins with a number that is NaN for NULL, and that counts only by how far it is beyond the
    `calm` range. Of any other, `usual_sum` holds the sum that nearly all rows have, if there is one, as for a one-hot
    category that knows its value. A wide block has `axes` to project on, and the `center` and `spread` of its numbers.
    """

    is_scalar: Array
    calm: Array
    usual_sum: Array
    center: Array
    spread: Array
    axes: Array

    @classmethod
    def fitted(
        cls, values: Array, components: int, calm: Sequence[float] | None, random: np.random.Generator
    ) -> "Block":
        """Only a scalar has a `calm` range."""
        values, none = np.nan_to_num(values).astype(np.float64), np.zeros(0)
        usual = np.median(sums := values.sum(axis=1))
        usual_sum = np.array([usual]) if calm is None and np.isclose(sums, usual).mean() > 0.5 else none
        center, spread, axes = none, none, np.zeros((0, 0))
        if values.shape[1] > components and calm is None:
            center, spread = values.mean(axis=0), np.sqrt(values.var(axis=0) + values.var(axis=0).mean() / 100 + 1e-12)
            # The rows that chose the axes lie closer to them than new ones do, so most rows have no say.
            values = values[-len(values) // 3 :] - center
            axes = random.normal(size=(values.shape[1], min(components, max(len(values) // 4, 1))))
            for _ in range(4):
                axes = np.linalg.qr(values.T @ (values @ axes))[0]
        return cls(np.array(calm is not None), np.array(calm or (0.0, 0.0)), usual_sum, center, spread, axes)

    @property
    def group_count(self) -> int:
        return 3 if self.axes.size else 1

    def groups(self, encoded: Array) -> list[Array]:
        """Returns its numbers and, for a wide block, two more of one number each for what the components miss."""
        values = encoded.astype(np.float64)
        if self.is_scalar:
            strange = np.isnan(values[:, 0])
            values[:, 0] -= values[:, 0].clip(*self.calm)
            values = np.nan_to_num(3 * np.arcsinh(values / 3)).clip(-LARGEST_SCALED, LARGEST_SCALED)
        else:
            strange = np.asarray((abs(values.sum(axis=1)[:, None] - self.usual_sum) > 1e-3).any(axis=1))
        if not self.axes.size:
            return [np.column_stack([values, strange])]
        values -= self.center
        components = values @ self.axes
        missed = np.maximum((values**2).sum(axis=1) - (components**2).sum(axis=1), 0)
        rarity = ((values / self.spread) ** 2).mean(axis=1)
        return [np.column_stack([components, strange]), np.sqrt(missed + 1e-6)[:, None], np.log1p(rarity)[:, None]]


def groups(blocks: Sequence[Block], inputs: Sequence[Array]) -> list[Array]:
    return [group for block, encoded in zip(blocks, inputs, strict=True) for group in block.groups(encoded)]


def component_counts(widths: Sequence[int]) -> list[int]:
    """Returns how many numbers each column may keep."""
    wanted = [width if width <= MOST_CATEGORIES else _MOST_COMPONENTS for width in widths]
    fitting = (most for most in range(MOST_CATEGORIES, 0, -1) if np.minimum(wanted, most).sum() <= _MOST_NUMBERS)
    return np.minimum(wanted, max(next(fitting, 0), _FEWEST_COMPONENTS)).tolist()  # type: ignore[no-any-return]
