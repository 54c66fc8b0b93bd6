"""The options `encoders` and `fine_tune` of `fit`, and the hint at them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import UserError, listing, shorten, wrong_object_type
from ...modules.deep_learning.architecture import Architecture
from ...modules.deep_learning.default_model.fine_tuning import frozen_layers, is_tuned
from ...modules.features.encoders.base import Feature
from ...modules.features.encoders.pretrained import PART
from ...modules.model import Version
from ...modules.pretrained.columns import EncoderChoice
from ...modules.pretrained.kind import ENCODER, backbone_of
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import encoders, versions
from ...ports.postgres.tables.embeddings import encoded_field
from ...ports.postgres.tables.relations import Relation
from ...values import invalid, text
from ..common import Reader

_MOST_ENCODED_COLUMNS = 16


def _encoders(what: str, value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or len(value) > _MOST_ENCODED_COLUMNS:
        raise invalid(what, value, f'an object of up to {_MOST_ENCODED_COLUMNS} columns, such as {{"body": "minilm"}}')
    return {name: text(f'column "{shorten(name)}" in {what}', model) for name, model in value.items()}


def _fine_tune(what: str, value: Any) -> bool | int | str:
    if isinstance(value, str) and value.strip().lower() == "all":
        return "all"
    if not isinstance(value, int) or value < 0:
        raise invalid(what, value, 'true, false, "all" or a number of layers')
    return value


READERS: dict[str, Reader] = {"encoders": _encoders, "fine_tune": _fine_tune}


def choices(
    db: Database, source: Relation, options: Mapping[str, Any], network: object, parent: Version | None
) -> dict[str, EncoderChoice]:
    """Returns the encoder of each column that the options name."""
    tuned, found = options.get("fine_tune", False), {}
    if tuned and not options.get("encoders") and not (parent and is_tuned(parent.encoding)):
        raise UserError(
            'option "fine_tune" needs an encoder', hint='Name one for a column, as in {"encoders": {"body": "minilm"}}.'
        )
    if tuned and isinstance(network, Architecture):
        raise UserError(
            'option "fine_tune" needs pgfit\'s own network',
            hint='Leave "architecture" out, or give only layer widths. A Keras architecture takes frozen vectors.',
        )
    kinds = {source.column(name).name: kind for name, kind in options.get("columns", {}).items()}
    for name, model in options.get("encoders", {}).items():
        column, stored = source.column(name), versions.find(db, model)
        if stored.kind != ENCODER.name:
            raise wrong_object_type(
                f'"{model}" is a model, and no pretrained encoder', hint='Get one with "pgfit pull".'
            )
        backbone = backbone_of(versions.load(db, stored, networks=True))
        encoded_field(column, backbone)
        if kinds.get(column.name, backbone.reads) != backbone.reads:
            raise UserError(
                f'the options "columns" and "encoders" contradict each other for "{column.name}"',
                hint='Take it out of "columns".',
            )
        frozen = frozen_layers(backbone.design.network.depth, tuned) if tuned else None
        found[column.name] = EncoderChoice(stored.model, backbone, frozen)
    if parent and found:
        _check_inherited(found, parent)
    return found


def _check_inherited(found: Mapping[str, EncoderChoice], parent: Version) -> None:
    inherited = {
        own.fields[0].name: (*own.shared_parts(), getattr(own, "frozen", None))
        for own in parent.encoding.encoders
        if own.shared_parts()
    }
    if inherited != {name: (PART + own.backbone.digest, own.frozen) for name, own in found.items()}:
        raise UserError(
            "the encoders differ from those of the version to start from",
            hint='A warm start keeps them, so leave "encoders" and "fine_tune" out.',
        )


def kinds(found: Mapping[str, EncoderChoice]) -> dict[str, str]:
    """Returns what the encoders add to the option `columns`."""
    return {name: own.backbone.reads for name, own in found.items()}


def check_features(found: Mapping[str, EncoderChoice], features: Sequence[Feature]) -> None:
    if others := found.keys() - {feature.field.name for feature in features}:
        raise UserError(
            f'option "encoders" names {listing(sorted(others))}, which the model does not learn from',
            hint="Name only features: not the target, and no column that is left out.",
        )


def hint_at_encoders(db: Database, version: Version) -> None:
    """Tells of the encoders that the caller could have used, if the version has a text or an image and uses none."""
    if not version.kind.is_network or version.encoding.shared_parts():
        return
    for reading in ("text", "image"):
        own = (encoder.fields[0] for encoder in version.encoding.encoders if encoder.branch == reading)
        column = next((field.name for field in own if field in version.encoding.fields), None)
        if column and (names := encoders.readable(db, reading)):
            option = json.dumps({"encoders": {column: names[0]}}, ensure_ascii=False)
            db.say(f'"{column}" was learned from scratch; a pretrained encoder often does better, as with {option}')
