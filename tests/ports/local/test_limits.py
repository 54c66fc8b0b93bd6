"""The limits that bind all connections together, by default or as a superuser sets them."""

import os
from pathlib import Path

import psutil
import pytest

from support.segments import largest_difference, settings, weights
from support.sql import Background, descendants, fit, refused, wait_until, workers

MANY = "(SELECT c.* FROM customers c, generate_series(1, 300))"


@pytest.fixture(scope="module")
def small_model(analyst, customers):
    named = {"features": ["age", "plan", "spend"], "architecture": "[8]", "options": {"epochs": 2}}
    fit(analyst, "within limits", customers, "churned", **named)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "call",
    [
        f"fit('never', '{MANY}', 'churned')",
        f"tune('never', '{MANY}', 'churned')",
        f"predict_table('within limits', '{MANY}', 'never')",
        # The rows fit, and the checkpoints do not.
        """fit('never', 'customers', 'churned', '{age}', architecture => '[256, 256]',
            options => '{"epochs": 5, "checkpoint_steps": 1, "keep_checkpoints": "all"}')""",
    ],
    ids=["fit", "tune", "predict_table", "checkpoints"],
)
def test_spools_honour_temp_file_limit(admin, small_model, call):
    # With this much work_mem, the backend writes no temporary file of its own.
    session = "SET LOCAL temp_file_limit = '1MB'; SET LOCAL work_mem = '256MB'; SET LOCAL ROLE analyst"

    with refused("53400", "spools of this connection"):
        admin.run(f"{session}; SELECT * FROM madlib.{call}")


@pytest.mark.slow
def test_a_limit_set_in_one_database_binds_the_others(server, admin, analyst, quick):
    source = "(SELECT c.* FROM customers c, generate_series(1, 40))"
    admin.run("CREATE DATABASE limited OWNER stranger")
    try:
        with server.connect(server.superuser, "limited") as other, server.connect("stranger", "limited") as owner:
            other.run("CREATE EXTENSION pgfit CASCADE; INSERT INTO madlib.settings VALUES ('spool_mb', '1')")
            with refused("42501", "pgfit.server_limits", hint=False):
                owner.run("ALTER DATABASE limited SET pgfit.server_limits = 'spool_mb:999'")
            owner.run("ALTER DATABASE limited RESET ALL")
            other.run("BEGIN; DELETE FROM madlib.settings; ROLLBACK")
            with settings(admin, spool_mb=1000), refused("53400", '"spool_mb" of 1 MB'):
                quick("never", source)

            other.run("TRUNCATE madlib.settings")
            assert quick("unlimited", source, epochs=1)["version"] == 1
    finally:
        admin.run("DROP DATABASE limited WITH (FORCE)")


@pytest.mark.slow
def test_workers_and_coordinator_share_one_budget_of_memory(analyst, admin, quick):
    with settings(admin, memory_mb=200, worker_memory_mb=10**5), refused("53400", '"memory_mb" of 200 MB'):
        quick("never")

    wait_until(lambda: not workers(analyst))


def test_a_connection_that_only_scores_is_bounded_too(server, admin, small_model):
    # The budget has room for the warm workers of the other tests' connections.
    with settings(admin, memory_mb=3000), server.connect() as client:
        client.run("SELECT madlib.predict('within limits', c) FROM customers c LIMIT 1")

        (coordinator,) = descendants(client)
        most, _ = coordinator.rlimit(psutil.RLIMIT_DATA)
        assert 0 < most - coordinator.memory_info().data < 3100 << 20


@pytest.mark.slow
def test_another_role_gets_a_worker_and_results_stay_the_same(server, admin, analyst, stranger, quick):
    points = "(SELECT x, x > 50 AS y FROM generate_series(1, 100) x)"
    options = {"segments": 2, "epochs": 10**9, "patience": 10**9}

    with settings(admin, max_workers=2, threads=2), server.connect() as busy:
        quick("on two workers", client=busy, segments=2)
        running = Background(lambda: quick("endless", client=busy, **options))
        wait_until(lambda: phase(admin, "endless") == "training")
        assert len(workers(busy)) == 2

        fit(stranger, "of a stranger", points, "y", architecture="[8]", options={"epochs": 1})
        busy.connection.cancel()
        with refused("57014", "user request", hint=False):
            running.result()
        with settings(admin, max_role_workers=1):
            quick("on one worker", segments=2)
            assert len(workers(analyst)) == 1

    assert largest_difference(weights(analyst, "on one worker"), weights(analyst, "on two workers")) == 0


