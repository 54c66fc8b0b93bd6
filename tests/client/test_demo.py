import re
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.commands import ROOT, output_of, run

pytestmark = pytest.mark.slow


@pytest.fixture
def pgfit_from_wheel(tmp_path):
    """The command of a new environment that has pgfit from a wheel, and borrows only its dependencies from ours."""
    source, environment = tmp_path / "source", tmp_path / "environment"
    for name in ("src", "sql"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip"]
    output_of(run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, source))
    shutil.rmtree(source)

    venv.create(environment, symlinks=True)
    output_of(run(*pip, "--python", environment / "bin" / "python", "install", "--no-deps", *tmp_path.glob("*.whl")))
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return environment / "bin" / "pgfit"


def test_demo_runs_twice_from_a_wheel(pgfit_from_wheel, tmp_path):
    def pgfit(*words):
        return output_of(run(pgfit_from_wheel, *words, "--dir", tmp_path / "server", cwd=tmp_path))

    try:
        pgfit("demo")
        shown = pgfit("demo")
        counts = pgfit("psql", "-Atc", "SELECT count(*), count(sex) FROM penguins")
        versions = pgfit("psql", "-Atc", "SELECT count(*) FROM madlib.model_versions")
    finally:
        pgfit("server", "stop")

    assert str(ROOT / "src") not in (tmp_path / "server" / "share" / "extension" / "pgfit.json").read_text()
    assert (counts, versions) == ("344|333\n", "2\n")
    assert "Kristen Gorman" in shown
    assert "SELECT * FROM madlib.fit('penguins', 'penguins', 'species');" in shown
    assert float(re.search(r"^ accuracy +\| +(\S+)", shown, re.MULTILINE)[1]) > 0.9
    assert '"Gentoo": ' in shown
    assert "pgfit psql --dir" in shown
    assert "pgfit load my_file.csv" in shown
