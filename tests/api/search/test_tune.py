import json
from collections import Counter

import pytest

from support.runs import POINTS, gap, weights
from support.sql import Background, fit, refused, wait_until, workers

# One shape of network, so that the worker traces it once.
RATES = {"widths": [[16]], "learning_rate": {"low": 1e-5, "high": 0.1, "log": True}}


@pytest.fixture(scope="module", autouse=True)
def table(analyst):
    analyst.run(POINTS.replace("points", "tuned_points"))


def tune(client, model, space, strategy=None, trials=None, source="tuned_points", target="z", **options):
    query = "SELECT * FROM madlib.tune(%s, %s, %s, %s, %s, %s, features => '{a, b}', options => %s)"
    options = json.dumps({"epochs": 3, "segments": 1} | options)
    return client.one(
        query, model, source, target, None if space is None else json.dumps(space), strategy, trials, options
    )


def trials(client, model, columns):
    return client.rows(f"SELECT {columns} FROM madlib.trials WHERE model = %s ORDER BY version, trial", model)


def study(client, model):
    return client.one("SELECT * FROM madlib.studies WHERE model = %s", model)


def test_the_best_trial_becomes_the_version_and_failures_are_recorded(analyst, stranger):
    analyst.run("CREATE SEQUENCE tuned_reads")
    source = "(SELECT *, nextval('tuned_reads') FROM tuned_points)"
    space = {"widths": [[16], [65536, 65536]], "learning_rate": [1e-6, 1e14, 0.02, 1e-4]}

    row = tune(analyst, "gridded", space, "grid", source=source)

    assert analyst.value("SELECT currval('tuned_reads')") == 1000
    states, values, errors = zip(*trials(analyst, "gridded", "state, value, error"), strict=True)
    assert states == ("complete", "failed", "complete", "complete", *["failed"] * 4)
    assert "diverged" in errors[1]
    assert "weights" in errors[4]
    found = study(analyst, "gridded")
    assert (found["study"], found["best_config"]) == ("gridded@1", {"widths": [16], "learning_rate": 0.02})
    assert row["metrics"]["r2"] > 0.9
    assert analyst.value("SELECT min(validation_loss) FROM madlib.training_log WHERE model = 'gridded'") == values[2]

    with refused("42809", "record of a call of tune"):
        analyst.run("SELECT madlib.ask('gridded@1')")
    assert trials(stranger, "gridded", "trial") == []
    analyst.run("SELECT madlib.rename_model('gridded', 'renamed grid'), madlib.grant_model('renamed grid', 'stranger')")
    assert (
        trials(stranger, "renamed grid", "trial")
        == stranger.rows("SELECT * FROM madlib.studies WHERE model = 'renamed grid'")
        == []
    )
    analyst.run("SELECT madlib.grant_model('renamed grid', 'stranger', 'read')")
    assert set(trials(stranger, "renamed grid", "study")) == {("renamed grid@1",)}
    analyst.run("SELECT madlib.drop_model('renamed grid')")
    assert trials(analyst, "renamed grid", "trial") == []


def test_hyperband_prunes_and_a_survivor_trains_as_if_it_had_never_paused(admin, analyst):
    tune(analyst, "banded", RATES, "hyperband", 15, epochs=9)

    rows = trials(analyst, "banded", "state, epochs, steps, value")
    assert Counter(row[:2] for row in rows) == {("pruned", 1): 6, ("pruned", 3): 4, ("complete", 9): 5}
    assert len({steps / epochs for _, epochs, steps, _ in rows}) == 1
    assert min(rows[:9], key=lambda row: row[3])[0] == "complete"
    best = study(analyst, "banded")["best_config"]
    tune(analyst, "unpaused", {name: [value] for name, value in best.items()}, "grid", epochs=9)
    assert gap(weights(admin, "banded"), weights(admin, "unpaused")) == 0


def test_a_trial_of_some_widths_is_the_fit_of_those_widths(admin, analyst):
    tune(analyst, "widened", {"widths": [16], "depth": [1]})
    fit(analyst, "sixteen wide", "tuned_points", "z", features=["a", "b"], architecture="[16]", options={"epochs": 3})
    assert gap(weights(admin, "widened"), weights(admin, "sixteen wide")) == 0


