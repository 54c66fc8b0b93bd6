"""Scoring a row at a time, beside Keras in the client and beside a model server."""

import http.client
import json
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil

from . import tables
from .harness import Bench, baseline, baseline_command, same_outputs, verdict
from .large_table import fit

_ROWS, _REQUESTS = 20_000, 2000
_RUNTIMES = {"keras": "Keras", "onnx": "ONNX Runtime"}


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        table = tables.mixed(connection, _ROWS)
        fit(connection, "served", table, epochs=2)
        folder = connection.save(bench.folder, "served")
    one_row = f"SELECT madlib.predict_proba('served', t, true) FROM {table} t WHERE id = %s"
    yield from _beside_keras(bench, table, one_row, folder)
    yield from _beside_a_server(bench, table, one_row, folder)


def resident(processes: list[psutil.Process]) -> int:
    """Counts a file that several of them map once, as one process's figure does."""
    anonymous, files = 0, defaultdict(int)
    for mapping in (mapping for process in processes for mapping in process.memory_maps()):
        anonymous += mapping.anonymous
        files[mapping.path] = max(files[mapping.path], mapping.rss - mapping.anonymous)
    return anonymous + sum(files.values())


def _beside_keras(bench: Bench, table: str, one_row: str, folder: Path) -> Iterator[str]:
    runs: dict[str, list[float]] = defaultdict(list)
    for _ in range(bench.repeats):
        started = time.monotonic()
        with bench.connect() as connection:
            before = resident([connection.backend])
            connection.value(one_row, 1)
            runs["first"].append(time.monotonic() - started)
            runs["memory"].append(resident(connection.processes()) - before)
            started = time.perf_counter()
            connection.rows(f"SELECT madlib.predict('served', t) FROM {table} t")
            runs["row"].append((time.perf_counter() - started) / _ROWS)
        started = time.monotonic()
        theirs = baseline("keras_per_row", folder)
        runs["their first"].append(theirs["first answer"] - started)
        runs["their memory"].append(theirs["memory"])
        runs["their row"].append(theirs["predict_on_batch"])
    of = {name: median(values) for name, values in runs.items()}
    yield (
        f"predict over a table: {of['row'] * 1e6:.0f} µs per row, predict_on_batch {of['their row'] * 1e6:.0f} µs: "
        f"{verdict(of['their row'] / of['row'], 3)}"
    )
    yield (
        f"first predict on a new connection: {of['first']:.3f} s, TensorFlow {of['their first']:.2f} s: "
        f"{verdict(of['their first'] / of['first'], 10)}; resident memory {of['memory'] / 2**20:.0f} MB, "
        f"TensorFlow {of['their memory'] / 2**20:.0f} MB: {verdict(of['their memory'] / of['memory'], 8)}"
    )


def _beside_a_server(bench: Bench, table: str, one_row: str, folder: Path) -> Iterator[str]:
    with bench.connect() as connection, ExitStack() as servers:
        names = [name for name, _ in json.loads((folder / "encoding").read_text())["features"]["fields"]]
        read = {"day": "date_part('epoch', day)", "n0": "n0::float8", "n1": "n1::float8"}
        feed = f"SELECT {', '.join(read.get(name, name) for name in names)} FROM {table} WHERE id = %s"

        def ask(server: http.client.HTTPConnection, id: int) -> float:
            row = dict(zip(names, connection.rows(feed, id)[0], strict=True))
            server.request("POST", "/predict", json.dumps(row).encode())
            return float(server.getresponse().read())

        sides: dict[str, Callable[[int], float]] = {"pgfit": lambda id: connection.value(one_row, id)}
        for runtime in _RUNTIMES:
            server = servers.enter_context(_model_server(folder, runtime))
            sides[runtime] = lambda id, server=server: ask(server, id)
        seconds, answers = defaultdict(list), {}
        for _ in range(bench.repeats):
            for name, side in sides.items():
                side(1)
                started = time.perf_counter()
                answers[name] = [side(id) for id in range(1, _REQUESTS + 1)]
                seconds[name].append((time.perf_counter() - started) / _REQUESTS)
    ours = median(seconds["pgfit"])
    for runtime, title in _RUNTIMES.items():
        gap = max(abs(a - b) for a, b in zip(answers["pgfit"], answers[runtime], strict=True))
        theirs = median(seconds[runtime])
        yield (
            f"one-row query: {ours * 1e6:.0f} µs, a query and a server on {title} {theirs * 1e6:.0f} µs, "
            f"{same_outputs(gap)}: {verdict(theirs / ours, 2 if runtime == 'keras' else None)}"
        )


@contextmanager
def _model_server(folder: Path, runtime: str) -> Iterator[http.client.HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = http.client.HTTPConnection(*listener.getsockname())
        # Its connections inherit this. Without it, every answer would wait for a delayed acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        arguments = baseline_command("model_server", folder, runtime, listener.fileno())
        server = subprocess.Popen(arguments, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL)
    try:
        yield client
    finally:
        client.close()
        server.kill()
        server.wait()
