"""Scores raw rows with an exported model, away from any database."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from ..errors import listing, undefined_column, wrong_object_type
from ..modules.data import Array, Executor, Rows
from ..modules.deep_learning.training.engine import Keras
from ..modules.exchange.description import Description
from ..modules.features.raw_rows import rows_of
from ..modules.model import Predictor, Version
from ..ports.postgres.bridge import match_name
from . import model_files
from .common.connection import explained


@explained()
def load_model(path: str | os.PathLike[str]) -> "ExportedModel":
    """Opens a .pgfit, .onnx or .keras file that pgfit has exported."""
    path = Path(path)
    is_onnx = path.suffix.lower() == ".onnx"
    return ExportedModel(model_files.read_onnx(path) if is_onnx else model_files.read(path, Description()).version)


class _ThisProcess:
    @cached_property
    def keras(self) -> Keras:
        return model_files.keras_service()


class ExportedModel:
    """Columns are found by name, as in SQL."""

    def __init__(self, version: Version) -> None:
        self._predictor, self._executor = Predictor(version), cast(Executor, _ThisProcess())

    @explained()
    def predict(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        """Returns each row's number, or its class as text."""
        predictions = self._predictions(frame)
        return pd.Series(
            self._predictor.target.predicted(predictions) if len(frame) else predictions, frame.index, name="prediction"
        )

    @explained()
    def predict_proba(self, frame: pd.DataFrame) -> pd.DataFrame:
        target = self._predictor.target
        if not target.labels:
            raise wrong_object_type(f"the model is for {target.task}", hint="Use predict.")
        return pd.DataFrame(self._predictions(frame).reshape(-1, len(target.labels)), frame.index, list(target.labels))

    @explained()
    def encode(self, frame: pd.DataFrame) -> list[Array]:
        """Returns the network's inputs, for running it yourself."""
        return list(self._predictor.encoding.encode(self._rows(frame)))

    def _predictions(self, frame: pd.DataFrame) -> Array:
        return self._predictor.predict(self._rows(frame), self._executor) if len(frame) else np.zeros(0)

    def _rows(self, frame: pd.DataFrame) -> Rows:
        fields, names = self._predictor.encoding.fields, {str(name): name for name in frame.columns}
        columns = {}
        for field in fields:
            if (name := match_name(field.name, names)) is None:
                raise undefined_column(
                    f'the data frame has no column "{field.name}"',
                    hint=f"The model takes {listing((field.name for field in fields), 30)}.",
                )
            column = frame[names[name]]
            columns[field] = [None if missing else value for value, missing in zip(column, column.isna(), strict=True)]
        return rows_of(columns)
