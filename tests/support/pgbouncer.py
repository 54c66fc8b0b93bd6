"""PgBouncer in front of a private server."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from pgfit.client.embedded.account import server_account

from .sql import wait_until


@contextmanager
def pgbouncer(server, mode):
    """Gives the analyst's address. In transaction mode, the pool hands out its two connections in turn."""
    if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "users").write_text('"analyst" ""\n')
        Path(folder, "pool.ini").write_text(
            f"[databases]\n* = host={server.cluster.socket_directory} port=5432\n"
            f"[pgbouncer]\nlisten_addr =\nlisten_port = 6432\nunix_socket_dir = {folder}\n"
            f"auth_type = trust\nauth_file = {folder}/users\n"
            f"pool_mode = {mode}\ndefault_pool_size = {2 if mode == 'transaction' else 5}\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([*server_account().wrapper, program, "-q", f"{folder}/pool.ini"]) as process:
            try:
                wait_until(Path(folder, ".s.PGSQL.6432").exists, 30)
                yield f"host={folder} port=6432 user=analyst dbname=postgres"
            finally:
                process.terminate()
