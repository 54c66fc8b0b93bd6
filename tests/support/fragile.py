"""A private server for doing harm to: its spool is on a small disk of its own, and it may adopt orphans."""

import contextlib
import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from .sql import wait_until

_NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]
# PostgreSQL refuses to be root, even a namespace's.
_MOUNT = 'mount -t tmpfs -o size=32m spool "$TMPDIR" && exec unshare --user --map-user=65534 --map-group=65534 "$@"'
# 36 is PR_SET_CHILD_SUBREAPER, which makes a process the parent of orphans below it, as process 1 is.
_ADOPT = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"


class FragileServer:
    """Takes over a cluster that is running, and starts it again by itself, because pg_ctl would fork."""

    def __init__(self, cluster, *, adopts):
        self.cluster, self.spool = cluster, cluster.directory / "spool"
        self.spool.mkdir()
        self._environment = self._postmaster().environ() | {"TMPDIR": str(self.spool)}
        mounted = [*_NAMESPACE, "sh", "-c", _MOUNT, "sh"]
        if subprocess.run([*mounted, "true"], env=self._environment, capture_output=True).returncode:
            pytest.skip("this machine allows no private mount, which the spool's disk needs")
        self._command = [*mounted, *[sys.executable, "-I", "-c", _ADOPT] * adopts, cluster.bindir / "postgres"]
        cluster.stop()
        cluster.socket_directory.mkdir(0o700, exist_ok=True)
        self._start()

    def stop_immediately_and_start(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        self._start()

    @contextlib.contextmanager
    def full_disk(self):
        with open(self._disk / "ballast", "wb", buffering=0) as ballast:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):  # noqa: PT012
                while True:
                    ballast.write(bytes(1 << 20))
            yield
        (self._disk / "ballast").unlink()

    def processes(self, kind):
        """Returns pgfit's processes of that kind, from any start of this server."""
        return [
            process
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("TMPDIR") == str(self.spool)
            and re.search(rf"^pgfit {kind}|/{kind}\.py", " ".join(process.info["cmdline"]))
        ]

    def leftovers(self):
        """Returns the processes that work for a connection, and whatever takes up the server's disks."""
        found = self.processes("coordinator") + self.processes("worker")
        found += [*self._disk.iterdir(), *(self.cluster.data / "pg_stat_tmp").glob("pgfit_*")]
        used = psutil.disk_usage(str(self._disk)).used
        return [*found, f"{used} bytes of spool"] if used else found

    @property
    def _disk(self):
        return Path(f"/proc/{self._process.pid}/root", self.spool.relative_to("/"))

    def _postmaster(self):
        return psutil.Process(int((self.cluster.data / "postmaster.pid").read_text().split()[0]))

    def _start(self):
        with self.cluster.log.open("a") as log:
            self._process = subprocess.Popen(self._command, env=self._environment, stdout=log, stderr=log, cwd="/")
        ready = [self.cluster.bindir / "pg_isready", "--quiet", "--dbname", self.cluster.dsn]
        wait_until(lambda: subprocess.run(ready).returncode == 0)
