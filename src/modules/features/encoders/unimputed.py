"""The part of an encoding that leaves NULL, NaN and infinity for the network to see."""

from dataclasses import dataclass

import numpy as np

from ...data.rows import Array, Rows
from ..encoding import NumberEncoder, as_single, logarithm

_FARTHEST = 1e6


@dataclass(frozen=True, kw_only=True)
class UnimputedEncoder(NumberEncoder):
    """Scalar columns, only centred and scaled. NULL is NaN."""

    def encode(self, rows: Rows) -> Array:
        center, scale = self._statistics
        values = np.array([rows.columns[field] for field in self.fields], np.float64)
        values[list(self.singles)] = as_single(values[list(self.singles)])
        values[list(self.logs)] = logarithm(values[list(self.logs)])
        return np.where(np.isfinite(values), ((values - center) / scale).clip(-_FARTHEST, _FARTHEST), values).T
