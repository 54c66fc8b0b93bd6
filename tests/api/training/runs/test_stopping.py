import pytest

from support.runs import latest, log
from support.sql import fit, refused


def run(client, target="y", **options):
    fit(client, "stopping", "points", target, features=["a", "b"], architecture="[16]", options=options)
    return latest(client, "stopping")


@pytest.mark.parametrize(
    ("target", "monitor", "threshold", "sign"), [("y", "accuracy", 0.6, 1), ("z", "val_rmse", 0.2, -1)]
)
def test_it_stops_at_the_first_epoch_that_reaches_the_threshold(analyst, target, monitor, threshold, sign):
    version = run(analyst, target, monitor=monitor, stop_threshold=threshold)

    name = monitor.removeprefix("val_")
    *before, last = (metrics[name] for (metrics,) in log(analyst, "stopping", "metrics"))
    assert version["stop_reason"] == "stop_threshold"
    assert max(sign * value for value in before) < sign * threshold <= sign * last
    assert version["metrics"][name] == pytest.approx(last, abs=1e-5)


def test_patience_counts_epochs_without_progress(analyst):
    named = {"validation": "(SELECT a, b, 2 - z AS z FROM points)", "features": ["a", "b"], "architecture": "[16]"}

    fit(analyst, "patient", "points", "z", options={"patience": 3, "epochs": 50}, **named)

    version = latest(analyst, "patient")
    assert (version["stop_reason"], version["best_epoch"], version["epochs"]) == ("patience", 1, 4)


def test_a_time_budget_ends_an_endless_run_with_a_version(analyst):
    version = run(analyst, epochs=10**9, time_budget=0.5)

    assert version["stop_reason"] == "time_budget"
    assert "accuracy" in version["metrics"]


def test_validation_runs_every_so_many_epochs_and_at_the_end(analyst):
    version = run(analyst, epochs=7, epochs_between_evals=3)

    assert [epoch for epoch, _, loss in log(analyst, "stopping") if loss is not None] == [3, 6, 7]
    assert (version["stop_reason"], len(log(analyst, "stopping"))) == ("epochs", 7)


@pytest.mark.parametrize(
    ("options", "fragment"),
    [
        ({"monitor": "acuracy"}, 'Perhaps you meant "accuracy"'),
        ({"monitor": "rmse"}, "in classification"),
        ({"max_steps": 0}, "max_steps"),
        ({"keep_checkpoints": "some"}, '"all"'),
        ({"precision": "float8"}, "precision"),
        ({"schedule": "cosine"}, "where it ends"),
        ({"schedule": "step"}, 'needs "steps"'),
        ({"schedule": {"warmup": 3}}, "warmup_steps"),
        ({"freeze": ["hidden"]}, "hidden_1"),
        ({"freeze": 2}, "every layer"),
        ({"deploy": "always"}, "if_better"),
    ],
)
def test_bad_options_are_named(analyst, options, fragment):
    with refused("22023", fragment):
        run(analyst, **options)
