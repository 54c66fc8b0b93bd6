"""What happens to a call, and to the processes behind it, when something ends early."""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import psycopg2
import pytest

from support.sql import Background, descendants, fit, refused, wait_until, workers
from support.stored import SCORE as SCORE_STORED
from support.stored import store

SCORE = "SELECT madlib.predict('steady', c) FROM customers c WHERE id = 1"


@pytest.fixture(scope="module")
def steady(quick):
    quick("steady")


@pytest.fixture
def client(server, steady):
    with server.connect() as client:
        yield client


def start_endless_fit(client):
    running = Background(lambda: fit(client, "steady", "customers", "churned", options={"epochs": 10**9}))
    wait_until(lambda: sum(worker.cpu_times().user for worker in workers(client)) > 0.5)
    return running


def check_nothing_changed(client):
    assert client.value("SELECT versions FROM madlib.models WHERE model = 'steady'") == 1
    assert client.value(SCORE) in ("true", "false")


def test_a_cancel_ends_the_fit_and_all_its_processes(client):
    running = start_endless_fit(client)
    started = descendants(client)

    client.connection.cancel()

    with refused("57014", "user request", hint=False):
        running.result()
    assert len(started) == 2
    assert not any(process.is_running() for process in started)
    check_nothing_changed(client)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "call",
    [
        """fit('steady', 'customers', 'churned', options => '{"epochs": 1000000000}')""",
        "fit('steady', '(SELECT *, pg_sleep(1)::text AS z FROM customers)', 'churned')",
        "predict_table('steady', '(SELECT c.* FROM customers c, customers a, customers b)', 'endless')",
        "evaluate('steady', '(SELECT c.* FROM customers c, customers a "
        "WHERE madlib.predict(''steady'', ROW(c.age, a.plan, 1)) > '''')')",
    ],
)
def test_statement_timeout_ends_a_call_in_any_phase(client, call):
    with refused("57014", "statement timeout", hint=False):
        client.run(f"SET LOCAL statement_timeout = '1500ms'; SELECT madlib.{call}")

    assert workers(client) == []
    check_nothing_changed(client)


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "fragment"), [(-1, "worker ended"), (0, "coordinator process ended")])
def test_a_killed_child_is_one_error_and_the_next_fit_works(client, quick, victim, fragment):
    running = start_endless_fit(client)
    started = descendants(client)

    started[victim].kill()

    with refused("38000", fragment):
        running.result()
    check_nothing_changed(client)
    assert quick(f"after {fragment}", client=client)["version"] == 1
    assert not started[-1].is_running()


def test_a_terminated_backend_takes_its_processes_with_it(client, admin):
    running = start_endless_fit(client)
    started = descendants(client)

    admin.run("SELECT pg_terminate_backend(%s)", client.pid)

    with pytest.raises(psycopg2.OperationalError):
        running.result()
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in started))


def test_idle_processes_leave_and_come_back(client, admin):
    admin.run("INSERT INTO madlib.settings VALUES ('idle_seconds', '1')")
    try:
        before = client.value(SCORE)
    finally:
        admin.run("DELETE FROM madlib.settings")

    wait_until(lambda: not descendants(client))

    assert client.value(SCORE) == before


def scores_in_time(client, query, *values):
    with contextlib.suppress(psycopg2.errors.QueryCanceled):
        return client.rows("SET LOCAL statement_timeout = '200ms'; " + query, *values)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("scorer", ["onnx", "keras"])
def test_a_connection_with_a_short_timeout_gets_warm(client, analyst, admin, scorer):
    model = store(admin, f"hurried {scorer}")
    expected = analyst.value(SCORE_STORED, model)
    if scorer == "keras":
        own = "model_id = (SELECT id FROM pgfit_models.models WHERE name = %s)"
        admin.run(f"UPDATE pgfit_models.versions SET scorer = 'keras' WHERE {own}", model)
        admin.run(f"DELETE FROM pgfit_models.parts WHERE name = 'onnx' AND {own}", model)
    seen = set()

    def score():
        answer = scores_in_time(client, SCORE_STORED, model)
        seen.update(process.pid for process in descendants(client))
        return answer

    assert wait_until(score, 60) == [(pytest.approx(expected, abs=1e-5),)]
    assert len(seen) == (2 if scorer == "keras" else 1), "no process was started twice"


