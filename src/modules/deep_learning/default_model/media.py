"""The defaults for text and images: the branches that they add to pgfit's own network, and how long images train."""

import math
from dataclasses import replace

from ...features.encoders.images import ImageEncoder
from ...features.encoders.text import NgramEncoder
from ...features.encoding import Encoding
from ...features.targets.base import Classification, Target
from ..architecture.blueprint import Branch
from ..parameters import FitParams

_SMALL_TABLE = 4000
_IMAGE_STEPS = 6000
_TEXT_PENALTY = 8


def branches(encoding: Encoding, target: Target, rows: int) -> tuple[Encoding, tuple[Branch, ...]]:
    """Returns the encoding of the ordinary columns, and a branch for each input that follows theirs."""
    many_classes = isinstance(target, Classification) and len(target.labels) > 8
    # A text can memorise the rows in a few epochs, long before the network has learned what the other columns hold.
    penalty = (
        0.0 if all(isinstance(input.parts[0], NgramEncoder) for input in encoding.inputs) else _TEXT_PENALTY / rows
    )
    found = []
    for place, input in enumerate(encoding.inputs, 1):
        if isinstance(part := input.parts[0], ImageEncoder):
            found.append(Branch(name=f"image_{place}", shape=input.shape, width=128))
        elif isinstance(part, NgramEncoder):
            name, width = f"text_{place}", 32 if many_classes else 16
            found.append(Branch(name=name, shape=input.shape, width=width, vocabulary=part.size, penalty=penalty))
    return replace(encoding, inputs=encoding.inputs[: len(encoding.inputs) - len(found)]), tuple(found)


def widths(ordinary: Encoding, found: tuple[Branch, ...]) -> tuple[int, ...]:
    """Returns the layers that join the branches with each other and with the ordinary columns."""
    return (128, 128) if ordinary.inputs else (64,) if len(found) > 1 else ()


def image_lengths(fit: FitParams, rows: int, *, augmented: bool) -> FitParams:
    """Fills in the batch size and the epochs for a convolutional network. `rows` are those of the largest segment."""
    batch_size = fit.batch_size or (32 if rows < _SMALL_TABLE else 64)
    epochs = min(max(math.ceil(_IMAGE_STEPS * batch_size / rows), 5), 30) * (2 if augmented else 1)
    return replace(fit, batch_size=batch_size, epochs=fit.epochs or fit.initial_epoch + epochs)
