"""The compiled loop, in this process, against Keras's own `fit`."""

import gc
import json
import threading
import weakref
from dataclasses import replace

import keras
import numpy as np
import pytest

from pgfit.modules.data.spool import Chunk, ScratchFile, SpoolWriter
from pgfit.modules.deep_learning import architecture
from pgfit.modules.deep_learning.backend import service as service_module
from pgfit.modules.deep_learning.backend.build import build
from pgfit.modules.deep_learning.backend.loop import Loop
from pgfit.modules.deep_learning.backend.service import KerasService
from pgfit.modules.deep_learning.parameters import (
    CompileParams,
    Function,
    Optimizer,
    compile_params,
    parse_compile_params,
)
from pgfit.modules.deep_learning.training.batches import SpoolBatches, staged
from pgfit.modules.deep_learning.training.engine import Sums, TrainingControls, TrainingSpec
from support.sql import dense, sequential

COMPILE = parse_compile_params("optimizer=Adam(lr=0.01), loss=sparse_categorical_crossentropy")


@pytest.fixture(scope="module")
def service():
    return KerasService()


@pytest.fixture(scope="module")
def batches():
    random, file = np.random.default_rng(0), ScratchFile(None)
    writer = SpoolWriter(file)
    writer.append(Chunk((random.normal(size=(203, 4)),), (random.integers(3, size=203),), random.random(203)))
    yield SpoolBatches(spool=writer.spool, batch_size=16)
    file.close()


def network(*layers):
    return architecture.parse(json.dumps(sequential([4], *layers, dense(3, "softmax"))))


def advance(service, spec, state, batches, stop):
    while state.step < stop:
        state, _ = service.advance(spec, state, batches, stop)
    return state


@pytest.mark.parametrize("xla", [False, True])
def test_it_gives_the_weights_of_keras_fit_from_the_same_start_and_order(service, batches, xla):
    regularised = "Dense", {"units": 8, "activation": "tanh", "use_bias": False, "kernel_regularizer": "l2"}
    spec = TrainingSpec(architecture=network(regularised, ("BatchNormalization", {})), compile=COMPILE, xla=xla)
    start = service.initialise(spec.architecture, 1)
    model = build(spec.architecture)
    model.set_weights(start.weights)
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    for epoch in batches.chunks(start.seed, 0, 3 * batches.steps):
        model.fit(*epoch.inputs, *epoch.targets, sample_weight=epoch.weights, batch_size=16, shuffle=False, verbose=0)

    trained = advance(service, spec, start, batches, 3 * batches.steps)

    for ours, theirs, first in zip(trained.weights, model.get_weights(), start.weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
        assert abs(ours - first).max() > 1e-3


@pytest.mark.slow
def test_a_search_builds_each_loop_once_and_keeps_a_bounded_number(batches, monkeypatch):
    built, alive = [], weakref.WeakSet()

    def watched(spec):
        built.append(spec)
        alive.add(loop := Loop(spec))
        return loop

    def visit(optimizers):
        for optimizer in optimizers:
            compile = parse_compile_params(f"loss=mse, optimizer={optimizer}")
            service.metrics(TrainingSpec(architecture=small, compile=compile), Sums())

    monkeypatch.setattr(service_module, "Loop", watched)
    service, small = KerasService(), network()

    visit([f"SGD(lr={rate}, momentum=0.{digit})" for rate in (0.1, 0.2, 0.3) for digit in range(8)])
    assert len(built) == 8
    visit(f"SGD(momentum=0.0{number})" for number in range(10, 50))
    gc.collect()
    assert 8 < len(alive) <= 32


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("xla", [False, True])
def test_the_state_is_all_there_is(service, batches, xla):
    spec = TrainingSpec(architecture=network(dense(8, "relu"), ("Dropout", {"rate": 0.5})), compile=COMPILE, xla=xla)
    start = service.initialise(spec.architecture, 1)
    whole = advance(service, spec, start, batches, 30)

    part = advance(service, spec, start, batches, 17)
    other = advance(service, spec, replace(start, seed=2), batches, 30)
    rest = advance(KerasService(), spec, part, batches, 30)

    assert all(np.array_equal(a, b) for a, b in zip(whole.weights, rest.weights, strict=True))
    assert not np.array_equal(whole.weights[0], other.weights[0])


def test_keras_has_every_name_and_argument_that_the_parser_allows(service):
    needs = {"PrecisionAtRecall": "recall", "RecallAtPrecision": "precision"}
    needs |= {"SensitivityAtSpecificity": "specificity", "SpecificityAtSensitivity": "sensitivity"}
    arguments = {name: {key: 0.5} for name, key in needs.items()}
    arguments |= {"OneHotMeanIoU": {"num_classes": 2}, "OneHotIoU": {"num_classes": 2, "target_class_ids": [0]}}
    losses = tuple(Function.of(name) for name in set(compile_params.LOSSES.values()))
    metrics = tuple(Function.of(name, **arguments.get(name, {})) for name in set(compile_params.METRICS.values()))

    assert service.check(CompileParams(losses=losses, metrics=metrics)) is None
    for name, keys in compile_params.OPTIMIZERS.items():
        for key in keys:
            value = (
                -0.5 if key == "learning_rate_power" else True if key in ("nesterov", "amsgrad", "centered") else 0.5
            )
            assert service.check(CompileParams(optimizer=Optimizer(name, {key: value}))) is None


def test_steps_per_execution_sets_the_chunks_and_changes_no_weight(service, batches):
    spec, short = TrainingSpec(architecture=network(), compile=COMPILE), replace(batches, most_chunk_steps=5)
    start = service.initialise(spec.architecture, 1)

    assert [len(chunk) for chunk in short.chunks(0, 0, short.steps)] == [80, 80, 43]
    first, second = (advance(service, spec, start, source, 26).weights[0] for source in (batches, short))
    assert np.array_equal(first, second)


def test_the_next_chunk_is_gathered_while_this_one_is_in_use():
    gathered = threading.Event()

    def chunks():
        yield "first"
        gathered.set()
        yield "second"

    source = staged(chunks())

    assert next(source) == "first"
    assert gathered.wait(60)
    assert list(source) == ["second"]


@pytest.mark.parametrize(
    ("fused", "capable", "precision", "computed"),
    [
        (True, True, None, "bfloat16"),
        (True, False, None, "float32"),
        (True, True, "float32", "float32"),
        (False, True, None, "float32"),
    ],
)
def test_only_the_default_network_for_images_takes_to_bfloat16_unasked(
    monkeypatch, fused, capable, precision, computed
):
    monkeypatch.setattr(f"{Loop.__module__}.computes_bfloat16", lambda: capable)
    controls = TrainingControls(fused=fused, precision=precision)

    made = Loop(TrainingSpec(architecture=network(dense(8, "relu")), compile=COMPILE, controls=controls))

    assert [layer.compute_dtype for layer in made._model.layers if layer.weights] == [computed, "float32"]
