"""The kind of version that is a pretrained encoder, and how any version finds the encoders that it reads through."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...errors import UserError, object_not_in_prerequisite_state, wrong_object_type
from ..data import Executor, Field
from ..features.encoders.base import Input
from ..features.encoders.pretrained import PART, VectorEncoder
from ..features.encoding import Encoding
from ..features.targets.embedding import Embedding
from ..model import ModelKind, Scorer, Version
from ..model.checks import reading, require, sample_inputs
from ..model.serialization import encoding_part
from .backbone import Backbone


class EncoderKind(ModelKind):
    """Its encoding reads one column, "text" or "image", through the backbone. It has no other part."""

    name = "encoder"
    refusal = wrong_object_type(
        "an encoder gives vectors, and predicts nothing",
        hint='Use embed or predict_table, or name it in the option "encoders" of fit.',
    )

    def scorer(self, version: Version) -> Scorer:
        raise UserError(**self.refusal.fields())

    def attached(self, encoding: Encoding, parts: Mapping[str, bytes]) -> Encoding:
        return with_backbones(encoding, parts)

    def admitted(self, given: Version, executor: Executor) -> Version:
        with reading("the encoder"):
            (data,) = (data for name, data in given.parts.items() if name.startswith(PART))
            return checked_version(Backbone.of(data))


ENCODER = EncoderKind()


def checked_version(backbone: Backbone) -> Version:
    """Raises ValueError unless the backbone gives finite vectors."""
    fields = (Field(backbone.reads, backbone.reads),)
    encoder = VectorEncoder(fields=fields, digest=backbone.digest, center=(0.0,) * backbone.width, backbone=backbone)
    encoding = Encoding(fields, (backbone.reads,), (Input((backbone.width,), (encoder,)),))
    encoder.check()
    require(np.isfinite(sample_inputs(encoding)[0]).all(), "it gives numbers that are not finite")
    return Version(encoding_part(encoding, Embedding()), ENCODER)


def backbone_of(version: Version) -> Backbone:
    (data,) = version.encoding.shared_parts().values()
    return Backbone.of(data)


def with_backbones(encoding: Encoding, parts: Mapping[str, bytes]) -> Encoding:
    def find(digest: str) -> Backbone:
        if PART + digest not in parts:
            raise object_not_in_prerequisite_state(
                "the model's pretrained encoder is missing", hint='Get the same revision again with "pgfit pull".'
            )
        return Backbone.of(parts[PART + digest])

    inputs = (replace(input, parts=tuple(part.attached(find) for part in input.parts)) for input in encoding.inputs)
    return replace(encoding, inputs=tuple(inputs))
