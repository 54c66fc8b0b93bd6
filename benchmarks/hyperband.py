"""How near Hyperband comes to the best validation loss of a full grid, and in what share of its training steps."""

import json
import statistics
from collections.abc import Iterator
from typing import Any

from . import tables
from .harness import Bench, Connection, ceiling

_SEEDS = 10
_SPACE = {
    "widths": [32, 128],
    "depth": [1, 3],
    "dropout": [0, 0.2],
    "learning_rate": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1],
}
_OPTIONS = {"epochs": 27, "batch_size": 256, "validation_fraction": 0.2, "segments": 1}


def run(bench: Bench) -> Iterator[str]:
    gaps, shares, spreads = [], [], []
    with bench.connect() as connection:
        table = tables.ten_classes(connection, bench.rows(4000))
        for seed in range(_SEEDS):
            best, middle, count, steps = _tune(connection, table, "grid", seed)
            found, _, _, taken = _tune(connection, table, "hyperband", seed)
            gaps.append(found / best)
            shares.append(taken / steps)
            spreads.append(middle / best)
    yield (
        f"validation loss against the best of {count} configurations of {_OPTIONS['epochs']} epochs: "
        f"{ceiling(statistics.median(gaps), 1.02)}; by seed {', '.join(f'{gap:.3f}' for gap in gaps)}; "
        f"the grid's median configuration has {statistics.median(spreads):.2f}x"
    )
    yield f"training steps against the grid's: {ceiling(statistics.median(shares), 1 / 3)}"


def _tune(connection: Connection, table: str, strategy: str, seed: int) -> tuple[Any, ...]:
    version = connection.value(
        "SELECT version FROM madlib.tune('banded', %s, 'y', %s, %s, options => %s)",
        table,
        json.dumps(_SPACE),
        strategy,
        json.dumps(_OPTIONS | {"seed": seed}),
    )
    return connection.rows(
        "SELECT min(value), percentile_cont(0.5) WITHIN GROUP (ORDER BY value), count(*), sum(steps)::float8 "
        "FROM madlib.trials WHERE model = 'banded' AND version = %s",
        version,
    )[0]
