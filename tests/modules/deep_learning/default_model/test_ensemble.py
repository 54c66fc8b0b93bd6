"""The default network's layers and objective, and how it is sized."""

from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from pgfit.modules.deep_learning import architecture
from pgfit.modules.deep_learning.architecture.blueprint import Blueprint, Branch
from pgfit.modules.deep_learning.backend import networks
from pgfit.modules.deep_learning.backend.build import build
from pgfit.modules.deep_learning.backend.fold_objective import FoldObjective
from pgfit.modules.deep_learning.default_model import ensemble
from pgfit.modules.deep_learning.default_model.schedule import schedule
from pgfit.modules.deep_learning.parameters import FitParams, parse_compile_params
from pgfit.modules.deep_learning.training.engine import TrainingSpec
from pgfit.modules.features.targets.classification import Classification

PLAIN = Blueprint(values=5, codes=0, categories=0, widths=(), dropout=0, outputs=1, output_activation="linear")
MIXED = replace(PLAIN, codes=2, categories=9, branches=(Branch(name="text", shape=(2, 3), width=1, vocabulary=7),))
RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(6, 5)).astype(np.float32)
INPUTS = [ROWS, *(RANDOM.integers(0, 7, shape).astype(np.float32) for shape in ((6, 2), (6, 2, 3)))]


def made(plain, start=(0.0,), **options):
    network = architecture.parse(networks.design(ensemble.sized(plain, 3, 30_000, start, **options)))
    return network, build(network)


@pytest.fixture(scope="module")
def scrambled():
    network, model = made(MIXED, backtest=True, spread=True, floor=(-1.0, 0.5))
    model.set_weights([RANDOM.normal(0, 0.2, array.shape) for array in model.get_weights()])
    return network, model


def members(model):
    return keras.Model(model.input, model.get_layer("output").output)(INPUTS).numpy()


def test_the_prediction_is_the_mean_of_all_members_but_the_backtest_and_keeps_above_the_floor(scrambled):
    _, model = scrambled
    own = members(model)[..., 0]

    assert own.std(axis=1).min() > 0.01
    assert own.min() > -1
    assert model(INPUTS).numpy()[:, 0] == pytest.approx(own[:, 1:].mean(axis=1), abs=1e-5)


def test_a_member_learns_nothing_from_the_rows_that_it_leaves_out(scrambled):
    network, model = scrambled
    objective = FoldObjective(TrainingSpec(architecture=network, compile=parse_compile_params("loss=mse")), model)
    left_out, weights, before = network.folds.marks(np.full(6, 2)), model.get_weights(), members(model)
    own = [weight for weight in model.trainable_weights if weight.name not in ("shares", "shift", "mix")]

    with tf.GradientTape() as tape:
        _, minimised = objective.train(INPUTS, [ROWS[:, :1], left_out], np.ones(6, np.float32))
    keras.optimizers.SGD(0.01).apply(tape.gradient(minimised, own), own)
    moved = abs(members(model) - before).max(axis=(0, 2))
    model.set_weights(weights)

    assert list(moved == 0) == list(left_out[0] == 1)


@pytest.mark.parametrize(("wanted", "sign"), [(0.0, 1), (1.0, -1)])
def test_the_rows_that_a_member_leaves_out_decide_its_mix_with_the_additive_model(scrambled, wanted, sign):
    network, model = scrambled
    objective = FoldObjective(TrainingSpec(architecture=network, compile=parse_compile_params("loss=mse")), model)
    mix, left_out = model.get_layer("output").mix, network.folds.marks(np.full(6, 2))
    mix.assign([wanted])
    labels = members(model)[:, 2, :1]
    mix.assign([0.5])

    with tf.GradientTape() as tape:
        _, minimised = objective.train(INPUTS, [labels, left_out], np.ones(6, np.float32))

    assert sign * tape.gradient(minimised, mix).numpy()[0] > 0


def test_keras_saves_and_loads_it(scrambled, tmp_path):
    _, model = scrambled
    model.save(tmp_path / "default.keras")

    assert (keras.saving.load_model(tmp_path / "default.keras")(INPUTS).numpy() == model(INPUTS).numpy()).all()


@pytest.mark.parametrize(("activation", "counts"), [("sigmoid", [9900, 100]), ("softmax", [7000, 0, 2900, 100])])
def test_it_starts_at_the_frequencies_of_the_classes(activation, counts):
    outputs = 1 if activation == "sigmoid" else len(counts)
    start = Classification(column="y", type="text", labels=()).initial_output(np.array(counts), outputs)
    _, model = made(replace(PLAIN, outputs=outputs, output_activation=activation), start)

    assert model(ROWS).numpy()[0] == pytest.approx(np.array(counts[-outputs:]) / 10_000, rel=0.1, abs=1e-4)


@pytest.mark.parametrize(("values", "classes", "count", "embedded"), [(30, 1, 8, 30), (1500, 1, 4, 0), (9, 9000, 4, 9)])
def test_many_columns_or_classes_get_a_leaner_network(values, classes, count, embedded):
    sized = ensemble.sized(replace(PLAIN, values=values, outputs=classes), values, 1000, (0.0,)).ensemble

    assert (sized.folds.members, sized.numbers) == (count, embedded)


@pytest.mark.parametrize(("backtest", "patience", "unsettled"), [(True, None, 6), (True, 2, 0), (False, None, 0)])
def test_a_backtest_keeps_no_epoch_of_its_first_third_unless_it_has_a_patience(backtest, patience, unsettled):
    network = made(PLAIN, backtest=backtest)[0]

    planned = schedule(network, FitParams(), [30_000], patience, None, own_optimizer=True, validated=True)

    assert (planned.epochs, planned.unsettled_epochs) == (20, unsettled)
