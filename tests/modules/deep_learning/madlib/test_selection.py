"""Schedules, grids and AutoML's choices, without Keras."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from pgfit.errors import UserError
from pgfit.modules.deep_learning.madlib import automl
from pgfit.modules.deep_learning.madlib.configurations import cross_product
from pgfit.modules.deep_learning.madlib.grids import Grid
from pgfit.modules.deep_learning.madlib.iterations import Measurement
from pgfit.modules.deep_learning.madlib.multi_model import CandidateModel
from pgfit.modules.deep_learning.parameters import parse_compile_params
from pgfit.modules.deep_learning.parameters.literals import CallLiteral, parse_value, unparse
from pgfit.modules.tuning.hyperband import schedule


def grid(*optimizers, fit="{}", ids=(1,), **compile):
    return Grid(ids, repr({"loss": ["mse"], "optimizer_params_list": list(optimizers), **compile}), fit)


def optimizer(configuration):
    return parse_compile_params(configuration.compile_params).optimizer


@pytest.mark.parametrize(("most", "eta", "rounds"), [(243, 3, 6), (1000, 10, 4), (49, 7, 3), (2**31 - 1, 2, 31)])
def test_a_schedule_loses_no_bracket_and_has_no_empty_round(most, eta, rounds):
    rungs = schedule(most, eta)

    longest = [rung.configurations for rung in rungs if rung.bracket == rounds - 1]
    assert longest == [eta**power for power in reversed(range(rounds))]
    assert len(rungs) == rounds * (rounds + 1) // 2
    assert min(min(rung.configurations, rung.resource) for rung in rungs) == 1


def test_spelled_values_read_back():
    chance = random.Random(0)

    def value(depth):
        some = range(chance.randrange(3))
        return chance.choice(
            [lambda: chance.choice([None, True, False, 0, -7, 1e-9, -0.25, "mse", "it's", 'a"b', "/a b/c\\", "é"])]
            + [
                lambda: [value(depth - 1) for _ in some],
                lambda: {(i, f"k{i}")[i % 2]: value(depth - 1) for i in some},
                lambda: CallLiteral(
                    "f", tuple(value(depth - 1) for _ in some), {f"k{i}": value(depth - 1) for i in some}
                ),
            ]
            * bool(depth)
        )()

    for original in (value(3) for _ in range(500)):
        assert parse_value("grid", unparse(original), "") == original


def test_strings_that_differ_only_in_order_spacing_or_quotes_count_once():
    compiles = ["loss='mse', optimizer='SGD(lr=1)'", " optimizer = SGD( lr=1 ),\nloss=mse", "loss=mae, optimizer=SGD"]

    rows = cross_product([1], compiles, ["epochs=1, batch_size=2", "batch_size=2,epochs=1", ""])

    assert [(compiles.index(row.compile_params), len(row.fit_params)) for row in rows] == [
        (0, 22),
        (0, 0),
        (2, 22),
        (2, 0),
    ]


def test_a_grid_takes_values_as_people_write_them():
    compile = (
        """{"Loss": ["Huber(delta=2.0)"], "optimizer": ["sgd(nesterov=false)"], "metrics": [["mae", "mse"], null]}"""
    )
    fit = "{'class_weight': [{0: 1, 1: 5}], 'callbacks': ['[EarlyStopping(monitor=\"loss\")]']}"

    first, second = Grid([7], compile, fit).product()

    assert first.compile_params == "optimizer='SGD(nesterov=False)',loss=Huber(delta=2.0),metrics=['mae','mse']"
    assert first.fit_params == "class_weight={0:1,1:5},callbacks=[EarlyStopping(monitor='loss')]"
    assert parse_compile_params(second.compile_params).metrics == ()


def test_draws_follow_their_distributions():
    rows = grid(
        {"lr": [1e-4, 1, "log"]},
        {"optimizer": ["SGD"], "lr": [1, 3, "linear"], "momentum": [0.9, 0.999, "log_near_one"]},
        fit="{'batch_size': [2, 4, 'linear']}",
    ).sample(1000, 0)

    def quantiles(name, key):
        return np.quantile([own.arguments[key] for own in drawn if own.name == name], [0, 0.5, 1])

    drawn = list(map(optimizer, rows))
    assert 450 < sum(own.name == "RMSprop" for own in drawn) < 550
    assert np.log10(quantiles("RMSprop", "learning_rate")) == pytest.approx([-4, -2, 0], abs=0.2)
    assert quantiles("SGD", "learning_rate") == pytest.approx([1, 2, 3], abs=0.1)
    assert np.log10(1 - quantiles("SGD", "momentum")) == pytest.approx([-1, -2, -3], abs=0.1)
    assert {row.fit_params for row in rows} == {"batch_size=2", "batch_size=3", "batch_size=4"}


def test_a_random_search_repeats_nothing_and_can_use_up_its_grid():
    small = grid({"optimizer": ["SGD", "Adam"], "lr": list(range(100))}, {"optimizer": ["Adam"], "lr": [5, 500]})

    rows = small.sample(1000, 0)

    assert len(rows) == 201
    assert set(rows) == set(small.product())
    assert set(small.sample(5, 1, rows[2:])) == set(rows[:2])


@pytest.mark.parametrize(
    ("make", "fragment"),
    [
        (lambda: Grid([1], "{'loss': ['mse']", "{}"), "could not parse compile_params_grid"),
        (lambda: Grid([1], "{'loss': ['mse']}", "{}"), "no optimizer"),
        (lambda: grid({"lr": [1]}, fit="[1]"), "fit_params_grid"),
        (lambda: grid({"lr": [1]}, fit="{'epochs': 1}"), '"epochs"'),
        (lambda: grid({"lr": [1]}, fit="{'epochs=1,verbose': [1]}"), "a key of"),
        (lambda: grid({"lr": []}), '"lr"'),
        (lambda: grid(*[{"lr": [1]}] * 5000), "more than 500 lists"),
        (lambda: grid({}), "empty dictionary"),
        (lambda: grid("Adam"), "an entry of"),
        (lambda: grid({"optimizer": [1, 2, "log"]}), "optimizer"),
        (lambda: grid({"lr": [1]}, optimizer=["SGD"]), '"optimizer" is given outside'),
        (lambda: grid({"lr": [1]}, lr=[2]), '"lr" is given outside'),
        (lambda: grid({"lr": [1, "log"]}), "distribution"),
        (lambda: grid({"lr": [1, 2, 3, "log"]}), "distribution"),
        (lambda: grid({"lr": [2, 1, "linear"]}), "distribution"),
        (lambda: grid({"lr": [0, 1, "log"]}), "distribution"),
        (lambda: grid({"lr": [1, 2, "normal"]}), "distribution"),
        (lambda: grid({"momentum": [0.9, 1, "log_near_one"]}), "distribution"),
        (lambda: grid({"lr": [1, 2, "log"]}).product(), 'cannot take a distribution, as for "lr"'),
        (lambda: grid({key: list(range(1000)) for key in ("lr", "decay", "rho")}).product(), "at most 10000"),
        (lambda: grid({"lr": [1, 2, "log"]}).sample(2**31 - 1, 0), "at most 10000"),
        (lambda: automl.method("hyperband", "R=2000000000", None), "at most 10000"),
        (lambda: automl.method("hyperband", "eta=1", None), "eta must be"),
        (lambda: automl.method("hyperband", "R=2", None), "R must be"),
        (lambda: automl.method("hyperband", "skip_last=2", None), "skip_last must be from 0 to 1"),
        (lambda: automl.method("hyperband", "num_configs=2", None), "unknown key"),
        (lambda: automl.method("hyperopt", "algorithm=anneal", None), "algorithm"),
        (lambda: automl.method("hyperopt", "num_configs=0", None), "num_configs"),
        (lambda: automl.method("hyperopt", "num_iterations=2", 3), "metrics_compute_frequency"),
    ],
)
def test_bad_grids_and_methods_are_refused(make, fragment):
    with pytest.raises(UserError, match=fragment):
        make()


class Formula:
    """A run on two segments, in which a model's loss is least at a rate of 0.01, and NaN above 0.5."""

    def __init__(self):
        self.rounds = []

    def prepare(self, key, configuration):
        buffers = SimpleNamespace(spool=SimpleNamespace(rows=1))
        return CandidateModel(key=key, configuration=configuration, spec=None, fit=None, tables=([buffers] * 2, None))

    def train(self, entries, iterations, frequency, before=0):
        self.rounds.append((len(entries), iterations, frequency, before))
        for entry in entries:
            rate = optimizer(entry.configuration).arguments["learning_rate"]
            loss = math.nan if rate > 0.5 else abs(math.log10(rate) + 2)
            entry.history.append(Measurement(iteration=0, seconds=0, training={"loss": loss}, validation=None))


