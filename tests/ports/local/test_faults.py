"""Connections fit, search and score while faults strike them. PGFIT_FAULTS=200 gives the long form, with sixteen."""

import contextlib
import itertools
import os
import random
import threading
import time
from collections import Counter

import psutil
import psycopg2
import pytest

from support.fragile import FragileServer
from support.servers import embedded_server
from support.sql import Background, descendants, fit, train, wait_until, workers

pytestmark = pytest.mark.slow

FAULTS = int(os.environ.get("PGFIT_FAULTS") or 8)
SEED = int(os.environ.get("PGFIT_FAULT_SEED") or 0)
ROWS = 400
SETUP = f"""
    CREATE TABLE points AS SELECT id, sin(id) AS a, cos(3 * id) AS b, sin(id) > cos(3 * id) AS y
    FROM generate_series(1, {ROWS}) id;
    ALTER TABLE points ADD PRIMARY KEY (id);
    CREATE FUNCTION cost(config jsonb) RETURNS float8 LANGUAGE sql AS $$
        SELECT abs((config ->> 'x')::float8 - 3) FROM pg_sleep(0.01) $$;
    SELECT madlib.create_study('study', '{{"x": {{"low": 0.0, "high": 10.0}}}}', 'random');
"""
# One network, seed and number of threads, so that every version must give the same answers.
FIT = {"architecture": "[8]", "options": {"epochs": 30, "seed": 1}}
# How far a model's probabilities are from the right ones, and how many there are.
GAP = "SELECT max(abs(probability - truth)), count(*) FROM {scored} JOIN truth USING (id)"
ROW_BY_ROW = "(SELECT id, madlib.predict_proba(%s, p, true) AS probability FROM points p) AS scored"
# A terminated backend, or one that is simply gone; then a cancel, and a killed child.
LOST = ("57P01", None)
EXCUSED = (*LOST, "57014", "38000")
DISK_FULL = "53100"


def check_scores(client, scored, *values):
    assert client.rows(GAP.format(scored=scored), *values) == [(pytest.approx(0, abs=1e-5), ROWS)]


def fitting(client, name):
    check_scores(client, ROW_BY_ROW, "shared@{version}".format(**fit(client, "shared", "points", "y", **FIT)))


def training(client, name):
    train(client, name, "points", "y", **FIT | {"options": FIT["options"] | {"checkpoint_steps": 50, "resume": True}})
    check_scores(client, ROW_BY_ROW, name)
    client.run("SELECT madlib.drop_model(%s)", name)


def tuning(client, name):
    space = '{"widths": [8], "depth": [1], "learning_rate": [0.001, 0.01]}'
    client.run("""SELECT madlib.tune('tuned', 'points', 'y', %s, 'grid', options => '{"epochs": 5}')""", space)


def searching(client, name):
    client.run("CALL madlib.optimize('study', 'cost', 8)")


def scoring_rows(client, name):
    check_scores(client, ROW_BY_ROW, "shared")


def scoring_a_table(client, name):
    client.run("""SELECT madlib.predict_table('shared', 'points', %s, options => '{"if_exists": "replace"}')""", name)
    check_scores(client, name)


JOBS = [fitting, training, tuning, searching, scoring_rows, scoring_a_table]
JOBS += [fitting, searching, *[scoring_rows, scoring_a_table] * 4] * (FAULTS > 8)


class User:
    """Repeats one job. Every error must have a fault to answer for it."""

    def __init__(self, server, job, name, tally):
        self.job, self._server, self._name, self._tally = job, server, name, tally
        self.client, self.excuses, self.disk_was_full = server.connect(), 0, False

    def work(self, stop):
        while not stop.wait(0.5):
            self.attempt()
        # An idle connection may not have noticed its fault yet.
        while not self.attempt():
            pass
        self.client.close()

    def attempt(self):
        if self.client.connection.closed:
            try:
                self.client = self._server.connect()
            except psycopg2.OperationalError:
                return False
        try:
            self.job(self.client, self._name)
        except psycopg2.Error as error:
            self._tally[f"error {error.pgcode or 'of a lost connection'}"] += 1
            if error.pgcode == DISK_FULL and self.disk_was_full:
                return False
            self.excuses -= 1
            if error.pgcode not in EXCUSED or self.excuses < 0:
                raise
            if error.pgcode in LOST:
                self.client.close()
            return False
        self._tally[self.job.__name__] += 1
        return True


