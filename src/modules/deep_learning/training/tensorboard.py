"""Decides what goes to TensorBoard after an epoch. Each segment has a folder: `log_dir` with its number appended."""

from ...model import Weights
from ..parameters import TensorBoard
from .engine import Engine
from .run import TrainingRun


class EventLog:
    def __init__(self, engine: Engine, wanted: TensorBoard | None) -> None:
        self._engine, self._wanted = engine, wanted

    def write(self, run: TrainingRun, epoch: int, training: dict[str, float], validation: dict[str, float]) -> None:
        for segment, sums in enumerate(run.sums):
            own = training | ({"loss": sums.mean_loss} if sums.rows else {})
            self.write_folder(segment, epoch, own, validation, run.weights)

    def write_folder(
        self, number: int, epoch: int, training: dict[str, float], validation: dict[str, float], weights: Weights
    ) -> None:
        if self._wanted is None:
            return
        folder, every = f"{self._wanted.log_dir}{number}", self._wanted.histogram_freq
        histograms = weights if every and epoch % every == 0 else ()
        self._engine.keras.write_events(f"{folder}/train", epoch, training, histograms)
        if validation:
            self._engine.keras.write_events(f"{folder}/validation", epoch, validation, ())
