"""How pgfit's own network takes pretrained encoders: their branches, and how their layers are trained."""

import json
import math
from dataclasses import asdict, replace
from typing import Any

from ...features.encoders.base import Input
from ...features.encoding import Encoding
from ...model import Weights
from ..architecture.blueprint import Branch
from ..parameters import FitParams
from ..training.engine import RateSchedule, TrainingControls

# An encoder of this width learns at this share of the rate of the new layers. A wider one needs smaller steps.
_WIDTH, _PACE = 384, 0.05
_ROWS_TO_SEE = 12_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 10
_WARM_UP = 0.1
_CLIP_NORM = 1.0
VALIDATION_FRACTION = 0.1
# The first epoch ends at a high rate. Its loss is often the lowest, since it is the least sure, but it errs more.
UNSETTLED_EPOCHS = 1


def frozen_layers(depth: int, wanted: bool | int | str) -> int:
    """Returns how many layers stay frozen under the option `fine_tune`. By default that is the lowest third."""
    return depth // 3 if wanted is True else 0 if isinstance(wanted, str) else max(depth - wanted, 0)


def is_tuned(encoding: Encoding) -> bool:
    return any(encoder.branch == "tuned" for encoder in encoding.encoders)


def branch(place: int, input: Input) -> Branch:
    encoder: Any = input.parts[0]
    if encoder.branch == "vector":
        return Branch(name=f"vector_{place}", shape=input.shape, width=64, vocabulary=encoder.width)
    design = encoder.backbone.design
    width = design.network.width
    layers = {"design": asdict(design), "first": encoder.frozen, "pace": _PACE * _WIDTH / min(max(width, _WIDTH), 1024)}
    return Branch(name=f"encoder_{place}", shape=input.shape, width=width, layers=json.dumps(layers))


def starting_weights(encoding: Encoding) -> dict[str, Weights]:
    """Returns the pretrained weights of each layer that is fine-tuned, by the layer's name."""
    found: dict[str, Weights] = {}
    for place, input in enumerate(encoding.inputs, 1):
        encoder: Any = input.parts[0]
        if encoder.branch == "tuned":
            names = encoder.backbone.design.network.upper_shapes(encoder.frozen)
            found[f"encoder_{place}_layers"] = [encoder.backbone.weights[name] for name in names]
    return found


def defaults(
    fit: FitParams, controls: TrainingControls, rows: int, own_optimizer: bool
) -> tuple[FitParams, TrainingControls]:
    """Fills in the batch size and the epochs. `rows` are the largest segment's.

    The rate of pgfit's `own_optimizer` warms up, and then falls to 0.
    """
    batch_size = fit.batch_size or (16 if rows < 2000 else 32)
    epochs = min(max(math.ceil(_ROWS_TO_SEE / rows), _FEWEST_EPOCHS), _MOST_EPOCHS)
    steps = min(epochs, fit.epochs or epochs) * min(math.ceil(rows / batch_size), fit.steps_per_epoch or rows)
    if own_optimizer:
        rate = RateSchedule(kind="cosine", warmup_steps=math.ceil(_WARM_UP * steps), steps=None, factor=0.0)
        controls = replace(
            controls, schedule=controls.schedule or rate, clip_norm=controls.clip_norm or _CLIP_NORM, paced=True
        )
    return replace(fit, batch_size=batch_size, epochs=fit.epochs or fit.initial_epoch + epochs), controls
