"""Runs the benchmarks on a private embedded server and prints a line for each result."""

import argparse
import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

from .harness import Bench, private_server

# Each is a module here with a function `run`.
BENCHMARKS = (
    "training",
    "small_fit",
    "large_table",
    "no_extension",
    "serving",
    "model_servers",
    "growth",
    "neighbours",
    "segments",
    "checkpoints",
    "madlib_predict",
    "cost_model",
    "hyperband",
    "long_search",
    "accuracy",
    "fit_time",
    "default_cost",
    "default_speed",
    "text",
    "untidy_columns",
    "honest_metrics",
    "images",
    "pretrained",
    "prior_fitted",
    "related",
    "related.speed",
    "forecasting",
    "forecasting.speed",
    "drift",
    "reasons",
    "anomalies",
    "monitoring_cost",
)
# These run only when they are named, since each is part of another.
PARTS = tuple(
    f"pretrained.{part}" for part in ["agreement", "few_labels", "other_texts", "images", "fine_tuning", "speed"]
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS + PARTS)} (default: all)"
    )
    parser.add_argument("--repeats", type=int, default=3, help="how often each side of a comparison runs (default: 3)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of every table (default: 1)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*BENCHMARKS, *PARTS}:
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))}")
    print(f"{len(os.sched_getaffinity(0))} cores, {platform.machine()}, Python {platform.python_version()}")
    with private_server() as dsn, tempfile.TemporaryDirectory() as folder:
        bench = Bench(dsn, arguments.repeats, arguments.scale, Path(folder))
        for name in arguments.names or BENCHMARKS:
            for line in import_module(f"{__package__}.{name}").run(bench):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
