"""A version of pgfit's, as the files in a folder that a script outside the database would have."""

import json
from pathlib import Path
from typing import Any


def recipe(folder: str) -> dict[str, Any]:
    features: dict[str, Any] = json.loads(Path(folder, "encoding").read_text())["features"]
    return features


def network(folder: str, *, trained: bool = True) -> Any:
    import keras
    import safetensors.numpy

    model = keras.models.model_from_json(Path(folder, "architecture").read_text())
    if trained:
        weights = safetensors.numpy.load_file(Path(folder, "weights"))
        model.set_weights([weights[str(i)] for i in range(len(weights))])
    return model
