import json
import pickle
import re

import psycopg2.errors
import pytest

from support.commands import output_of, pgfit
from support.sql import Background, evaluate, fit, refused, wait_until

pytestmark = pytest.mark.greenplum

WORKER = "worker"
ENDLESS = {"epochs": 100_000, "patience": 100_000}


def processes(admin):
    lists = admin.rows("SELECT processes() UNION ALL SELECT processes() FROM gp_dist_random('gp_id')")
    return {(host, pid): (parent, command) for (text,) in lists for host, pid, parent, command in json.loads(text)}


def children(admin, session, kind=""):
    """Returns the processes that work for any of a session's backends, each with the title of that backend."""
    every, found = processes(admin), {}
    for (host, pid), (_, command) in every.items():
        if backend := re.match(rf"pgfit {kind}\w* for (\d+)", command):
            title = every.get((host, int(backend[1])), (0, ""))[1]
            if f" con{session} " in title:
                found[host, pid] = title
    return found


@pytest.fixture
def fresh(cluster, admin, analyst):
    with cluster.connect(cluster.analyst) as client:
        client.run("SET gp_vmem_idle_resource_timeout = 0")
        client.session = client.value("SHOW gp_session_id")
        yield client
        admin.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s", client.pid)


def test_cancel_leaves_no_process_on_any_segment(admin, fresh, churn, segments):
    running = Background(lambda: fit(fresh, "endless", "customers", "churned", options=ENDLESS))
    wait_until(lambda: len(children(admin, fresh.session, WORKER)) == segments + 1)
    started = children(admin, fresh.session)

    admin.run("SELECT pg_cancel_backend(%s)", fresh.pid)

    with pytest.raises(psycopg2.errors.QueryCanceled):
        running.result()
    assert not started.keys() & processes(admin).keys()
    assert evaluate(fresh, churn, "customers")["accuracy"] > 0.9


def test_timeout_while_reading_leaves_no_process(admin, fresh, churn):
    fresh.run("SET statement_timeout = '3s'")

    with pytest.raises(psycopg2.errors.QueryCanceled):
        evaluate(fresh, churn, "(SELECT * FROM customers WHERE pg_sleep(id * 0 + 1) IS NOT NULL)")

    assert not children(admin, fresh.session)


def test_only_segments_with_rows_train_and_a_killed_worker_is_one_error(admin, fresh, churn):
    fresh.run("CREATE TEMP TABLE lopsided AS SELECT *, 0 AS home FROM customers DISTRIBUTED BY (home)")
    (content,) = fresh.rows("SELECT DISTINCT gp_segment_id FROM lopsided")[0]
    running = Background(lambda: fit(fresh, "endless", "lopsided", "churned", options=ENDLESS))

    ((_, pid), title), *others = wait_until(
        lambda: [item for item in children(admin, fresh.session, WORKER).items() if " seg" in item[1]]
    )
    assert f" seg{content} " in title
    assert not others
    admin.run("CREATE FUNCTION kill(pid int) RETURNS void LANGUAGE plpython3u VOLATILE AS 'import os; os.kill(pid, 9)'")
    admin.run("SELECT kill(%s) FROM gp_dist_random('gp_id') WHERE gp_segment_id = %s", pid, content)

    with refused("38000", "worker ended unexpectedly"):
        running.result()
    assert evaluate(fresh, churn, "lopsided")["accuracy"] > 0.9


def test_closed_connection_leaves_no_process(admin, fresh, churn):
    evaluate(fresh, churn, "customers")
    started = children(admin, fresh.session)
    assert started

    fresh.close()

    wait_until(lambda: not started.keys() & processes(admin).keys())


@pytest.mark.parametrize(
    "call",
    [
        "_segment(0, %s, false)",
        "_relay_segment(0, %s, false)",
        "_merge(%s)",
        "_merge_step(%s, '')",
        "_relay_merge(%s, '')",
    ],
)
def test_ordinary_role_cannot_send_a_pickle(stranger, call):
    with refused("42501", "permission denied for function", hint=False):
        stranger.run(f"SELECT pgfit_models.{call} FROM gp_dist_random('gp_id')", pickle.dumps({}))


@pytest.mark.parametrize("function", ["segment", "merge"])
def test_public_relay_does_not_lead_to_the_segment_functions(stranger, function):
    with refused("42883", "has no function", hint=False):
        stranger.run(
            "SELECT madlib._call(%s, to_json(gp_segment_id), %s) FROM gp_dist_random('gp_id')",
            function,
            pickle.dumps({}),
        )


def test_only_a_superuser_changes_settings(admin, stranger):
    admin.run("INSERT INTO madlib.settings VALUES ('idle_seconds', '400')")
    with refused("42501", "permission denied", hint=False):
        stranger.run("UPDATE madlib.settings SET value = '1'")
    with refused("22023", "invalid value for setting"):
        admin.run("UPDATE madlib.settings SET value = 'soon'")
    admin.run("DELETE FROM madlib.settings")


def test_devices_are_those_of_the_segment_hosts(analyst):
    hosts = analyst.rows("SELECT DISTINCT hostname FROM gp_segment_configuration WHERE role = 'p' AND content >= 0")

    analyst.run("SELECT madlib.gpu_configuration('gpus', 'nvidia')")

    assert sorted(analyst.rows("SELECT hostname FROM madlib.devices WHERE type = 'cpu'")) == sorted(hosts)
    assert set(analyst.rows("SELECT hostname FROM gpus")) <= set(hosts)


def test_doctor_asks_every_segment(cluster, segments):
    assert f"all {segments} segments answer" in output_of(pgfit("doctor", "--dsn", cluster.dsn))
