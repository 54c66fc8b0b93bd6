import os

import pytest

from pgfit.client.embedded.server import EmbeddedServer
from pgfit.install.extension import LAUNCH_FILE, LAUNCH_VARIABLE, LaunchConfig, write_extension
from support.ray_cluster import PRIVATE
from support.segments import StandIns, make_points
from support.servers import Server


@pytest.fixture(scope="package")
def stand_ins(tmp_path_factory):
    return StandIns(tmp_path_factory.mktemp("python"))


@pytest.fixture(scope="package")
def host(stand_ins, tmp_path_factory):
    """A server with three stand-in GPUs, of which its administrator allows the third and the first, in that order."""
    embedded = EmbeddedServer(tmp_path_factory.mktemp("host"))
    launch = tmp_path_factory.mktemp("launch")
    write_extension(launch, LaunchConfig.of(stand_ins.python))
    path = os.pathsep.join([str(embedded.cluster.bindir), str(stand_ins.bin), os.defpath])
    try:
        embedded.start()
        embedded.stop()
        embedded.cluster.start(
            settings={"extension_control_path": f"{embedded.extension_directory.parent}:$system"},
            environment={
                LAUNCH_VARIABLE: str(launch / LAUNCH_FILE),
                "PATH": path,
                "CUDA_VISIBLE_DEVICES": "2,GPU-aa1",
                "DATABASE_SECRET": "only for this server",
                **PRIVATE,
            },
        )
        server = Server(embedded.cluster)
        server.add_roles()
        with server.connect() as client:
            make_points(client, "points", 1000)
        yield server
    finally:
        embedded.stop()


@pytest.fixture(scope="package")
def owner(host):
    with host.connect(host.superuser) as client:
        yield client


@pytest.fixture(scope="module")
def connection(host):
    with host.connect() as client:
        yield client


@pytest.fixture
def user(connection):
    connection.notices.clear()
    return connection
