"""Private servers with the extension created and the tests' roles."""

from contextlib import contextmanager

from pgfit.client.embedded.cluster import SUPERUSER
from pgfit.client.embedded.server import EmbeddedServer
from pgfit.install.extension import LaunchConfig, write_extension

from .client import Client
from .system import SystemPostgres

ROLES = ("analyst", "stranger")


class Server:
    """`dsn` connects as the superuser; `bindir` has the matching psql and pg_dump; `log` is the server's log."""

    superuser = SUPERUSER

    def __init__(self, cluster):
        self.cluster = cluster
        self.dsn, self.bindir, self.log = cluster.dsn, cluster.bindir, cluster.log

    def connect(self, user="analyst", dbname="postgres"):
        return Client(self.dsn, user=user, dbname=dbname)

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
