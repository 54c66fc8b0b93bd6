"""The part of an encoding that leaves NULL, NaN and infinity for the network to see."""

from dataclasses import dataclass

import numpy as np

from ..deep_learning.features.encoding import Numbers, as_single, logarithm
from ..deep_learning.rows import Array, Rows

_FARTHEST = 1e6


@dataclass(frozen=True, kw_only=True)
class Measures(Numbers):
    """Scalar columns, only centred and scaled. NULL is NaN."""

    def encode(self, rows: Rows) -> Array:
        center, scale = self._statistics
        values = np.array([rows.columns[field] for field in self.fields], np.float64)
        values[list(self.singles)] = as_single(values[list(self.singles)])
        values[list(self.logs)] = logarithm(values[list(self.logs)])
        return np.where(np.isfinite(values), ((values - center) / scale).clip(-_FARTHEST, _FARTHEST), values).T