@pytest.mark.slow
def test_a_version_that_takes_several_timeouts_to_read_gets_loaded(client, analyst, admin):
    expected = analyst.rows(SCORE_STORED, store(admin, "slight"))
    # Trailing spaces leave the JSON as it is.
    admin.run(
        """INSERT INTO pgfit_models.parts SELECT id, 1, 'encoding', piece, convert_to(repeat(' ', 1 << 22), 'UTF8')
           FROM pgfit_models.models, generate_series(1, 40) piece WHERE name = %s""",
        store(admin, "bulky"),
    )

    assert wait_until(lambda: scores_in_time(client, SCORE_STORED, "bulky"), 60) == expected


@contextlib.contextmanager
def stopped(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


@pytest.mark.parametrize("loaded", [False, True])
def test_the_answer_to_a_canceled_call_goes_to_no_other(client, analyst, loaded):
    proba = "SELECT madlib.predict_proba('steady', c, true) FROM customers c WHERE id = %s"
    client.run(SCORE if loaded else "SELECT madlib._ping()")
    started = descendants(client)

    with stopped(started[0]):
        assert [scores_in_time(client, proba, id) for id in (1, 2)] == [None, None]

    assert [client.value(proba, id) for id in (3, 4)] == [analyst.value(proba, id) for id in (3, 4)]
    assert descendants(client) == started


def test_a_cancel_while_the_version_is_read_keeps_the_coordinator(server, client, admin):
    client.run("SELECT madlib._ping()")
    started = descendants(client)

    with server.connect(server.superuser) as blocker:
        blocker.run("BEGIN; LOCK pgfit_models.parts")
        assert scores_in_time(client, SCORE) is None

    check_nothing_changed(client)
    assert descendants(client) == started


@pytest.mark.slow
def test_processes_that_outlived_a_cancel_leave_when_idle_and_come_back(client, admin):
    admin.run("INSERT INTO madlib.settings VALUES ('idle_seconds', '2')")
    try:
        before = client.rows(SCORE)
    finally:
        admin.run("DELETE FROM madlib.settings")
    with stopped(descendants(client)[0]):
        assert scores_in_time(client, SCORE_STORED, store(admin, "never loaded")) is None

    wait_until(lambda: not descendants(client))

    assert wait_until(lambda: scores_in_time(client, SCORE), 60) == before


def test_a_fit_leaves_no_spool_open(analyst, quick):
    quick("tidy")

    coordinator, *_ = descendants(analyst)
    unnamed = [file for file in Path(f"/proc/{coordinator.pid}/fd").iterdir() if "deleted" in str(file.readlink())]
    assert len(unnamed) == len(workers(analyst)), "only each worker's error output stays"


def test_an_unusable_spool_directory_is_named(analyst, admin, quick):
    admin.run("INSERT INTO madlib.settings VALUES ('spool_directory', '/proc/nowhere')")
    try:
        with refused("58030", "spool_directory"):
            quick("never")
    finally:
        admin.run("DELETE FROM madlib.settings")


@pytest.mark.parametrize("row", [("thread", "2"), ("threads", "0"), ("spool_directory", "here")])
def test_a_bad_setting_is_refused_when_it_is_written(admin, row):
    with refused("22023", row[0]):
        admin.run("INSERT INTO madlib.settings VALUES (%s, %s)", *row)


def test_a_call_that_is_interrupted_twice_leaves_no_half_message_for_the_next(server, steady):
    """Greenplum's cancel raises KeyboardInterrupt anywhere in Python, also in the handler of an earlier one."""
    predict = "SELECT madlib.predict('steady', c) FROM analyst.customers c WHERE id = 1"
    with server.connect(server.superuser) as client:
        expected = client.value(predict)
        client.run(
            """DO LANGUAGE plpython3u $$
            from unittest.mock import patch
            relay = next(value for key, value in GD.items() if key.startswith("pgfit "))
            channel = relay._children.channel
            channel._write(b"half")
            with patch.object(channel, "send", side_effect=KeyboardInterrupt):
                with patch.object(relay, "_stop", side_effect=KeyboardInterrupt):
                    try:
                        relay.call("madlib", "ping")
                    except KeyboardInterrupt:
                        pass
            $$; SET statement_timeout = '30s'"""
        )

        assert client.value(predict) == expected


def test_a_cancel_that_arrives_with_a_notice_is_a_cancel(server):
    with server.connect(server.superuser) as client:
        client.run("SELECT madlib._ping()")
        client.run(
            """DO LANGUAGE plpython3u $$
            import os, signal
            relay = next(value for key, value in GD.items() if key.startswith("pgfit "))
            relay._children.channel.receive = lambda: os.kill(os.getpid(), signal.SIGINT) or ("say", "notice", "late")
            $$"""
        )

        with refused("57014", "user request", hint=False):
            client.run("SELECT madlib._ping()")
