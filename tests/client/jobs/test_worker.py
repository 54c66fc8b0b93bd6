"""Jobs that a worker runs, with the extension and without."""

import pytest

from support.jobs import TABLE, ended, fitting, result, row, submit
from support.sql import wait_until

# A run that ends only when it is stopped, or at `max_steps`.
ENDLESS = {"epochs": 10**6, "patience": 10**6, "validation_fraction": 0}
WEIGHTS = """SELECT md5(data) FROM madlib._usable_parts JOIN madlib._usable_versions USING (model_id, version)
    WHERE model = %s AND name = 'weights'"""


@pytest.fixture(scope="module")
def worker(site):
    with site.worker() as process:
        yield process


@pytest.fixture(scope="module")
def fitted(site, worker):
    """The row of a job that has fitted the model `queued`."""
    return ended(site.analyst, submit(site.analyst, "fit", **fitting("queued", "points")))


def checkpointed(site, job):
    query = "SELECT run FROM madlib._own_jobs WHERE job = %s"
    wait_until(lambda: site.analyst.value(query, job) or row(site.analyst, job)["error"])


def cut_connection(site, job):
    site.analyst.run("SELECT pg_terminate_backend(pid) FROM madlib._worker_locks WHERE on_job AND number = %s", job)


def test_a_fit_shows_its_result_and_notices_and_keeps_no_checkpoint(site, fitted):
    assert (fitted["state"], fitted["attempts"], fitted["error"]) == ("done", 1, None), fitted
    assert (fitted["result"]["model"], fitted["result"]["version"]) == ("queued", 1)
    assert sum(notice.startswith("training on") for notice in fitted["notices"]) == 1
    assert fitted["submitted_at"] < fitted["started_at"] < fitted["finished_at"]
    assert site.analyst.rows("SELECT * FROM madlib.checkpoints WHERE model = 'queued'") == []


def test_tables_are_scored_and_measured_under_the_submitters_settings(site, fitted):
    with site.connect() as client:
        client.run("SET search_path = nowhere")
        lost = submit(client, "evaluate", model="queued", source="points")
        client.run("RESET search_path; SET TimeZone = 'Asia/Tokyo'")
        source = "(SELECT *, current_setting('TimeZone') AS zone FROM points)"
        scored = submit(client, "predict_table", model="queued", source=source, output="scored")
        measured = submit(client, "evaluate", model="queued", source="points")
        drift = submit(client, "drift", model="queued", source="points")

        assert not client.notices
        failed = ended(client, lost)
        assert (failed["state"], failed["sqlstate"], failed["attempts"]) == ("failed", "42P01", 1)
        assert failed["error"] == 'relation "points" does not exist'
        assert result(client, scored) == 400
        accuracy = client.value("SELECT avg((prediction = y)::int)::float8 FROM scored WHERE zone = 'Asia/Tokyo'")
        assert result(client, measured)["accuracy"] == pytest.approx(accuracy)
        assert {own["feature"] for own in result(client, drift)} == {"x", "z", None}


def test_a_job_starts_only_when_it_commits_and_only_on_its_own_roles_worker(site, fitted):
    with site.connect() as client, site.connect("stranger") as stranger:
        foreign = submit(stranger, "evaluate", model="queued", source="points")
        client.run("BEGIN")
        early = submit(client, "evaluate", model="queued", source="late")
        result(site.analyst, submit(site.analyst, "evaluate", model="queued", source="points"))
        client.run(TABLE.format("late") + "; COMMIT")

        assert "accuracy" in result(client, early)
        assert row(stranger, foreign)["state"] == "queued"
        stranger.run("DELETE FROM madlib.jobs")


def test_a_running_job_shows_progress_and_a_cancel_leaves_nothing(site, fitted):
    analyst = site.analyst
    job = submit(analyst, "fit", **fitting("endless", "points", **ENDLESS))
    wait_until(lambda: (found := row(analyst, job))["error"] or (found["progress"] or {}).get("step"))

    assert row(analyst, job)["state"] == "running"
    assert any(notice.startswith("training on") for notice in row(analyst, job)["notices"])
    assert analyst.rows("SELECT model, phase FROM madlib.progress") == [("endless", "training")]
    assert analyst.value("SELECT madlib.cancel_job(%s)", job)
    result(analyst, submit(analyst, "evaluate", model="queued", source="points"))
    assert row(analyst, job)["state"] == "cancelled"
    assert analyst.rows("SELECT * FROM madlib.models WHERE model = 'endless'") == []


@pytest.mark.slow
def test_after_a_lost_connection_a_job_goes_on_to_the_same_weights(site, fitted):
    analyst, options = site.analyst, ENDLESS | {"max_steps": 2000, "checkpoint_steps": 100}
    job = submit(analyst, "fit", **fitting("interrupted", "points", **options))
    checkpointed(site, job)
    cut_connection(site, job)
    result(analyst, submit(analyst, "fit", **fitting("straight", "points", **options)))

    assert (result(analyst, job)["version"], row(analyst, job)["attempts"]) == (1, 2)
    assert any("resum" in notice for notice in row(analyst, job)["notices"])
    assert analyst.value(WEIGHTS, "interrupted") == analyst.value(WEIGHTS, "straight")


@pytest.mark.slow
def test_a_job_whose_rows_have_changed_starts_again(site, fitted):
    analyst = site.analyst
    analyst.run(TABLE.format("changing"))
    job = submit(analyst, "fit", **fitting("restarted", "changing", **ENDLESS, max_steps=2000, checkpoint_steps=100))
    checkpointed(site, job)
    analyst.run("DELETE FROM changing WHERE id > 300")
    cut_connection(site, job)

    assert (result(analyst, job)["version"], result(analyst, job)["training_rows"]) == (1, 300)
    assert any("starting again" in notice for notice in row(analyst, job)["notices"])


def test_a_job_that_always_loses_its_connection_is_given_up(site, fitted):
    source = "(SELECT * FROM points WHERE pg_terminate_backend(pg_backend_pid()))"
    site.analyst.run("BEGIN")
    job = submit(site.analyst, "evaluate", model="queued", source=source)
    site.analyst.run("UPDATE madlib._own_jobs SET attempts = 3 WHERE job = %s; COMMIT", job)

    found = ended(site.analyst, job)
    assert (found["state"], found["attempts"]) == ("failed", 5)
    assert found["sqlstate"][:2] in ("08", "57")
