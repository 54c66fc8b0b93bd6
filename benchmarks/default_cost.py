"""How long the default model takes to fit: a small table beside importing TensorFlow, a large one beside CatBoost."""

import io
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median

import pandas as pd

from . import baseline_models, tables
from .harness import Bench, Connection, ceiling

_SMALL_ROWS, _MOST_IMPORTS = 5000, 5
_LARGE_ROWS, _MOST_CATBOOST_FITS = 3_000_000, 2


def run(bench: Bench) -> Iterator[str]:
    yield _small(bench)
    yield _large(bench)


def _small(bench: Bench) -> str:
    with bench.connect() as connection:
        table = tables.mixed(connection, _SMALL_ROWS)
    importing = [sys.executable, "-c", "import benchmarks.baselines, tensorflow"]
    imports, fits = [], []
    for _ in range(bench.repeats):
        imports.append(_timed(lambda: subprocess.run(importing, check=True, capture_output=True))[0])
        # A new connection starts its own worker, so each fit includes an import.
        with bench.connect() as connection:
            fits.append(_timed(lambda: connection.fit("small", table, "y", {}))[0])
    return (
        f"{_SMALL_ROWS:,} x 30, cold: {median(fits):.1f} s, importing TensorFlow {median(imports):.1f} s: "
        + ceiling(median(fits) / median(imports), _MOST_IMPORTS)
    )


def _large(bench: Bench) -> str:
    """Runs each side once. CatBoost's time leaves out reading the rows, and ours includes it."""
    rows = bench.rows(_LARGE_ROWS)
    with bench.connect() as connection:
        table = tables.mixed(connection, rows + rows // 20)
        training, test = (f"(SELECT * FROM {table} WHERE id {side} {rows})" for side in ("<=", ">"))
        seconds, _ = _timed(lambda: connection.fit("large", training, "y", {}))
        loss = connection.value("SELECT value FROM madlib.evaluate('large', %s) WHERE metric = 'log_loss'", test)
        frame, tested = _frame(connection, training), _frame(connection, test)
    their_seconds, model = _timed(lambda: baseline_models.fitted("CatBoost", "classification", frame))
    return (
        f"{rows:,} x 30: pgfit {seconds:.0f} s (log loss {loss:.4f}), CatBoost {their_seconds:.0f} s "
        f"(log loss {baseline_models.losses(model, 'classification', tested).mean():.4f}): "
        + ceiling(seconds / their_seconds, _MOST_CATBOOST_FITS)
    )


def _frame(connection: Connection, source: str) -> pd.DataFrame:
    text = io.BytesIO()
    connection.copy(f"COPY {source} TO STDOUT (FORMAT csv, HEADER)", text)
    text.seek(0)
    frame = pd.read_csv(text, index_col="id", true_values=["t"], false_values=["f"], parse_dates=["day"])
    return frame.astype(dict.fromkeys(("b0", "b1", "day", "y"), "int64"))


def _timed(action: Callable[[], object]) -> tuple[float, object]:
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result
