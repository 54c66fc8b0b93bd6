"""An existing PostgreSQL installation, as its pg_config describes it."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError, insufficient_privilege
from .diagnostics import capture
from .dialects import Dialect
from .extension import LaunchConfig, compile_package, write_extension

_WHICH_PG_CONFIG = 'Give "--pg-config" the one of your server, such as /usr/lib/postgresql/17/bin/pg_config.'


@dataclass(frozen=True, kw_only=True)
class Installation:
    version: str
    extension_directory: Path

    @classmethod
    def from_pg_config(cls, pg_config: str) -> "Installation":
        try:
            done = capture([pg_config, "--version", "--sharedir"])
        except OSError as error:
            raise UserError(f'could not run "{pg_config}": {error.strerror}', hint=_WHICH_PG_CONFIG) from error
        lines = done.stdout.splitlines()
        if done.returncode != 0 or len(lines) != 2 or not lines[0].startswith("PostgreSQL "):
            raise UserError(f'"{pg_config}" does not answer as pg_config does', hint=_WHICH_PG_CONFIG)
        directory = Path(lines[1]) / "extension"
        if not directory.is_dir():
            raise UserError(f'"{pg_config}" names {directory}, but no server is there', hint=_WHICH_PG_CONFIG)
        return cls(version=lines[0].split()[1], extension_directory=directory)

    @property
    def dialect(self) -> Dialect:
        return Dialect.of(self.extension_directory.parent, self.version)

    def has_plpython(self) -> bool:
        return (self.extension_directory / "plpython3u.control").exists()

    def install(self, schema: str) -> list[Path]:
        compile_package()
        try:
            return write_extension(self.extension_directory, LaunchConfig.of(), schema, self.dialect)
        except PermissionError as error:
            raise insufficient_privilege(
                f"no permission to write into {self.extension_directory}",
                hint="Run the same command with sudo, naming pgfit by its full path.",
            ) from error
