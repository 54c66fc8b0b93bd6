"""Keeps the values that related features quote from the roles that may only score."""

import json
from dataclasses import replace

from .serialization import encoding_part
from .version import Version


def masked(version: Version) -> Version:
    """Returns the version with other names for those features, and with digests in place of their values."""
    if not (related := version.encoding.related) or not (names := related.masked_names()):
        return version
    parts = {"encoding": encoding_part(replace(version.encoding, related=related.masked()), version.target)["encoding"]}
    parts |= {"profile": version.parts["profile"]} if "profile" in version.parts else {}
    for old, new in names.items():
        parts = {key: data.replace(json.dumps(old).encode(), json.dumps(new).encode()) for key, data in parts.items()}
    return version.with_parts(parts)


def feature_names(version: Version) -> list[str]:
    """Returns the names of the features as every role that may score sees them."""
    names = related.masked_names() if (related := version.encoding.related) else {}
    return [names.get(field.name, field.name) for field in version.encoding.fields]
