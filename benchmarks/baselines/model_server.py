"""An HTTP model server on FastAPI and uvicorn, which answers a row in JSON with a probability."""

import math
import sys
from pathlib import Path
from typing import Any

import fastapi
import numpy as np
import uvicorn

from . import saved


def encoder(recipe: dict[str, Any]) -> Any:
    """Encodes in plain Python, which for one row is quicker than NumPy."""
    places = {
        part["fields"][0][0]: {value: place for place, value in enumerate(part["values"], 1)}
        for input in recipe["inputs"]
        for part in input["parts"]
        if part["is"] == "Categories"
    }

    def encode(part: dict[str, Any], row: dict[str, Any]) -> list[float]:
        values = [row[name] for name, _ in part["fields"]]
        if part["is"] == "Numbers":
            scaled = [
                0 if value is None else max(min(3 * math.asinh((value - center) / scale / 3), 12), -12)
                for value, center, scale in zip(values, part["center"], part["scale"], strict=True)
            ]
            return scaled + [values[i] is None for i in part["flagged"]]
        if part["is"] == "Cycles":
            angles = [values[0] / period % 1 * math.tau for period in part["periods"]]
            return [*map(math.sin, angles), *map(math.cos, angles)]
        place = places[part["fields"][0][0]].get(values[0], 0)
        if part["offset"] is None:
            return [place == i + 1 for i in range(len(part["values"]))]
        return [place + part["offset"]]

    return lambda row: [
        np.array([[x for part in input["parts"] for x in encode(part, row)]], np.float32) for input in recipe["inputs"]
    ]


def scorer(folder: str, runtime: str) -> Any:
    if runtime == "keras":
        return saved.network(folder).predict_on_batch
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(Path(folder, "onnx").read_bytes(), options)
    return lambda inputs: session.run(["output_0"], {f"input_{i}": x for i, x in enumerate(inputs)})[0]


def main(folder: str, runtime: str, descriptor: str) -> None:
    app, encode, score = fastapi.FastAPI(), encoder(saved.recipe(folder)), scorer(folder, runtime)

    @app.post("/predict")
    async def predict(request: fastapi.Request) -> float:
        return float(score(encode(await request.json()))[0, 0])

    uvicorn.run(app, fd=int(descriptor), log_level="error", access_log=False, timeout_keep_alive=600)


if __name__ == "__main__":
    main(*sys.argv[1:])
