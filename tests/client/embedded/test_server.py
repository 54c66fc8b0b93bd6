import os
import stat

import psutil
import pytest

from pgfit import __version__
from support import Client
from support.commands import complaint_of, output_of, pgfit
from support.jobs import ended, submit
from support.sql import wait_until


@pytest.fixture
def start():
    """Starts embedded servers by the command, returns their connection strings, and stops them afterwards."""
    started = []

    def start(directory, env=None):
        started.append(directory)
        return output_of(pgfit("server", "start", "--dir", directory, env=env)).splitlines()[-1]

    yield start
    for directory in started:
        pgfit("server", "stop", "--dir", directory)


def test_server_starts_twice_runs_jobs_stops_twice_and_keeps_its_data(start, tmp_path):
    chosen = {"PGFIT_SERVER_DIR": tmp_path}
    dsn = start(tmp_path)
    assert start(tmp_path) == dsn
    assert output_of(pgfit("server", "status", env=chosen)).splitlines()[-1] == dsn
    output_of(pgfit("psql", "-c", "CREATE EXTENSION vector; CREATE TABLE t AS SELECT '[1,2]'::vector v", env=chosen))

    with Client(dsn) as client:
        assert ended(client, submit(client, "evaluate", model="none", source="t"))["sqlstate"] == "42704"
        assert client.notices == []
    worker = psutil.Process(int((tmp_path / "worker.pid").read_text()))

    assert "stopped" in output_of(pgfit("server", "stop", env=chosen))
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 10)
    assert "No server is running" in output_of(pgfit("server", "stop", env=chosen))
    assert pgfit("server", "status", env=chosen).returncode == 3

    elsewhere = {"PGHOST": tmp_path / "nowhere", "PGPORT": "1", "PGUSER": "nobody"}
    query = "SELECT v, madlib._ping() FROM t"
    assert output_of(pgfit("psql", "-At", "--dir", tmp_path, "-c", query, env=elsewhere)) == f"[1,2]|{__version__}\n"


@pytest.mark.slow
def test_folder_unfit_for_a_socket_still_gets_a_private_one(start, tmp_path):
    with Client(start(tmp_path / ("it's long, é " * 10))) as client:
        assert client.value("SELECT madlib._ping()") == __version__
        assert client.value("SHOW listen_addresses") == ""
        assert stat.S_IMODE(os.stat(client.value("SHOW unix_socket_directories")).st_mode) == 0o700


@pytest.mark.slow
def test_server_runs_where_unshare_is_refused(start, tmp_path):
    (tmp_path / "unshare").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "unshare").chmod(0o755)
    refusing = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    with Client(start(tmp_path / "server", env=refusing)) as client:
        assert client.value("SELECT madlib._ping()") == __version__
    assert "stopped" in output_of(pgfit("server", "stop", "--dir", tmp_path / "server"))

    with Client(start(tmp_path / "server")) as client:
        assert client.value("SELECT madlib._ping()") == __version__


@pytest.mark.slow
def test_failed_start_gives_the_servers_reason(start, tmp_path):
    start(tmp_path)
    output_of(pgfit("server", "stop", "--dir", tmp_path))
    with (tmp_path / "data" / "postgresql.conf").open("a") as file:
        file.write("work_mem = plenty\n")

    complaint = complaint_of(pgfit("server", "start", "--dir", tmp_path))

    assert "contains errors" in complaint
    assert "server.log" in complaint


def test_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").touch()

    assert "holds other files" in complaint_of(pgfit("server", "start", "--dir", tmp_path))
    assert "File exists" in complaint_of(pgfit("server", "start", "--dir", tmp_path / "thesis.txt"))
    assert "cannot have ':'" in complaint_of(pgfit("server", "start", "--dir", tmp_path / "a:b"))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize("words", [[], ["serve"], ["server"], ["demo", "--fast"], ["install", "--schema"]])
def test_bad_usage_is_one_line_that_points_to_help(words):
    assert "--help" in complaint_of(pgfit(*words))
