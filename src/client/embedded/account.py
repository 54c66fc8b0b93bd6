"""Who runs a private server. PostgreSQL refuses root, yet must read a Python that may lie in root's home."""

import functools
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import insufficient_privilege

_NOBODY = 65534


@dataclass(frozen=True)
class Account:
    wrapper: tuple[str, ...]
    """What goes before a command to run it under this account."""
    uid: int
    """The owner of the files that such a command makes, as the caller sees them."""

    def chown(self, directory: Path) -> None:
        """Makes this account the folder's owner, which PostgreSQL demands of a data directory."""
        if directory.stat().st_uid != self.uid:
            for path in [*directory.rglob("*"), directory]:
                os.chown(path, self.uid, -1, follow_symlinks=False)


# Both keep root's access to files, which is acceptable only behind a socket that root alone can reach.
_ROOT_RENAMED = Account(("unshare", "--user", f"--map-user={_NOBODY}", f"--map-group={_NOBODY}"), uid=0)
_NOBODY_WITH_FILE_ACCESS = Account(
    (
        # Bytecode that belonged to nobody could be altered by any other process of that user.
        *("env", "PYTHONDONTWRITEBYTECODE=1"),
        *("setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"),
        *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
        # Without this bit access(2), with which PostgreSQL finds its programs, ignores the capability.
        "--securebits=+no_setuid_fixup",
    ),
    uid=_NOBODY,
)


@functools.cache
def server_account() -> Account:
    if os.geteuid() != 0:
        return Account((), uid=os.geteuid())
    for account in (_ROOT_RENAMED, _NOBODY_WITH_FILE_ACCESS):
        with suppress(OSError):
            if subprocess.run([*account.wrapper, "true"], capture_output=True).returncode == 0:
                return account
    raise insufficient_privilege(
        'PostgreSQL does not run as root, and neither "unshare" nor "setpriv" can change the user here',
        hint="Run pgfit as an ordinary user, or install util-linux.",
    )
