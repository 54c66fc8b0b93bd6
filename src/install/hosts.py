"""Repeats an installation on the other hosts of a Greenplum cluster."""

import shlex
import socket
from collections.abc import Iterable, Iterator

from psycopg2.extensions import cursor as Cursor

from .. import __version__
from ..errors import shorten
from .diagnostics import Finding, capture
from .extension import SCRIPT_FILE, LaunchConfig


def other_hosts(cursor: Cursor) -> list[str]:
    """Includes those of the mirrors and the standby, which must be ready to take over."""
    cursor.execute("SELECT DISTINCT hostname FROM pg_catalog.gp_segment_configuration ORDER BY 1")
    own = socket.gethostname()
    return [host for (host,) in cursor.fetchall() if host not in ("localhost", own, own.partition(".")[0])]


def install_command(pg_config: str, schema: str) -> str:
    """Returns the command for one host, which must have this Python, with pgfit, at the same path."""
    arguments = ["install", "--pg-config", pg_config, "--schema", schema, "--this-host"]
    return shlex.join([LaunchConfig.of().python, "-I", "-m", "pgfit.client", *arguments])


def install_on(hosts: Iterable[str], command: str) -> Iterator[Finding]:
    for host in hosts:
        if reason := _failure(host, command):
            hint = f"Put this Python and pgfit at the same path on {host}, and run there: {command}"
            yield Finding("problem", f"could not install on {host}: {shorten(reason, 200)}", hint)
        else:
            yield Finding("ok", f"installed on {host}")


def _failure(host: str, command: str) -> str | None:
    try:
        done = capture(["ssh", "-o", "BatchMode=yes", "--", host, command])
    except OSError as error:
        return f"ssh: {error.strerror}"
    if done.returncode:
        return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    return None if SCRIPT_FILE in done.stdout else f"its pgfit is not version {__version__}"
