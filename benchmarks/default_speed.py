"""How fast the default networks train: that for tables beside the machine's peak, and that for images beside Keras."""

import json
import math
from collections.abc import Iterator

import numpy as np

from . import images, tables, workloads
from .default_cost import timed
from .harness import Bench, Connection, baseline, ceiling
from .training import peak_flops, steady_rate

# The smaller table trains in one segment, and the larger in two.
_ROWS = (60_000, 300_000)
_OF_THE_PEAK, _OF_MODEL_FIT = 0.3, 2 / 3
_IMAGES, _BATCH_SIZE = 60_000, 64


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        yield from _tables(bench, connection)
        yield _images(bench, connection)


def _tables(bench: Bench, connection: Connection) -> Iterator[str]:
    peak = peak_flops()
    for rows in map(bench.rows, _ROWS):
        for title, named in (("the default model", {}), ("[128, 64]", {"architecture": "[128, 64]"})):
            name, table = f"{title} {rows}", tables.mixed(connection, rows)
            fitted = connection.fit(name, table, "y", {}, **named)
            epochs = connection.epochs(fitted)
            rate = steady_rate(fitted["training_rows"], epochs)
            flops = rate * _flops_per_row((connection.save(bench.folder, name) / "architecture").read_text())
            goal = f" (target {_OF_THE_PEAK:.0%}: {'met' if flops >= _OF_THE_PEAK * peak else 'MISSED'})" * (not named)
            yield (
                f"{rows:,} x 30, {title}: {len(epochs)} epochs end after {epochs[-1][0]:.1f} s with a log loss of "
                f"{fitted['metrics']['log_loss']:.4f}; {rate:,.0f} rows/s, {flops / 1e9:.0f} GFLOP/s, "
                f"{flops / peak:.0%} of the peak of {peak / 1e9:.0f}{goal}"
            )


def _flops_per_row(architecture: str) -> int:
    """Counts only the three products of each dense layer. The first has inputs that learn, and so needs all three."""
    dense = (layer for layer in json.loads(architecture)["config"]["layers"] if layer["class_name"].endswith("Dense"))
    return sum(6 * math.prod(layer["build_config"]["input_shape"][1:]) * layer["config"]["units"] for layer in dense)


def _images(bench: Bench, connection: Connection) -> str:
    """Both sides' times are those of all epochs at the pace of the later ones. Our call also reads the files."""
    (x, y), (test_x, test_y) = workloads.fashion_mnist("train"), workloads.fashion_mnist("t10k")
    x, y = x[: bench.rows(_IMAGES)], y[: bench.rows(_IMAGES)]
    images.load_files(connection, "timed_images", x, y)
    images.load_files(connection, "tested_images", test_x, test_y)
    whole, fitted = timed(lambda: connection.fit("timed images", "timed_images", "y", {"batch_size": _BATCH_SIZE}))
    accuracy, log = images.measure(connection, "timed images", "tested_images")["accuracy"], connection.epochs(fitted)
    rows, scaled = fitted["training_rows"], lambda own: ((own - x.mean()) / x.std()).astype(np.float32)[..., None]
    parts = {"training": (x[:rows], y[:rows]), "validation": (x[rows:], y[rows:]), "test": (test_x, test_y)}
    arrays = {f"{part}_x": scaled(own) for part, (own, _) in parts.items()}
    np.savez(path := bench.folder / "images.npz", **arrays, **{f"{part}_y": own for part, (_, own) in parts.items()})
    architecture = connection.save(bench.folder, "timed images") / "architecture"
    theirs = baseline("image_fit", architecture, path, len(log), _BATCH_SIZE)
    training, other = (rows * len(log) / steady_rate(rows, own) for own in (log, theirs["log"]))
    return (
        f"Fashion-MNIST, {len(log)} epochs: pgfit trains for {training:.0f} s of the call's {whole:.0f} s, to "
        f"{accuracy:.2%}; model.fit for {other:.0f} s, to {theirs['accuracy']:.2%}: "
        + ceiling(training / other, round(_OF_MODEL_FIT, 2))
    )
