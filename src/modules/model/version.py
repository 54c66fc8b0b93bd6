"""A model version as it is stored: a kind, a format number and named binary parts. None of them is a pickle."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from ...errors import DATA_EXCEPTION, FEATURE_NOT_SUPPORTED, WRONG_OBJECT_TYPE, UserError
from ..data.rows import Field
from ..features.encoders.images import ImageEncoder
from ..features.encoders.text import NgramEncoder, WordEncoder
from ..features.encoders.unimputed import UnimputedEncoder
from ..features.encoding import ArrayEncoder, CategoryEncoder, CyclicEncoder, Encoding, Input, NumberEncoder
from ..features.targets.base import Classification, Regression, Target

if TYPE_CHECKING:
    from ..deep_learning.architecture import Architecture


from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..data.rows import Array

# A connection that only scores needs none of these.
if TYPE_CHECKING:
    from ..deep_learning.architecture import Architecture
    from ..features.targets.base import Target

Weights = Sequence[Array]

FORMAT = 2
KIND = "keras"
# A network made by `pretrain`, and a model that is such a network with its context.
PRETRAINED, PRIOR_FITTED = "pretrained", "prior_fitted"

# These names, and the names of their fields, are part of the stored format.
_STORED = {
    "Categories": CategoryEncoder,
    "Classes": Classification,
    "Cycles": CyclicEncoder,
    "Elements": ArrayEncoder,
    "Encoding": Encoding,
    "Input": Input,
    "Ngrams": NgramEncoder,
    "Numbers": NumberEncoder,
    "Pixels": ImageEncoder,
    "Quantity": Regression,
    "Words": WordEncoder,
    "Measures": UnimputedEncoder,
}
_NAMES = {kind: name for name, kind in _STORED.items()}


@dataclass(frozen=True)
class Version:
    """The parts are "encoding" and "architecture" (JSON), "weights" (safetensors) and, if it converts, "onnx".

    Those of the prior-fitted kinds are in `prior_fitted/network.py`.
    """

    parts: Mapping[str, bytes]
    kind: str = KIND
    format: int = FORMAT

    def __post_init__(self) -> None:
        if self.format > FORMAT or self.kind not in (KIND, PRETRAINED, PRIOR_FITTED):
            raise UserError(
                "the model was stored by a later release of pgfit",
                sqlstate=FEATURE_NOT_SUPPORTED,
                detail=f'Its kind is "{self.kind}" and its format {self.format}; this release reads up to {FORMAT}.',
                hint="Upgrade pgfit.",
            )

    @classmethod
    def of(
        cls,
        network: "Architecture",
        weights: Weights,
        encoding: Encoding,
        target: Target,
        onnx: bytes | None,
    ) -> "Version":
        parts = {
            **encoding_part(encoding, target),
            "architecture": network.text.encode(),
            "weights": pack_arrays(weights),
        }
        return cls(parts if onnx is None else parts | {"onnx": onnx})

    @property
    def scorer(self) -> str:
        return "onnx" if "onnx" in self.parts or self.kind != KIND else "keras"

    @property
    def encoding(self) -> Encoding:
        return self._decoded[0]

    @property
    def target(self) -> Target:
        return self._decoded[1]

    @cached_property
    def _decoded(self) -> tuple[Encoding, Target]:
        stored = json.loads(self.parts["encoding"], object_hook=_from_json)
        return stored["features"], stored["target"]

    def network(self) -> tuple["Architecture", Weights]:
        if self.kind != KIND:
            raise UserError(
                "a prior-fitted model has no trained network of its own",
                sqlstate=FEATURE_NOT_SUPPORTED,
                detail="So it gives no embeddings, no warm start and no Keras file.",
                hint="Use a model that was fitted with another architecture.",
            )
        # A connection that scores on ONNX Runtime is spared the import.
        from ..deep_learning.architecture import parse

        return parse(self.parts["architecture"].decode()), unpack_arrays(self.parts["weights"])


def check_finite(weights: Weights) -> None:
    if not all(np.isfinite(array).all() for array in weights):
        raise UserError("the model's weights are not finite", sqlstate=DATA_EXCEPTION, hint="Its training diverged.")


def only_pretrained() -> UserError:
    return UserError(
        "a pretrained network is no model, and has no rows to predict from",
        sqlstate=WRONG_OBJECT_TYPE,
        hint='Make a model of it with fit, by naming it in the option "pretrained".',
    )


def encoding_part(encoding: Encoding, target: Target) -> dict[str, bytes]:
    stored = {"features": encoding, "target": target}
    return {"encoding": json.dumps(stored, default=_to_json, allow_nan=False).encode()}


def pack_arrays(arrays: Weights) -> bytes:
    return safetensors.numpy.save({str(i): np.asarray(array, order="C") for i, array in enumerate(arrays)})


def unpack_arrays(data: bytes) -> Weights:
    arrays = safetensors.numpy.load(data)
    return [arrays[str(i)] for i in range(len(arrays))]


def _to_json(value: Any) -> dict[str, Any]:
    return {"is": _NAMES[type(value)]} | {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _from_json(stored: dict[str, Any]) -> Any:
    if "is" not in stored:
        return stored
    values: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
    if "fields" in values:
        values["fields"] = tuple(Field(*field) for field in values["fields"])
    return _STORED[values.pop("is")](**values)
