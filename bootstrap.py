#!/usr/bin/env python3
"""Sets up .venv in this checkout, unless that is done, and runs a task in it. Needs nothing but Python.

python3 bootstrap.py demo [ARGS]          pgfit demo
python3 bootstrap.py test [ARGS]          pytest without the slow tests, in three processes; -n0 makes it one
python3 bootstrap.py test --all [ARGS]    the same with the slow tests
python3 bootstrap.py lint                 ruff, mypy and import-linter
"""

import contextlib
import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

OLDEST_PYTHON = (3, 11)
# The releases of TensorFlow that pyproject.toml allows have wheels only within these bounds.
NEWEST_PYTHON = (3, 14)
OLDEST_GLIBC = (2, 27)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")

REQUIREMENTS = {"demo": ".", "test": ".[test]", "lint": ".[lint]"}
LINTERS = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]
SECONDS_PER_DOT = 2


def fail(message: str) -> None:
    sys.exit(f"bootstrap: {message}")


def succeeds(*command: str, cwd: Path = ROOT) -> bool:
    try:
        return subprocess.call(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def make_environment() -> None:
    # An environment is of no use once its Python is gone or out of this user's reach.
    suitable = f"{OLDEST_PYTHON} <= sys.version_info[:2] <= {NEWEST_PYTHON}"
    if not succeeds(PYTHON, "-c", f"import sys; sys.exit(not {suitable})"):
        print(f"Making {VENV}", flush=True)
        venv.create(VENV, clear=True, symlinks=True)
    if importlib.util.find_spec("ensurepip") and not has_pip():
        succeeds(PYTHON, "-m", "ensurepip", "--default-pip")
    if not has_pip() and shutil.which("apt-get"):
        add_pip_from_debian()
    if not has_pip():
        fail("this Python cannot add pip to a virtual environment. On Debian and Ubuntu, install python3-venv.")


def has_pip() -> bool:
    return succeeds(PYTHON, "-c", "import pip")


def add_pip_from_debian() -> None:
    """Debian's Python lacks ensurepip. Unpacking the package with pip's wheel needs no root and alters no system."""
    print("This Python has no ensurepip; fetching pip from the distribution", flush=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "partial").mkdir()
        apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}", "-o", f"Dir::Cache={scratch}"]
        succeeds(*apt, "update")
        succeeds(*apt, "download", "python3-pip-whl", cwd=scratch)
        for package in scratch.glob("*.deb"):
            succeeds("dpkg-deb", "--extract", str(package), str(scratch / "files"))
        for wheel in scratch.glob("files/**/pip-*.whl"):
            succeeds(PYTHON, str(wheel / "pip"), "install", "--no-index", str(wheel))


def pip_install(*arguments: str) -> None:
    """Runs pip, and shows its stage and a growing row of dots. Its own output appears only if it fails."""
    command = [PYTHON, "-u", "-m", "pip", "install", "--no-input", *arguments]
    with tempfile.NamedTemporaryFile() as log:
        print("Fetching packages", end="", flush=True)
        installing = False
        with subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT) as pip:
            while pip.returncode is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    pip.wait(SECONDS_PER_DOT)
                output = Path(log.name).read_text(errors="replace")
                if not installing and "Installing collected packages" in output:
                    installing = True
                    print("\nInstalling them", end="")
                print(".", end="", flush=True)
    print(flush=True)
    if pip.returncode != 0:
        sys.stderr.write(output)
        fail("pip failed, as shown above.")


def set_up(task: str) -> None:
    stamp = VENV / f"bootstrap-{task}.sha256"
    digest = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if succeeds(PYTHON, "-I", "-c", "import pgfit") and stamp.exists() and stamp.read_text() == digest:
        return
    for folder in (ROOT, VENV):
        if folder.exists() and not os.access(folder, os.W_OK):
            fail(f"you cannot write into {folder}. Clone the repository into a folder of your own.")
    make_environment()
    print("Installing pgfit and what it needs. The first time, TensorFlow makes this take a few minutes.", flush=True)
    pip_install("--editable", REQUIREMENTS[task])
    stamp.write_text(digest)


def run(task: str, arguments: "list[str]") -> None:
    if task == "lint":
        failures = [subprocess.call([VENV / "bin" / name, *rest], cwd=ROOT) for name, *rest in LINTERS]
        sys.exit(1 if any(failures) else 0)
    if task == "test":
        os.chdir(ROOT)
        chosen = [] if "--all" in arguments else ["-m", "not slow"]
        chosen += [argument for argument in arguments if argument != "--all"]
        # One process, with a server of its own, for each of the groups in tests/conftest.py.
        os.execv(PYTHON, [PYTHON, "-m", "pytest", "--numprocesses=3", "--dist=loadgroup", *chosen])
    os.execv(PYTHON, [PYTHON, str(VENV / "bin" / "pgfit"), "demo", *arguments])


def dotted(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


def check_platform() -> None:
    python = sys.version_info[:2]
    if python < OLDEST_PYTHON:
        fail(
            f"pgfit needs Python {dotted(OLDEST_PYTHON)} or later, and this is {dotted(python)}. "
            "Run bootstrap.py with a newer one."
        )
    if python > NEWEST_PYTHON:
        fail(
            f"the TensorFlow that pgfit needs has no wheels for Python {dotted(python)}. "
            f"Run bootstrap.py with Python {dotted(OLDEST_PYTHON)} to {dotted(NEWEST_PYTHON)}."
        )
    library, version = platform.libc_ver()
    if sys.platform == "linux" and (library != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC):
        found = f"glibc {version}" if library == "glibc" else "a Linux without glibc, such as Alpine"
        fail(
            f"the TensorFlow that pgfit needs has no wheels for {found}. "
            f"Use a system or a container with glibc {dotted(OLDEST_GLIBC)} or later, such as Debian 10 or RHEL 8."
        )


def main(arguments: "list[str]") -> None:
    check_platform()
    if arguments in (["-h"], ["--help"]):
        print(__doc__)
        return
    if not arguments or arguments[0] not in REQUIREMENTS:
        fail("name a task: demo, test or lint")
    try:
        set_up(arguments[0])
        run(arguments[0], arguments[1:])
    except OSError as error:
        fail(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main(sys.argv[1:])
