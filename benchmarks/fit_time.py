"""How long the default model takes: cold on a small table, and warm on the large tables of `accuracy`."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from statistics import median

from . import baseline_models, tables
from .accuracy import store
from .default_cost import timed
from .harness import Bench, Connection, ceiling
from .public_tables import LARGE, UNTOUCHED, splits

_SMALL_ROWS, _MOST_IMPORTS, _MOST_SECONDS = 5000, 5, 20


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        table = tables.mixed(connection, _SMALL_ROWS)
    importing = partial(subprocess.run, [sys.executable, "-c", "import benchmarks.baselines, tensorflow"])
    imports, fits = [], []
    for repeat in range(1, bench.repeats + 1):
        imports.append(timed(partial(importing, check=True, capture_output=True))[0])
        with bench.connect_cold() as connection:
            fits.append(timed(partial(connection.fit, f"small {repeat}", table, "y", {}))[0])
            if repeat == bench.repeats:
                yield _cold(median(fits), median(imports))
                yield from _warm(connection, bench.scale)


def _cold(fit: float, importing: float) -> str:
    verdict = "met" if fit <= max(_MOST_SECONDS, _MOST_IMPORTS * importing) else "MISSED"
    return (
        f"{_SMALL_ROWS:,} x 30, cold: {fit:.1f} s, or {fit / importing:.1f} imports of TensorFlow "
        f"(within {_MOST_SECONDS} s or {_MOST_IMPORTS} imports: {verdict})"
    )


def _warm(connection: Connection, share: float) -> Iterator[str]:
    """Takes that share of the tables. CatBoost's time leaves out reading the rows, and ours includes it."""
    large = [(table, frame) for table in UNTOUCHED if len(frame := table.load()) > LARGE]
    ours = theirs = 0.0
    for table, frame in large[:: max(round(1 / share), 1)]:
        training = next(splits(frame))[0]
        source = store(connection, "training", training)
        own = timed(partial(connection.fit, f"timed {table.name}", source, "y", {}, task=table.task))[0]
        other = timed(partial(baseline_models.fitted, "CatBoost", table.task, training))[0]
        ours, theirs = ours + own, theirs + other
        yield f"{table.name}, {len(training):,} rows: pgfit {own:.1f} s, CatBoost {other:.1f} s"
    yield f"warm, in sum: pgfit {ours:.0f} s, CatBoost {theirs:.0f} s: {ceiling(ours / theirs, 1)}"
