"""Training rows per second, beside the usual ways to train the same network on arrays in memory."""

import itertools
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import median

import numpy as np

from . import workloads
from .harness import Bench, agreement, baseline, verdict
from .workloads import Workload

Log = Sequence[Sequence[float]]

_BASELINES = {"jax": "Keras on JAX", "steps_per_execution": "steps_per_execution", "pytorch": "PyTorch"}


def steady_rate(rows: int, epochs: Log) -> float:
    """Leaves out the first epoch, in which either side traces and compiles."""
    return rows * (len(epochs) - 1) / (epochs[-1][0] - epochs[0][0])


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        small = workloads.mlp(bench, connection, bench.rows(32_000), 32, 6)
        large = workloads.mlp(bench, connection, bench.rows(200_000), 256, 6)
        targets = {small: 15, large: 5, workloads.cnn(bench, connection): 2, workloads.lstm(bench, connection): 4}
        logs: dict[tuple[Workload, str], list[Log]] = defaultdict(list)
        for _ in range(bench.repeats):
            for work in targets:
                logs[work, "pgfit"].append(connection.epochs(work.fit(connection)))
            for method in ("keras", "madlib", *_BASELINES):
                works = [work for work in targets if method == "keras" or work.widths]
                described = json.dumps([asdict(work) for work in works])
                backend = "jax" if method == "jax" else "tensorflow"
                results = baseline("loops", method, described, KERAS_BACKEND=backend, ALL_LIBRARIES="1")
                for work, log in zip(works, results, strict=True):
                    logs[work, method].append(log)
    rates = {key: median(steady_rate(key[0].rows, log) for log in runs) for key, runs in logs.items()}
    losses = {key: median(log[-1][1] for log in runs) for key, runs in logs.items()}

    def against(work: Workload, method: str, title: str, target: float | None) -> str:
        ratio = rates[work, "pgfit"] / rates[work, method]
        return (
            f"{work.title}: {title} {rates[work, method]:,.0f} rows/s, "
            f"{agreement('loss', losses[work, 'pgfit'], losses[work, method])}: {verdict(ratio, target)}"
        )

    for work, target in targets.items():
        yield f"{work.title}, {work.rows:,} rows: pgfit {rates[work, 'pgfit']:,.0f} rows/s"
        yield against(work, "keras", "model.fit", target)
        if work.widths:
            yield against(work, "madlib", "MADlib's method", 6)
            fastest = max(_BASELINES, key=lambda method: rates[work, method])
            yield from (
                against(work, method, title, 1.2 if method == fastest else None) for method, title in _BASELINES.items()
            )
    peak = peak_flops()
    for work in (small, large):
        flops = rates[work, "pgfit"] * _flops_per_row((32, *work.widths))
        yield f"{work.title}: {flops / 1e9:.0f} GFLOP/s, {flops / peak:.0%} of the peak of {peak / 1e9:.0f} GFLOP/s"


def _flops_per_row(widths: Sequence[int]) -> int:
    """Counts a layer's three products, but not the gradient of the inputs, which nobody needs."""
    products = [2 * before * after for before, after in itertools.pairwise(widths)]
    return 3 * sum(products) - products[0]


def peak_flops(size: int = 3072) -> float:
    matrix, seconds = np.ones((size, size), np.float32), []
    for _ in range(6):
        started = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
