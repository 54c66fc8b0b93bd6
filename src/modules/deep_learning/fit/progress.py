"""What goes by the clock during training: notices, live progress, and checkpoints by time."""

import time

from .request import CheckpointInterval, Observer

_SECONDS_BETWEEN_NOTICES = 15
_DEFAULT_CHECKPOINT_SECONDS = 60
# By default a run trains at least this many times as long as its last checkpoint took.
_TRAINING_PER_CHECKPOINT = 30


class ProgressTimer:
    """Says when a checkpoint is due, and reports a run's speed and the time left."""

    def __init__(self, observer: Observer, interval: CheckpointInterval | None, step: int) -> None:
        self._observer, self._interval, self._first_step = observer, interval, step
        self._began = self._noticed = self._saved = time.monotonic()
        self._saving_took = 0.0
        self.saved_step = step

    def next_checkpoint(self, step: int) -> int | None:
        every = self._interval and self._interval.steps
        return (step // every + 1) * every if every else None

    def checkpoint_is_due(self, step: int, *, settled: bool) -> bool:
        """Segments are `settled` when none is ahead of another."""
        if self._interval is None or step == self.saved_step:
            return False
        if self._interval.steps and settled and step % self._interval.steps == 0:
            return True
        default = max(_DEFAULT_CHECKPOINT_SECONDS, _TRAINING_PER_CHECKPOINT * self._saving_took)
        seconds = self._interval.seconds or (None if self._interval.steps else default)
        return seconds is not None and time.monotonic() - self._saved >= seconds

    def saved(self, step: int, took: float) -> None:
        self.saved_step, self._saved, self._saving_took = step, time.monotonic(), took

    def report(
        self, step: int, last_step: int | None, budget: float | None, rows_per_step: float, **figures: float | None
    ) -> None:
        """`budget` is what is left of the time budget. The time left is the most that the run may still take."""
        now = time.monotonic()
        steps_per_second = (step - self._first_step) / max(now - self._began, 1e-9)
        by_steps = (last_step - step) / steps_per_second if last_step and steps_per_second else None
        left = min((max(seconds, 0) for seconds in (by_steps, budget) if seconds is not None), default=None)
        rate = steps_per_second * rows_per_step
        self._observer.report(
            "training", step=step, max_steps=last_step, rows_per_second=rate, seconds_left=left, **figures
        )
        if now - self._noticed >= _SECONDS_BETWEEN_NOTICES:
            self._noticed = now
            losses = (
                f"{name.replace('_', ' ')} {value:.4g}"
                for name, value in figures.items()
                if "loss" in name and value is not None
            )
            self._observer.say(f"epoch {figures['epoch']}, step {step}, {rate:.0f} rows/s: {', '.join(losses)}")
