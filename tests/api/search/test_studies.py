import io
import json
import subprocess

import psycopg2
import pytest

from support.sql import Background, refused, wait_until

pytestmark = pytest.mark.usefixtures("kernels")

SIZES = [1, 2, 4, 8, 16, 32]
TILES = {"x": SIZES, "y": SIZES}
LINE = {"x": {"low": 1, "high": 100}}


@pytest.fixture
def study(request):
    return request.node.name


def create(client, study, space=TILES, strategy=None, direction=None, **options):
    arguments = study, json.dumps(space), strategy, direction, json.dumps(options)
    client.run("SELECT madlib.create_study(%s, %s, %s, %s, %s)", *arguments)


def ask(client, study, n=None):
    return client.rows("SELECT * FROM madlib.ask(%s, %s)", study, n)


def optimize(client, study, measure, count, **options):
    client.run("CALL madlib.optimize(%s, %s, %s, %s)", study, measure, count, json.dumps(options))


def summary(client, study):
    return client.one("SELECT * FROM madlib.studies WHERE study = %s", study)


def trials(client, study, columns):
    return client.rows(f"SELECT {columns} FROM madlib.trials WHERE study = %s ORDER BY trial", study)


def define(client, name, body, arguments="c jsonb", extra=""):
    """In the body, `x` is the configuration's."""
    client.run(
        f"CREATE OR REPLACE FUNCTION kernels.{name}({arguments}) RETURNS float8 LANGUAGE plpgsql {extra} AS "
        f"$$ DECLARE x int := c ->> 'x'; BEGIN {body}; END $$"
    )
    return f"kernels.{name}"


def test_asking_and_telling_find_the_best_and_record_failures(analyst, study):
    create(analyst, study, LINE, "Grid", "MAX")
    assert ask(analyst, study, 6) == [(x, {"x": x}) for x in range(1, 7)]

    for trial, value, error in [
        (2, 0.1 + 0.2, None),
        (1, -1, None),
        (3, 9, "it crashed"),
        (4, "NaN", None),
        (5, None, None),
    ]:
        analyst.run("SELECT madlib.tell(%s, %s, %s, %s)", study, trial, value, error)

    assert trials(analyst, study, "state, value, error") == [
        ("complete", -1, None),
        ("complete", 0.1 + 0.2, None),
        ("failed", None, "it crashed"),
        ("failed", None, "the value is NaN"),
        ("failed", None, "the value is NULL"),
        ("running", None, None),
    ]
    row = summary(analyst, study)
    assert [row[key] for key in ("trials", "failed", "running", "best_trial", "best_config")] == [6, 3, 1, 2, {"x": 2}]
    assert row["seconds"] > 0
    with refused("55000", "already has its result"):
        analyst.run("SELECT madlib.tell(%s, 2, 5)", study)
    with refused("42704", "has no trial 7"):
        analyst.run("SELECT madlib.tell(%s, 7, 5)", study)


def test_connections_that_ask_at_once_share_out_the_valid_space(server, analyst, study):
    analyst.run("BEGIN; SET LOCAL search_path = kernels")
    create(analyst, study, strategy="random", valid="FITS")
    analyst.run("COMMIT")

    def work():
        with server.connect("analyst") as client:
            given = []
            while new := ask(client, study, 2):
                given += new
                client.run("SELECT madlib.tell(%s, %s, 1)", study, new[0][0])
            return given

    given = [each for thread in [Background(work) for _ in range(3)] for each in thread.result()]

    assert sorted((c["x"], c["y"]) for _, c in given) == [(x, y) for x in SIZES for y in SIZES if x * y <= 128]
    assert sorted(trial for trial, _ in given) == list(range(1, 31))


def test_an_old_snapshot_cannot_hand_a_configuration_out_again(server, analyst, study):
    create(analyst, study, strategy="grid")
    with server.connect("analyst") as other:
        other.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        ask(analyst, study)
        with pytest.raises(psycopg2.errors.SerializationFailure):
            ask(other, study)


def test_exported_trials_can_be_added_to_a_study_which_does_not_repeat_them(analyst, study):
    odd = {"x": [1, 2, 3], 'it\'s "é"': [None, {"a": ["\\", 0.1]}]}
    create(analyst, "exported", odd, "random")
    optimize(analyst, "exported", define(analyst, "plain", "RETURN x"), 4)
    file, cursor = io.StringIO(), analyst.connection.cursor()
    cursor.copy_expert("COPY (SELECT config, value FROM madlib.trials WHERE study = 'exported') TO STDOUT CSV", file)
    analyst.run("CREATE TEMP TABLE earlier (config jsonb, value float8)")
    cursor.copy_expert("COPY earlier FROM STDIN CSV", io.StringIO(file.getvalue()))

    create(analyst, study, odd, "grid")
    analyst.run("SELECT madlib.add_trial(%s, config, value) FROM earlier", study)

    assert len(ask(analyst, study, 10)) == 2
    assert len(set(trials(analyst, study, "config::text"))) == 6
    assert summary(analyst, study)["best_value"] == 1
    with refused("22023", 'lacks "it'):
        analyst.run("""SELECT madlib.add_trial(%s, '{"x": 1}', 1)""", study)
    with refused("22023", "Give a number"):
        analyst.run("SELECT madlib.add_trial(%s, %s, 1)", study, json.dumps(dict.fromkeys(odd, "1")))


