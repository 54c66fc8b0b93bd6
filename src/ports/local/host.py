"""What pgfit keeps on a host that computes for a database with no extension, and trusts in place of that database."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ...errors import UserError, insufficient_privilege, shorten

_TEXTS = ("ray_address", "spool_directory")


def folder() -> Path:
    """Returns the folder that this user's coordinators share, as a server's do its pg_stat_tmp."""
    path = Path(tempfile.gettempdir(), f"pgfit-host-{os.geteuid()}")
    path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise insufficient_privilege(f"{path} is not a private folder of yours", hint="Remove it, or set TMPDIR.")
    return path


def settings(names: Collection[str]) -> dict[str, int | str]:
    """Returns those of the settings that the environment has, each as PGFIT_ and its name in capitals."""
    found: dict[str, int | str] = {}
    for name in names:
        if value := os.environ.get(variable := f"PGFIT_{name.upper()}"):
            if name not in _TEXTS and not (
                value.isdecimal() and len(value) < 10 and int(value) >= (name != "wait_seconds")
            ):
                raise UserError(
                    f'invalid value for {variable}: "{shorten(value)}"', hint="Give a whole number above 0."
                )
            found[name] = value if name in _TEXTS else int(value)
    return found


def vouch_for(content: bytes) -> None:
    """Records that this host has made or checked what has that digest. Losing the record only costs time."""
    with suppress(OSError):
        _record(content).parent.mkdir(exist_ok=True)
        _record(content).touch()


def is_vouched_for(content: bytes) -> bool:
    return _record(content).exists()


def _record(content: bytes) -> Path:
    return folder() / "checked" / hashlib.sha256(content).hexdigest()
