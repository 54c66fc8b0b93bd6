"""What a running fit costs ordinary queries: pgbench's throughput alone, beside one, and beside a mere snapshot."""

import json
import re
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from statistics import median

import psycopg2

from pgfit.client.embedded import binaries

from . import tables
from .harness import Bench

_SECONDS = 8
_LOADS = {"select-only, 8 clients": ["--select-only", "--client=8"], "TPC-B, 4 clients": ["--client=4"]}


def _pgbench(bench: Bench, *arguments: str) -> str:
    command = [binaries.prefix() / "bin" / "pgbench", *arguments, bench.dsn]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@contextmanager
def _training(bench: Bench, command: str, table: str, **options: int) -> Iterator[None]:
    """Trains without end, on both cores."""
    query = f"{command}('neighbour', %s, 'y', architecture => '[256, 128]', options => %s)"
    with bench.connect() as connection, bench.connect() as watcher:

        def fit() -> None:
            with suppress(psycopg2.errors.QueryCanceled):
                connection.rows(query, table, json.dumps({"epochs": 10**6, "segments": 2, **options}))

        (thread := threading.Thread(target=fit)).start()
        try:
            while thread.is_alive() and not watcher.rows("SELECT 1 FROM madlib.progress WHERE epoch > 1"):
                time.sleep(0.2)
            yield
            assert thread.is_alive(), "the fit ended early"
        finally:
            watcher.rows("SELECT pg_cancel_backend(%s)", connection.backend.pid)
            thread.join()


@contextmanager
def _idle_snapshot(bench: Bench) -> Iterator[None]:
    """What any long query costs, without its work."""
    with bench.connect() as connection:
        connection.rows("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        yield


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        table = tables.ten_classes(connection, bench.rows(200_000))
    neighbours: dict[str, Callable[[], AbstractContextManager[None]]] = {
        "alone": nullcontext,
        "beside fit": lambda: _training(bench, "SELECT madlib.fit", table),
        "beside train": lambda: _training(bench, "CALL madlib.train", table, checkpoint_seconds=1),
        "beside an idle snapshot": lambda: _idle_snapshot(bench),
    }
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(bench.repeats):
        for name, neighbour in neighbours.items():
            _pgbench(bench, "--initialize", "--scale=4", "--quiet")
            with neighbour():
                for load, arguments in _LOADS.items():
                    printed = _pgbench(bench, *arguments, "--jobs=2", f"--time={_SECONDS}")
                    rates[load, name].append(float(re.findall(r"tps = ([\d.]+)", printed)[0]))
    for load in _LOADS:
        for name in neighbours:
            rate = median(rates[load, name])
            yield f"{load}, {name}: {rate:,.0f} tps, {rate / median(rates[load, 'alone']):.0%}"
