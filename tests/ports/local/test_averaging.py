"""Training on several segments, against the same sums done by hand with Keras's own `train_on_batch`."""

import json

import keras
import numpy as np
import pytest

from pgfit.modules.data.spool import Chunk, SpoolWriter
from pgfit.modules.deep_learning import architecture
from pgfit.modules.deep_learning.parameters import parse_compile_params
from pgfit.modules.deep_learning.training.batches import SpoolBatches, in_order
from pgfit.modules.deep_learning.training.engine import TrainingSpec
from pgfit.modules.deep_learning.training.run import TrainingRun
from pgfit.ports.local.engine import LocalEngine
from pgfit.ports.local.processes import Pool
from pgfit.ports.local.quota import Limits
from support.segments import largest_difference
from support.sql import dense, sequential

BATCH = 8
NETWORK = architecture.parse(
    json.dumps(sequential((3,), dense(4), ("BatchNormalization", {"momentum": 0.5}), dense(1)))
)
COMPILE = parse_compile_params("loss='mse', optimizer='SGD(learning_rate=0.02, momentum=0.9)'")
SPEC = TrainingSpec(architecture=NETWORK, compile=COMPILE.resolved(lambda name: None))


@pytest.fixture(scope="module")
def pool():
    pool = Pool()
    yield pool
    pool.stop()


def shards(sizes):
    """Each segment's inputs lie somewhere else, so that their statistics and gradients differ."""
    random = np.random.default_rng(0)
    inputs = [random.normal(place, 1, (rows, 3)).astype(np.float32) for place, rows in enumerate(sizes)]
    return [(x, x[:, :1] - x[:, 1:2] + place / 2) for place, x in enumerate(inputs)]


def keras_model():
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((3,)), layers.Dense(4), layers.BatchNormalization(momentum=0.5), layers.Dense(1)]
    )
    model.compile(keras.optimizers.SGD(0.02, momentum=0.9), "mse")
    return model


def by_hand(start, data, epochs):
    """Returns the weights, and the models, each of which has kept its own optimizer."""
    models, shared = [keras_model() for _ in data], start
    for _ in range(epochs):
        for model, (x, y) in zip(models, data, strict=True):
            model.set_weights(shared)
            for at in range(0, len(x), BATCH):
                model.train_on_batch(x[at : at + BATCH], y[at : at + BATCH])
        layers = zip(*(model.get_weights() for model in models), strict=True)
        shared = [np.average(arrays, axis=0, weights=[len(x) for x, _ in data]) for arrays in layers]
    return shared, models


@pytest.fixture
def train(pool):
    engines = []

    def run(data, epochs):
        engines.append(engine := LocalEngine(pool, 2, Limits(), len(data)))
        writers = [SpoolWriter(engine.scratch()) for _ in data]
        for writer, (x, y) in zip(writers, data, strict=True):
            writer.append(Chunk((x,), (y,), np.ones(len(x), np.float32)))
        start = engine.keras.initialise(NETWORK, 1)
        batches = [SpoolBatches(spool=writer.spool, batch_size=BATCH, shuffle=False) for writer in writers]
        run = TrainingRun(engine, SPEC, start, batches)
        for _ in range(epochs):
            run.epoch()
        return start.weights, run, run.measure([in_order(writer.spool) for writer in writers])["loss"]

    yield run
    for engine in engines:
        engine.close()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("sizes", [(40, 40), (150, 3), (0, 30, 0, 75, 12)], ids=["even", "skewed", "empty"])
def test_all_weights_are_averaged_by_rows(train, sizes):
    data = shards(sizes)

    start, run, loss = train(data, epochs=3)

    expected, (model, *_) = by_hand(start, data, epochs=3)
    assert largest_difference(run.weights, expected) < 1e-4
    moving_mean, moving_variance = run.weights[4:6]
    assert abs(moving_mean - start[4]).max() > 0.05
    assert abs(moving_variance - start[5]).max() > 0.05
    model.set_weights(expected)
    x, y = map(np.concatenate, zip(*data, strict=True))
    assert loss == pytest.approx(np.mean((np.asarray(model(x)) - y) ** 2), rel=1e-3)


def test_optimizer_state_stays_with_its_segment_even_on_a_shared_worker(train):
    data = shards((40, 16, 24))

    start, run, _ = train(data, epochs=2)

    _, models = by_hand(start, data, epochs=2)
    momenta = [[np.asarray(array) for array in model.optimizer.momentums] for model in models]
    for state, expected in zip(run.states, momenta, strict=True):
        assert largest_difference(state.optimizer[-len(expected) :], expected) < 1e-4
    assert [state.step for state in run.states] == [10, 4, 6]
    assert largest_difference(momenta[0], momenta[2]) > 1e-3
