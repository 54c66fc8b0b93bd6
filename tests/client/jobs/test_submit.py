"""The queue, with no worker."""

import subprocess

import pytest

from support.jobs import fitting, row, submit
from support.sql import refused

FIT = fitting("never", "points")


@pytest.fixture(autouse=True)
def _empty_queue(site):
    yield
    site.analyst.run("DELETE FROM madlib.jobs")


@pytest.mark.parametrize(
    ("function", "arguments", "sqlstate", "fragment"),
    [
        ("fitt", FIT, "42883", 'no function "fitt"'),
        ("_call", {"function": "fit"}, "42883", 'no function "_call"'),
        ("fit", FIT | {"epochs": 3}, "22023", 'no argument "epochs"'),
        ("fit", {"model": "m", "source": "points", "target": None}, "22004", 'needs the argument "target"'),
        ("fit", FIT | {"features": "x"}, "22023", 'argument "features"'),
        ("tune", {"model": "m", "source": "s", "target": "t", "trials": "many"}, "22023", 'argument "trials"'),
        ("predict", {"model": "m", "input": "{}"}, "0A000", "predict_table"),
        ("submit", {"function": "fit"}, "0A000", "cannot be a job"),
        ("import_model", {"model": "m", "bundle": "x"}, "0A000", "cannot be a job"),
        ("fit", FIT | {"source": "pg_temp.rows"}, "0A000", "temporary table"),
    ],
)
def test_a_wrong_call_is_refused_at_once(site, function, arguments, sqlstate, fragment):
    with refused(sqlstate, fragment):
        submit(site.analyst, function, **arguments)


def test_a_temporary_table_that_hides_another_is_refused(site):
    with site.connect() as client, refused("0A000", 'temporary table "points"'):
        client.run("CREATE TEMP TABLE points ()")
        submit(client, "fit", **FIT)


def test_every_routine_that_reaches_the_coordinator_can_be_submitted(site):
    routines = site.analyst.rows(
        """SELECT proname, proargnames[:pronargs - pronargdefaults] FROM pg_proc
        WHERE pronamespace = 'madlib'::regnamespace AND proname !~ '^_' AND prosrc ~ '_call|_relay_committing'
            AND proargnames[1] IN ('model', 'study') AND proname <> 'import_model'"""
    )

    for name, needed in routines:
        job = submit(site.analyst, name, **dict.fromkeys(needed, 1))
        assert row(site.analyst, job)["state"] == "queued"
    assert {"fit", "train", "tune", "predict_table", "evaluate", "drift", "report"} <= dict(routines).keys()
    assert site.analyst.rows("SELECT model FROM madlib.models WHERE model = '1'") == []


def test_submit_says_that_no_worker_listens_and_a_waiting_job_can_be_cancelled(site):
    job = submit(site.analyst, "Madlib.Fit", **FIT)

    assert 'no worker is listening for the jobs of role "analyst"' in site.analyst.notices[-1]
    assert [site.analyst.value("SELECT madlib.cancel_job(%s)", job) for _ in range(2)] == [True, False]
    found = row(site.analyst, job)
    assert (found["function"], found["arguments"], found["state"]) == ("fit", FIT, "cancelled")


def test_a_role_sees_and_changes_only_its_own_jobs(site):
    job = submit(site.analyst, "fit", **FIT)

    with site.connect("stranger") as stranger, site.connect("postgres") as admin:
        stranger.run("DELETE FROM madlib.jobs; UPDATE madlib._own_jobs SET state = 'done'")
        assert stranger.rows("SELECT * FROM madlib.jobs") == []
        with refused("42704", "does not exist"):
            stranger.run("SELECT madlib.cancel_job(%s)", job)
        admin.run("GRANT pg_write_all_data TO stranger")
        try:
            for statement in (
                "INSERT INTO pgfit_models.jobs VALUES (0, 'analyst', 'fit', '{}', '{}')",
                "UPDATE pgfit_models.jobs SET arguments = '{}'",
                "DELETE FROM pgfit_models.jobs",
            ):
                with refused("42501", "only by its owner"):
                    stranger.run(statement)
        finally:
            admin.run("REVOKE pg_write_all_data FROM stranger")
    assert row(site.analyst, job)["state"] == "queued"


def test_a_dump_keeps_the_jobs_and_their_numbering(site, admin):
    job, bindir = submit(site.analyst, "fit", **FIT), site.server.bindir
    script = subprocess.run([bindir / "pg_dump", site.dsn("postgres")], check=True, capture_output=True).stdout
    admin.run(f"CREATE DATABASE {(name := f'{site.name}_restored')}")
    restore = [bindir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", site.server.dsn_of("postgres", name)]
    subprocess.run(restore, input=script, check=True, capture_output=True)

    with site.server.connect("analyst", name) as restored:
        assert row(restored, job) == row(site.analyst, job)
        assert submit(restored, "fit", **FIT) == job + 1
    admin.run(f"DROP DATABASE {name} WITH (FORCE)")
