"""The `.pgfit` file: a zip archive of a version's parts, and of `pgfit.json` with its kind, format and history."""

import io
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from ...errors import UserError, listing, program_limit_exceeded
from ..data import Executor
from ..deep_learning.fit import holdout
from ..deep_learning.fit.trainer import Epoch
from ..evaluation import profile
from ..model import Version
from ..model.checks import reading
from ..model.conformity import built
from .kinds import kind_named

# A bytea in hexadecimal must fit PostgreSQL's gigabyte.
MOST_BYTES = 500_000_000
_MOST_GROWTH = 20
_MANIFEST = "pgfit.json"
_PARTS = "parts/"
_OPTIONAL_PARTS = {holdout.PART: holdout.HeldOut, profile.PART: profile.Profile}


@dataclass(frozen=True, kw_only=True)
class Facts:
    """The columns of `model_versions` that tell how a version was made."""

    source: str
    metrics: dict[str, float] = field(default_factory=dict)
    training_rows: int | None = None
    validation_rows: int | None = None
    epochs: int | None = None
    best_epoch: int | None = None
    stop_reason: str | None = None
    compile_params: str | None = None
    fit_params: str | None = None
    options: dict[str, Any] | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Bundle:
    """A version with its history."""

    version: Version
    facts: Facts
    log: tuple[Epoch, ...] = ()

    @classmethod
    def unpack(cls, data: bytes) -> "Bundle":
        """Checks the history. The parts are as the file has them."""
        with reading("the bundle"), zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_size(size := sum(member.file_size for member in archive.infolist()))
            if size > _MOST_GROWTH * len(data) + (1 << 20):
                raise program_limit_exceeded(
                    f"the bundle of {len(data)} bytes would unpack to {size}",
                    hint="Give it as export_model wrote it, without compression.",
                )
            names = [name for name in archive.namelist() if name.startswith(_PARTS)]
            manifest = json.loads(member(archive, _MANIFEST))
            parts = {name.removeprefix(_PARTS): member(archive, name) for name in names}
            format = built(int, manifest["format"], "format")
            version = Version(parts, kind_named(manifest["kind"], format), format)
            facts, log = built(Facts, manifest["facts"], "facts"), built(tuple[Epoch, ...], manifest["log"], "log")
        return cls(version, facts, log)

    def admitted(self, executor: Executor, say: Callable[[str], None]) -> Version:
        """Returns a version that the server can trust: every part is parsed, checked and written anew."""
        given = self.version
        version = given.kind.admitted(given, executor)
        for name, kind in _OPTIONAL_PARTS.items():
            with suppress(UserError), reading(name):
                version = version.with_parts(built(kind, json.loads(given.parts[name]), name).part())
        if unread := given.parts.keys() - version.parts.keys() - {"onnx"}:
            names = listing(sorted(unread))
            say(f"left out the parts {names}, which are unknown or damaged; scoring does not need them")
        return version

    def pack(self) -> bytes:
        version, buffer = self.version, io.BytesIO()
        check_size(sum(map(len, version.parts.values())))
        history = {"facts": asdict(self.facts), "log": [asdict(epoch) for epoch in self.log]}
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(_MANIFEST, json.dumps({"kind": version.kind.name, "format": version.format} | history))
            for name, data in sorted(version.parts.items()):
                archive.writestr(_PARTS + name, data)
        return buffer.getvalue()


def member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unpacks no more than the size that the archive states, which `ZipFile.read` would check only afterwards."""
    info = archive.getinfo(name)
    check_size(info.file_size)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed by another method than deflate")
    with archive.open(info) as file:
        return file.read(info.file_size)


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise program_limit_exceeded(
            f"the model takes {size} bytes, and a bundle holds up to {MOST_BYTES}",
            hint="Between databases, pg_dump moves models of any size.",
        )
