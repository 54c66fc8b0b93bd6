"""A stored version, its kind, and the one predictor that scores with it."""

from .predictor import OnnxScorer, Predictor
from .serialization import Weights, pack_arrays, unpack_arrays
from .version import ModelKind, Scorer, Version

__all__ = ["ModelKind", "OnnxScorer", "Predictor", "Scorer", "Version", "Weights", "pack_arrays", "unpack_arrays"]
