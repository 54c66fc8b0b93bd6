"""Injects faults into three workers and their server, and checks that each job takes effect once or not at all."""

import os
import random
import time
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import psutil
import psycopg2
import pytest

from support.client import Client
from support.jobs import TABLE, fitting, start_worker, submit
from support.no_extension import install_plain
from support.servers import system_server
from support.sql import descendants, wait_until
from support.stored import POINTS, store, store_plainly

FAULTS = int(os.environ.get("PGFIT_FAULTS", 7))
SEED = int(os.environ.get("PGFIT_FAULT_SEED", 0))
UNFINISHED = "SELECT count(*) FROM madlib._own_jobs WHERE state IN ('queued', 'running')"
# Fits take most of the time, so only a long run has any.
JOBS_PER_FIT = 15


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    with system_server(tmp_path_factory.mktemp("jobs")) as server:
        server.add_roles()
        with server.connect(server.superuser) as admin:
            admin.run("CREATE DATABASE plain OWNER analyst")
            store(admin, "small")
        install_plain(server, "plain")
        with server.connect("analyst", "plain") as analyst:
            store_plainly(analyst, "small")
        yield server


class Faults:
    """Each method but `close` is a fault. `busy` has the worker's and the backend's process of a running job."""

    def __init__(self, server, database):
        self._server, self._database, self._dsn = server, database, server.dsn_of("analyst", database)
        self.workers = [start_worker(self._dsn) for _ in range(3)]
        self.client = Client(self._dsn)

    def close(self):
        for worker in self.workers:
            worker.terminate()
            worker.wait()
        self.client.close()

    def kill_worker(self, busy):
        self._replace(busy, "kill")

    def stop_worker(self, busy):
        self._replace(busy, "terminate")

    def cut_connection(self, busy):
        self.client.run("SELECT pg_terminate_backend(%s)", busy["backend"])

    def cut_all_connections(self, busy):
        self.client.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pgfit'")

    def kill_computing_process(self, busy):
        with suppress(psutil.NoSuchProcess):
            served = SimpleNamespace(pid=busy["worker" if self._database == "plain" else "backend"])
            for process in descendants(served)[-1:]:
                process.kill()

    def restart_server(self, busy):
        self._server.cluster.stop()
        self._server.cluster.start({"fsync": "off"}, {})
        self._reconnect()

    def crash_server(self, busy):
        with suppress(psutil.NoSuchProcess):
            psutil.Process(busy["backend"]).kill()
            wait_until(lambda: not psutil.pid_exists(self.client.pid))
            self._reconnect()

    def _replace(self, busy, end):
        for place, worker in enumerate(self.workers):
            if worker.pid == busy["worker"]:
                getattr(worker, end)()
                worker.wait()
                self.workers[place] = start_worker(self._dsn)

    def _reconnect(self):
        def connected():
            with suppress(psycopg2.OperationalError):
                return Client(self._dsn)

        self.client.close()
        self.client = wait_until(connected)

    def supervise(self):
        """Does what systemd would for a worker that began while the server was down."""
        self.workers = [worker if worker.poll() is None else start_worker(self._dsn) for worker in self.workers]


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres", "plain"], ids=["extension", "no_extension"])
def test_no_job_is_lost_done_twice_or_left_running(fragile, database):
    draw, faults, jobs = random.Random(SEED), Faults(fragile, database), {}
    kinds = [name for name in vars(Faults) if name not in ("close", "supervise") and not name.startswith("_")]
    planned = [kind for _ in range(FAULTS) for kind in draw.sample(kinds, len(kinds))][:FAULTS]

    def busy_job():
        faults.supervise()
        while faults.client.value(UNFINISHED) < 4:
            number = len(jobs) + 1
            if number % JOBS_PER_FIT == 0:
                call = "fit", fitting(f"fit {number}", "points", epochs=20, checkpoint_steps=40)
            else:
                source = f"(SELECT p.*, {number} AS number FROM {POINTS} p WHERE (SELECT true FROM pg_sleep(0.3)))"
                named = {"model": "small", "source": source, "output": "scores", "keep": ["number"]}
                call = "predict_table", named | {"options": {"if_exists": "append"}}
            jobs[submit(faults.client, call[0], **call[1])] = number
        rows = faults.client.rows(
            """SELECT split_part(worker, ':', 2)::int, pid FROM madlib._own_jobs
            JOIN madlib._worker_locks ON on_job AND number = job WHERE state = 'running'"""
        )
        return rows and dict(zip(("worker", "backend"), draw.choice(rows), strict=True))

    try:
        faults.client.run(TABLE.format("points") + "; CREATE TABLE scores (number int, prediction bool)")
        for kind in planned:
            wait_until(busy_job)
            # A long run lets more jobs end between its faults.
            time.sleep(draw.uniform(0, 4 if FAULTS > JOBS_PER_FIT else 0.5))
            getattr(faults, kind)(wait_until(busy_job))
        wait_until(lambda: faults.supervise() or not faults.client.value(UNFINISHED), 300)

        rows = faults.client.rows("SELECT job, state, attempts, error FROM madlib.jobs")
        effects = dict(faults.client.rows("SELECT number, count(*) / 300.0 FROM scores GROUP BY 1"))
        fits = "SELECT substr(model, 5)::int, versions FROM madlib.models WHERE model ~ '^fit' AND versions > 0"
        effects |= dict(faults.client.rows(fits))
    finally:
        faults.close()
    print(f"\n{FAULTS} faults; jobs by state and attempts: {sorted(Counter(row[1:3] for row in rows).items())}")
    assert {row[0] for row in rows} == jobs.keys()
    assert effects == {jobs[job]: 1 for job, state, *_ in rows if state == "done"}
    assert [row for row in rows if row[1] != "done" and (row[1] != "failed" or row[2] < 5)] == []
    assert effects
    assert max(attempts for _, _, attempts, _ in rows) > 1
