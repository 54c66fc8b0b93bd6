"""Two segments beside one, the local engine beside Ray, and the bytes that a round moves."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from statistics import mean, median
from typing import Any
from unittest import mock

import safetensors.numpy

from tests.support.ray_cluster import PRIVATE, RayCluster

from . import tables
from .harness import Bench, Connection, private_server, verdict
from .training import steady_rate

_ROWS = 400_000
_SPEED_TARGET = 1.6
_ACCURACY_POINTS = 0.5
_WEIGHT_DIFFERENCE = 1e-5


def run(bench: Bench) -> Iterator[str]:
    # A server of its own, because these runs change its settings, and it needs the Ray cluster's token.
    with mock.patch.dict(os.environ, PRIVATE), private_server() as dsn, closing(Connection(dsn)) as connection:
        table = tables.ten_classes(connection, bench.rows(_ROWS))
        yield from _two_against_one(connection, table, max(bench.repeats, 2))
        with closing(RayCluster()) as cluster:
            for _ in range(2):
                cluster.add("--num-cpus=1")
            _set(connection, "ray_address", cluster.address)
            yield from _local_against_ray(connection, table, tables.ten_classes(connection, bench.rows(_ROWS) // 10))


def _two_against_one(connection: Connection, table: str, seeds: int) -> Iterator[str]:
    """Both sides use `fit`'s defaults, so each trains until it stops improving."""
    fits: dict[int, list[dict[str, Any]]] = {1: [], 2: []}
    for seed in range(seeds):
        for segments, own in fits.items():
            _set(connection, "threads", segments)
            options = {"segments": segments, "seed": seed, "device": "cpu"}
            own.append(connection.fit("averaged", table, "y", options, architecture="[256, 128]"))
    rate = {count: median(_rate(connection, fitted) for fitted in own) for count, own in fits.items()}
    accuracy = {count: 100 * mean(fitted["metrics"]["accuracy"] for fitted in own) for count, own in fits.items()}
    seconds = {count: median(fitted["seconds"] for fitted in own) for count, own in fits.items()}
    yield (
        f"{fits[1][0]['training_rows']:,} training rows: 2 segments {rate[2]:,.0f} rows/s, "
        f"1 single-threaded segment {rate[1]:,.0f} rows/s: {verdict(rate[2] / rate[1], _SPEED_TARGET)}"
    )
    yield (
        f"mean validation accuracy over {seeds} seeds: 2 segments {accuracy[2]:.2f}%, 1 segment {accuracy[1]:.2f}% "
        f"(target within {_ACCURACY_POINTS} points: {_met(accuracy[2] >= accuracy[1] - _ACCURACY_POINTS)})"
    )
    yield f"the whole fit, until it stops early: 2 segments {seconds[2]:.1f} s, 1 segment {seconds[1]:.1f} s"


def _local_against_ray(connection: Connection, table: str, tenth: str) -> Iterator[str]:
    connection.rows("SET client_min_messages = debug2")
    weights = {}
    for engine in ("local", "ray"):
        options = {"engine": engine, "segments": 2, "device": "cpu", "epochs": 5, "batch_size": 256}
        moved = []
        for source in (tenth, table):
            fitted = connection.fit(engine, source, "y", options, architecture="[256, 128]")
            each = re.findall(r"rounds moved at most (\d+) bytes", "".join(connection.notices))[-1]
            moved.append(f"{int(each):,} bytes for {fitted['training_rows']:,} rows")
        weights[engine] = _weights(connection, fitted)
        yield f"{engine}, 2 segments: {_rate(connection, fitted):,.0f} rows/s; a round moves {' and '.join(moved)}"
    difference = max(abs(array - weights["ray"][name]).max() for name, array in weights["local"].items())
    yield (
        f"largest difference between local and Ray weights: {difference:.1e} "
        f"(target {_WEIGHT_DIFFERENCE:g}: {_met(difference <= _WEIGHT_DIFFERENCE)})"
    )


def _set(connection: Connection, name: str, value: object) -> None:
    connection.rows("DELETE FROM madlib.settings WHERE name = %s", name)
    connection.rows("INSERT INTO madlib.settings VALUES (%s, %s)", name, str(value))


def _rate(connection: Connection, fitted: dict[str, Any]) -> float:
    return steady_rate(fitted["training_rows"], connection.epochs(fitted))


def _weights(connection: Connection, fitted: dict[str, Any]) -> dict[str, Any]:
    query = (
        "SELECT data FROM madlib._usable_parts JOIN madlib._usable_versions USING (model_id, version) "
        "WHERE model = %s AND version = %s AND name = 'weights'"
    )
    return safetensors.numpy.load(bytes(connection.value(query, fitted["model"], fitted["version"])))


def _met(held: bool) -> str:
    return "met" if held else "MISSED"
