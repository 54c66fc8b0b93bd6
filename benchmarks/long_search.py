"""Whether memory and disk level off over a long `tune`, in which every trial has a network of its own."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from . import tables
from .harness import Bench, Connection, ceiling

_TRIALS = 200
_SPACE = {
    "widths": {"low": 16, "high": 256},
    "depth": [1, 2],
    "optimizer": ["Adam", "SGD"],
    "learning_rate": {"low": 0.0003, "high": 0.01, "log": True},
}
_MOST_GROWTH = 1.05


def run(bench: Bench) -> Iterator[str]:
    """Takes the peaks in each quarter of the trials. The first includes warming up, so the second is the measure."""
    trials = max(int(_TRIALS * bench.scale), 20)
    peaks: dict[str, list[int]] = {}
    with bench.connect() as connection, bench.connect() as watcher:
        table = tables.ten_classes(connection, 1000)
        call = "SELECT madlib.tune('long search', %s, 'y', %s, 'tpe', %s, options => %s)"
        options = json.dumps({"epochs": 1, "segments": 1})
        thread = threading.Thread(target=connection.rows, args=(call, table, json.dumps(_SPACE), trials, options))
        thread.start()
        while thread.is_alive():
            for (done,) in watcher.rows("SELECT step FROM madlib.progress WHERE step < %s", trials):
                for name, size in _sizes(connection, watcher).items():
                    quarters = peaks.setdefault(name, [0] * 4)
                    quarters[4 * done // trials] = max(quarters[4 * done // trials], size)
            thread.join(0.5)
        count = watcher.value("SELECT trials - failed FROM madlib.studies WHERE model = 'long search'")
    for name, quarters in peaks.items():
        yield (
            f"{name} in each quarter of {count} trials: {', '.join(f'{size / 2**20:.1f}' for size in quarters)} MB; "
            f"the last against the second: {ceiling(quarters[3] / quarters[1], _MOST_GROWTH)}"
        )


def _sizes(connection: Connection, watcher: Connection) -> dict[str, int]:
    """The disk is the database and the files without a name that the processes hold open."""
    disk = watcher.value("SELECT pg_database_size(current_database())")
    sizes = {"memory of the workers": 0, "memory of the other processes": 0, "disk": disk}
    for process in connection.processes():
        with suppress(psutil.Error, OSError):
            memory, role = process.memory_info(), "workers" if "worker" in str(process.cmdline()) else "other processes"
            sizes[f"memory of the {role}"] += memory.rss - memory.shared
            files = Path(f"/proc/{process.pid}/fd").iterdir()
            sizes["disk"] += sum(file.stat().st_size for file in files if os.readlink(file).endswith("(deleted)"))
    return sizes
