from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from support.client import Client
from support.jobs import TABLE, running_worker
from support.no_extension import install_plain


@dataclass(frozen=True)
class Site:
    """A database with pgfit, in which the analyst has the table `points`."""

    server: object
    name: str
    analyst: Client

    def connect(self, user="analyst"):
        return Client(self.dsn(user))

    def dsn(self, user="analyst"):
        return self.server.dsn_of(user, self.name)

    def worker(self, user="analyst"):
        return running_worker(self.dsn(user), self.analyst)


@contextmanager
def _site(server, admin, name):
    admin.run(f"CREATE DATABASE {name}")
    with server.connect(server.superuser, name) as superuser:
        superuser.run("CREATE SCHEMA AUTHORIZATION analyst; CREATE SCHEMA AUTHORIZATION stranger")
        if name == "extension":
            superuser.run("CREATE EXTENSION pgfit CASCADE")
        else:
            install_plain(server, name)
    with Client(server.dsn_of("analyst", name)) as analyst:
        analyst.run(TABLE.format("points"))
        yield Site(server, name, analyst)
    admin.run(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="package")
def extension(server, admin):
    with _site(server, admin, "extension") as site:
        yield site


@pytest.fixture(scope="package")
def no_extension(server, admin):
    with _site(server, admin, "no_extension") as site:
        yield site


@pytest.fixture(scope="module", params=["extension", "no_extension"])
def site(request):
    return request.getfixturevalue(request.param)
