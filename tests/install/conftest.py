import itertools

import pytest

from support import Server
from support.servers import system_server
from support.system import SystemPostgres

_numbers = itertools.count()


@pytest.fixture(scope="package")
def _system(tmp_path_factory):
    directory = tmp_path_factory.mktemp("system")
    postgres = SystemPostgres(directory / "root")
    cluster = postgres.start(directory)
    yield postgres, Server(cluster)
    cluster.stop()


@pytest.fixture
def postgres(_system):
    """A copy of the system's PostgreSQL that does not have pgfit."""
    postgres, _ = _system
    for path in postgres.extension_directory.glob("pgfit*"):
        path.unlink()
    return postgres


@pytest.fixture
def database(_system):
    """A superuser's connection to a new database in that copy."""
    _, server = _system
    name = f"install_{next(_numbers)}"
    with server.connect(server.superuser) as admin:
        admin.run(f"CREATE DATABASE {name}")
    with server.connect(server.superuser, name) as client:
        yield client


@pytest.fixture(scope="session")
def primary(tmp_path_factory):
    """A copy of the system's PostgreSQL, which has JIT and is older than the embedded one."""
    with system_server(tmp_path_factory.mktemp("primary")) as server:
        server.add_roles()
        yield server
