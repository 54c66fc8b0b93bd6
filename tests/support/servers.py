"""Private servers with the extension created and the tests' roles."""

from contextlib import contextmanager

from psycopg2.extensions import make_dsn

from pgfit.client.embedded.cluster import SUPERUSER
from pgfit.client.embedded.server import EmbeddedServer
from pgfit.install.extension import LaunchConfig, write_extension

from .client import Client
from .no_extension import SINGLE_ROWS, RelayingClient, install_plain
from .system import SystemPostgres

ROLES = ("analyst", "stranger")


class Server:
    """`dsn` connects as the superuser; `bindir` has the matching psql and pg_dump; `log` is the server's log."""

    superuser = SUPERUSER

    def __init__(self, cluster):
        self.cluster, self.client = cluster, Client
        self.dsn, self.bindir, self.log = cluster.dsn, cluster.bindir, cluster.log

    def connect(self, user="analyst", dbname="postgres"):
        return self.client(self.dsn, user=user, dbname=dbname)

    def dsn_of(self, user="analyst", dbname="postgres"):
        return make_dsn(self.dsn, user=user, dbname=dbname)

    def add_roles(self):
        with self.connect(self.superuser) as admin:
            for role in ROLES:
                # The default search_path begins with the schema that is named after the role.
                admin.run(f"CREATE ROLE {role} LOGIN; CREATE SCHEMA AUTHORIZATION {role}")


@contextmanager
def embedded_server(directory):
    embedded = EmbeddedServer(directory)
    try:
        embedded.start()
        yield Server(embedded.cluster)
    finally:
        embedded.stop()


@contextmanager
def system_server(directory):
    postgres = SystemPostgres(directory / "root")
    write_extension(postgres.extension_directory, LaunchConfig.of())
    server = Server(postgres.start(directory))
    try:
        with server.connect(server.superuser) as admin:
            admin.run("CREATE EXTENSION pgfit CASCADE")
        yield server
    finally:
        server.cluster.stop()


@contextmanager
def no_extension_server(directory):
    server = Server(SystemPostgres(directory / "root").start(directory))
    try:
        install_plain(server, "postgres")
        with server.connect(server.superuser) as admin:
            admin.run(SINGLE_ROWS)
        server.client = RelayingClient
        yield server
    finally:
        server.cluster.stop()
