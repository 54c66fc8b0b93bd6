"""An embedded server of the last release, made from the repository's history and this environment's packages."""

import os
import site
import subprocess
import sysconfig
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

VERSION, _COMMIT = "0.1.0", "d8ad159"
_SERVER = "import pathlib; from pgfit.client.server import EmbeddedServer as E; server = E(pathlib.Path('server')); "


@contextmanager
def release_server(folder: Path) -> Iterator[str]:
    """Yields its DSN."""
    venv.create(folder, symlinks=True)
    archive = subprocess.check_output(["git", "archive", _COMMIT, "src", "sql"], cwd=Path(__file__).parent.parent)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    os.symlink(folder / "src", packages / "pgfit")
    (packages / "others.pth").write_text(f"import site; [*map(site.addsitedir, {site.getsitepackages()!r})]\n")

    def run(code: str) -> str:
        return subprocess.check_output([folder / "bin" / "python", "-I", "-c", _SERVER + code], cwd=folder, text=True)

    try:
        yield run("server.start(); print(server.cluster.dsn)").strip()
    finally:
        run("server.stop()")
