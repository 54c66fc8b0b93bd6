"""Fills in what the user left open of a run: the optimizer, the batch size, the epochs, when to stop and to merge."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..architecture import Architecture
from ..parameters import EarlyStopping, FitParams, Optimizer
from ..training.engine import RateSchedule
from . import ensemble

VALIDATION_FRACTION = 0.2
_OPTIMIZER = Optimizer("AdamW", {"learning_rate": 0.002, "weight_decay": 0.01})
_MOST_EPOCHS, _MOST_UNSETTLED = 500, 8
_STEPS_BETWEEN_MERGES = 200
_FEWEST_WATCHED, _MOST_WATCHED = 3000, 100_000
_MOST_ROWS_IN_A_PASS = 512
_LARGE_COUNT = 50
_SMALL_TABLE = 4000
_IMAGE_STEPS = 6000
# Convolutions run faster in a segment on each core than in threads, so fewer images than rows earn a segment.
ROWS_PER_IMAGE = 5
# A convolutional network does best in few epochs of a falling rate, and is slow to wait out.
IMAGE_RATE = RateSchedule(kind="cosine", warmup_steps=20, steps=None, factor=0.0)


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How long and how fast a network trains.

    With `halve_after`, the learning rate halves whenever that many epochs have brought no progress.
    With `averaged_epochs`, what is measured and kept is an average of the weights over about that many epochs.
    The first `unsettled_epochs` are kept only if no other follows.
    """

    batch_size: int
    epochs: int
    likely_epochs: int
    stopping: EarlyStopping
    tolerance: float = 0.0
    halve_after: int | None = None
    rate: RateSchedule | None = None
    averaged_epochs: float = 0.0
    unsettled_epochs: int = 0


def default_optimizer(network: Architecture) -> Optimizer:
    return ensemble.OPTIMIZER if network.folds else ensemble.SHARED_OPTIMIZER if network.ensemble else _OPTIMIZER


def watched_share(rows: int) -> float:
    """Returns the share of that many cross-validated rows on which each epoch is judged."""
    return min(max(_FEWEST_WATCHED, rows / 10), _MOST_WATCHED) / rows


def passes_of_counts(rows: int, observations: float) -> int:
    """A few rows of large counts are exact. Batches of them, or stopping early, would only add noise.

    So an epoch is several full passes, and the run goes to its end.
    """
    return 8 if rows <= _MOST_ROWS_IN_A_PASS and observations >= _LARGE_COUNT * rows else 1


def schedule(
    network: Architecture,
    fit: FitParams,
    segment_rows: Sequence[int],
    patience: int | None,
    max_steps: int | None,
    *,
    own_optimizer: bool,
    validated: bool,
) -> Schedule:
    """A run of a stated length stops early only if it is given a patience."""
    watched = validated or fit.early_stopping is not None
    if network.ensemble and own_optimizer:
        length = (ensemble.epochs if network.folds else ensemble.shared_epochs)(sum(segment_rows))
        usual = _annealed(fit, max(segment_rows), length // (1 if watched else 2))
        if network.folds and network.folds.backtest:
            # A shift of the target's level in the latest rows favours a network that has hardly learned.
            usual = replace(usual, unsettled_epochs=min(length // 3, _MOST_UNSETTLED))
    else:
        usual = _open_ended(fit, max(segment_rows), watched=watched, halving=own_optimizer)
    epochs = (fit.epochs or max_steps or usual.epochs) - fit.initial_epoch
    plan = replace(usual, epochs=epochs, likely_epochs=fit.epochs or usual.likely_epochs)
    if fit.early_stopping:
        return replace(plan, stopping=fit.early_stopping, halve_after=None, unsettled_epochs=0)
    if patience:
        plan = replace(plan, unsettled_epochs=0)
    patience = patience or (epochs if fit.epochs or max_steps else usual.stopping.patience)
    stopping = EarlyStopping(patience=patience, min_delta=1e-5, restore_best_weights=validated)
    return replace(plan, stopping=stopping, tolerance=1e-3)


def _open_ended(fit: FitParams, rows: int, *, watched: bool, halving: bool) -> Schedule:
    """`rows` are those of the largest segment."""
    batch_size = fit.batch_size or min(max(2 ** round(math.log2(rows / 64)), 32), 512)
    steps = min(math.ceil(rows / batch_size), fit.steps_per_epoch or rows)
    wait = min(max(math.ceil(1000 / steps), 4), 30)
    # Without validation rows nothing notices overfitting, so the default is then a moderate amount of training.
    epochs = _MOST_EPOCHS if watched else min(max(math.ceil(3000 / steps), 5), 100)
    return Schedule(
        batch_size=batch_size,
        epochs=epochs,
        likely_epochs=min(3 * wait, epochs),
        stopping=EarlyStopping(patience=wait),
        halve_after=max(wait // 3, 1) if halving else None,
    )


def _annealed(fit: FitParams, rows: int, epochs: int) -> Schedule:
    """The rate falls over the usual epochs and not the stated ones, which a resumed run is free to change."""
    batch_size = fit.batch_size or ensemble.batch_size(rows)
    steps = min(math.ceil(rows / batch_size), fit.steps_per_epoch or rows)
    return Schedule(
        batch_size=batch_size,
        epochs=epochs,
        likely_epochs=epochs,
        stopping=EarlyStopping(patience=max(epochs // 4, 4)),
        rate=RateSchedule(kind="cosine", warmup_steps=10, steps=epochs * steps, factor=0.02),
        averaged_epochs=epochs / 8,
    )


def image_lengths(fit: FitParams, rows: int, *, augmented: bool) -> FitParams:
    """Fills in the batch size and the epochs for a convolutional network, so that that many rows get enough steps."""
    batch_size = fit.batch_size or (32 if rows < _SMALL_TABLE else 64)
    epochs = min(max(math.ceil(_IMAGE_STEPS * batch_size / rows), 5), 30) * (2 if augmented else 1)
    return replace(fit, batch_size=batch_size, epochs=fit.epochs or fit.initial_epoch + epochs)


def merges_per_epoch(steps: int, segments: int) -> int:
    """Segments that train apart for long drift to weights whose mean is poor; a merge costs a few milliseconds."""
    return max(round(steps / _STEPS_BETWEEN_MERGES), min(steps, 4)) if segments > 1 else 1
