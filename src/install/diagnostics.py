"""What the checks share: findings, and ways to run a command as the server's user, or as near as rights allow."""

import json
import os
import pwd
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from subprocess import CompletedProcess
from typing import Literal

from psycopg2.extensions import cursor as Cursor

_SERVER_USERS = ("postgres", "gpadmin")
capture = partial(subprocess.run, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")


class LocalRunner:
    """Runs commands on this machine: for root as the user that servers usually have, and otherwise as the caller."""

    def __init__(self, *, as_server: bool = True) -> None:
        candidates = [user for user in pwd.getpwall() if user.pw_name in _SERVER_USERS]
        self._user = candidates[0] if as_server and candidates and os.geteuid() == 0 else None
        self.who = f'the user "{self._user.pw_name}"' if self._user else "your user"

    def run(self, command: Sequence[str]) -> CompletedProcess[str]:
        user = self._user
        try:
            return capture(
                command,
                user=user.pw_uid if user else None,
                group=user.pw_gid if user else None,
                extra_groups=os.getgrouplist(user.pw_name, user.pw_gid) if user else None,
                env={**os.environ, "HOME": user.pw_dir} if user else None,
                cwd="/",
            )
        except OSError as error:
            return CompletedProcess(command, 127, "", error.strerror or "")


# The command arrives and its outcome leaves through a setting: a DO block works on a standby, but takes no arguments.
_RUN_IN_SERVER = """
DO LANGUAGE plpython3u $$
import json, subprocess
command = json.loads(plpy.execute("SELECT pg_catalog.current_setting('pgfit_doctor.value') AS v")[0]["v"])
try:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    outcome = [done.returncode, done.stdout, done.stderr]
except OSError as error:
    outcome = [127, "", error.strerror]
plan = plpy.prepare("SELECT pg_catalog.set_config('pgfit_doctor.value', $1, false)", ["text"])
plpy.execute(plan, [json.dumps(outcome)])
$$
"""


class ServerRunner:
    """Has the server itself run the command, which takes a superuser and plpython3u."""

    who = "the server's user"

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor

    def run(self, command: Sequence[str]) -> CompletedProcess[str]:
        self._cursor.execute("SELECT pg_catalog.set_config('pgfit_doctor.value', %s, false)", [json.dumps(command)])
        self._cursor.execute(_RUN_IN_SERVER)
        self._cursor.execute("SELECT pg_catalog.current_setting('pgfit_doctor.value')")
        return CompletedProcess(command, *json.loads(self._cursor.fetchall()[0][0]))


# Runs commands. Its `who` names its user in messages.
Runner = LocalRunner | ServerRunner


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    message: str
    hint: str = ""

    def __str__(self) -> str:
        return f"{self.level:8} {self.message}" + (f"\n{'':8} {self.hint}" if self.hint else "")
