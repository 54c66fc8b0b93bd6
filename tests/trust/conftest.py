import pytest

from support.servers import system_server


@pytest.fixture(scope="session")
def primary(tmp_path_factory):
    """A copy of the system's PostgreSQL, which has JIT and is older than the embedded one."""
    with system_server(tmp_path_factory.mktemp("primary")) as server:
        server.add_roles()
        yield server
