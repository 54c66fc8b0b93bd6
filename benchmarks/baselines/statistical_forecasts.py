"""Forecasts with statsforecast, in a Python of its own: that library needs an older pandas than pgfit may have.

Reads a JSON job from its standard input, and prints each model's forecasts and the seconds that it took.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from statsforecast import StatsForecast, models


def main() -> None:
    job, results = json.load(sys.stdin), {}
    lengths = [len(values) for values in job["series"]]
    frame = pd.DataFrame(
        {
            "unique_id": np.repeat(np.arange(len(lengths)), lengths),
            "ds": np.concatenate([np.arange(length) for length in lengths]),
            "y": np.concatenate(job["series"]).astype(float),
        }
    )
    for name in job["models"]:
        started, model = time.perf_counter(), getattr(models, name)(season_length=job["season"])
        found = StatsForecast([model], freq=1, n_jobs=job["cores"]).forecast(df=frame, h=job["horizon"])
        forecasts = found[name].to_numpy().reshape(len(lengths), -1).tolist()
        results[name] = {"forecasts": forecasts, "seconds": time.perf_counter() - started}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
