"""150 rows for 100 epochs on a warm connection, beside `model.fit` in a process that has Keras loaded."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from statistics import median

from . import workloads
from .harness import Bench, agreement, baseline, verdict


def run(bench: Bench) -> Iterator[str]:
    ours, theirs = [], []
    with bench.connect() as connection:
        warm_up, work = (workloads.mlp(bench, connection, 150, 32, epochs) for epochs in (1, 100))
        for _ in range(bench.repeats):
            with bench.connect() as own:
                # Another network warms the connection, so that the timed fit has to trace and convert its own.
                own.fit("warm_up", work.table, "y", {"epochs": 1}, architecture="[8]")
                started = time.perf_counter()
                fitted = work.fit(own)
                ours.append((time.perf_counter() - started, own.epochs(fitted)[-1][1]))
            theirs.append(baseline("loops", "keras", json.dumps([asdict(warm_up), asdict(work)]))[1][-1])
    (seconds, loss), (their_seconds, their_loss) = (map(median, zip(*runs, strict=True)) for runs in (ours, theirs))
    yield (
        f"pgfit {seconds:.2f} s, model.fit {their_seconds:.2f} s, {agreement('loss', loss, their_loss)}: "
        f"{verdict(their_seconds / seconds, 1)}"
    )
