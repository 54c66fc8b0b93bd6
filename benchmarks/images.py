"""The default network for images, on rows that they have never seen."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from . import workloads
from .harness import Bench, Connection

_FASHION_TARGET = 0.9


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        yield garments(bench, connection)


def garments(bench: Bench, connection: Connection) -> str:
    for part, rows in (("train", bench.rows(60_000)), ("t10k", 10_000)):
        load_files(connection, f"fashion_{part}", *(array[:rows] for array in workloads.fashion_mnist(part)))
    fitted = connection.fit("fashion", "fashion_train", "y", {})
    accuracy = measure(connection, "fashion", "fashion_t10k")["accuracy"]
    return (
        f"Fashion-MNIST as PNG files, {len(connection.epochs(fitted))} epochs on {fitted['training_rows']:,} rows: "
        f"test accuracy {accuracy:.2%} (target {_FASHION_TARGET:.0%}: "
        f"{'met' if accuracy >= _FASHION_TARGET else 'MISSED'})"
    )


def load_files(connection: Connection, table: str, images: np.ndarray, labels: np.ndarray) -> None:
    lines = []
    for image, label in zip(images, labels, strict=True):
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        lines.append(f"\\x{file.getvalue().hex()},{label}\n")
    connection.rows(f"CREATE TABLE {table} (x bytea, y int)")
    connection.copy(f"COPY {table} FROM STDIN CSV", io.StringIO("".join(lines)))


def measure(connection: Connection, model: str, source: str) -> dict[str, float]:
    return dict(connection.rows("SELECT * FROM madlib.evaluate(%s, %s)", model, source))