@pytest.mark.parametrize("strategy", ["grid", "random", "tpe", "model"])
def test_optimize_measures_each_valid_configuration_once(analyst, study, strategy):
    create(analyst, study, strategy=strategy, valid="kernels.fits")
    optimize(analyst, study, "kernels.cost", 10)
    optimize(analyst, study, "kernels.cost(jsonb)", 100)

    row = summary(analyst, study)
    assert (row["trials"], row["best_config"], row["best_value"]) == (30, {"x": 16, "y": 4}, 1)
    assert analyst.notices[-1].startswith("stopped by the end of the space after 20 trials; the best value is 1,")


def test_a_transferred_study_starts_near_the_best_even_in_the_other_direction(analyst, study):
    create(analyst, "teacher", strategy="grid", direction="maximise")
    optimize(analyst, "teacher", define(analyst, "speed", "RETURN 1000 / kernels.cost(c)"), 36)
    create(analyst, study, transfer_from="teacher")

    assert ask(analyst, study) == [(1, {"x": 16, "y": 4})]
    analyst.run("SELECT madlib.drop_study('teacher')")
    assert len(ask(analyst, study)) == 1
    assert "is gone" in analyst.notices[-1]


def test_an_error_in_the_measure_undoes_only_its_own_work(analyst, study):
    analyst.run("CREATE TABLE kernels.visits (x int, role name)")
    body = "INSERT INTO kernels.visits VALUES (x, current_user); PERFORM madlib._ping(); RETURN 6 / (x - 2)"
    create(analyst, study, LINE, "grid")

    optimize(analyst, study, define(analyst, "visiting", body), 3)

    assert analyst.rows("SELECT * FROM kernels.visits") == [(1, "analyst"), (3, "analyst")]
    assert trials(analyst, study, "value, error") == [(-6, None), (None, "division by zero"), (6, None)]


def test_a_cancel_stays_a_cancel_and_loses_one_batch_at_most(server, admin, analyst, study):
    create(analyst, study, LINE, "grid", batch_size=3)
    measure = define(analyst, "stuck", "PERFORM pg_sleep(600 * (x = 8)::int); RETURN x")
    run = Background(lambda: optimize(analyst, study, measure, 20))
    wait_until(
        lambda: admin.rows("SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event = 'PgSleep'", analyst.pid)
    )

    analyst.connection.cancel()

    with pytest.raises(psycopg2.errors.QueryCanceled):
        run.result()
    assert trials(analyst, study, "value") == [(x,) for x in range(1, 7)]
    assert ask(analyst, study) == [(7, {"x": 7})]


@pytest.mark.parametrize(
    ("arguments", "extra", "named", "seen"),
    [
        ("c jsonb, best float8", "", "", ["none", "1", "1"]),
        ("c jsonb, best numeric", "STRICT", "", ["Infinity", "1", "1"]),
        ("c jsonb, best float8", "", "(jsonb)", []),
    ],
)
def test_the_overload_that_takes_the_best_value_so_far_is_given_it(analyst, study, arguments, extra, named, seen):
    name = f'"Early {arguments[-4:]}"'
    define(analyst, name, "RETURN x")
    define(analyst, name, "RETURN 0", "c text")
    measure = define(analyst, name, "RAISE NOTICE '%', coalesce(best::text, 'none'); RETURN x", arguments, extra)
    create(analyst, study, LINE, "grid")

    optimize(analyst, study, measure + named, 3)

    assert analyst.notices[:-1] == seen


@pytest.mark.parametrize(
    ("options", "count", "reason"),
    [
        ({}, 10, "trials"),
        ({"baseline": {"x": 200}}, 10, "trials"),
        ({"baseline": {"x": 14}}, 14, "trials"),
        ({"baseline": {"x": 20}}, 30, "trials"),
        ({"baseline": {"x": 25}, "min_improvement": 2.5}, 18, "trials"),
        ({"baseline": {"x": 20}, "patience": 4}, 4, "patience"),
        ({"patience": 3}, 10, "trials"),
        ({"patience": 3, "min_improvement": 3}, 4, "patience"),
        ({"stop_threshold": -15}, 5, "stop_threshold"),
    ],
)
def test_optimize_stops_when_it_should(analyst, study, options, count, reason):
    create(analyst, study, LINE, "grid", "maximize")

    optimize(analyst, study, define(analyst, "peak", "RETURN -abs(x - 20)"), 10, **options)

    assert analyst.notices[-1].startswith(f"stopped by {reason} after {count} trials")
    assert summary(analyst, study)["trials"] == count + ("baseline" in options)
    if "baseline" in options:
        assert trials(analyst, study, "origin, config")[0] == ("baseline", options["baseline"])
        assert summary(analyst, study)["baseline_value"] == -abs(options["baseline"]["x"] - 20)


