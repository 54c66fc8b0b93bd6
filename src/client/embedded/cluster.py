"""A private PostgreSQL cluster in a folder: no TCP port, and a socket that only its owner can reach."""

import hashlib
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from ...errors import UserError, insufficient_privilege, shorten
from .account import server_account

SUPERUSER = "postgres"
DATABASE = "postgres"
PORT = 5432  # Only names the socket file.

_STOP_SECONDS = 60
# A socket's path is limited to 107 bytes, and libpq splits it at commas.
_VALID_SOCKET_PATH = re.compile(r"[A-Za-z0-9_./-]{1,85}")


@dataclass(frozen=True)
class Cluster:
    bindir: Path
    directory: Path

    @property
    def data(self) -> Path:
        return self.directory / "data"

    @property
    def log(self) -> Path:
        return self.directory / "server.log"

    @property
    def socket_directory(self) -> Path:
        inside = self.directory / "socket"
        if _VALID_SOCKET_PATH.fullmatch(str(inside)):
            return inside
        # Not TMPDIR: every shell must arrive at the same path, and a short one.
        return Path("/tmp") / f"pgfit-{os.geteuid()}-{hashlib.sha256(bytes(self.directory)).hexdigest()[:16]}"

    @property
    def dsn(self) -> str:
        return f"postgresql://{SUPERUSER}@:{PORT}/{DATABASE}?host={self.socket_directory}"

    def exists(self) -> bool:
        return (self.data / "PG_VERSION").exists()

    def is_running(self) -> bool:
        # Not "pg_ctl status": it believes a process id that has been reused, and misses a server of another account.
        with socket.socket(socket.AF_UNIX) as probe:
            return self.exists() and probe.connect_ex(str(self.socket_directory / f".s.PGSQL.{PORT}")) == 0

    def create(self, options: Sequence[str]) -> None:
        """Runs initdb beside the data directory, so that an interrupted run leaves no half-made cluster."""
        temporary = Path(mkdtemp(prefix="data-", dir=self.directory))
        server_account().chown(temporary)
        access = [f"--username={SUPERUSER}", "--auth-local=trust", "--auth-host=reject"]
        done = self._run("initdb", f"--pgdata={temporary}", "--encoding=UTF8", *access, *options)
        if done.returncode != 0:
            shutil.rmtree(temporary, ignore_errors=True)
            raise UserError(f"could not create the server: {_last_error(done.stdout)}")
        with (temporary / "postgresql.conf").open("a") as file:
            file.write("include 'pgfit.conf'\n")
        temporary.rename(self.data)

    def start(self, settings: Mapping[str, str], environment: Mapping[str, str]) -> None:
        _make_private(self.socket_directory)
        own = {"listen_addresses": "", "port": str(PORT), "unix_socket_directories": str(self.socket_directory)}
        lines = [f"{name} = {_literal(value)}\n" for name, value in {**settings, **own}.items()]
        (self.data / "pgfit.conf").write_text("# Rewritten at every start.\n" + "".join(lines))
        server_account().chown(self.data)
        # The server inherits pg_ctl's output. Its --log would paste the path into a shell command.
        with self.log.open("a") as log:
            done = self._run("pg_ctl", "start", "--wait", "--silent", environment=environment, output=log.fileno())
        if done.returncode != 0:
            raise UserError(
                f"could not start the server: {_last_error(self.log.read_text(errors='replace'))}",
                hint=f"Its log is {self.log}.",
            )

    def stop(self) -> None:
        pid_file = self.data / "postmaster.pid"
        os.kill(int(pid_file.read_text().split()[0]), signal.SIGINT)  # PostgreSQL's fast shutdown.
        deadline = time.monotonic() + _STOP_SECONDS
        while pid_file.exists():
            if time.monotonic() > deadline:
                raise UserError(f"the server has not stopped after {_STOP_SECONDS} s", hint=f"Its log is {self.log}.")
            time.sleep(0.05)
        if self.socket_directory.exists() and not any(self.socket_directory.iterdir()):
            self.socket_directory.rmdir()

    def psql(self, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Returns psql's command and environment. The address is in the latter, so that -U and -d can override it."""
        environment = {name: value for name, value in os.environ.items() if name not in ("PGHOSTADDR", "PGSERVICE")}
        environment.update(PGHOST=str(self.socket_directory), PGPORT=str(PORT), PGUSER=SUPERUSER, PGDATABASE=DATABASE)
        return [str(self.bindir / "psql"), *arguments], environment

    def _run(
        self, program: str, *arguments: str, environment: Mapping[str, str] = {}, output: int = subprocess.PIPE
    ) -> "subprocess.CompletedProcess[str]":
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "PYTHON"))}
        # PL/Python takes its standard library from the first python3 on the PATH, which must be the server's own.
        path = os.pathsep.join([str(self.bindir), "/usr/bin", os.environ.get("PATH", os.defpath)])
        return subprocess.run(
            [*server_account().wrapper, self.bindir / program, *arguments],
            env={**inherited, "PATH": path, "LC_ALL": "C.UTF-8", "PGDATA": str(self.data), **environment},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )


def _make_private(directory: Path) -> None:
    """The server trusts whoever reaches its socket, so this folder is its only lock."""
    directory.mkdir(mode=0o700, exist_ok=True)
    found = directory.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise insufficient_privilege(
            f"{directory} is not a folder of yours", hint='Remove it, or choose another "--dir".'
        )
    directory.chmod(0o700)


def _literal(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def _last_error(output: str) -> str:
    errors = re.findall(r"(?:FATAL|PANIC|error): +(.+)", output) or output.strip().splitlines()
    return shorten(errors[-1], 200) if errors else "no reason given"
