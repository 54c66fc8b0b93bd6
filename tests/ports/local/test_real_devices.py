"""The real TensorFlow, on whatever this machine has."""

import json

import pytest

from pgfit.modules.deep_learning.training.devices import host_gpus
from support.segments import largest_difference, make_points, score_table, small_fit, weights
from support.sql import dense, fit, refused, sequential

# 1,000 rows then take the 3,000 steps at which a fit asks for XLA.
LONG = {"epochs": 3, "batch_size": 1, "validation_fraction": 0}
LONG_AND_VALIDATED = {"epochs": 10, "batch_size": 1}
MASKED = "Embedding", {"input_dim": 9, "output_dim": 4, "mask_zero": True}
MULTI_HOT = "CategoryEncoding", {"num_tokens": 9, "output_mode": "multi_hot"}
LAYERS = {
    "cudnn": [("Embedding", {"input_dim": 9, "output_dim": 4}), ("LSTM", {"units": 4})],
    "masked_lstm": [MASKED, ("LSTM", {"units": 4})],
    "masked_gru": [MASKED, ("GRU", {"units": 4})],
    "bincount": [MULTI_HOT],
    "resized": [
        MULTI_HOT,
        dense(4),
        ("Reshape", {"target_shape": [2, 2, 1]}),
        ("Resizing", {"height": 3, "width": 3, "interpolation": "nearest"}),
        ("Flatten", {}),
    ],
}


@pytest.fixture(scope="module")
def client(server):
    with server.connect() as client:
        yield client


@pytest.fixture(scope="module")
def source(client):
    return make_points(client, "device_points", 1000)


@pytest.fixture(scope="module")
def tokens(client):
    """Zero is padding. Some rows have it on the left, some on the right, and some have nothing else."""
    client.run(
        "CREATE TABLE device_tokens AS SELECT ARRAY[i % 9, i % 5, i % 3] AS x, (i % 9 + i % 5)::float8 AS y "
        "FROM generate_series(1, 1000) i"
    )
    return "device_tokens"


def long_fit(client, model, tokens, layers, device):
    """Returns the share of the target's variance that the model explains."""
    network, options = json.dumps(sequential([3], *layers, dense(1))), LONG | {"device": device}
    named = {"task": "regression", "architecture": network, "compile_params": "optimizer=Adam(lr=0.01)"}
    fit(client, model, tokens, "y", options=options, **named)
    return client.value("SELECT value FROM madlib.evaluate(%s, %s) WHERE metric = 'r2'", model, tokens)


@pytest.fixture
def card():
    if not (gpus := host_gpus()):
        pytest.skip("this machine has no NVIDIA GPU")
    return gpus[0]


@pytest.mark.slow
def test_a_missing_device_is_an_error_and_stores_nothing(client, source):
    device = "nothing" if host_gpus() else "gpu"

    with refused("55000", f"no {device.upper()} is available"):
        small_fit(client, "deviceless", source, device=device)

    assert client.rows("SELECT 1 FROM madlib.models WHERE model = 'deviceless'") == []


def test_gpu_configuration_has_a_row_for_each_gpu_and_no_other(client):
    client.run("SELECT madlib.gpu_configuration('real_gpus')")

    assert client.value("SELECT count(gpu_descr) FROM real_gpus") == len(host_gpus())


@pytest.mark.slow
def test_a_long_fit_takes_a_layer_that_xla_cannot_compile(client, tokens):
    assert long_fit(client, "uncompiled", tokens, LAYERS["bincount"], "cpu") > 0.5


@pytest.mark.gpu
@pytest.mark.parametrize("name", LAYERS)
def test_a_long_gpu_fit_takes_layers_that_xla_cudnn_or_determinism_refuse(card, client, tokens, name):
    once, again = f"gpu_{name}", f"gpu_{name}_again"

    assert min(long_fit(client, model, tokens, LAYERS[name], "gpu") for model in (once, again)) > 0.5
    assert largest_difference(weights(client, once), weights(client, again)) == 0


@pytest.mark.gpu
def test_a_gpu_fit_learns_repeats_itself_and_scores_like_the_cpu(card, client, source):
    fitted = [
        small_fit(client, model, source, device="gpu", **LONG_AND_VALIDATED) for model in ("gpu_once", "gpu_again")
    ]

    assert fitted[0]["metrics"]["accuracy"] > 0.9
    assert largest_difference(weights(client, "gpu_once"), weights(client, "gpu_again")) == 0
    assert host_gpus()[0].used > card.used
    on_gpu = score_table(client, "gpu_once", source, "real_gpu_scores", device="gpu")
    assert on_gpu == pytest.approx(score_table(client, "gpu_once", source, "real_cpu_scores"), abs=0.01)


@pytest.mark.gpu
def test_two_segments_can_share_one_card(card, client, source):
    fitted = small_fit(client, "gpu_shared", source, device="gpu", segments=len(host_gpus()) + 1, **LONG_AND_VALIDATED)

    assert fitted["metrics"]["accuracy"] > 0.9
    assert any("share" in notice for notice in client.notices)
