"""The networks and rows on which training is timed. Each is both a table and a file of arrays."""

import gzip
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import tables
from .harness import Bench, Connection

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
MLP_WIDTHS = (128, 64, 10)


@dataclass(frozen=True)
class Workload:
    title: str
    table: str
    rows: int
    batch_size: int
    epochs: int
    architecture: str
    arrays: str
    widths: tuple[int, ...] = ()

    def fit(self, connection: Connection) -> dict[str, Any]:
        options = {"epochs": self.epochs, "batch_size": self.batch_size, "validation_fraction": 0, "segments": 1}
        named = {"architecture": self.architecture, "compile_params": "optimizer=adam", "task": "classification"}
        return connection.fit(self.table, self.table, "y", options, **named)


def sequential(shape: tuple[int, ...], *layers: tuple[str, dict[str, Any]]) -> str:
    specs = [("InputLayer", {"batch_shape": [None, *shape]}), *layers]
    listed = [{"module": "keras.layers", "class_name": name, "config": config} for name, config in specs]
    config, built = {"name": "timed", "layers": listed}, {"input_shape": [None, *shape]}
    return json.dumps({"module": "keras", "class_name": "Sequential", "config": config, "build_config": built})


def _dense(units: int, activation: str = "relu") -> tuple[str, dict[str, Any]]:
    return "Dense", {"units": units, "activation": activation}


MLP = sequential((32,), *map(_dense, MLP_WIDTHS[:-1]), _dense(MLP_WIDTHS[-1], "softmax"))


def mlp(bench: Bench, connection: Connection, rows: int, batch_size: int, epochs: int) -> Workload:
    table = tables.ten_classes(connection, rows)
    values = np.array(connection.rows(f"SELECT * FROM {table}"), np.float32)
    # Classes are numbered as pgfit numbers them, also where a few rows lack some.
    classes = np.unique(values[:, -1], return_inverse=True)[1]
    arrays = _save(bench, table, values[:, :-1], classes)
    return Workload(f"MLP, batch {batch_size}", table, rows, batch_size, epochs, MLP, arrays, MLP_WIDTHS)


def fashion_mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the images and the labels of "train" or "t10k"."""
    images, labels = (
        np.frombuffer(gzip.decompress((FASHION_MNIST / f"{part}-{kind}-ubyte.gz").read_bytes()), np.uint8, offset=skip)
        for kind, skip in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(-1, 28, 28), labels


def cnn(bench: Bench, connection: Connection) -> Workload:
    rows = bench.rows(12_800)
    images, labels = fashion_mnist("train")
    layers = []
    for filters in (16, 32):
        layers += [("Conv2D", {"filters": filters, "kernel_size": 3, "activation": "relu"}), ("MaxPooling2D", {})]
    network = sequential((28, 28, 1), *layers, ("Flatten", {}), _dense(10, "softmax"))
    x, y = images.reshape(-1, 28, 28, 1)[:rows], labels[:rows]
    return Workload("CNN, batch 64", load(connection, "cnn", x, y), rows, 64, 4, network, _save(bench, "cnn", x, y))


def lstm(bench: Bench, connection: Connection) -> Workload:
    """The class of a sequence depends on two of its series, summed with fading weights."""
    rows, random = bench.rows(32_000), np.random.default_rng(0)
    x = random.normal(size=(rows, 20, 4)).round(3)
    faded = np.einsum("rtc,t->rc", x, 0.8 ** np.arange(20)[::-1]) + random.normal(size=(rows, 4)) / 2
    y = (faded[:, 0] > 0) + 2 * (abs(faded[:, 1]) > 1)
    network = sequential((20, 4), ("LSTM", {"units": 32}), _dense(4, "softmax"))
    table = load(connection, "lstm", x, y)
    return Workload("LSTM, batch 64", table, rows, 64, 6, network, _save(bench, "lstm", x, y))


def _save(bench: Bench, name: str, x: np.ndarray, y: np.ndarray) -> str:
    path = bench.folder / f"{name}.npz"
    np.savez(path, x=((x - x.mean()) / x.std()).astype(np.float32), y=y.astype(np.int32))
    return str(path)


def load(connection: Connection, table: str, x: np.ndarray, y: np.ndarray) -> str:
    braces = str.maketrans("[]", "{}")
    lines = (f"{json.dumps(row.tolist()).translate(braces)}\t{label}\n" for row, label in zip(x, y, strict=True))
    connection.rows(f"CREATE TABLE {table} (x real[], y int)")
    connection.copy(f"COPY {table} FROM STDIN", io.StringIO("".join(lines)))
    return table