class Faults:
    def __init__(self, fragile, users, admin):
        self._fragile, self._users, self._admin, self._random = fragile, users, admin, random.Random(SEED)

    def strike(self, count):
        """Begins with one of each kind, and yields the name of each fault that found its mark."""
        aimed = [self.cancel, self.terminate, self.kill_coordinator, self.kill_worker]
        kinds = [*aimed, self.kill_fork_server, self.kill_keeper, self.fill_disk, self.stop_server]
        later = (self._random.choices(kinds, [6, 5, 5, 4, 2, 2, 2, 1])[0] for _ in itertools.count())
        for fault in itertools.islice(itertools.chain(kinds, later), count):
            time.sleep(self._random.expovariate(1))
            # Those that train have the most to lose, and get half of the faults.
            weights = [3 if user.job in (fitting, training, tuning) else 1 for user in self._users]
            wait_until(lambda fault=fault, own=weights: self._try(fault, self._random.choices(self._users, own)[0]))
            yield fault.__name__

    def _try(self, fault, user):
        with contextlib.suppress(psutil.NoSuchProcess):
            return not user.client.connection.closed and fault(user)

    def cancel(self, user):
        return self._signal(user, "pg_cancel_backend")

    def terminate(self, user):
        return self._signal(user, "pg_terminate_backend")

    def kill_coordinator(self, user):
        return self._kill(user, descendants(user.client, "coordinator"))

    def kill_worker(self, user):
        return self._kill(user, workers(user.client))

    def kill_fork_server(self, user):
        """It costs at most the call for which it was forking. Where nothing is shared, there is none."""
        for each in self._users:
            each.excuses += 1
        for process in self._random.sample(found := self._fragile.processes("fork server"), min(len(found), 1)):
            process.kill()
        return True

    def kill_keeper(self, user):
        for each in self._users:
            each.excuses += 1
        for process in descendants(user.client, "coordinator"):
            keeper = process.parent()
            if "keeper.py" in " ".join(keeper.cmdline()):
                keeper.kill()
                return True

    def fill_disk(self, user):
        for each in self._users:
            each.disk_was_full = True
        with self._fragile.full_disk():
            time.sleep(1.5)
        return True

    def stop_server(self, user):
        for each in self._users:
            each.excuses += 1
        self._fragile.stop_immediately_and_start()
        return True

    def _signal(self, user, function):
        user.excuses += 1
        with self._admin() as admin:
            query = f"SELECT {function}(pid) FROM pg_stat_activity WHERE pid = %s AND state = 'active'"
            found = admin.rows(query, user.client.pid)
        user.excuses -= not found
        return found

    def _kill(self, user, processes):
        for process in processes[:1]:
            user.excuses += 1
            process.kill()
        return processes


@pytest.mark.parametrize("adopts", [False, True], ids=lambda adopts: f"adopts={adopts}")
def test_faults_lose_nothing_and_leave_nothing(tmp_path_factory, adopts):
    with embedded_server(tmp_path_factory.mktemp("faults")) as server:
        server.add_roles()
        fragile, tally, stop = FragileServer(server.cluster, adopts=adopts), Counter(), threading.Event()
        with server.connect(server.superuser) as admin, server.connect() as analyst:
            settings = "INSERT INTO madlib.settings VALUES ('spool_directory', %s), ('max_workers', '2')"
            admin.run(settings, str(fragile.spool))
            analyst.run(SETUP)
            fit(analyst, "shared", "points", "y", **FIT)
            analyst.run(f"CREATE TABLE truth (id, truth) AS SELECT * FROM {ROW_BY_ROW}", "shared")
        users = [User(server, job, f"own_{i}", tally) for i, job in enumerate(JOBS)]
        running = [Background(lambda user=user: user.work(stop)) for user in users]

        try:
            tally.update(Faults(fragile, users, lambda: server.connect(server.superuser)).strike(FAULTS))
        finally:
            stop.set()
            for each in running:
                each.result()

        print(dict(sorted(tally.items())))
        with server.connect() as analyst:
            check_stored(analyst)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not fragile.leftovers(), 20)
        assert fragile.leftovers() == []
        assert bool(fragile.processes("keeper")) != adopts, "the postmaster adopts no keeper"
        assert "terminating any other active server processes" not in server.log.read_text()
        # A child's traceback starts a line. PL/Python adds one of its own to a cancel that comes as it loads the relay.
        assert "\nTraceback" not in server.log.read_text()
    wait_until(lambda: not fragile.processes("keeper") + fragile.processes("fork server"), 20)


def check_stored(client):
    for model, version, epochs, logged in client.rows(
        """SELECT model, version, epochs,
               (SELECT count(*) FROM madlib.training_log l WHERE (l.model, l.version) = (v.model, v.version))
           FROM madlib.model_versions v"""
    ):
        assert logged == epochs
        if model == "tuned":
            assert client.value(f"SELECT count(probability) FROM {ROW_BY_ROW}", f"tuned@{version}") == ROWS
            assert client.value("SELECT count(*) FROM madlib.trials WHERE study = %s", f"tuned@{version}") == 2
        else:
            check_scores(client, ROW_BY_ROW, f"{model}@{version}")
    trials = "SELECT bool_and(state = 'complete' AND value = abs((config ->> 'x')::float8 - 3)) FROM madlib.trials"
    assert client.value(trials + " WHERE study = 'study'")
    assert client.rows("SELECT * FROM madlib.progress") == []
