"""How long the default model takes to fit millions of rows, beside CatBoost."""

import io
import time
from collections.abc import Callable, Iterator

import pandas as pd

from . import baseline_models, tables
from .harness import Bench, Connection, ceiling

_LARGE_ROWS, _MOST_CATBOOST_FITS = 3_000_000, 2


def run(bench: Bench) -> Iterator[str]:
    """Runs each side once. CatBoost's time leaves out reading the rows, and ours includes it."""
    rows = bench.rows(_LARGE_ROWS)
    with bench.connect() as connection:
        table = tables.mixed(connection, rows + rows // 20)
        training, test = (f"(SELECT * FROM {table} WHERE id {side} {rows})" for side in ("<=", ">"))
        seconds, _ = timed(lambda: connection.fit("large", training, "y", {}))
        loss = connection.value("SELECT value FROM madlib.evaluate('large', %s) WHERE metric = 'log_loss'", test)
        frame, tested = _frame(connection, training), _frame(connection, test)
    their_seconds, model = timed(lambda: baseline_models.fitted("CatBoost", "classification", frame))
    yield (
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


def timed(action: Callable[[], object]) -> tuple[float, object]:
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result
