"""One Keras call for each row of ready inputs, with no database around it."""

import json
import sys
import time

import numpy as np
import psutil

from . import saved


def main(folder: str) -> None:
    model = saved.network(folder)
    row = [np.zeros((1, *input.shape[1:]), np.float32) for input in model.inputs]
    row = row if len(row) > 1 else row[0]
    model.predict_on_batch(row)
    result = {"first answer": time.monotonic(), "memory": psutil.Process().memory_info().rss}
    calls = {
        "predict": (lambda: model.predict(row, verbose=0), 20),
        "predict_on_batch": (lambda: model.predict_on_batch(row), 3000),
    }
    for method, (call, count) in calls.items():
        call()
        started = time.perf_counter()
        for _ in range(count):
            call()
        result[method] = (time.perf_counter() - started) / count
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
