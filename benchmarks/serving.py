"""Scoring and fitting as an application's pool of connections does it, beside the last release."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles

import psutil

from pgfit.client.embedded import binaries
from pgfit.install.extension import LAUNCH_VARIABLE

from . import release, tables
from .harness import Bench, Connection, verdict

_ROWS, _SCORED, _CANDIDATES, _CONNECTIONS, _CLIENTS, _SECONDS = 5000, 500, 1000, 90, 16, 4
_TABLE = f"mixed_{_ROWS}"
_ONE_ROW = f"SELECT madlib.predict('{{}}', t) FROM {_TABLE} t WHERE id = {{}}"
_NETWORKS = {"[128, 64]": {"architecture": "[128, 64]"}, "default": {}}
# Its second layer has 4,000,000 weights.
_LARGE = "[2000, 2000]"


def run(bench: Bench) -> Iterator[str]:
    with release.release_server(bench.folder / "release") as dsn, ExitStack() as stack:
        sides = bench, replace(bench, dsn=dsn)
        # Each server has a connection that has fitted and scored.
        for side in sides:
            warm = stack.enter_context(side.connect())
            tables.mixed(warm, _ROWS)
            for model, named in (_NETWORKS | {_LARGE: {"architecture": _LARGE}}).items():
                warm.fit(model, _TABLE, "y", {"epochs": 1}, **named)
            warm.value(_ONE_ROW.format("default", 1))

        def compare(measure: Callable[[Bench, str], float], model: str, times: int) -> tuple[float, float]:
            runs = [[measure(side, model) for side in sides] for _ in range(times)]
            ours, theirs = map(median, zip(*runs, strict=True))
            return ours, theirs

        def line(model: str, what: str, form: str, pair: tuple[float, float], target: float) -> str:
            ours, theirs = map(form.format, pair)
            return f"{model}: {what} {ours}, {release.VERSION} {theirs}: {verdict(pair[1] / pair[0], target)}"

        for model in _NETWORKS:
            yield line(model, "first predict", "{:.3f} s", compare(_first_row, model, 9 * bench.repeats), 4)
            yield line(model, "per row", "{:.0f} µs", compare(_per_row, model, 9 * bench.repeats), 2)
            yield _throughput(sides, model)
            yield line(model, "small fit", "{:.1f} s", compare(_small_fit, model, bench.repeats), 2)
            yield _candidates(bench, model)
        for model in ("default", _LARGE):
            yield line(model, f"memory for each of {_CONNECTIONS}", "{:.1f} MB", compare(_memory, model, 1), 3)


def _seconds(connection: Connection, query: str) -> float:
    started = time.perf_counter()
    connection.rows(query)
    return time.perf_counter() - started


def _first_row(side: Bench, model: str) -> float:
    # The processes of the connection before are still ending.
    time.sleep(0.1)
    with side.connect() as connection:
        return _seconds(connection, _ONE_ROW.format(model, 1))


def _per_row(side: Bench, model: str) -> float:
    query = f"SELECT madlib.predict('{model}', t) FROM {_TABLE} t WHERE id <= {_SCORED}"
    with side.connect() as connection:
        connection.rows(_ONE_ROW.format(model, 1))
        return _seconds(connection, query) / _SCORED * 1e6


def _candidates(bench: Bench, model: str) -> str:
    source = f"(SELECT * FROM {_TABLE} WHERE id <= {_CANDIDATES})"
    queries = (
        f"SELECT * FROM madlib.predict_rows('{model}', '{source}', 'id')",
        f"SELECT id, madlib.predict('{model}', t) FROM {source} t",
    )
    with bench.connect() as connection:
        runs = [[_seconds(connection, query) for query in queries] for _ in range(1 + 9 * bench.repeats)]
    batched, single = map(median, zip(*runs[1:], strict=True))
    return (
        f"{model}: predict_rows on {_CANDIDATES} rows {batched * 1e3:.1f} ms, predict {single * 1e3:.0f} ms: "
        f"{verdict(single / batched, 10)}"
    )


def _small_fit(side: Bench, model: str) -> float:
    with side.connect() as connection:
        started = time.perf_counter()
        source = f"(SELECT f0, f1, f2, t1, y FROM {_TABLE} WHERE id <= 300)"
        connection.fit("small", source, "y", {}, **_NETWORKS[model])
        return time.perf_counter() - started


def _throughput(sides: tuple[Bench, Bench], model: str) -> str:
    runs = [[_pgbench(side, model) for side in sides] for _ in range(3 * sides[0].repeats)]
    (ours, our_tail), (theirs, their_tail) = (map(median, zip(*own, strict=True)) for own in zip(*runs, strict=True))
    return (
        f"{model}: one-row queries a second from {_CLIENTS} connections {ours:,.0f}, {release.VERSION} {theirs:,.0f}: "
        f"{verdict(ours / theirs, 1.5)}; 99th percentile {our_tail:.1f} ms and {their_tail:.1f} ms"
    )


def _pgbench(side: Bench, model: str) -> tuple[float, float]:
    """Returns the queries a second, and their 99th percentile in ms, from when every connection has had an answer."""
    script, log = side.folder / "one_row.sql", side.folder / "pgbench"
    script.write_text(f"\\set id random(1, {_ROWS})\n{_ONE_ROW.format(model, ':id')};\n")
    command = [binaries.prefix() / "bin" / "pgbench", "-n", "-c", str(_CLIENTS), "-f", script, "-l"]
    seconds = _SECONDS
    while True:
        subprocess.run([*command, "-T", str(seconds), f"--log-prefix={log}", side.dsn], capture_output=True, check=True)
        (path,) = side.folder.glob("pgbench.*")
        lines = [list(map(int, line.split())) for line in path.read_text().splitlines()]
        path.unlink()
        warm = max(whole + part / 1e6 for _, number, _, _, whole, part in lines if number <= 1)
        ends = [(whole + part / 1e6, latency) for _, _, latency, _, whole, part in lines if whole + part / 1e6 > warm]
        if ends and (span := max(ends)[0] - warm) > _SECONDS * 0.75:
            return len(ends) / span, quantiles([latency for _, latency in ends], n=100)[-1] / 1000
        seconds += _SECONDS


def _memory(side: Bench, model: str) -> float:
    """Returns what scoring adds to all of the server's processes, each with its share of the pages that it shares."""
    with ExitStack() as stack:
        connections = [stack.enter_context(side.connect()) for _ in range(_CONNECTIONS)]
        time.sleep(1)
        idle = _server_megabytes(connections[0])
        for connection in connections:
            connection.rows(f"SELECT madlib.predict('{model}', t) FROM {_TABLE} t WHERE id <= 100")
        return (_server_megabytes(connections[0]) - idle) / _CONNECTIONS


def _server_megabytes(connection: Connection) -> float:
    """A shared keeper is no descendant of the postmaster, but has its environment."""
    folder = Path(connection.value("SHOW data_directory")).parent
    every = psutil.process_iter(["environ"])
    launched = [own for own in every if folder in Path((own.info["environ"] or {}).get(LAUNCH_VARIABLE, "")).parents]
    postmaster, total = connection.backend.parent(), 0
    assert postmaster
    for process in {*launched, *postmaster.children(recursive=True)}:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20