def test_a_monitored_metric_ranks_the_trials_and_a_threshold_ends_the_search(analyst):
    space = RATES | {"learning_rate": [1e-6, 0.02, 0.01], "batch_size": [16]}
    row = tune(analyst, "monitored", space, "grid", monitor="R2", stop_threshold=0.9)

    found = study(analyst, "monitored")
    assert (found["metric"], found["direction"], found["trials"], found["best_trial"]) == ("r2", "maximize", 2, 2)
    assert found["best_value"] == pytest.approx(row["metrics"]["r2"], abs=1e-4)
    assert trials(analyst, "monitored", "steps / epochs")[0][0] in range(45, 60)


@pytest.mark.slow
def test_the_default_space_begins_with_what_fit_would_make(admin, analyst):
    tune(analyst, "hurried", None, target="y", time_budget=1e-6, epochs=1)
    fit(analyst, "unhurried", "tuned_points", "y", features=["a", "b"], options={"epochs": 1})

    assert trials(analyst, "hurried", "origin, config") == [("baseline", {})]
    assert gap(weights(admin, "hurried"), weights(admin, "unhurried")) == 0
    tune(analyst, "defaulted", None, trials=1, target="y", epochs=1)
    ((state, config),) = trials(analyst, "defaulted", "state, config")[1:]
    assert state == "complete"
    assert config.keys() == {"network", "widths", "depth", "dropout", "optimizer", "learning_rate", "batch_size"}


def test_a_default_model_that_wins_has_learned_from_all_rows(admin, analyst):
    space = {"network": ["default"], "widths": [[8]]}
    crossed = tune(analyst, "crossed", space, "grid")
    mixed = tune(analyst, "mixed", {"network": ["default", "plain"], "widths": [[8]]}, "grid")

    assert crossed["training_rows"] == mixed["training_rows"] == 1000
    assert gap(weights(admin, "crossed"), weights(admin, "mixed")) == 0


def test_a_search_in_which_all_fail_is_an_error_and_stores_nothing(analyst):
    with refused("38000", "all 2 trials have failed The last error was: training diverged"):
        tune(analyst, "hopeless", RATES | {"learning_rate": [1e14, 1e15]})
    assert analyst.rows("SELECT 1 FROM madlib.models WHERE model = 'hopeless'") == []


@pytest.mark.parametrize(
    ("space", "strategy", "options", "fragment"),
    [
        ({}, None, {}, "no parameters"),
        ({"width": [8]}, None, {}, 'meant "widths"'),
        ({"network": ["deep"]}, None, {}, '"default" or "plain"'),
        ({"widths": [0]}, None, {}, '"widths" in the space'),
        ({"depth": {"low": 1, "high": 3.0}}, None, {}, '"depth" in the space'),
        ({"widths": [[8]], "depth": [2]}, None, {}, "contradicts"),
        ({"optimizer": ["Adan"]}, None, {}, 'meant "Adam"'),
        ({"batch_size": [8]}, None, {"batch_size": 16}, "contradicts"),
        (RATES, "grid", {}, "continuous"),
        (RATES, "model", {}, '"hyperband"'),
        (RATES, "hyperband", {"epochs": 2}, "at least 3 epochs"),
        (RATES, None, {"warm_start": True}, "unknown option"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_the_table_is_read(analyst, space, strategy, options, fragment):
    with refused("22023", fragment):
        tune(analyst, "refused", space, strategy, source="(SELECT a, b, z / 0 AS z FROM tuned_points)", **options)


@pytest.mark.slow
def test_trials_run_side_by_side_repeatably_and_outlive_a_worker(server, admin):
    admin.run("INSERT INTO madlib.settings VALUES ('threads', '2')")
    try:
        with server.connect("analyst") as client:
            run = Background(lambda: tune(client, "paired", RATES, "random", 12, segments=2, epochs=12, seed=5))
            wait_until(lambda: admin.rows("SELECT 1 FROM madlib.progress WHERE model = 'paired' AND step > 1"))
            first, second = sorted(workers(client), key=lambda worker: worker.pid)
            second.kill()
            run.result()

            assert workers(client) == [first]
            rows = trials(client, "paired", "config, error, started_at, started_at + seconds * interval '1 s'")
            assert [error[:33] for _, error, _, _ in rows if error] == ["a pgfit worker ended unexpectedly"]
            assert rows[1][2] < rows[0][3]
            client.run(
                "SELECT madlib.create_study('as paired', %s, 'random', options => '{\"seed\": 5}')", json.dumps(RATES)
            )
            assert client.rows("SELECT config FROM madlib.ask('as paired', 12)") == [row[:1] for row in rows]
    finally:
        admin.run("DELETE FROM madlib.settings WHERE name = 'threads'")
