"""Trains a network for images with `model.fit`, on the schedule that pgfit gives its own."""

import json
import sys
from pathlib import Path

import keras
import numpy as np

from .loops import fit_log


def main(architecture: str, arrays: str, epochs: str, batch_size: str) -> None:
    data, model = np.load(arrays), keras.models.model_from_json(Path(architecture).read_text())
    training, validation, test = ((data[f"{part}_x"], data[f"{part}_y"]) for part in ("training", "validation", "test"))
    steps, warmup = int(epochs) * -(-len(training[1]) // int(batch_size)), 20
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps - warmup, warmup_target=0.002, warmup_steps=warmup)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.01), "sparse_categorical_crossentropy")
    options = {"validation_data": validation, "validation_batch_size": 512}
    log = fit_log(keras, model, training, batch_size=int(batch_size), epochs=int(epochs), **options)
    accuracy = (model.predict(test[0], 512, verbose=0).argmax(axis=1) == test[1]).mean()
    print(json.dumps({"log": log, "accuracy": accuracy}))


if __name__ == "__main__":
    main(*sys.argv[1:])
