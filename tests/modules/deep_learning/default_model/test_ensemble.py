"""The default network's layers, and how it is sized."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from pgfit.modules.deep_learning import architecture
from pgfit.modules.deep_learning.architecture.blueprint import Blueprint
from pgfit.modules.deep_learning.backend import networks
from pgfit.modules.deep_learning.backend.build import build
from pgfit.modules.deep_learning.backend.objective import Objective
from pgfit.modules.deep_learning.default_model import ensemble
from pgfit.modules.deep_learning.parameters import parse_compile_params
from pgfit.modules.deep_learning.training.engine import TrainingSpec
from pgfit.modules.features.targets.classification import Classification

PLAIN = Blueprint(values=5, codes=0, categories=0, widths=(), dropout=0, outputs=1, output_activation="linear")
ROWS = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)


def made(plain, class_counts=None):
    target = Classification(column="y", type="text", labels=())
    start = (0.0,) if class_counts is None else target.initial_output(class_counts, plain.outputs)
    network = architecture.parse(networks.design(ensemble.sized(plain, 3, 30_000, start)))
    return network, build(network)


@pytest.fixture(scope="module")
def scrambled():
    network, model = made(PLAIN)
    random = np.random.default_rng(1)
    model.set_weights([random.normal(0, 0.2, array.shape) for array in model.get_weights()])
    return network, model


def test_each_member_gets_its_own_weighted_loss_and_the_prediction_is_their_mean(scrambled):
    network, model = scrambled
    objective = Objective(TrainingSpec(architecture=network, compile=parse_compile_params("loss=mse")), model)
    targets, weights, outputs = ROWS[:, :1], np.arange(6, dtype=np.float32), model(ROWS, training=True)
    members = outputs.numpy().reshape(4, 6)

    loss = objective.loss([targets], [outputs], weights, training=True)

    assert members.std(axis=0).min() > 0.01
    assert model(ROWS).numpy()[:, 0] == pytest.approx(members.mean(axis=0), abs=1e-5)
    assert float(loss) == pytest.approx((weights * (members - targets.T) ** 2).mean(), rel=1e-5)


def test_keras_saves_and_loads_it(scrambled, tmp_path):
    _, model = scrambled
    model.save(tmp_path / "default.keras")

    assert (keras.saving.load_model(tmp_path / "default.keras")(ROWS).numpy() == model(ROWS).numpy()).all()


@pytest.mark.parametrize(("activation", "counts"), [("sigmoid", [9900, 100]), ("softmax", [7000, 0, 2900, 100])])
def test_it_starts_at_the_frequencies_of_the_classes(activation, counts):
    outputs = 1 if activation == "sigmoid" else len(counts)
    _, model = made(replace(PLAIN, outputs=outputs, output_activation=activation), np.array(counts))

    assert model(ROWS).numpy()[0] == pytest.approx(np.array(counts[-outputs:]) / 10_000, rel=0.1, abs=1e-4)


@pytest.mark.parametrize(
    ("values", "classes", "members", "embedded"), [(30, 1, 8, 30), (1500, 1, 2, 0), (9, 9000, 1, 9)]
)
def test_many_columns_or_classes_get_a_leaner_network(values, classes, members, embedded):
    sized = ensemble.sized(replace(PLAIN, values=values, outputs=classes), values, 1000, (0.0,)).ensemble

    assert (sized.members, sized.numbers) == (members, embedded)
