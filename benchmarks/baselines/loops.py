"""The usual ways to train on arrays in memory. Each gives the seconds and the loss at the end of every epoch."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

_STEPS_PER_EXECUTION = 128


def fit_log(keras: Any, model: Any, data: Any, **arguments: Any) -> list[tuple[float, float]]:
    log = []
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: log.append((time.perf_counter(), float(logs["loss"])))
    )
    model.fit(*data, verbose=0, callbacks=[record], **arguments)
    return log


def keras_3(work: dict[str, Any], data: Any, **options: Any) -> list[tuple[float, float]]:
    import keras

    model = keras.models.model_from_json(work["architecture"])
    model.compile("adam", "sparse_categorical_crossentropy", **options)
    return fit_log(keras, model, data, batch_size=work["batch_size"], epochs=work["epochs"])


def madlib(work: dict[str, Any], data: Any) -> Iterator[tuple[float, float]]:
    """MADlib's default buffer holds all of a segment's rows, so an iteration is one call."""
    import tf_keras as keras

    *hidden, classes = work["widths"]
    layers = [*(keras.layers.Dense(width, "relu") for width in hidden), keras.layers.Dense(classes, "softmax")]
    model = keras.Sequential([keras.Input(data[0].shape[1:]), *layers])
    model.compile(keras.optimizers.legacy.Adam(), "categorical_crossentropy")
    one_hot = np.eye(classes, dtype=np.int16)[data[1]]
    for _ in range(work["epochs"]):
        yield from fit_log(keras, model, (data[0], one_hot), batch_size=work["batch_size"])


def pytorch(work: dict[str, Any], data: Any) -> Iterator[tuple[float, float]]:
    """Slices shuffled tensors, which is several times faster than a DataLoader."""
    import torch

    x, y = torch.from_numpy(data[0]), torch.from_numpy(data[1]).long()
    layers = []
    for before, after in zip([x.shape[1], *work["widths"]], work["widths"], strict=False):
        layers += [torch.nn.Linear(before, after), torch.nn.ReLU()]
        torch.nn.init.xavier_uniform_(layers[-2].weight)
        torch.nn.init.zeros_(layers[-2].bias)
    model = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)
    for _ in range(work["epochs"]):
        order, total = torch.randperm(len(x)), torch.zeros(())
        for inputs, classes in zip(x[order].split(work["batch_size"]), y[order].split(work["batch_size"]), strict=True):
            loss = torch.nn.functional.cross_entropy(model(inputs), classes)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach() * len(inputs)
        yield time.perf_counter(), float(total) / len(x)


METHODS = {
    "keras": keras_3,
    "jax": keras_3,
    "steps_per_execution": partial(keras_3, steps_per_execution=_STEPS_PER_EXECUTION),
    "madlib": madlib,
    "pytorch": pytorch,
}


def main(method: str, works: str) -> None:
    results = []
    for work in json.loads(works):
        arrays = np.load(work["arrays"])
        data, began = (arrays["x"], arrays["y"]), time.perf_counter()
        results.append([(seconds - began, loss) for seconds, loss in METHODS[method](work, data)])
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
