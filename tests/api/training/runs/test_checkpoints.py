import pytest

from support.runs import gap, latest, steps, weights
from support.sql import Background, evaluate, fit, refused, train, wait_until

NAMED = {"features": ["a", "b"], "architecture": "[16]"}


@pytest.fixture(scope="module")
def saved(analyst):
    options = {"max_steps": 90, "checkpoint_steps": 20, "keep_checkpoints": "all"}
    train(analyst, "saved", "points", "y", options=options, **NAMED)
    assert analyst.notices[-1].startswith('stored version 1 of model "saved": classification')
    return "saved"


def test_checkpoints_come_every_so_many_steps_and_at_the_end(analyst, saved):
    assert steps(analyst, saved) == [20, 40, 60, 80, 90]
    assert analyst.value("SELECT step FROM madlib.checkpoints WHERE model = %s AND best", saved) == 90


def test_each_checkpoint_is_evaluated_and_can_become_a_version(analyst, admin, saved):
    rows = analyst.rows("SELECT * FROM madlib.evaluate_checkpoints(%s, 'points', 2)", saved)

    assert [(step, epoch) for step, epoch, _, _ in rows] == [(20, 1), (60, 3), (90, 4)]
    assert rows[0][2]["loss"] > rows[1][2]["loss"] > rows[2][2]["loss"]
    assert all(metrics["accuracy"] <= metrics["top_5_accuracy"] and seconds > 0 for _, _, metrics, seconds in rows)
    assert analyst.value("SELECT madlib.promote_checkpoint(%s, 20)", saved) == 2
    assert evaluate(analyst, saved, "points") == pytest.approx(rows[0][2], abs=1e-4)
    assert (latest(analyst, saved)["scorer"], latest(analyst, saved)["deployed"]) == ("onnx", True)
    fit(analyst, "twenty", "points", "y", options={"max_steps": 20}, **NAMED)
    assert gap(weights(admin, saved), weights(admin, "twenty")) == 0


@pytest.mark.parametrize("run", [train, fit])
def test_the_last_few_and_the_best_are_kept_and_a_new_run_replaces_them(analyst, admin, run):
    # The validation targets are the training targets' opposite, so the first checkpoint is the best.
    opposite = {"validation": "(SELECT a, b, 2 - z AS z FROM points)", **NAMED}
    run(
        analyst,
        "kept",
        "points",
        "z",
        options={"max_steps": 60, "checkpoint_steps": 10, "keep_checkpoints": 2},
        **opposite,
    )

    assert steps(analyst, "kept") == [10, 50, 60]
    assert set(analyst.value("SELECT metrics FROM madlib.evaluate_checkpoints('kept', 'points', 9)")) == {
        "loss",
        "rmse",
        "mae",
        "r2",
    }
    run(analyst, "kept", "points", "z", options={"max_steps": 7}, **opposite)
    assert steps(analyst, "kept") == [7]
    orphans = (
        "SELECT count(*) FROM pgfit_models.checkpoint_parts LEFT JOIN pgfit_models.checkpoints c USING (model_id, step)"
    )
    assert admin.value(orphans + " WHERE c.step IS NULL") == 0


@pytest.mark.slow
def test_fit_writes_nothing_until_it_ends(analyst, admin):
    options = {"max_steps": 10**9, "checkpoint_steps": 10}
    running = Background(lambda: fit(analyst, "unwritten", "points", "y", options=options, **NAMED))
    wait_until(lambda: admin.rows("SELECT 1 FROM madlib.progress WHERE model = 'unwritten' AND step > 50"))

    transaction = admin.value("SELECT backend_xid FROM pg_stat_activity WHERE pid = %s", analyst.pid)

    admin.run("SELECT pg_cancel_backend(%s)", analyst.pid)
    with refused("57014", "canceling", hint=False):
        running.result()
    assert transaction is None


@pytest.mark.slow
def test_fit_keeps_more_checkpoints_than_it_holds_at_once(analyst):
    options = {"max_steps": 203, "checkpoint_steps": 1, "keep_checkpoints": "all"}

    fit(analyst, "hoarded", "points", "y", options=options, **NAMED)

    assert steps(analyst, "hoarded") == list(range(1, 204))


def test_a_grant_to_score_does_not_reach_the_checkpoints(analyst, stranger, saved):
    analyst.run("SELECT madlib.grant_model(%s, 'stranger')", saved)

    assert steps(stranger, saved) == []
    for call in ("evaluate_checkpoints('saved', '(SELECT 1 AS a, 1 AS b, 1 AS y)')", "promote_checkpoint('saved', 20)"):
        with refused("42501", "must be owner"):
            stranger.run(f"SELECT madlib.{call}")


@pytest.mark.parametrize(
    ("call", "sqlstate", "fragment"),
    [
        ("promote_checkpoint('saved', 21)", "42704", '"20", "40"'),
        ("evaluate_checkpoints('absent', 'points')", "42704", "does not exist"),
        ("evaluate_checkpoints('saved', 'points', 0)", "22023", "every"),
    ],
)
def test_bad_arguments(analyst, saved, call, sqlstate, fragment):
    with refused(sqlstate, fragment):
        analyst.run(f"SELECT madlib.{call}")


def interrupted(analyst, admin, model, step, **options):
    """Leaves a run as a crash would after that step, and after a day of training."""
    train(analyst, model, "points", "y", options={"max_steps": step} | options, **NAMED)
    admin.run(
        """BEGIN; SET LOCAL session_replication_role = replica;
           UPDATE pgfit_models.checkpoints SET finished = false, seconds = 86400
           WHERE model_id = (SELECT id FROM pgfit_models.models WHERE name = %s); COMMIT""",
        model,
    )


@pytest.mark.parametrize("other", [{}, {"seed": 5}])
def test_shorter_runs_leave_an_interrupted_one_to_be_resumed(analyst, admin, other):
    model = f"interrupted {len(other)}"
    interrupted(analyst, admin, model, 40)
    for step in (9, 7):
        train(analyst, model, "points", "y", options={"max_steps": step} | other, **NAMED)
    assert steps(analyst, model) == [7]

    train(analyst, model, "points", "y", options={"max_steps": 45, "resume": True}, **NAMED)

    assert "resuming from step 40" in analyst.notices
    assert steps(analyst, model) == [40, 45]
    runs = "SELECT count(DISTINCT run) FROM pgfit_models.checkpoint_parts JOIN pgfit_models.models m ON id = model_id"
    assert admin.value(runs + " WHERE m.name = %s", model) == 1


@pytest.mark.parametrize(("source", "options"), [("points", {"seed": 5}), ("(SELECT * FROM points WHERE id > 9)", {})])
def test_the_latest_run_is_resumed_if_it_has_other_arguments_or_rows(analyst, admin, source, options):
    model = f"overtaken {len(options)}"
    interrupted(analyst, admin, model, 40)

    for more in ({"max_steps": 7}, {"max_steps": 9, "resume": True}):
        train(analyst, model, source, "y", options=options | more, **NAMED)

    assert steps(analyst, model) == [7, 9]
