"""What the loop does with networks that XLA, cuDNN or a deterministic GPU would refuse.

TensorFlow is told that it has a GPU. The work still runs on the CPU, where cuDNN's operations fail.
"""

import json
import sys
from dataclasses import replace

import dill
import keras
import numpy as np
import pytest
import tensorflow as tf

from pgfit.modules.data.spool import Chunk, ScratchFile, SpoolWriter
from pgfit.modules.deep_learning import architecture
from pgfit.modules.deep_learning.backend import loop
from pgfit.modules.deep_learning.backend.runtime.failures import explain, reason
from pgfit.modules.deep_learning.backend.service import KerasService
from pgfit.modules.deep_learning.parameters import parse_compile_params
from pgfit.modules.deep_learning.training.batches import SpoolBatches
from pgfit.modules.deep_learning.training.engine import TrainingSpec
from support.sql import dense, sequential

pytestmark = pytest.mark.filterwarnings("ignore:.*destroy the mask information")

COMPILE = parse_compile_params("optimizer=Adam(lr=0.01), loss=mse")
# With 0 for padding: full, padded on the right, on the left and in the middle, and empty.
TOKENS = np.array([[1, 2, 3, 4], [2, 1, 0, 0], [0, 0, 3, 1], [4, 0, 0, 2], [0, 0, 0, 0]] * 7, np.float32)
MULTI_HOT = "CategoryEncoding", {"num_tokens": 5, "output_mode": "multi_hot"}
LSTM, GRU = ("LSTM", {"units": 3}), ("GRU", {"units": 3})
BOTH_WAYS = "Bidirectional", {"layer": {"class_name": "LSTM", "config": {"name": "inner", "units": 3}}}


@pytest.fixture(scope="module")
def batches():
    file = ScratchFile(None)
    writer = SpoolWriter(file)
    writer.append(Chunk((TOKENS,), (TOKENS.sum(axis=1, keepdims=True),), np.ones(len(TOKENS))))
    yield SpoolBatches(spool=writer.spool, batch_size=4)
    file.close()


@pytest.fixture
def verdicts(monkeypatch):
    """Whether XLA compiled, for each time that it was tried."""
    found, compiles = [], loop._compiles
    monkeypatch.setattr(loop, "_compiles", lambda *arguments: found.append(compiles(*arguments)) or found[-1])
    return found


