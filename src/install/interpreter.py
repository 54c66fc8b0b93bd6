"""Checks that the server's user can follow a launch file to a Python that has all that pgfit needs."""

import json
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from subprocess import CompletedProcess

from ..errors import listing, shorten
from .diagnostics import Finding, Runner
from .extension import PACKAGE, LaunchConfig

REINSTALL = 'Run "pgfit install" with the pg_config of this server.'

_IMPORTS = ("pgfit", "numpy", "onnxruntime", "tensorflow", "keras", "tf2onnx")


def inaccessible_folder(launch: LaunchConfig) -> Path | None:
    """Returns the outermost folder on the way to the interpreter or the package that other users cannot enter."""
    for path in (Path(launch.python), Path(launch.python).resolve(), Path(launch.relay)):
        for folder in reversed(path.parents):
            try:
                if not folder.stat().st_mode & stat.S_IXOTH:
                    return folder
            except OSError:
                break
    return None


def relocation_hint(folder: Path | None) -> str:
    closed = f"Other users cannot enter {folder}. " if folder else ""
    return f'{closed}Install Python and pgfit where the server can read them, such as /opt, then run "pgfit install".'


def check_interpreter(runner: Runner, launch_file: str, version: str) -> Iterator[Finding]:
    """`version` is that of the extension's files, which the package must match."""
    read = runner.run(["cat", launch_file])
    if read.returncode != 0:
        yield Finding("problem", f"{runner.who} cannot read {launch_file}: {_reason(read)}", REINSTALL)
        return
    try:
        entries = json.loads(read.stdout)
        launch = LaunchConfig(python=str(entries["python"]), relay=str(entries["relay"]))
    except (ValueError, KeyError, TypeError):
        yield Finding("problem", f"{launch_file} is damaged", REINSTALL)
        return
    for action, command in (
        (f"run {launch.python}", [launch.python, "-I", "-c", ""]),
        (f"read {launch.relay}", ["cat", launch.relay]),
    ):
        if (done := runner.run(command)).returncode != 0:
            message = f"{runner.who} cannot {action}: {_reason(done)}"
            yield Finding(
                "problem", message, relocation_hint(inaccessible_folder(launch)) if "denied" in message else REINSTALL
            )
            return
    yield Finding("ok", f"{runner.who} can run {launch.python}")
    yield from check_packages(runner, launch.python, version)


def check_packages(runner: Runner, python: str, version: str) -> Iterator[Finding]:
    probe = (PACKAGE / "install" / "probe.py").read_text(encoding="utf-8")
    done = runner.run([python, "-I", "-B", "-c", probe, *_IMPORTS])
    hint = f'Install pgfit again, with its dependencies, using "{shlex.quote(python)} -m pip install".'
    if done.returncode != 0:
        yield Finding("problem", f"that Python crashes while it imports {listing(_IMPORTS)}: {_reason(done)}", hint)
        return
    report = json.loads(done.stdout.splitlines()[-1])
    for name, reason in report["failures"].items():
        yield Finding("problem", f'that Python cannot import "{name}": {shorten(reason, 200)}', hint)
    if report["version"] not in (None, version):
        yield Finding("problem", f"that Python has pgfit {report['version']}, the server {version}", REINSTALL)
    if report["failures"]:
        return
    yield Finding("ok", f"that Python imports {listing(_IMPORTS)}")
    if uncompiled := report["uncompiled"]:
        command = shlex.join([python, "-m", "compileall", "-q", *_merged(uncompiled)])
        yield Finding("warning", "some bytecode is missing, which slows every start", f"As its owner, run: {command}")
    else:
        yield Finding("ok", "bytecode is compiled, or can be saved")


def _merged(paths: list[str]) -> list[str]:
    """Names site-packages once, in place of the dozens of packages in it."""
    return sorted({str(parent) if (parent := Path(path).parent).name == "site-packages" else path for path in paths})


def _reason(outcome: CompletedProcess[str]) -> str:
    lines = outcome.stderr.strip().splitlines()
    return shorten(lines[-1].rpartition(": ")[2], 200) if lines else "no reason given"
