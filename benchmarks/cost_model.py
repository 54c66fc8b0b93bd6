"""How many measurements the strategy `model` needs to match the best of 500 random ones, with and without transfer."""

import json
import math
import random
import statistics
from collections.abc import Iterator
from typing import Any

from .harness import Bench, Connection, verdict

_SEEDS = 10
_RANDOM_TRIALS = 500
_EARLIER_TRIALS = 192
_SPACE: dict[str, list[Any]] = {
    "tile_m": list(range(8, 129, 8)),
    "tile_n": list(range(8, 129, 8)),
    "tile_k": [4, 8, 16, 32, 64, 128, 256, 512],
    "unroll": [1, 2, 4, 8, 16],
    "vector": [1, 4, 8, 16],
    "order": ["mnk", "mkn", "nmk", "nkm", "kmn", "knm"],
    "threads": [1, 2, 4, 8, 12, 16],
    "prefetch": [0, 1, 2, 4],
}
# A simulated matrix product. Padding and load balance make saw teeth, caches and registers make cliffs, and a hash
# of the configuration adds up to 20% that nothing can predict.
_KERNEL = """
    CREATE OR REPLACE FUNCTION kernel(c jsonb) RETURNS float8 LANGUAGE sql AS $$
        SELECT ceil(tiles / threads) * tile_m * tile_n * ceil(k / tile_k) * tile_k / (m * n * k)
            * (1 + 0.04 * threads)
            * (1 + 24 / tile_m + 24 / tile_n + 8 / tile_k)
            * CASE WHEN bytes > 262144 THEN 3 WHEN bytes > 49152 THEN 1.6 - 0.1 * prefetch ELSE 1 + 0.04 * prefetch END
            * CASE right("order", 1) WHEN 'n' THEN 1 WHEN 'm' THEN 1.2 ELSE 1.5 END
            * CASE WHEN (CASE right("order", 1) WHEN 'n' THEN tile_n WHEN 'm' THEN tile_m ELSE tile_k END)::int
                        %% vector = 0 THEN vector ^ -0.5 ELSE 1.2 END
            * CASE WHEN unroll * vector > 64 THEN 2 ELSE 1 + 0.6 / unroll END
            * (1 + (hashtext(c::text || m) & 1023) / 5120.0)
        FROM jsonb_to_record(c) AS (tile_m float8, tile_n float8, tile_k float8, unroll int, vector int, "order" text,
                threads int, prefetch int),
            (VALUES (%s::float8, %s::float8, %s::float8)) AS shape (m, n, k),
            LATERAL (SELECT ceil(m / tile_m) * ceil(n / tile_n) AS tiles,
                4 * (tile_m * tile_k + tile_k * tile_n + tile_m * tile_n) AS bytes) derived
    $$
"""


def run(bench: Bench) -> Iterator[str]:
    """Each seed has a matrix shape of its own, and transfers from a study of yet another."""
    fresh, transferred = [], []
    with bench.connect() as connection:
        for seed in range(_SEEDS):
            draw = random.Random(seed)
            connection.rows(_KERNEL, *draw.sample(range(200, 2000), 3))
            _search(connection, f"earlier {seed}", "model", _EARLIER_TRIALS, seed=_SEEDS + seed)
            connection.rows(_KERNEL, *draw.sample(range(200, 2000), 3))
            _, target = _search(connection, f"random {seed}", "random", _RANDOM_TRIALS, seed=2 * _SEEDS + seed)
            fresh.append(_needed(connection, f"model {seed}", target, seed=seed))
            transferred.append(
                _needed(connection, f"transferred {seed}", target, seed=seed, transfer_from=f"earlier {seed}")
            )
    alone, taught = statistics.median(fresh), statistics.median(transferred)
    yield (
        f"{math.prod(map(len, _SPACE.values()))} configurations: to match the best of {_RANDOM_TRIALS} random ones, "
        f"model needs a median of {alone:g} measurements {sorted(fresh)}: {verdict(_RANDOM_TRIALS / alone, 3)}"
    )
    yield (
        f"transferred from {_EARLIER_TRIALS} measurements of another shape, it needs {taught:g} {sorted(transferred)} "
        f"(target fewer still: {'met' if taught < alone else 'MISSED'})"
    )


def _needed(connection: Connection, study: str, target: float, **options: object) -> float:
    trial, value = _search(connection, study, "model", _RANDOM_TRIALS, stop_threshold=target, **options)
    return trial if value <= target else math.inf


def _search(connection: Connection, study: str, strategy: str, trials: int, **options: object) -> tuple[Any, ...]:
    connection.rows("SELECT madlib.create_study(%s, %s, %s)", study, json.dumps(_SPACE), strategy)
    connection.rows("CALL madlib.optimize(%s, 'kernel', %s, %s)", study, trials, json.dumps(options))
    return connection.rows("SELECT best_trial, best_value FROM madlib.studies WHERE study = %s", study)[0]
