"""Keeps what a database with no extension holds from running on this host. Any role there can write its own parts.

A version is used as it is only if this host has made it. Any other is admitted as an imported bundle is: parsed,
written anew, and converted to ONNX here.
"""

import hashlib
import json

from cachetools import LRUCache

from ....modules.model import Version
from ...local import host
from ..bridge import Database

_admitted: LRUCache[bytes, Version] = LRUCache(4)


def vouch_for(db: Database, version: Version) -> None:
    if db.remote:
        host.vouch_for(_digest(version))


def checkpoint(db: Database, stored: Version) -> Version:
    """Nothing of a checkpoint is run but its network, which is parsed. pgfit gives it no ONNX form."""
    return stored.without("onnx", "reading", "scoring") if db.remote else stored


def version(db: Database, stored: Version) -> Version:
    """Takes a whole version."""
    if not db.remote or host.is_vouched_for(digest := _digest(stored)):
        return stored
    if digest not in _admitted:
        from ....modules.exchange.bundle import Bundle, Facts

        _admitted[digest] = Bundle(stored, Facts(source="")).admitted(db.executor, db.say)
        vouch_for(db, _admitted[digest])
    return _admitted[digest]


def _digest(version: Version) -> bytes:
    parts = {name: hashlib.sha256(data).hexdigest() for name, data in sorted(version.parts.items())}
    return json.dumps([version.kind.name, parts]).encode()
