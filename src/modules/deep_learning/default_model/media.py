"""The defaults for text and images: the branches that they add to pgfit's own network, and how long images train."""

import math
from dataclasses import replace

from ...features.encoding import Encoding
from ...features.targets.base import Target
from ..architecture.blueprint import Branch
from ..parameters import FitParams
from ..training.engine import RateSchedule

_SMALL_TABLE = 4000
_IMAGE_STEPS = 6000
_TEXT_PENALTY = 8
# A convolutional network does best in few epochs of a falling rate, and is slow to wait out.
IMAGE_RATE = RateSchedule(kind="cosine", warmup_steps=20, steps=None, factor=0.0)


def branches(encoding: Encoding, target: Target, rows: int) -> tuple[Encoding, tuple[Branch, ...]]:
    """Returns the encoding of the ordinary columns, and a branch for each input that follows theirs."""
    # A text can memorise the rows in a few epochs, long before the network has learned what the other columns hold.
    penalty = 0.0 if all(input.parts[0].branch == "text" for input in encoding.inputs) else _TEXT_PENALTY / rows
    found = []
    for place, input in enumerate(encoding.inputs, 1):
        if (encoder := input.parts[0]).branch == "image":
            found.append(Branch(name=f"image_{place}", shape=input.shape, width=128))
        elif encoder.branch == "text":
            name, width, size = f"text_{place}", 32 if target.width > 8 else 16, encoder.embedding_size
            found.append(Branch(name=name, shape=input.shape, width=width, vocabulary=size, penalty=penalty))
    return replace(encoding, inputs=encoding.inputs[: len(encoding.inputs) - len(found)]), tuple(found)


def widths(ordinary: Encoding, found: tuple[Branch, ...]) -> tuple[int, ...]:
    """Returns the layers that join the branches with each other and with the ordinary columns."""
    return (128, 128) if ordinary.inputs else (64,) if len(found) > 1 else ()


def image_lengths(fit: FitParams, rows: int, *, augmented: bool) -> FitParams:
    """Fills in the batch size and the epochs for a convolutional network. `rows` are those of the largest segment."""
    batch_size = fit.batch_size or (32 if rows < _SMALL_TABLE else 64)
    epochs = min(max(math.ceil(_IMAGE_STEPS * batch_size / rows), 5), 30) * (2 if augmented else 1)
    return replace(fit, batch_size=batch_size, epochs=fit.epochs or fit.initial_epoch + epochs)
