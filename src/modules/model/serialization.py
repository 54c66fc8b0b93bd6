"""The stored forms of a version's encoding and weights. The names of the stored classes' fields are part of them."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy

from ..data import Array, Field
from ..features.encoders.base import Input
from ..features.encoders.registry import DERIVATIONS, ENCODERS
from ..features.encoders.sentinels import SentinelGuard
from ..features.encoding import Encoding
from ..features.targets.base import Target
from ..features.targets.embedding import Embedding
from ..features.targets.horizon import Horizon
from ..features.targets.registry import TARGETS
from ..related import description

Weights = Sequence[Array]

_TARGETS = (*TARGETS.values(), Horizon, Embedding)
_CLASSES: tuple[Any, ...] = (Encoding, Input, SentinelGuard, *ENCODERS, *DERIVATIONS, *_TARGETS, *description.STORED)
_STORED = {kind.stored_name: kind for kind in _CLASSES}


def encoding_part(encoding: Encoding, target: Target) -> dict[str, bytes]:
    stored = {"features": encoding, "target": target}
    return {"encoding": json.dumps(stored, default=_to_json, allow_nan=False).encode(), **encoding.shared_parts()}


def read_encoding(part: bytes) -> tuple[Encoding, Target]:
    stored = json.loads(part, object_hook=_from_json)
    return stored["features"], stored["target"]


def pack_arrays(arrays: Weights) -> bytes:
    return safetensors.numpy.save({str(i): np.asarray(array, order="C") for i, array in enumerate(arrays)})


def unpack_arrays(data: bytes) -> Weights:
    arrays = safetensors.numpy.load(data)
    return [arrays[str(i)] for i in range(len(arrays))]


def _to_json(value: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(value) if field.metadata.get("stored", True))
    return {"is": value.stored_name} | {name: getattr(value, name) for name in names}


def _from_json(stored: dict[str, Any]) -> Any:
    if "is" not in stored:
        return stored
    values: dict[str, Any] = {key: _frozen(value) for key, value in stored.items()}
    if "fields" in values:
        values["fields"] = tuple(Field(*field) for field in values["fields"])
    return _STORED[values.pop("is")](**values)


def _frozen(value: Any) -> Any:
    return tuple([_frozen(item) if type(item) is list else item for item in value]) if type(value) is list else value
