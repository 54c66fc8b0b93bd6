"""Jobs that a worker runs, with the extension and without."""

from contextlib import contextmanager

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


@contextmanager
def interrupted(site, arguments):
    """Submits a fit, and cuts its connection after a checkpoint and after the block. A lock keeps it from ending."""
    analyst = site.analyst
    with site.connect("postgres") as holder:
        holder.run("BEGIN; LOCK pgfit_models.epochs IN SHARE MODE")
        analyst.run("BEGIN")
        job = submit(analyst, "fit", **arguments)
        # This is its last attempt, unless it gets further.
        analyst.run("UPDATE madlib._own_jobs SET attempts = 4 WHERE job = %s; COMMIT", job)
        wait_until(
            lambda: analyst.value(
                "SELECT run IS NOT NULL OR state = 'failed' FROM madlib._own_jobs WHERE job = %s", job
            )
        )
        yield job
        analyst.run(
            "SELECT pg_terminate_backend(pid, 9000) FROM madlib._worker_locks WHERE on_job AND number = %s", job
        )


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


@pytest.mark.slow
@pytest.mark.parametrize("site", ["extension"], indirect=True)
def test_a_forecaster_is_fitted_and_its_forecasts_are_written(site, worker):
    source = "(SELECT id, 50 + id % 4 AS units FROM points WHERE id <= 20)"
    arguments = {"target": "units", "time_column": "id", "horizon": 3, "options": {"steps": 24}}
    fitted = submit(site.analyst, "fit_forecast", model="coming", source=source, **arguments)

    assert result(site.analyst, fitted)["task"] == "forecasting"
    assert (
        result(site.analyst, submit(site.analyst, "predict_table", model="coming", source=source, output="coming")) == 3
    )
    assert site.analyst.rows("SELECT id FROM coming WHERE forecast BETWEEN 45 AND 58 ORDER BY 1") == [
        (21,),
        (22,),
        (23,),
    ]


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
def test_an_interrupted_job_goes_on_to_the_same_weights_or_starts_again_if_its_rows_have_changed(site, fitted):
    analyst, options = site.analyst, ENDLESS | {"max_steps": 60, "checkpoint_steps": 10}
    analyst.run(TABLE.format("changing"))
    # Each interruption costs a start of TensorFlow, so each installation takes one of the two cases.
    if site.name == "extension":
        with interrupted(site, fitting("restarted", "changing", **options)) as job:
            analyst.run("DELETE FROM changing WHERE id > 300")
        assert result(analyst, job)["training_rows"] == 300
        assert any("starting again" in notice for notice in row(analyst, job)["notices"])
    else:
        result(analyst, submit(analyst, "fit", **fitting("straight", "changing", **options)))
        with interrupted(site, fitting("resumed", "changing", **options)) as job:
            pass
        result(analyst, job)
        assert any("resum" in notice for notice in row(analyst, job)["notices"])
        assert analyst.value(WEIGHTS, "resumed") == analyst.value(WEIGHTS, "straight")
    assert result(analyst, job)["version"] == 1
    assert row(analyst, job)["attempts"] > 5


def test_a_job_that_always_loses_its_connection_is_given_up(site, fitted):
    source = "(SELECT * FROM points WHERE pg_terminate_backend(pg_backend_pid()))"
    site.analyst.run("BEGIN")
    job = submit(site.analyst, "evaluate", model="queued", source=source)
    site.analyst.run("UPDATE madlib._own_jobs SET attempts = 3 WHERE job = %s; COMMIT", job)

    found = ended(site.analyst, job)
    assert (found["state"], found["attempts"]) == ("failed", 5)
    assert found["sqlstate"][:2] in ("08", "57")
