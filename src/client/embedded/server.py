"""The embedded server: a private cluster of the downloaded PostgreSQL, with the extension created and a worker."""

import os
import re
import sys
from pathlib import Path

from ...errors import UserError, insufficient_privilege
from ...install import extension
from ..common.connection import connect
from . import binaries, worker
from .cluster import Cluster

DIRECTORY_VARIABLE = "PGFIT_SERVER_DIR"

_LOCK_FILE = "pgfit.lock"
_INITDB_OPTIONS = ["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]


def default_directory() -> Path:
    if chosen := os.environ.get(DIRECTORY_VARIABLE):
        return Path(chosen)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "pgfit" / "server"


class EmbeddedServer:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = (directory or default_directory()).resolve()
        self.cluster = Cluster(binaries.prefix() / "bin", self.directory)
        self.extension_directory = self.directory / "share" / "extension"

    def start(self) -> bool:
        """Does whatever is left to do before the extension can be used. Tells whether the server had to be started."""
        self._claim_directory()
        with binaries.locked(self.directory / _LOCK_FILE):
            binaries.ensure_downloaded()
            extension.compile_package()
            self._warn_if_script_changed()
            extension.write_extension(self.extension_directory, extension.LaunchConfig.of())
            if not self.cluster.exists():
                self.cluster.create(_INITDB_OPTIONS)
            if stopped := not self.cluster.is_running():
                self.cluster.start(
                    settings={"extension_control_path": f"{self.extension_directory.parent}:$system"},
                    environment={extension.LAUNCH_VARIABLE: str(self.extension_directory / extension.LAUNCH_FILE)},
                )
            with connect(self.cluster.dsn) as cursor:
                cursor.execute("CREATE EXTENSION IF NOT EXISTS pgfit CASCADE; ALTER EXTENSION pgfit UPDATE")
            worker.start(self.cluster)
        return stopped

    def stop(self) -> bool:
        """Tells whether the server was running."""
        if not self.cluster.exists():
            return False
        with binaries.locked(self.directory / _LOCK_FILE):
            worker.stop(self.cluster)
            if running := self.cluster.is_running():
                self.cluster.stop()
        return running

    def _warn_if_script_changed(self) -> None:
        """Between releases the SQL changes under one version number, and no update script leads from old to new."""
        earlier = self.extension_directory / extension.SCRIPT_FILE
        if self.cluster.exists() and earlier.exists() and earlier.read_text(encoding="utf-8") != extension.script():
            print(
                "pgfit's SQL has changed since this server was set up. To take it, at the cost of the models, run"
                ' "DROP EXTENSION pgfit CASCADE; CREATE EXTENSION pgfit" there.',
                file=sys.stderr,
            )

    def _claim_directory(self) -> None:
        # A colon separates the entries of extension_control_path, and initdb passes its path through a shell.
        if found := re.search(r'[:"$`\\\n]', str(self.directory)):
            raise UserError(f"the server's folder cannot have {found[0]!r} in its path", hint='Choose another "--dir".')
        self.directory.mkdir(parents=True, exist_ok=True)
        if self.directory.stat().st_uid != os.geteuid():
            raise insufficient_privilege(f"{self.directory} belongs to another user", hint='Choose another "--dir".')
        if any(self.directory.iterdir()) and not (self.directory / _LOCK_FILE).exists():
            raise UserError(f"{self.directory} holds other files", hint='Give "--dir" a new or empty folder.')
        self.directory.chmod(0o700)
