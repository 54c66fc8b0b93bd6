"""Jobs and the Python client over TLS, and through PgBouncer."""

import socket
import subprocess

import pytest
from psycopg2.extensions import make_dsn

import pgfit
from pgfit.client.embedded.account import server_account
from support.client import Client
from support.jobs import result, running_worker, start_worker, submit
from support.no_extension import install_plain
from support.pgbouncer import pgbouncer
from support.servers import Server
from support.stored import POINTS, store, store_plainly
from support.system import SystemPostgres

pytestmark = pytest.mark.slow


def check_jobs(dsn, model):
    with Client(dsn) as client, running_worker(dsn, client):
        assert result(client, submit(client, "evaluate", model=model, source=POINTS))["accuracy"] > 0.5


@pytest.fixture(scope="module")
def model(site):
    with site.connect("postgres") as admin:
        return store(admin, "pooled") if site.name == "extension" else store_plainly(site.analyst, "pooled")


def test_a_pool_in_session_mode_serves_a_worker(site, model):
    with pgbouncer(site.server, "session") as address:
        check_jobs(make_dsn(address, dbname=site.name), model)


def test_a_pool_in_transaction_mode_serves_the_client_but_no_worker(site, model):
    with pgbouncer(site.server, "transaction") as address:
        dsn = make_dsn(address, dbname=site.name)
        with start_worker(dsn, stderr=subprocess.PIPE, text=True) as worker:
            assert "pool in transaction mode" in worker.communicate(timeout=60)[1]
        with Client(dsn) as one, Client(dsn) as two:
            # Now the pool has two connections, which it hands out in turn.
            one.run("BEGIN"), two.run("SELECT 1"), one.run("COMMIT")
        with pgfit.connect(dsn) as db:
            assert db.evaluate(model, POINTS)["accuracy"] > 0.5
            assert db.cancel_job(db.submit("report", model=model))
            with pytest.raises(pgfit.UserError, match="pool in transaction mode"):
                db.predict(model, POINTS)


def test_a_worker_connects_over_verified_tls_with_a_password(tmp_path):
    server = Server(SystemPostgres(tmp_path / "root").start(tmp_path))
    cluster, data = server.cluster, server.cluster.data
    try:
        install_plain(server, "postgres")
        with server.connect(server.superuser) as admin, socket.create_server(("127.0.0.1", 0)) as free:
            admin.run("CREATE ROLE analyst LOGIN PASSWORD 'secret'")
            admin.run("ALTER SYSTEM SET port = %s", port := free.getsockname()[1])
            admin.run("ALTER SYSTEM SET listen_addresses = '127.0.0.1'")
        cluster.stop()
        certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout server.key -out server.crt"
        subprocess.run(["openssl", *certificate.split()], cwd=data, check=True, capture_output=True)
        for name in ("server.key", "server.crt"):
            server_account().chown(data / name)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
        cluster.start({"ssl": "on"}, {})
        dsn = f"postgresql://analyst:secret@127.0.0.1:{port}/postgres?sslmode=verify-full&sslrootcert={data}/server.crt"

        with Client(dsn) as client:
            assert client.value("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
            check_jobs(dsn, store_plainly(client, "secured"))
    finally:
        cluster.stop()
