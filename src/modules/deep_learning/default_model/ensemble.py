"""Sizes the default network for tables, and says how long and how fast it trains."""

import math
from dataclasses import replace

from ...features.split import Folds
from ..architecture.blueprint import Blueprint, Ensemble
from ..parameters import Optimizer

OPTIMIZER = Optimizer("AdamW", {"learning_rate": 0.012, "weight_decay": 0.05, "beta_2": 0.95})
# For the ensemble of format 1, whose members share their kernels.
SHARED_OPTIMIZER = Optimizer("AdamW", {**OPTIMIZER.arguments, "learning_rate": 0.006})

# From so many rows on: the members and their widths. More rows need more room, and leave time for fewer members.
_SIZES = ((0, 8, (96, 96)), (15_000, 5, (96, 96)), (500_000, 3, (192, 192)))
# The members' inputs and outputs together stay near this many values in a row.
_MOST_VALUES = 4096
_MOST_TEXT_WEIGHTS = 4_000_000
_FEWEST_MEMBERS = 4
_WIDEST_TEXT = 16
# For log-odds, and for a standardised number.
_TEXT_PENALTIES = (0.15, 0.75)
_EMBEDDING_WIDTH = 2
_MOST_EMBEDDED_VALUES = 256
_FEWEST_EPOCHS, _MOST_EPOCHS = 6, 150


def sized(
    plain: Blueprint,
    numbers: int,
    rows: int,
    start: tuple[float, ...],
    *,
    backtest: bool = False,
    spread: bool = False,
    floor: tuple[float, float] | None = None,
) -> Blueprint:
    """Takes a plain network's inputs and outputs. Its first `numbers` values are scalar columns."""
    _, members, widths = max(size for size in _SIZES if size[0] <= rows)
    width = min(_MOST_EMBEDDED_VALUES // max(numbers, 1), _EMBEDDING_WIDTH)
    penalty = _TEXT_PENALTIES[spread]
    texts = tuple(replace(own, width=min(plain.outputs, _WIDEST_TEXT), penalty=penalty) for own in plain.branches)
    room = (
        _MOST_VALUES // (plain.values + numbers * width + plain.outputs),
        _MOST_TEXT_WEIGHTS // max(sum((own.vocabulary or 0) * own.width for own in texts), 1),
    )
    ensemble = Ensemble(
        folds=Folds(min(members, max(min(room), _FEWEST_MEMBERS)) + backtest, backtest),
        numbers=numbers if width else 0,
        embedding_width=max(width, 1),
        start=start,
        spread=spread,
        floor=floor[0] if floor else None,
        softness=floor[1] if floor else 1.0,
    )
    return replace(plain, widths=widths, branches=texts, ensemble=ensemble)


def batch_size(rows: int) -> int:
    """Evens the batches out, since Adam takes as long a step for a last batch of one row as for a full one."""
    usual = min(max(2 ** round(math.log2(rows / 32)), 32), 256 if rows < 100_000 else 512)
    return math.ceil(rows / math.ceil(rows / usual))


def epochs(rows: int) -> int:
    """Gives 50 for 5,000 rows, and half as many for four times the rows."""
    return min(max(round(50 * (5000 / rows) ** 0.5), _FEWEST_EPOCHS), _MOST_EPOCHS)


def shared_epochs(rows: int) -> int:
    """Gives the epochs of the ensemble of format 1, whose runs can still be resumed."""
    return min(max(round(60 * (5000 / rows) ** (1 / 3)), 4), _MOST_EPOCHS)
