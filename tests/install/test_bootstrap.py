import runpy
import sys
import tomllib

import pytest

from support.commands import ROOT, complaint_of, run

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
