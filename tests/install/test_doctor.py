import venv

import pytest

from pgfit import __version__
from pgfit.install.extension import LaunchConfig, write_extension
from pgfit.install.interpreter import inaccessible_folder
from pgfit.install.memory import check_budget
from support.commands import output_of, pgfit
from support.segments import settings


def problems_of(*arguments):
    done = pgfit("doctor", *arguments)
    assert (done.returncode, done.stderr) == (1, ""), done.stdout + done.stderr
    return done.stdout


def test_healthy_server_answers_through_the_whole_chain(server, admin):
    with settings(admin, memory_mb=700, worker_memory_mb=600):
        report = output_of(pgfit("doctor", "--dsn", server.dsn))

    assert "ok       pgfit's processes may use 700 MB together" in report
    assert '"keras"' in report
    assert f'the extension in schema "madlib" answers from pgfit {__version__}' in report


@pytest.mark.parametrize(
    ("stated_mb", "level"), [(None, "ok"), (1000, "ok"), (300, "warning"), (1800, "warning"), (1920, "problem")]
)
def test_the_budget_of_memory_must_fit_beside_the_shared_buffers(stated_mb, level):
    container = {"memory": 2048 << 20, "cores": 2, "budget": 1440 << 20, "worker": 640 << 20}

    assert [finding.level for finding in check_budget(container, 128 << 20, stated_mb)] == ["ok", level]


@pytest.mark.slow
def test_libpq_variables_name_the_server_and_an_ordinary_role_is_told_its_limit(server):
    variables = {"PGHOST": server.cluster.socket_directory, "PGUSER": "analyst", "PGDATABASE": "postgres"}

    report = output_of(pgfit("doctor", env=variables))

    assert "Connect as a superuser" in report
    assert "answers from pgfit" in report


def test_missing_files_are_named_with_and_without_a_connection(postgres, database):
    for way in (("--pg-config", postgres.pg_config), ("--dsn", database.connection.dsn)):
        report = problems_of(*way)

        assert "does not have pgfit's files" in report
        assert 'Run "pgfit install"' in report


def test_missing_plpython_names_its_package(postgres, database):
    control = postgres.extension_directory / "plpython3u.control"
    hidden = control.rename(control.with_suffix(".hidden"))
    try:
        report = problems_of("--pg-config", postgres.pg_config)
    finally:
        hidden.rename(control)

    assert f"postgresql-plpython3-{database.connection.server_version // 10000} " in report


@pytest.mark.slow
def test_missing_packages_and_extension_are_named_and_nothing_is_changed(postgres, database, tmp_path):
    venv.create(tmp_path, symlinks=True)
    write_extension(postgres.extension_directory, LaunchConfig.of(str(tmp_path / "bin" / "python")))

    report = problems_of("--dsn", database.connection.dsn)

    assert 'cannot import "keras"' in report
    assert 'cannot import "onnxruntime"' in report
    assert "CREATE EXTENSION pgfit CASCADE" in report
    assert database.rows("SELECT extname FROM pg_extension") == [("plpgsql",)]


@pytest.mark.parametrize(
    ("launch", "problem"),
    [
        ('{"python": "/gone/python", "relay": "/gone/relay.py"}', "cannot run /gone/python: No such file"),
        ("[", "pgfit.json is damaged"),
    ],
)
def test_broken_launch_file_is_named(postgres, database, launch, problem):
    write_extension(postgres.extension_directory, LaunchConfig.of())
    (postgres.extension_directory / "pgfit.json").write_text(launch)

    assert problem in problems_of("--dsn", database.connection.dsn)


def test_unreachable_server_is_a_problem(tmp_path):
    assert "No such file or directory" in problems_of("--dsn", f"host={tmp_path}")
    assert "server start" in problems_of("--dir", tmp_path)


def test_folder_that_hides_the_interpreter_is_found(tmp_path):
    tmp_path.chmod(0o700)

    folder = inaccessible_folder(LaunchConfig.of(str(tmp_path / "bin" / "python")))

    assert tmp_path.is_relative_to(folder)
    assert not folder.stat().st_mode & 0o001
