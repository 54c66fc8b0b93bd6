import re
import runpy
import sys
import tomllib
import zipfile

import pytest

from support.commands import ROOT, complaint_of, output_of, run

BOOTSTRAP = str(ROOT / "bootstrap.py")


def on_platform(python, libc):
    setting = f"sys.version_info = {python}; sys.platform = 'linux'; platform.libc_ver = lambda: {libc}"
    script = f"import platform, runpy, sys; {setting}; runpy.run_path({BOOTSTRAP!r}, run_name='__main__')"
    return run(sys.executable, "-c", script)


@pytest.mark.parametrize(
    ("python", "libc", "message"),
    [
        ((3, 9, 2), ("glibc", "2.36"), "needs Python 3.11 or later, and this is 3.9"),
        ((3, 15, 0), ("glibc", "2.36"), "TensorFlow that pgfit needs has no wheels for Python 3.15"),
        ((3, 12, 0), ("glibc", "2.26"), "no wheels for glibc 2.26"),
        ((3, 12, 0), ("glibc", "2.5"), "glibc 2.27 or later"),
        ((3, 12, 0), ("", ""), "without glibc"),
        ((3, 14, 9), ("glibc", "2.27"), "name a task"),
    ],
)
def test_a_platform_without_tensorflow_is_told_so_first(python, libc, message):
    assert message in complaint_of(on_platform(python, libc))


def test_pip_allows_the_same_pythons():
    names = runpy.run_path(BOOTSTRAP)
    (_, oldest), (_, newest) = names["OLDEST_PYTHON"], names["NEWEST_PYTHON"]

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert project["requires-python"] == f">=3.{oldest},<3.{newest + 1}"


def test_unknown_task_lists_the_tasks():
    assert "demo, test or lint" in complaint_of(run(sys.executable, BOOTSTRAP, "dance"))


def call(statement):
    """Runs a statement in bootstrap.py's namespace, with this Python in place of the one in .venv."""
    script = f"import sys; from bootstrap import *; sys.modules['bootstrap'].PYTHON = sys.executable; {statement}"
    return run(sys.executable, "-c", script, cwd=ROOT)


def test_an_installation_shows_its_stages_and_nothing_of_pip(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "speck-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("speck.py", "")
        wheel.writestr("speck-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: speck\nVersion: 1\n")
        wheel.writestr("speck-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("speck-1.dist-info/RECORD", "")

    done = call(f"pip_install('--no-index', '--target={tmp_path}/target', '{path}')")

    assert re.fullmatch(r"Fetching packages\.*\nInstalling them\.+\n", output_of(done))
    assert done.stderr == ""
    assert (tmp_path / "target" / "speck.py").exists()


def test_a_failed_installation_shows_all_that_pip_said(tmp_path):
    done = call(f"pip_install('--no-index', '--find-links={tmp_path}', 'speck')")

    assert done.returncode == 1
    assert "Looking in links: " in done.stderr
    assert "No matching distribution found for speck" in done.stderr
    assert done.stderr.endswith("bootstrap: pip failed, as shown above.\n")


@pytest.mark.parametrize(("flags", "summary"), [([], "1 passed, 1 deselected in"), (["--all"], "2 passed in")])
def test_the_slow_tests_run_only_on_request(tmp_path, flags, summary):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = slow")
    (tmp_path / "test_two.py").write_text("import pytest\ndef test_a(): ...\n@pytest.mark.slow\ndef test_b(): ...")

    assert summary in output_of(call(f"run('test', {[*flags, '-n0', str(tmp_path)]})"))