def show_gpu(monkeypatch):
    real, card = tf.config.list_logical_devices, tf.config.LogicalDevice("/device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda type=None: [card] if type == "GPU" else real(type))


def spec_of(*layers, compile=COMPILE):
    network = architecture.parse(json.dumps(sequential([4], *layers, dense(1))))
    return TrainingSpec(architecture=network, compile=compile, xla=True)


def embedding(*, masked):
    return "Embedding", {"input_dim": 5, "output_dim": 2, "mask_zero": masked}


def custom(function):
    return parse_compile_params("optimizer=SGD, loss=own").resolved(lambda _: dill.dumps(function))


def train(spec, batches, *stops):
    """Goes to each stop in a new service, as a resumed run does."""
    state = KerasService().initialise(spec.architecture, 1)
    for stop in stops:
        service = KerasService()
        while state.step < stop:
            state, _ = service.advance(spec, state, batches, stop)
    return state.weights


def same(these, those):
    return all(np.array_equal(a, b) for a, b in zip(these, those, strict=True))


def through_numpy(y_true, y_pred):
    import tensorflow as tf

    doubled = tf.ensure_shape(tf.numpy_function(lambda y: 2 * y, [y_true], tf.float32), y_true.shape)
    return tf.reduce_mean(tf.square(doubled - y_pred), axis=-1)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("cause", ["layer", "loss"])
def test_a_step_that_xla_cannot_compile_trains_and_resumes_as_in_the_plain_loop(batches, verdicts, cause):
    spec = (
        spec_of(MULTI_HOT, ("Dropout", {"rate": 0.2})) if cause == "layer" else spec_of(compile=custom(through_numpy))
    )

    whole, resumed = train(spec, batches, 20), train(spec, batches, 8, 20)

    assert verdicts == [False] * 3
    assert same(whole, resumed)
    assert same(whole, train(replace(spec, xla=False), batches, 20))
    assert KerasService().evaluate(spec, whole, batches).rows == len(TOKENS)


@pytest.mark.slow
def test_a_recurrent_network_compiles_on_a_cpu(batches, verdicts):
    train(spec_of(embedding(masked=True), GRU), batches, 20)

    assert verdicts == [True]


def test_xla_is_not_tried_where_operations_must_be_deterministic(batches, verdicts, monkeypatch):
    monkeypatch.setattr(sys.modules["tensorflow.python.framework.config"], "is_op_determinism_enabled", lambda: True)

    assert same(train(spec_of(), batches, 5), train(replace(spec_of(), xla=False), batches, 5))
    assert verdicts == []


@pytest.mark.slow
def test_an_unmasked_lstm_goes_to_cudnn_without_xla_and_is_exported_without_cudnn(batches, verdicts, monkeypatch):
    show_gpu(monkeypatch)
    spec, service = spec_of(embedding(masked=False), LSTM), KerasService()

    with pytest.raises(tf.errors.OpError, match="CudnnRNN"):
        train(spec, batches, 5)

    assert verdicts == []
    assert service.export(spec.architecture, service.initialise(spec.architecture, 1).weights, [TOKENS])


@pytest.mark.slow
@pytest.mark.parametrize("layer", [GRU, BOTH_WAYS], ids=["GRU", "LSTM"])
def test_a_masked_layer_takes_any_padding_on_a_gpu(batches, monkeypatch, layer):
    spec = spec_of(embedding(masked=True), layer)
    expected = train(replace(spec, xla=False), batches, 10)
    (scores,) = KerasService().score("model", (spec.architecture, expected), [TOKENS])
    show_gpu(monkeypatch)

    assert same(train(spec, batches, 10), expected)
    assert same(KerasService().score("model", (spec.architecture, expected), [TOKENS]), [scores])


@pytest.mark.slow
def test_operations_with_no_deterministic_gpu_kernel_are_placed_on_the_cpu(batches, monkeypatch):
    show_gpu(monkeypatch)
    resizing = "Resizing", {"height": 3, "width": 3, "interpolation": "nearest"}
    spec = spec_of(MULTI_HOT, dense(4), ("Reshape", {"target_shape": [2, 2, 1]}), resizing, ("Flatten", {}))
    functions = loop.Loop(spec)._functions(next(iter(batches.chunks(0, 0, 1))))

    def on_cpu(name):
        graph = functions[name].get_concrete_function().graph.as_graph_def()
        nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
        return {node.op for node in nodes if "CPU" in node.device}

    assert on_cpu("train") == {"DenseBincount", "ResizeNearestNeighborGrad"}
    assert on_cpu("evaluate") == {"DenseBincount"}
    assert np.isfinite(train(replace(spec, xla=False), batches, 5)[0]).all()


def failing_in_python(y_true, y_pred):
    import tensorflow as tf

    def costs(_):
        raise FileNotFoundError(2, "No such file", "/srv/private data/costs.txt")

    return y_pred + tf.ensure_shape(tf.numpy_function(costs, [y_true], tf.float32), y_true.shape)


@pytest.mark.parametrize(
    ("fail", "fragment"),
    [
        (lambda _: tf.function(lambda x: tf.strings.as_string(x), jit_compile=True)(tf.ones(1)), "AsString"),
        (
            lambda batches: train(
                spec_of(("Embedding", {"input_dim": 2, "output_dim": 1}), ("Flatten", {})), batches, 9
            ),
            "[0, 2)",
        ),
        (lambda batches: train(spec_of(compile=custom(failing_in_python)), batches, 1), "costs.txt"),
        (lambda _: exec("from keras import absent"), "absent"),
    ],
    ids=["compiling", "running", "custom", "import"],
)
def test_an_error_says_what_failed_and_shows_no_path(batches, fail, fragment):
    with pytest.raises((tf.errors.OpError, ImportError)) as caught:
        fail(batches)

    detail = explain(caught.value).detail
    assert fragment in detail
    assert [part for part in (sys.prefix, "site-packages", "File ", "/srv", "private") if part in detail] == []


def test_only_paths_are_taken_out_of_a_message():
    kept = "node dense_1/MatMul/ReadVariableOp on /job:localhost/replica:0/device:CPU:0 needs 1/2 and/or a / b"

    assert reason(ValueError(f"{kept} in {keras.__file__}:12")) == f"{kept} in __init__.py:12"
