"""Softmax regression in NumPy, as an independent check of training on several segments."""

import numpy as np
import pytest

from .madlib import call, load
from .sql import dense, sequential

NETWORK = sequential([3], dense(2, "softmax"))
START = [np.array([[0.1, -0.2], [0.3, 0.0], [-0.1, 0.2]]), np.array([0.05, -0.05])]


def pack_waves(client):
    """Makes five buffers, which no two or three segments can share evenly."""
    client.run(
        "CREATE TABLE waves AS SELECT ARRAY[sin(id), cos(3 * id), id / 200.0]::real[] AS x, (sin(id) > 0)::int AS y "
        "FROM generate_series(1, 200) id"
    )
    call(client, "training_preprocessor_dl", "waves", "waves_packed", "y", "x", 40)
    return "waves_packed"


def shards_of(client, table, segment):
    """Returns the buffers of each segment that has any. `segment` is the SQL for a buffer's segment."""
    shards = {}
    for number, x, y in client.rows(f"SELECT {segment}, x, y FROM {table} ORDER BY 1, buffer_id"):
        buffer = np.frombuffer(x, np.float32).reshape(-1, 3), np.frombuffer(y, np.int16).reshape(-1, 2)
        shards.setdefault(number, []).append(buffer)
    return shards


def descend(weights, velocity, buffers, rate=0.1, momentum=0.9, batch=16):
    """Trains on the buffers in order, by SGD."""
    for x, y in buffers:
        for start in range(0, len(x), batch):
            inputs, wanted = x[start : start + batch], y[start : start + batch]
            odds = np.exp(inputs @ weights[0] + weights[1])
            error = (odds / odds.sum(axis=1, keepdims=True) - wanted) / len(inputs)
            gradients = inputs.T @ error, error.sum(axis=0)
            velocity = [momentum * v - rate * g for v, g in zip(velocity, gradients, strict=True)]
            weights = [w + v for w, v in zip(weights, velocity, strict=True)]
    return weights, velocity


def check_hopping(client, packed, segment):
    """Trains five models for two iterations and then a third. Momentum makes any lost optimizer state show."""
    settings = [(0.1, 0.9, 16), (0.05, 0.9, 7), (0.1, 0.8, 16), (0.02, 0.9, 16), (0.1, 0.9, 25)]
    shards = list(shards_of(client, packed, segment).values())
    id = load(client, NETWORK, START, "hoppers")
    client.run("CREATE TABLE hops (mst_key int, model_id int, compile_params text, fit_params text)")
    client.run("CREATE TABLE hops_summary AS SELECT 'hoppers'::text AS model_arch_table")
    for place, (rate, momentum, batch) in enumerate(settings):
        compile = f"loss=categorical_crossentropy, optimizer=SGD(lr={rate}, momentum={momentum})"
        fit = f"batch_size={batch}, shuffle=False"
        client.run("INSERT INTO hops VALUES (%s, %s, %s, %s)", 10 * place, id, compile, fit)

    call(client, "madlib_keras_fit_multiple_model", packed, "hopped", "hops", 2, False)
    call(client, "madlib_keras_fit_multiple_model", packed, "hopped", "hops", 1, False, None, None, True)

    models = client.rows(
        "SELECT model_weights, training_loss_final FROM hopped JOIN hopped_info USING (mst_key) ORDER BY mst_key"
    )
    for place, (own, (stored, loss)) in enumerate(zip(settings, models, strict=True)):
        first = place % len(shards)
        route = [buffer for shard in shards[first:] + shards[:first] for buffer in shard]
        weights, _ = descend(START, [0, 0], 3 * route, *own)
        x, y = map(np.concatenate, zip(*route, strict=True))
        odds = np.exp(x @ weights[0] + weights[1])
        assert np.frombuffer(stored, np.float32) == pytest.approx(np.concatenate(weights, axis=None), abs=1e-5)
        assert loss == pytest.approx(-np.log((odds * y).sum(axis=1) / odds.sum(axis=1)).mean(), abs=1e-5)
