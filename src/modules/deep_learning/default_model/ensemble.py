"""Sizes the default network for tables, and says how long and how fast it trains."""

import math
from dataclasses import replace

from ..architecture.blueprint import Blueprint, Ensemble
from ..parameters import Optimizer

OPTIMIZER = Optimizer("AdamW", {"learning_rate": 0.006, "weight_decay": 0.05, "beta_2": 0.95})

# From so many rows on: the members, the widths and the dropout. More rows need more room and less protection.
_SIZES = ((0, 8, (128, 128), 0.1), (20_000, 4, (192, 192), 0.0), (500_000, 2, (256, 256), 0.0))
# The members' inputs and outputs together stay near this many values in a row.
_MOST_VALUES = 4096
_MOST_EMBEDDED_VALUES = 256
_MOST_EPOCHS = 150


def sized(plain: Blueprint, numbers: int, rows: int, start: tuple[float, ...]) -> Blueprint:
    """Takes a plain network's inputs and outputs. Its first `numbers` values are scalar columns."""
    _, members, widths, dropout = max(size for size in _SIZES if size[0] <= rows)
    width = min(_MOST_EMBEDDED_VALUES // max(numbers, 1), 3)
    ensemble = Ensemble(
        members=min(members, max(_MOST_VALUES // (plain.values + numbers * width + plain.outputs), 1)),
        numbers=numbers if width else 0,
        embedding_width=max(width, 1),
        start=start,
    )
    return replace(plain, widths=widths, dropout=dropout, ensemble=ensemble)


def batch_size(rows: int) -> int:
    """Evens the batches out, since Adam takes as long a step for a last batch of one row as for a full one."""
    usual = min(max(2 ** round(math.log2(rows / 32)), 32), 256 if rows < 100_000 else 512)
    return math.ceil(rows / math.ceil(rows / usual))


def epochs(rows: int) -> int:
    """Gives 60 for 5,000 rows, and half as many for eight times the rows."""
    return min(max(round(60 * (5000 / rows) ** (1 / 3)), 4), _MOST_EPOCHS)