def test_the_time_budget_ends_a_batch_early(analyst, study):
    create(analyst, study, LINE, "grid", time_budget=0.5)
    optimize(analyst, study, define(analyst, "slow", "PERFORM pg_sleep(0.5); RETURN x"), 100)
    assert summary(analyst, study)["trials"] == 1
    assert summary(analyst, study)["seconds"] >= 0.5


def test_a_study_whose_trials_all_fail_is_an_error_and_keeps_them(analyst, study):
    create(analyst, study)
    with refused("38000", "The last error was: no such kernel"):
        optimize(analyst, study, define(analyst, "broken", "RAISE 'no such kernel'"), 3)
    assert summary(analyst, study)["failed"] == 3


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "fragment"),
    [
        ({"space": {"x": []}}, "22023", "no choices"),
        ({"space": {"x": {"low": 0, "high": 1.5}}, "strategy": "grid"}, "22023", "continuous"),
        (
            {"space": {"x": [64], "y": [4, 8]}, "valid": "kernels.fits"},
            "22023",
            "no configuration of the space is valid",
        ),
        ({"strategy": "tep"}, "22023", 'meant "tpe"'),
        ({"direction": "up"}, "22023", '"maximize"'),
        ({"sead": 1}, "22023", 'meant "seed"'),
        ({"baseline": {"z": 1}}, "22023", 'unknown key "z"'),
        ({"strategy": "tpe", "plan_size": 8}, "22023", "does not apply"),
        ({"transfer_from": "nothing"}, "42704", "does not exist"),
        ({"valid": "kernels.cost"}, "42804", "must return a boolean"),
        ({"valid": "fits(); SELECT 1"}, "42883", "does not exist"),
    ],
)
def test_a_study_that_cannot_work_is_refused_at_once(analyst, study, arguments, sqlstate, fragment):
    with refused(sqlstate, fragment):
        create(analyst, study, **arguments)


def test_optimize_refuses_a_transaction_block_and_a_measure_that_gives_no_number(analyst, study):
    create(analyst, study)
    with refused("42804", "must return one number"):
        optimize(analyst, study, "kernels.fits", 1)
    analyst.run("BEGIN")
    with refused("2D000", "commits after each batch"):
        optimize(analyst, study, "kernels.cost", 1)
    analyst.run("ROLLBACK")


def test_another_role_can_neither_see_nor_change_a_study(analyst, stranger, study):
    create(analyst, study)
    ask(analyst, study)

    seen = "SELECT study FROM madlib.studies UNION SELECT study FROM madlib.trials"
    assert stranger.rows(f"{seen} EXCEPT SELECT study FROM madlib.studies WHERE owner = 'stranger'") == []
    for call in ("ask(%s)", "tell(%s, 1, 1)", "add_trial(%s, '{}', 1)", "drop_study(%s, true)"):
        with refused("42501", "must be owner"):
            stranger.run(f"SELECT madlib.{call}", study)
    with refused("42501", "must be owner"):
        create(stranger, "borrowed", transfer_from=study)
    with refused("42710", "already exists"):
        create(stranger, study)
    with refused("42501", "permission denied for function"):
        create(stranger, "borrowed", valid="kernels.fits")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        stranger.run("SELECT * FROM pgfit_models.trials")


def test_a_dropped_study_leaves_nothing_and_frees_its_name(admin, analyst, study):
    count = "SELECT (SELECT count(*) FROM pgfit_models.trials), count(*) FROM pg_class WHERE relname ~ '^study_'"
    before = admin.rows(count)
    admin.run("CREATE ROLE leaver; SET ROLE leaver")
    create(admin, study)
    ask(admin, study)
    admin.run("RESET ROLE; DROP OWNED BY leaver; DROP ROLE leaver")

    create(analyst, study)
    ask(analyst, study)
    analyst.run("SELECT madlib.drop_study(%s); SELECT madlib.drop_study(%s, if_exists => true)", study, study)

    assert admin.rows(count) == before


def test_a_dump_restores_a_study_which_goes_on_as_it_would_have(server, admin, analyst, study):
    create(analyst, study, strategy="random", seed=3)
    optimize(analyst, study, "kernels.cost", 5)
    admin.run("CREATE DATABASE restored_studies")
    parts = ["--extension=pgfit", "--extension=plpython3u", "--schema=madlib", "--schema=pgfit_models"]
    script = subprocess.run([server.bindir / "pg_dump", *parts, server.dsn], check=True, capture_output=True).stdout
    restore = [server.bindir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", server.dsn, "-c", r"\c restored_studies", "-f-"]
    subprocess.run(restore, input=script, check=True, capture_output=True)

    with server.connect("analyst", "restored_studies") as restored:
        assert summary(restored, study) == summary(analyst, study)
        assert ask(restored, study, 3) == ask(analyst, study, 3)
        create(restored, "after")
