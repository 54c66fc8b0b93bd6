import itertools
import json
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgfit.errors import UserError
from pgfit.modules.tuning import STRATEGIES, Search, Space, Trial

SMALL = {"tile": [32, 8, 16], "order": ["ij", "ji", None], "unroll": {"low": 1, "high": 4}}
BOWL = {name: {"low": 0, "high": 30} for name in "abcd"} | {"kind": ["x", "y", "z"]}


def bowl(config, centre=21):
    return sum((config[name] - centre) ** 2 for name in "abcd") + 100 * (config["kind"] != "y")


def run(strategy, space, measure, trials, batch=8, seed=0, **settings):
    search, history = Search(space=Space.parse(space), strategy=strategy, seed=seed, **settings), []
    while len(history) < trials and (configs := search.ask(history, min(batch, trials - len(history)))):
        losses = map(measure, configs)
        history += [Trial(config, loss, failed=loss is None) for config, loss in zip(configs, losses, strict=True)]
    return history


def best(history):
    return min(trial.loss for trial in history if not trial.failed)


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ({"low": 1, "high": 4}, [1, 2, 3, 4]),
        ({"low": 0, "high": 10, "step": 4}, [0, 4, 8]),
        ({"low": 0, "high": 0.3, "step": 0.1}, [0.0, 0.1, 0.2, 0.3]),
        ({"low": 8, "high": 64, "log": True, "step": 2}, [8, 16, 32, 64]),
        ({"low": 0.0001, "high": 0.1, "log": True, "step": 10}, [0.0001, 0.001, 0.01, 0.1]),
        ({"low": 0.5, "high": 0.5}, [0.5]),
        ([1, True, "1", [1], 1], [1, True, "1", [1]]),
    ],
)
def test_grid_gives_the_values_as_a_person_would_write_them(given, values):
    assert json.dumps([trial.config["x"] for trial in run("grid", {"x": given}, len, 100)]) == json.dumps(values)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ([1, 2], "must be a JSON object"),
        ({}, "no parameters"),
        ({"x": []}, '"x" has no choices'),
        ({"x": json.loads("[" * 500 + "]" * 500)}, "nested more than 50 deep"),
        ({"x": 3}, 'invalid value for parameter "x"'),
        ({"x": {"low": 1}}, 'needs "low" and "high"'),
        ({"x": {"low": 1, "hihg": 2}}, 'unknown key "hihg"'),
        ({"x": {"low": 2, "high": 1}}, "is empty"),
        ({"x": {"low": "1", "high": 2}}, 'invalid value for "low"'),
        ({"x": {"low": 0, "high": 1, "log": True}}, 'invalid value for "low"'),
        ({"x": {"low": 0, "high": 1, "step": 0}}, 'invalid value for "step"'),
        ({"x": {"low": 0, "high": 1, "step": 1e-300}}, "too small"),
        ({"x": {"low": 1, "high": 1e9, "log": True, "step": 1.000001}}, "more than 10000 choices"),
        ({"x": {"low": 0, "high": 10**400}}, 'invalid value for "high"'),
    ],
)
def test_malformed_space_is_refused(space, message):
    with pytest.raises(UserError, match=message):
        Space.parse(space)


bounds = st.integers(-(10**6), 10**6) | st.floats(-1e6, 1e6)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(bounds, bounds, st.booleans(), st.none() | bounds, st.floats(0, 1))
def test_any_range_is_refused_or_gives_values_inside_it_that_find_their_place_again(one, other, log, step, place):
    low, high = sorted([one, other])
    try:
        space = Space.parse({"x": {"low": low, "high": high, "log": log, "step": step}})
    except UserError:
        return
    [config] = space.configs(np.array([[place]]))
    assert config["x"] == pytest.approx(min(max(config["x"], low), high))
    assert space.configs(space.points([config]))[0]["x"] == pytest.approx(config["x"], abs=1e-8)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_valid_configuration_is_proposed_exactly_once(strategy):
    def valid(configs):
        return [config["tile"] * config["unroll"] <= 64 for config in configs]

    history = run(strategy, SMALL, lambda config: config["tile"], 100, batch=7, valid=valid, plan_size=14)

    everything = itertools.product(SMALL["tile"], SMALL["order"], range(1, 5))
    assert sorted((tuple(trial.config.values()) for trial in history), key=repr) == sorted(
        (each for each in everything if each[0] * each[2] <= 64), key=repr
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_space_with_nothing_valid_is_refused(strategy):
    with pytest.raises(UserError, match="no configuration of the space is valid"):
        run(strategy, SMALL, len, 1, valid=lambda configs: [False] * len(configs))


def test_grid_skips_added_results_and_goes_on_from_its_own():
    search = Search(space=Space.parse({"x": [1, 2, 3, 4]}), strategy="grid", seed=0)
    history = [Trial({"x": 1}), Trial({"x": 3.0}, 0.5, proposed=False)]
    assert search.ask(history, 5) == [{"x": 2}, {"x": 4}]


def test_random_follows_the_seed_whatever_the_batches():
    assert run("random", BOWL, bowl, 20, batch=1) == run("random", BOWL, bowl, 20, batch=7)
    assert run("random", BOWL, bowl, 20) != run("random", BOWL, bowl, 20, seed=1)


def test_logarithmic_range_is_drawn_evenly_by_decade():
    history = run("random", {"x": {"low": 1e-4, "high": 1, "log": True}}, len, 400)
    assert 0.005 < statistics.median(trial.config["x"] for trial in history) < 0.02


@pytest.mark.parametrize("strategy", ["tpe", "model"])
def test_learning_beats_chance_avoids_failures_and_repeats(strategy):
    def measure(config):
        return None if config["a"] < 12 else bowl(config)

    history = run(strategy, BOWL, measure, 96, batch=16, plan_size=16)

    assert best(history) < best(run("random", BOWL, measure, 96)) / 2
    assert sum(trial.failed for trial in history[48:]) < 10
    assert run(strategy, BOWL, measure, 48, batch=16, plan_size=16) == history[:48]


def test_transfer_starts_well_from_a_study_of_another_scale_and_space():
    earlier = run("random", BOWL | {"a": {"low": 10, "high": 40}, "gone": [1]}, lambda c: 1000 * bowl(c, 20), 200)
    assert best(run("model", BOWL, bowl, 8, earlier=earlier)) < best(run("model", BOWL, bowl, 32)) / 2
