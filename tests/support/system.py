"""A copy of the system's PostgreSQL, so that tests can install into it and leave the original alone."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from pgfit.client.embedded.cluster import Cluster


def _ask(pg_config, name):
    return Path(subprocess.check_output([pg_config, f"--{name}"], text=True).strip())


def _find_pg_config():
    if chosen := os.environ.get("PGFIT_TEST_PG_CONFIG"):
        return chosen
    # On Debian, the pg_config on the PATH speaks only for the newest of the installed versions.
    for pg_config in [*sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_config")), shutil.which("pg_config")]:
        if pg_config and (_ask(pg_config, "sharedir") / "extension" / "plpython3u.control").exists():
            return pg_config
    pytest.skip("this machine has no PostgreSQL with plpython3u")


class SystemPostgres:
    """PostgreSQL finds its folders relative to its programs, so a copy that keeps their layout works as it is."""

    def __init__(self, root):
        original = _find_pg_config()
        for name in ("bindir", "pkglibdir", "sharedir"):
            folder = _ask(original, name)
            skipped = shutil.ignore_patterns("bitcode", "man", "pgfit*")
            shutil.copytree(folder, root / folder.relative_to("/"), ignore=skipped, dirs_exist_ok=True)
        self.bindir = root / _ask(original, "bindir").relative_to("/")
        self.pg_config = self.bindir / "pg_config"
        self.extension_directory = _ask(self.pg_config, "sharedir") / "extension"
        assert self.extension_directory.is_relative_to(root.resolve())

    def start(self, directory):
        cluster = Cluster(self.bindir, directory)
        cluster.create(["--locale=C.UTF-8", "--no-sync"])
        cluster.start(settings={"fsync": "off"}, environment={})
        return cluster
