"""Converts a MADlib model to ONNX, so that it scores without TensorFlow."""

from dataclasses import dataclass

import numpy as np

from ....errors import UserError
from ...features.targets.base import OutputSpec
from ...model import Weights
from ..architecture import Architecture
from ..training.engine import WORKER_FAILURES, Keras

_SAMPLE_ROWS = 8


@dataclass(frozen=True)
class Conversion:
    """All that scoring needs to learn from Keras about a model. `onnx` is None if it does not convert."""

    outputs: tuple[OutputSpec, ...]
    onnx: bytes | None


def convert(keras: Keras, architecture: Architecture, weights: Weights) -> Conversion:
    """Checks the result on random rows, so that it depends on the model alone and may serve any role that has it."""
    outputs, random = keras.outputs(architecture), np.random.default_rng(0)
    samples = []
    for input in architecture.inputs:
        values = random.random((_SAMPLE_ROWS, *(size or 1 for size in input.shape or ())), np.float32)
        samples.append(np.floor(values * input.codes) if input.codes else values)
    try:
        return Conversion(outputs, keras.export(architecture, weights, samples))
    except UserError as error:
        # Converting takes several copies of the weights, so a worker that can train and score may fail at it.
        if error.sqlstate not in WORKER_FAILURES:
            raise
        return Conversion(outputs, None)
