"""Writes the extension's files from this source tree, with the generator that `pgfit install` uses.

Usage: generate.py OUTPUT SCHEMA PYTHON PACKAGE_DIR SHAREDIR SERVER, where an empty PACKAGE_DIR means: ask PYTHON.
The last two are what pg_config answers to --sharedir and --version.
"""

import importlib.util
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"


def import_source_as_pgfit() -> None:
    spec = importlib.util.spec_from_file_location("pgfit", SOURCE / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules["pgfit"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["pgfit"])


def ask_for_package(python: str, version: str) -> str:
    question = "import pgfit; print(pgfit.__version__); print(pgfit.__path__[0])"
    try:
        answer = subprocess.check_output([python, "-I", "-c", question], text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"{python} does not have pgfit. Install it there, or set PGFIT_PYTHON or PGFIT_PACKAGE_DIR.")
    found, directory = answer.splitlines()
    if found != version:
        sys.exit(f"{python} has pgfit {found}, but this source is {version}. Install this source there.")
    return directory


def main(output: str, schema: str, python: str, package: str, sharedir: str, server: str) -> None:
    import_source_as_pgfit()
    from pgfit import __version__
    from pgfit.errors import UserError
    from pgfit.install.dialects import Dialect
    from pgfit.install.extension import LaunchConfig, write_extension

    launch = LaunchConfig.of(python, Path(package or ask_for_package(python, __version__)))
    try:
        write_extension(Path(output), launch, schema, Dialect.of(Path(sharedir), server.removeprefix("PostgreSQL ")))
    except UserError as error:
        sys.exit(f"{error.message}. {error.hint}")


if __name__ == "__main__":
    main(*sys.argv[1:])
