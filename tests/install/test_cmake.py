import json
import shutil
import sys

import pytest

from pgfit import __version__
from support.commands import ROOT, output_of, pgfit, run

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="this machine has no cmake")


def configure(postgres, build, **settings):
    settings = {"PG_CONFIG": postgres.pg_config, "PGFIT_PYTHON": sys.executable, **settings}
    return run("cmake", "-S", ROOT, "-B", build, *(f"-D{name}={value}" for name, value in settings.items()))


def files_in(directory):
    return {path.name: path.read_text() for path in directory.glob("pgfit*")}


def test_cmake_installs_the_same_working_files_as_pgfit_install(postgres, database, tmp_path):
    output_of(configure(postgres, tmp_path))
    output_of(run("cmake", "--install", tmp_path))
    database.run("CREATE EXTENSION pgfit CASCADE")
    assert database.value("SELECT madlib._ping()") == __version__
    from_cmake = files_in(postgres.extension_directory)

    output_of(pgfit("install", "--pg-config", postgres.pg_config))

    assert files_in(postgres.extension_directory) == from_cmake


@pytest.mark.slow
def test_package_is_staged_for_a_python_that_is_not_there_yet(postgres, tmp_path):
    final = {"PGFIT_PYTHON": "/opt/later/bin/python", "PGFIT_PACKAGE_DIR": "/opt/later/pgfit", "PGFIT_SCHEMA": "ml"}
    output_of(configure(postgres, tmp_path / "build", Python3_EXECUTABLE=sys.executable, **final))

    output_of(run("cmake", "--install", tmp_path / "build", env={"DESTDIR": tmp_path / "stage"}))

    staged = files_in(tmp_path / "stage" / postgres.extension_directory.relative_to("/"))
    assert json.loads(staged["pgfit.json"]) == {
        "python": "/opt/later/bin/python",
        "relay": "/opt/later/pgfit/ports/postgres/bridge/relay.py",
    }
    assert "schema = 'ml'" in staged["pgfit.control"]
    assert files_in(postgres.extension_directory) == {}


def test_python_without_pgfit_stops_the_configuration(postgres, tmp_path):
    done = configure(postgres, tmp_path, PGFIT_PYTHON="/opt/later/bin/python", Python3_EXECUTABLE=sys.executable)

    assert done.returncode != 0
    assert "does not have pgfit" in done.stderr