def search(space, name, params, frequency=None, seed=0):
    run = Formula()
    return automl.method(name, params, frequency).search(run, run.prepare, space, seed), run.rounds


def test_hyperband_continues_the_best_of_each_bracket_and_counts_iterations_over_the_run():
    outcome, rounds = search(grid({"lr": [1e-3, 10, "log"]}), "hyperband", "R=4, eta=2", 3)

    assert rounds == [(4, 1, 1, 0), (2 + 2, 2, 2, 1), (1 + 1 + 3, 4, 3, 3)]
    assert [outcome.rungs[entry].bracket for entry in outcome.models] == [2] * 4 + [1] * 2 + [0] * 3
    ranked = sorted(outcome.models[:4], key=lambda entry: entry.loss)
    assert [outcome.rungs[entry].index for entry in ranked] == [2, 1, 0, 0]
    assert math.isnan(ranked[-1].history[-1].training["loss"])


@pytest.mark.parametrize(("name", "params"), [("hyperband", "R=9"), ("hyperopt", "num_configs=20")])
def test_a_small_grid_is_tried_once(name, params):
    small = grid(
        {"optimizer": ["SGD"], "lr": [0.1, 0.2, 0.3]}, {"optimizer": ["Adam"], "lr": [0.1, 0.01]}, ids=(1, 2, 3)
    )

    outcome, _ = search(small, name, params)

    assert len(outcome.models) == 15
    assert {entry.configuration for entry in outcome.models if entry.history} == set(small.product())


def test_tpe_proposes_a_batch_for_the_segments_and_learns_from_the_results():
    space = grid({"optimizer": ["SGD", "Adam"], "lr": [1e-6, 10, "log"]})

    (tpe, rounds), (rand, _) = (
        search(space, "hyperopt", f"num_configs=41, algorithm={own}") for own in ("tpe", "rand")
    )

    assert rounds == [(2, 5, 5, 0)] * 20 + [(1, 5, 5, 0)]
    late = [np.median([entry.loss for entry in outcome.models[20:]]) for outcome in (tpe, rand)]
    assert late[0] < late[1] / 2
