"""The earlier releases in tests/frozen/releases, as freeze.py there wrote them."""

import json
import lzma
from pathlib import Path

RELEASES = Path(__file__).parents[1] / "frozen" / "releases"
VERSIONS = sorted(path.name for path in RELEASES.glob("*.*.*"))


def frozen(version, name):
    return lzma.decompress((RELEASES / version / f"{name}.xz").read_bytes()).decode()


def answers(version):
    return json.loads(frozen(version, "answers.json"))


def dump(version):
    """The release's dump, made to create that release's extension. pg_dump names no version."""
    creation = "CREATE EXTENSION IF NOT EXISTS pgfit WITH SCHEMA madlib"
    return frozen(version, "dump.sql").replace(creation, f"{creation} VERSION '{version}'")
