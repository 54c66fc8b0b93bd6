"""Stores a pretrained encoder's network once, however many versions and checkpoints read through it.

One version holds it, as the part "encoder/DIGEST". Each that uses it lists the digest in its part "encoders". When the
holder goes, `_hand_over` in SQL gives the part to another of them.
"""

import hashlib
from collections.abc import Mapping

from ....modules.features.encoders.pretrained import PART
from ....modules.pretrained import host
from ..bridge import Database, sql

USES = "encoders"
# The pieces that a canceled load had read. The next goes on from there.
_unfinished: dict[tuple[str, int, int, int], bytes] = {}


def stored_parts(db: Database, parts: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """Leaves out the networks that the catalog has already, and names all of them."""
    if not (names := [name for name in parts if name.startswith(PART)]):
        return parts
    held = {name for name in names if _is_held(db, name)}
    uses = " ".join(name.removeprefix(PART) for name in names).encode()
    return {name: data for name, data in parts.items() if name not in held} | {USES: uses}


def whole_parts(db: Database, stored: Mapping[str, bytes]) -> Mapping[str, bytes]:
    """The inverse of `stored_parts`. Whoever may use a version may use its encoders through it."""
    if USES not in stored:
        return stored
    from ....modules.pretrained.backbone import Backbone

    parts = {name: data for name, data in stored.items() if name != USES}
    for digest in stored[USES].decode(errors="replace").split():
        known = Backbone.loaded(digest)
        if data := known.data if known else parts.get(PART + digest) or _shared(db, digest):
            parts[PART + digest] = data
    return parts


def readable(db: Database, reading: str) -> list[str]:
    """Returns the names of the encoders of "text" or "image" that the caller may fit with."""
    rows = db.read_catalog(
        "SELECT model FROM {schema}.model_versions JOIN {schema}._usable_versions USING (model, version) "
        "WHERE kind = 'encoder' AND deployed AND readable AND features[1] = $1 ORDER BY 1 LIMIT 100",
        reading,
    )
    return [row["model"] for row in rows]


def _is_held(db: Database, name: str) -> bool:
    """Counts an encoder that the caller may read, and the caller's own versions. It locks the holder against a drop."""
    query = """SELECT model_id FROM {schema}._usable_parts p JOIN {schema}._usable_versions USING (model_id, version)
        JOIN {schema}.models USING (model)
        WHERE p.name = $1 AND piece = 0 AND (kind = 'encoder' OR pg_has_role(owner, 'USAGE')) LIMIT 1"""
    locked = set[int]()
    while (rows := db.read_catalog(query, name)) and rows[0]["model_id"] not in locked:
        locked.add(holder := rows[0]["model_id"])
        db.as_owner("SELECT 1 FROM pgfit_models.models WHERE id = $1 FOR SHARE", holder)
    return bool(rows)


def _shared(db: Database, digest: str) -> bytes | None:
    """Maps the file that the server's connections share, and first writes it if there is none."""
    if not (shared := host.shared):
        return _read(db, digest)
    if mapped := shared.find(digest, raw=True):
        return mapped
    return (data := _read(db, digest)) and shared.share(digest, data, raw=True)


def _read(db: Database, digest: str) -> bytes | None:
    """Without the extension any role can write a part of that name, so a holder's bytes must have the digest."""
    query, name = db.read_catalog if db.remote else db.as_owner, PART + digest
    parts = sql.name(db.schema_name, "_usable_encoders") if db.remote else sql.name("pgfit_models", "parts")
    holders = "SELECT model_id, version, count(*) AS pieces FROM {parts} WHERE name = $1 GROUP BY 1, 2 ORDER BY 1, 2"
    one_piece = "SELECT data FROM {parts} WHERE name = $1 AND model_id = $2 AND version = $3 AND piece = $4"
    for holder in query(holders, name, parts=parts):
        keys = [(name, holder["model_id"], holder["version"], piece) for piece in range(holder["pieces"])]
        for key in (key for key in keys if key not in _unfinished):
            _unfinished[key] = b"".join(row["data"] for row in query(one_piece, *key, parts=parts))
        data = b"".join(_unfinished[key] for key in keys)
        _unfinished.clear()
        if hashlib.sha256(data).hexdigest() == digest:
            return data
    return None
