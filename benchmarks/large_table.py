"""1,000,000 rows by 30 mixed columns: read, fitted and scored in SQL, beside scripts that export them."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from . import tables
from .harness import Bench, Connection, agreement, baseline, same_outputs, verdict, watching

_BATCH_SIZE, _EPOCHS = 256, 5


def fit(connection: Connection, model: str, source: str, **options: Any) -> dict[str, Any]:
    named = {"architecture": "[128, 64]", "compile_params": "optimizer=adam"}
    return connection.fit(model, source, "y", {"batch_size": _BATCH_SIZE, **options}, **named)


def run(bench: Bench) -> Iterator[str]:
    rows = bench.rows(1_000_000)
    with bench.connect() as connection:
        table = tables.mixed(connection, rows)
    yield from _fitting(bench, table, rows)
    yield from _scoring(bench, table)


def _fitting(bench: Bench, table: str, rows: int) -> Iterator[str]:
    runs: dict[str, list[float]] = defaultdict(list)
    for _ in range(bench.repeats):
        with bench.connect_cold() as connection:
            connection.rows("SET client_min_messages = debug2")
            with watching(connection) as usage:
                fitted = fit(connection, "large", table, epochs=_EPOCHS, validation_fraction=0.2)
            runs["fit"].append(usage.seconds)
            runs["loss"].append(fitted["metrics"]["log_loss"])
            runs["read"].append(float(re.findall(r"read \d+ rows in ([\d.]+) s", "".join(connection.notices))[0]))
            folder = connection.save(bench.folder, "large")
            started = time.perf_counter()
            with open(os.devnull, "wb") as nowhere:
                connection.copy(f"COPY {table} TO STDOUT (FORMAT binary)", nowhere)
            runs["copy"].append(time.perf_counter() - started)
        started = time.perf_counter()
        runs["their loss"].append(baseline("fit_script", bench.dsn, table, folder, _BATCH_SIZE, _EPOCHS))
        runs["script"].append(time.perf_counter() - started)
    of = {name: median(values) for name, values in runs.items()}
    yield (
        f"fit, {_EPOCHS} epochs, new connection: {of['fit']:.1f} s, script {of['script']:.1f} s, "
        f"{agreement('validation loss', of['loss'], of['their loss'])}: {verdict(of['script'] / of['fit'], 2.5)}; "
        f"peak MB: {usage.memory()}"
    )
    yield (
        f"reading into the spool: {rows / of['read']:,.0f} rows/s, COPY {rows / of['copy']:,.0f} rows/s: "
        f"{verdict(of['copy'] / of['read'], 0.5)}"
    )


def _scoring(bench: Bench, table: str) -> Iterator[str]:
    ours: dict[str, list[float]] = defaultdict(list)
    theirs: dict[str, list[float]] = defaultdict(list)
    with bench.connect() as control:
        folder = control.save(bench.folder, "large")
        for _ in range(bench.repeats):
            control.rows("DROP TABLE IF EXISTS cold, warm, viewed, their_cold, their_warm")
            control.rows("CHECKPOINT")
            started = time.monotonic()
            with bench.connect() as connection, watching(connection) as usage:
                for state, source in {"cold": table, "warm": table, "viewed": f"(TABLE {table})"}.items():
                    connection.rows("SELECT madlib.predict_table('large', %s, %s, '{id}')", source, state)
                    ours[state].append(time.monotonic() - started)
                    started = time.monotonic()
            control.rows("CHECKPOINT")
            started = time.monotonic()
            cold, warm = baseline("predict_script", bench.dsn, table, folder, "their_cold", "their_warm")
            theirs["cold"].append(cold - started)
            theirs["warm"].append(warm - cold)
        query = "SELECT max(abs(a.probability - b.probability)) FROM {} a JOIN their_warm b USING (id)"
        gaps = {state: control.value(query.format(state)) for state in ours}
    for state, their_state, target in (("cold", "cold", 2), ("warm", "warm", 1), ("viewed", "warm", None)):
        seconds, their_seconds = median(ours[state]), median(theirs[their_state])
        title = state if target else "warm, through a query"
        yield (
            f"predict_table, {title}: {seconds:.2f} s, script {their_seconds:.2f} s, {same_outputs(gaps[state])}: "
            f"{verdict(their_seconds / seconds, target)}; peak MB: {usage.memory()}"
        )
