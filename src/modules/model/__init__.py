"""A stored version, its kind, and the one predictor that scores with it."""

from .predictor import Predictor
from .serialization import Weights, pack_arrays, unpack_arrays
from .version import Version

__all__ = ["Predictor", "Version", "Weights", "pack_arrays", "unpack_arrays"]