def test_a_table_beyond_the_spool_limit_is_refused(analyst, admin, quick):
    with settings(admin, spool_mb=2), refused("53400", "spool_mb"):
        quick("never", MANY)


@pytest.mark.slow
def test_a_worker_beyond_its_memory_is_ended_and_the_next_fit_works(analyst, admin, quick):
    with settings(admin, worker_memory_mb=100), refused("53400", "worker_memory_mb"):
        quick("never")

    assert workers(analyst) == []
    assert quick("after the memory limit")["version"] == 1


@pytest.mark.slow
def test_calls_wait_for_a_worker_cancellably_and_take_an_idle_one(server, analyst, admin, quick):
    with settings(admin, max_workers=1), server.connect() as busy, server.connect() as waiting:
        quick("idle")
        admin.run("INSERT INTO madlib.settings VALUES ('threads', '1')")
        running = Background(lambda: fit(busy, "busy", "customers", "churned", options={"epochs": 10**9}))
        (worker,) = wait_until(lambda: workers(busy))
        assert workers(analyst) == [], "the idle connection has made room"

        with refused("57014", "statement timeout", hint=False):
            waiting.run("SET LOCAL statement_timeout = '2s'; SELECT madlib.fit('late', 'customers', 'churned')")
        scoring = "SELECT madlib.predict_table('idle', 'customers', 'never', options => '{\"segments\": 2}')"
        unnamed = Background(lambda: waiting.run(scoring))
        wait_until(lambda: admin.rows("SELECT pid FROM madlib.progress WHERE phase = 'waiting'") == [(waiting.pid,)])
        waiting.connection.cancel()
        with refused("57014", "user request", hint=False):
            unnamed.result()
        waiting.notices.clear()
        admin.run("INSERT INTO madlib.settings VALUES ('wait_seconds', '0')")
        with refused("53400", "max_workers"):
            quick("late", client=waiting)
        admin.run("DELETE FROM madlib.settings WHERE name = 'wait_seconds'")
        late = Background(lambda: quick("late", client=waiting))
        wait_until(lambda: phase(admin, "late") == "waiting")
        assert workers(waiting) == []

        coordinator, _ = descendants(busy)
        assert worker.cpu_affinity() == [max(os.sched_getaffinity(0))]
        assert worker.nice() == 10
        assert not (group := Path(f"/proc/{worker.pid}/autogroup")).exists() or group.read_text().endswith("nice 10\n")
        scores = [int(Path(f"/proc/{pid}/oom_score").read_text()) for pid in (worker.pid, coordinator.pid, busy.pid)]
        assert min(scores[:2]) > scores[2]

        busy.connection.cancel()
        with refused("57014", "user request", hint=False):
            running.result()
        assert late.result()["version"] == 1
        assert sum("waiting for a worker: all 1 workers" in notice for notice in waiting.notices) == 1


def phase(admin, model):
    return admin.value("SELECT max(phase) FROM madlib.progress WHERE model = %s", model)


@pytest.mark.slow
def test_tune_tries_the_same_with_fewer_workers_than_segments(analyst, admin, customers):
    tune = """SELECT madlib.tune(%s, 'customers', 'churned', %s, 'tpe', 13, '{age}', options => %s)"""
    space = '{"widths": [4], "depth": [1], "learning_rate": {"low": 0.001, "high": 0.1, "log": true}}'
    found = []
    for count in (2, 1):
        with settings(admin, threads=2, max_workers=count):
            analyst.run(tune, name := f"tuned on {count}", space, '{"segments": 2, "epochs": 1}')
        found.append(analyst.rows("SELECT config, value FROM madlib.trials WHERE model = %s ORDER BY trial", name))

    assert found[0] == found[1]
