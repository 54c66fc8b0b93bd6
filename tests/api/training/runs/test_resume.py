import subprocess

import psycopg2
import pytest

from support.runs import POINTS, gap, latest, log, steps, weights
from support.servers import embedded_server
from support.sql import Background, fit, refused, train, wait_until, workers

# The default network has dropout and averages its weights, and a plain one halves its rate and is soon compiled by XLA.
# Between them all kinds of state are in play.
DEFAULT = {"features": ["a", "b"]}
NAMED = DEFAULT | {"architecture": "[64, 64]"}
LONG = {"epochs": 120, "checkpoint_steps": 37, "seed": 3}


@pytest.fixture(scope="module")
def uninterrupted(analyst, admin):
    fit(analyst, "uninterrupted", "points", "y", options={"epochs": 120, "seed": 3}, **NAMED)
    return weights(admin, "uninterrupted")


def start(client, watcher, model):
    running = Background(lambda: train(client, model, "points", "y", options=LONG, **NAMED))
    wait_until(lambda: len(steps(watcher, model)) >= 2)
    return running


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["cancel", "kill"])
def test_an_interrupted_run_resumes_to_the_same_weights(server, analyst, admin, uninterrupted, fault):
    with server.connect() as client:
        running = start(client, analyst, fault)
        client.connection.cancel() if fault == "cancel" else workers(client)[0].kill()
        with refused("57014" if fault == "cancel" else "38000", "", hint=False):
            running.result()

        assert analyst.rows("SELECT * FROM madlib.progress") == []
        assert analyst.value("SELECT versions FROM madlib.models WHERE model = %s", fault) == 0
    train(analyst, fault, "points", "y", options=LONG | {"resume": True}, **NAMED)

    assert any(notice.startswith("resuming from step") for notice in analyst.notices)
    assert gap(weights(admin, fault), uninterrupted) < 1e-6
    assert log(analyst, fault) == log(analyst, "uninterrupted")


@pytest.mark.slow
def test_a_run_survives_an_immediate_stop_of_the_server(uninterrupted, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stopped")
    with embedded_server(directory) as server:
        server.add_roles()
        with server.connect() as client, server.connect() as watcher:
            client.run(POINTS)
            running = start(client, watcher, "stopped")
            (pid_file,) = directory.glob("*/postmaster.pid")
            subprocess.run(["kill", "-QUIT", pid_file.read_text().split()[0]], check=True)
            with pytest.raises(psycopg2.OperationalError):
                running.result()
            wait_until(lambda: not pid_file.exists())

    with embedded_server(directory) as server, server.connect() as client, server.connect(server.superuser) as admin:
        assert client.rows("SELECT * FROM madlib.progress") == []
        assert 37 < steps(client, "stopped")[-1] < 3000
        train(client, "stopped", "points", "y", options=LONG | {"resume": True}, **NAMED)

        assert gap(weights(admin, "stopped"), uninterrupted) < 1e-6


@pytest.mark.slow
def test_fit_goes_on_in_pieces_with_max_steps(analyst, admin):
    model, options = "pieces", {"epochs": 6, "segments": 2, "accumulate_steps": 3, "schedule": "cosine"}
    fit(analyst, model, "points", "z", options=options, **DEFAULT)
    whole = weights(admin, model), log(analyst, model)

    for max_steps in (11, 25):
        fit(analyst, model, "points", "z", options=options | {"max_steps": max_steps, "resume": True}, **DEFAULT)
        assert (latest(analyst, model)["stop_reason"], log(analyst, model)[-1][1]) == ("max_steps", max_steps)
    fit(analyst, model, "points", "z", options=options | {"resume": True}, **DEFAULT)

    assert gap(weights(admin, model), whole[0]) < 1e-6
    assert log(analyst, model) == whole[1]
    assert latest(analyst, model)["stop_reason"] == "epochs"


@pytest.mark.parametrize(
    ("source", "changes", "fragment"),
    [
        ("SELECT * FROM points", {"options": {"seed": 1}}, 'Changed: "seed".'),
        ("SELECT * FROM points", {"options": {"batch_size": 7}, "architecture": "[4]"}, '"architecture", "batch_size"'),
        ("SELECT * FROM points", {"options": {"segments": 2}}, '"segments"'),
        ("SELECT a, b + (id = 5)::int AS b, y FROM points", {}, '"source column b"'),
        ("SELECT * FROM points WHERE id > 1", {}, "There were 1000 rows, and there are 999"),
    ],
)
def test_changed_rows_or_arguments_are_named(analyst, source, changes, fragment):
    if not steps(analyst, "changed"):
        fit(analyst, "changed", "(SELECT * FROM points)", "y", options={"max_steps": 5}, **NAMED)
    options = {"resume": True, "max_steps": 9} | changes.get("options", {})

    with refused("55000", fragment):
        fit(analyst, "changed", f"({source})", "y", **(NAMED | changes | {"options": options}))

    assert steps(analyst, "changed") == [5]


def test_rows_in_another_order_resume_with_a_notice(analyst):
    fit(analyst, "reordered", "(TABLE points)", "y", options={"max_steps": 5}, **NAMED)

    fit(analyst, "reordered", "(TABLE points ORDER BY a)", "y", options={"max_steps": 9, "resume": True}, **NAMED)

    assert any("another order" in notice for notice in analyst.notices)
    assert steps(analyst, "reordered") == [5, 9]


def test_a_running_train_shows_to_its_role_alone_and_keeps_a_second_out(server, analyst, stranger):
    with server.connect() as client:
        options = {"epochs": 10**6, "checkpoint_seconds": 0.2, "keep_checkpoints": 1}
        running = Background(lambda: train(client, "watched", "points", "y", options=options, **NAMED))
        first = wait_until(lambda: steps(analyst, "watched"))[-1]
        wait_until(lambda: steps(analyst, "watched")[-1] > first)

        seen = analyst.one("SELECT * FROM madlib.progress")
        assert stranger.rows("SELECT * FROM madlib.progress") == stranger.rows("SELECT * FROM madlib.checkpoints") == []
        with refused("55006", "already being trained"):
            train(analyst, "watched", "points", "y", options={"resume": True})
        assert len(steps(analyst, "watched")) <= 2
        client.connection.cancel()
        with refused("57014", "", hint=False):
            running.result()

    assert (seen["pid"], seen["model"], seen["role"], seen["command"]) == (client.pid, "watched", "analyst", "train")
    assert seen["phase"] in ("training", "checkpointing")
    assert first <= seen["step"] < seen["max_steps"]
    assert min(seen["rows_per_second"], seen["loss"], seen["time_left"].total_seconds()) > 0


def test_fit_shows_its_progress_before_it_commits(server, analyst, admin):
    admin.run("SELECT pg_advisory_lock(5)")
    source = "(SELECT * FROM points WHERE pg_advisory_xact_lock(5) IS NOT NULL)"
    running = Background(lambda: fit(analyst, "early", source, "y", options={"epochs": 1}, **NAMED))
    try:
        wait_until(
            lambda: admin.rows("SELECT model, command, phase FROM madlib.progress") == [("early", "fit", "reading")]
        )
    finally:
        admin.run("SELECT pg_advisory_unlock(5)")

    assert running.result()["version"] == 1
    assert admin.rows("SELECT * FROM madlib.progress") == []


def test_train_in_a_transaction_block_points_to_fit(analyst):
    analyst.run("BEGIN")
    try:
        with refused("2D000", "madlib.fit"):
            train(analyst, "never", "nowhere", "y")
    finally:
        analyst.run("ROLLBACK")
