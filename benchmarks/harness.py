"""A private server, and ways to time and weigh what runs on it."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import psutil
import psycopg2

from pgfit.client.embedded.server import EmbeddedServer


def working_for(pid: int) -> list[psutil.Process]:
    """Returns the coordinator and the workers of a backend, or of a client with no extension."""
    every = psutil.process_iter(["cmdline"])
    return [own for own in every if re.fullmatch(rf"pgfit \w+ for {pid}", " ".join(own.info["cmdline"] or ()).strip())]


class Connection:
    def __init__(self, dsn: str) -> None:
        self.dsn, self._connection = dsn, psycopg2.connect(dsn)
        self._connection.autocommit = True
        # psycopg2 keeps only the last 50 in a list.
        self.notices = self._connection.notices = deque()
        self.backend = psutil.Process(self._connection.get_backend_pid())

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else []

    def value(self, sql: str, *values: object) -> Any:
        return self.rows(sql, *values)[0][0]

    def copy(self, sql: str, file: IO[Any]) -> None:
        with self._connection.cursor() as cursor:
            cursor.copy_expert(sql, file)

    def processes(self) -> list[psutil.Process]:
        return [self.backend, *working_for(self.backend.pid)]

    def save(self, parent: Path, model: str) -> Path:
        """Writes the parts of the deployed version into a folder, for a baseline."""
        (folder := parent / model).mkdir(exist_ok=True)
        query = (
            "SELECT p.name, data FROM pgfit_models.parts p JOIN pgfit_models.models m "
            "ON id = model_id AND version = deployed_version WHERE m.name = %s"
        )
        for name, data in self.rows(query, model):
            (folder / name).write_bytes(data)
        return folder

    def fit(self, model: str, source: str, target: str, options: dict[str, Any], **named: str) -> dict[str, Any]:
        arguments = "".join(f", {key} => %s" for key in named)
        query = f"SELECT to_json(f) FROM madlib.fit(%s, %s, %s, options => %s{arguments}) f"
        result: dict[str, Any] = self.value(query, model, source, target, json.dumps(options), *named.values())
        return result

    def epochs(self, fitted: dict[str, Any]) -> list[tuple[float, float]]:
        """Returns the seconds since the fit began, and the loss, at the end of each epoch."""
        query = "SELECT seconds, loss FROM madlib.training_log WHERE model = %s AND version = %s ORDER BY epoch"
        return self.rows(query, fitted["model"], fitted["version"])

    def close(self) -> None:
        self._connection.close()


@dataclass(frozen=True)
class Bench:
    """One run's server and settings. `scale` shrinks every table, and `folder` is for files that baselines read."""

    dsn: str
    repeats: int
    scale: float
    folder: Path

    def connect(self) -> closing[Connection]:
        return closing(Connection(self.dsn))

    @contextmanager
    def connect_cold(self) -> Iterator[Connection]:
        """Its workers import TensorFlow themselves, as a server's first ones do, and are not forked."""
        with self.connect() as connection:
            connection.rows("INSERT INTO madlib.settings VALUES ('shared_mb', '0')")
            try:
                yield connection
            finally:
                connection.rows("DELETE FROM madlib.settings WHERE name = 'shared_mb'")

    def rows(self, full: int) -> int:
        return max(int(full * self.scale), 1000)


@contextmanager
def private_server() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        server = EmbeddedServer(Path(directory))
        try:
            server.start()
            yield server.cluster.dsn
        finally:
            server.stop()


def baseline_command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.baselines.{module}", *map(str, arguments)]


def baseline(module: str, *arguments: object, **environment: str) -> Any:
    """Runs a baseline in a process of its own, and returns the JSON that it prints last."""
    command = baseline_command(module, *arguments)
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


@dataclass
class Usage:
    seconds: float = 0.0
    peaks: dict[str, int] = field(default_factory=dict)

    def memory(self) -> str:
        return ", ".join(f"{role} {size >> 20}" for role, size in self.peaks.items())


@contextmanager
def watching(connection: Connection) -> Iterator[Usage]:
    """Times a block, and samples the anonymous memory of the backend and its processes: not the spool."""
    usage, done = Usage(), threading.Event()

    def sample() -> None:
        while not done.wait(0.25):
            sizes: dict[str, int] = {}
            for process in connection.processes():
                with suppress(psutil.Error):
                    memory, command = process.memory_info(), " ".join(process.cmdline())
                    role = (
                        "backend"
                        if process is connection.backend
                        else "workers"
                        if "worker" in command
                        else "coordinator"
                    )
                    sizes[role] = sizes.get(role, 0) + memory.rss - memory.shared
            for role, size in (sizes | {"together": sum(sizes.values())}).items():
                usage.peaks[role] = max(usage.peaks.get(role, 0), size)

    sampler, started = threading.Thread(target=sample), time.perf_counter()
    sampler.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - started
        done.set()
        sampler.join()


def agreement(what: str, ours: float, theirs: float) -> str:
    """Two runs from other random weights, in other orders, end a few percent apart."""
    same = abs(ours - theirs) <= max(0.05 * theirs, 0.01)
    return f"{what} {ours:.3f} and {theirs:.3f}{'' if same else ' (DIFFERENT)'}"


def same_outputs(gap: float) -> str:
    return f"outputs within {gap:.0e}{'' if gap <= 1e-5 else ' (DIFFERENT)'}"


def ceiling(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x (at most {target:g}x: {'met' if ratio <= target else 'MISSED'})"


def verdict(ratio: float, target: float | None) -> str:
    if target is None:
        return f"{ratio:.2f}x"
    return f"{ratio:.2f}x (target {target:g}x: {'met' if ratio >= target else 'MISSED'})"
