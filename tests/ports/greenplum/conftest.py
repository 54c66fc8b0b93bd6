"""These tests need a Greenplum cluster of two or more segments on which `pgfit install` has been run."""

import os
import secrets

import pytest
from psycopg2.extensions import make_dsn

from support import Client
from support.sql import fit

CUSTOMERS = """
    CREATE TABLE customers AS
    SELECT id, age, plan, spend, (age < 35) <> (plan = 'gold') AS churned
    FROM (SELECT id, 18 + abs(hashint4(id)) % 50 AS age, (id * 37 % 100)::numeric AS spend,
                 (ARRAY['free', 'gold', 'silver'])[1 + id % 3] AS plan
          FROM generate_series(1, 1000) id) drawn
    DISTRIBUTED BY (id);
    ALTER TABLE customers ADD PRIMARY KEY (id);
"""
PROCESSES = """
    CREATE FUNCTION processes() RETURNS text LANGUAGE plpython3u AS $$
        import glob, json, socket
        found = []
        for folder in glob.glob("/proc/[0-9]*"):
            try:
                state, parent = open(folder + "/stat").read().rpartition(")")[2].split()[:2]
                command = open(folder + "/cmdline").read().replace(chr(0), " ")
            except (OSError, ValueError):
                continue
            if state != "Z":
                found.append([socket.gethostname(), int(folder[6:]), int(parent), command])
        return json.dumps(found)
    $$
"""


class Cluster:
    """A database and two ordinary roles of the tests' own."""

    def __init__(self, dsn):
        self._dsn = dsn
        self.database = f"pgfit_{secrets.token_hex(4)}"
        self.analyst, self.stranger = f"{self.database}_analyst", f"{self.database}_stranger"
        self.dsn = make_dsn(dsn, dbname=self.database)

    def connect(self, role=None):
        """Takes the role by SET SESSION AUTHORIZATION, so that pg_hba.conf need not know it."""
        client = Client(self.dsn)
        if role:
            client.run(f"SET SESSION AUTHORIZATION {role}")
        return client

    def __enter__(self):
        with Client(self._dsn) as admin:
            admin.run(f"CREATE DATABASE {self.database}")
        with self.connect() as admin:
            for role in (self.analyst, self.stranger):
                admin.run(f"CREATE ROLE {role}; CREATE SCHEMA AUTHORIZATION {role}")
            admin.run(f"ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO {self.stranger}")
            admin.run("CREATE EXTENSION IF NOT EXISTS plpython3u; CREATE EXTENSION pgfit")
            admin.run(f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA madlib TO {self.stranger}")
            admin.run(PROCESSES)
        return self

    def __exit__(self, *exception):
        with Client(self._dsn) as admin:
            admin.run(f"DROP DATABASE {self.database}")
            admin.run(f"DROP ROLE {self.analyst}, {self.stranger}")


@pytest.fixture(scope="package")
def cluster():
    if not (dsn := os.environ.get("PGFIT_GREENPLUM_DSN")):
        pytest.skip("PGFIT_GREENPLUM_DSN is not set")
    with Cluster(dsn) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def admin(cluster):
    with cluster.connect() as client:
        yield client


@pytest.fixture(scope="package")
def analyst(cluster):
    with cluster.connect(cluster.analyst) as client:
        # Otherwise a slow test would find the last one's workers gone, and load TensorFlow again.
        client.run("SET gp_vmem_idle_resource_timeout = 0")
        client.run(CUSTOMERS)
        yield client


@pytest.fixture(scope="package")
def stranger(cluster):
    with cluster.connect(cluster.stranger) as client:
        yield client


@pytest.fixture(scope="package")
def segments(admin):
    count = admin.value("SELECT count(*) FROM gp_segment_configuration WHERE role = 'p' AND content >= 0")
    assert count > 1, "the cluster must have at least two segments"
    return count


@pytest.fixture(scope="package")
def churn(analyst):
    fit(analyst, "churn", "customers", "churned", options={"epochs": 12})
    return "churn"
