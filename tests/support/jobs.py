"""Workers, and shorthands for the tests of jobs."""

import json
import subprocess
import sys
from contextlib import contextmanager

from .sql import wait_until

# Rows in which `y` follows from `x`.
TABLE = "CREATE TABLE {} AS SELECT g AS id, sin(g) AS x, cos(g) AS z, sin(g) > 0 AS y FROM generate_series(1, 400) g"


def start_worker(dsn, **popen):
    return subprocess.Popen([sys.executable, "-m", "pgfit.client", "worker", "--dsn", dsn], **popen)


@contextmanager
def running_worker(dsn, client):
    """Gives the process once `client`'s database shows one more worker."""
    count = "SELECT count(*) FROM madlib._worker_locks WHERE NOT on_job"
    before = client.value(count)
    with start_worker(dsn) as process:
        try:
            wait_until(lambda: process.poll() is not None or client.value(count) > before)
            assert process.poll() is None
            yield process
        finally:
            process.terminate()


def submit(client, function, /, **arguments):
    return client.value("SELECT madlib.submit(%s, %s)", function, json.dumps(arguments))


def fitting(model, source, **options):
    """Returns the arguments of a small fit, always of one shape."""
    named = {"model": model, "source": source, "target": "y", "features": ["x", "z"], "architecture": [4]}
    return named | {"options": {"epochs": 2} | options}


def row(client, job):
    return client.one("SELECT * FROM madlib.jobs WHERE job = %s", job)


def ended(client, job):
    return wait_until(lambda: (found := row(client, job))["state"] not in ("queued", "running") and found)


def result(client, job):
    found = ended(client, job)
    assert found["state"] == "done", found
    return found["result"]
