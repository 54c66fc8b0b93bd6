"""What a running fit costs ordinary queries: pgbench's throughput with and without one."""

import re
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from statistics import median

import psycopg2

from pgfit.client import binaries

from . import tables
from .harness import Bench

_SECONDS = 8
_LOADS = {"select-only, 8 clients": ["--select-only", "--client=8"], "TPC-B, 4 clients": ["--client=4"]}


def _pgbench(bench: Bench, *arguments: str) -> str:
    command = [binaries.prefix() / "bin" / "pgbench", *arguments, bench.dsn]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@contextmanager
def _fitting(bench: Bench, table: str) -> Iterator[None]:
    with bench.connect() as connection, bench.connect() as watcher:

        def fit() -> None:
            with suppress(psycopg2.errors.QueryCanceled):
                connection.fit("neighbour", table, "y", {"epochs": 10**6, "segments": 2}, architecture="[256, 128]")

        (thread := threading.Thread(target=fit)).start()
        while thread.is_alive() and not watcher.rows("SELECT 1 FROM madlib.progress WHERE epoch > 1"):
            time.sleep(0.2)
        yield
        assert thread.is_alive(), "the fit ended early"
        watcher.rows("SELECT pg_cancel_backend(%s)", connection.backend.pid)
        thread.join()


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        table = tables.ten_classes(connection, bench.rows(200_000))
    _pgbench(bench, "--initialize", "--scale=4", "--quiet")
    rates: dict[tuple[str, bool], list[float]] = defaultdict(list)
    for _ in range(bench.repeats):
        for beside in (False, True):
            with _fitting(bench, table) if beside else nullcontext():
                for load, arguments in _LOADS.items():
                    printed = _pgbench(bench, *arguments, "--jobs=2", f"--time={_SECONDS}")
                    rates[load, beside].append(float(re.findall(r"tps = ([\d.]+)", printed)[0]))
    for load in _LOADS:
        alone, beside = (median(rates[load, beside]) for beside in (False, True))
        yield f"{load}: {alone:,.0f} tps alone, {beside:,.0f} beside a fit on both cores: {beside / alone:.0%}"
