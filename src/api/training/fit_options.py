"""The `options` and `architecture` of `fit`."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from ...errors import UserError, program_limit_exceeded, shorten
from ...modules.deep_learning import architecture
from ...modules.deep_learning.default_model import network as default_network
from ...modules.deep_learning.parameters import FitParams
from ...modules.deep_learning.training.batches import Augmentation
from ...modules.features.encoders.registry import KINDS
from ...values import choice, flag, invalid, number, text, whole
from ..common import Reader, placement
from . import encoders, run_options
from .related import options as related_options

_MAX_LAYERS = 100
_MAX_WIDTH = 65536
_MAX_IMAGE_SIDE = 1024


def _columns(what: str, value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise invalid(what, value, 'an object such as {"zip": "category"}')
    return {name: choice(f'column "{shorten(name)}" in {what}', kind, KINDS) for name, kind in value.items()}


def _label(what: str, value: Any) -> str:
    return json.dumps(value) if isinstance(value, int | float) else text(what, value)


def _augment(what: str, value: Any) -> Augmentation | None:
    if isinstance(value, bool):
        return Augmentation(flip=True, crop=True) if value else None
    kinds = {choice(what, kind, ("flip", "crop")) for kind in (value if isinstance(value, list) else [value])}
    return Augmentation(flip="flip" in kinds, crop="crop" in kinds) if kinds else None


def _image_size(what: str, value: Any) -> tuple[int, int]:
    sides = value if isinstance(value, list) else [value, value]
    if len(sides) != 2:
        raise invalid(what, value, "a number of pixels, or a height and a width such as [48, 64]")
    return whole(what, sides[0], high=_MAX_IMAGE_SIDE), whole(what, sides[1], high=_MAX_IMAGE_SIDE)


def _split_by(what: str, value: Any) -> dict[str, list[str]]:
    """Returns the names of the columns under "latest" and "groups", or under "either" if the user has not said.

    For false, which is a split at random, there are none.
    """
    if value is False:
        return {}
    kinds = {"either": value}
    if isinstance(value, dict):
        kinds = {choice(what, kind, ("latest", "groups")): names for kind, names in value.items()}
    lists = {kind: names if isinstance(names, list) else [names] for kind, names in kinds.items()}
    if not lists or not all(names and all(isinstance(name, str) for name in names) for names in lists.values()):
        raise invalid(what, value, 'the name of a column, a list of names, or {"latest": name, "groups": name}')
    return lists


READERS: dict[str, Reader] = {
    **placement.READERS,
    **run_options.READERS,
    **encoders.READERS,
    **related_options.READERS,
    "augment": _augment,
    "batch_size": whole,
    "columns": _columns,
    "epochs": whole,
    "image_size": _image_size,
    "keep_outliers": flag,
    "object_table": text,
    "positive_class": _label,
    "seed": partial(whole, low=0),
    "split_by": _split_by,
    "threshold": partial(number, high=1),
    "validation_fraction": partial(number, high=0.9),
    "weight_column": text,
}


def combined(fit: FitParams, options: Mapping[str, Any]) -> FitParams:
    """Adds the options that `fit_params` can state too, and refuses a setting that is given two values."""
    stopping = fit.early_stopping
    stated = {
        "epochs": fit.epochs,
        "batch_size": fit.batch_size,
        "validation_fraction": fit.validation_split,
        "patience": stopping and stopping.patience,
        "monitor": stopping and options.get("monitor") and _same_monitor(stopping.monitor, options["monitor"]),
        "tensorboard": fit.tensorboard,
    }
    for key, value in stated.items():
        if value is not None and options.get(key, value) != value:
            raise UserError(
                f'option "{key}" contradicts fit_params',
                detail=f"The option says {options[key]}, and fit_params says {value}.",
                hint="Give it in one place.",
            )
    return replace(
        fit,
        tensorboard=options.get("tensorboard", fit.tensorboard),
        epochs=options.get("epochs", fit.epochs),
        batch_size=options.get("batch_size", fit.batch_size),
        validation_split=options.get("validation_fraction", fit.validation_split),
    )


def _same_monitor(stated: str, option: str) -> str:
    return option if stated.lower().removeprefix("val_") == option.lower().removeprefix("val_") else stated


def network(given: str | None) -> architecture.Architecture | tuple[int, ...] | None:
    if given is None:
        return None
    if given.lstrip().startswith("{") and not re.fullmatch(r"[{}\d\s,]*", given):
        return architecture.parse(given)
    items = re.fullmatch(r"[\[({]?([0-9\s,]*)[\])}]?", given.strip())
    if not items or not given.strip():
        raise UserError(
            f'invalid architecture "{shorten(given)}"',
            hint="Give the JSON of a Keras model's to_json(), or layer widths such as '[128, 64]'.",
        )
    widths = tuple(int(item[0][:20]) for item in islice(re.finditer("[0-9]+", items[1]), _MAX_LAYERS + 1))
    if len(widths) > _MAX_LAYERS or not all(1 <= width <= _MAX_WIDTH for width in widths):
        raise program_limit_exceeded(
            f'architecture "{shorten(given)}" is out of range',
            hint=f"Give up to {_MAX_LAYERS} widths from 1 to {_MAX_WIDTH}.",
        )
    default_network.check_size(widths)
    return widths
