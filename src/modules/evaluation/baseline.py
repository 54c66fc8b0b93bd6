"""The score of always guessing the mean, or the commonest class, and whether a model does better than that."""

import math
from collections.abc import Sequence

import numpy as np

from ..features.targets.metrics import ClassTally, Tally, finite


def guessed(tally: Tally, guess: Sequence[float] | None) -> dict[str, float]:
    """Measures a `guess` on the rows of a tally: the mean, or the share of each class. None takes it from them."""
    if not isinstance(tally, ClassTally):
        variance = tally.actual.squares / tally.actual.count
        squared = variance + (tally.actual.mean - (guess[0] if guess else tally.actual.mean)) ** 2
        return finite({"rmse": float(np.sqrt(squared))} | ({"r2": float(1 - squared / variance)} if variance else {}))
    actual = tally.counts[0] / tally.counts[0].sum()
    shares = np.append(guess or actual[:-1], 0)
    predicted = np.arange(len(shares)) == shares.argmax()
    log_loss = -np.log(np.maximum(shares, 1e-15)) @ actual
    top_5 = actual[np.argsort(-shares, kind="stable")[:5]].sum()
    guesses = ClassTally(np.array([actual, predicted, actual * predicted]), log_loss, top_5, (), tally.positive)
    if "roc_auc" not in tally.metrics():
        return guesses.metrics()
    curved = actual[:-1][actual[:-1] > 0] if tally.positive is None else actual[tally.positive]
    return guesses.metrics() | {"roc_auc": 0.5, "pr_auc": float(curved.mean())}


def beats(tally: Tally, baseline: dict[str, float], rows: int) -> bool:
    """Tells whether the model is ahead by more than luck explains, or on few rows by a clear margin."""
    metrics = tally.metrics()
    if not isinstance(tally, ClassTally):
        ratio = metrics["rmse"] / baseline["rmse"] if baseline.get("rmse") else math.inf
        return ratio < 0.9 or _likelier(-math.log(ratio), rows)
    if metrics["log_loss"] < 0.8 * baseline["log_loss"] or _likelier(baseline["log_loss"] - metrics["log_loss"], rows):
        return True
    # Class weights and other losses make poor probabilities of a model that does tell the classes apart.
    counts = tally.counts[0][tally.counts[0] > 0] * (rows / tally.counts[0].sum())
    chance = 1 / len(counts)
    error = chance * math.sqrt(chance * (1 - chance) * (1 / counts).sum())
    return metrics["balanced_accuracy"] > chance + 3 * error


def _likelier(gain: float, rows: int) -> bool:
    """Tells whether a gain in each row's log-likelihood makes them all 50 times as likely, as luck rarely does."""
    return gain * rows > math.log(50)
