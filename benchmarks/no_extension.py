"""The work of `large_table` over loopback TCP, with the extension and without; and a small fit over a slow network."""

import asyncio
import secrets
import socket
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
from psycopg2.extensions import make_dsn, parse_dsn

import pgfit
from pgfit.client.common.connection import connect
from pgfit.client.embedded.server import EmbeddedServer
from pgfit.install.extension import LAUNCH_FILE, LAUNCH_VARIABLE
from pgfit.install.no_extension import install

from . import tables
from .harness import Bench, Connection, ceiling, working_for

_ADDED_SECONDS = 0.020
_LARGE = {"architecture": [128, 64], "compile_params": "optimizer=adam", "batch_size": 256, "epochs": 5}


def run(bench: Bench) -> Iterator[str]:
    with _server() as dsns:
        yield from _large(bench, dsns)
        yield _small(bench, dsns["plain"])


@contextmanager
def _server() -> Iterator[dict[str, str]]:
    """Gives the addresses of two databases of one server: `extension` and `plain`."""
    with tempfile.TemporaryDirectory() as directory, socket.create_server(("127.0.0.1", 0)) as free:
        server, port, password = EmbeddedServer(Path(directory)), free.getsockname()[1], secrets.token_hex()
        server.start()
        try:
            with connect(server.cluster.dsn) as cursor:
                cursor.execute("CREATE DATABASE plain")
                cursor.execute("ALTER ROLE postgres PASSWORD %s", [password])
                cursor.execute("ALTER SYSTEM SET listen_addresses = '127.0.0.1'")
                cursor.execute("ALTER SYSTEM SET port = %s", [port])
        finally:
            server.stop()
        free.close()
        (server.cluster.data / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        folder = server.extension_directory
        server.cluster.start(
            {"extension_control_path": f"{folder.parent}:$system"}, {LAUNCH_VARIABLE: str(folder / LAUNCH_FILE)}
        )
        try:
            dsn = make_dsn(host="127.0.0.1", port=port, user="postgres", password=password)
            dsns = {"extension": make_dsn(dsn, dbname="postgres"), "plain": make_dsn(dsn, dbname="plain")}
            with connect(dsns["plain"]) as cursor:
                install(cursor, None)
            yield dsns
        finally:
            server.cluster.stop()


def _large(bench: Bench, dsns: dict[str, str]) -> Iterator[str]:
    seconds: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in dsns}
    peaks, losses = dict.fromkeys(dsns, 0), {}
    for name, dsn in [*dsns.items()] * bench.repeats:
        with closing(Connection(dsn)) as control:
            table = tables.mixed(control, bench.rows(1_000_000))
            control.rows("DROP TABLE IF EXISTS cold, warm, viewed")
            control.rows("CHECKPOINT")
        with pgfit.connect(dsn, progress=False) as db, _sampling(db, peaks, name), _timing(seconds[name]["fit"]):
            losses[name] = db.fit("large", table, "y", validation_fraction=0.2, **_LARGE).metrics["log_loss"]
        with pgfit.connect(dsn, progress=False) as db, _sampling(db, peaks, name):
            for state, source in {"cold": table, "warm": table, "viewed": f"(TABLE {table})"}.items():
                with _timing(seconds[name][f"predict_table, {state}"]):
                    db.query("SELECT madlib.predict_table('large', %s, %s, '{id}')", [source, state])
    ours, theirs = ({step: median(own) for step, own in seconds[name].items()} for name in ("plain", "extension"))
    for step in ours:
        yield f"{step}: {ours[step]:.2f} s, with the extension {theirs[step]:.2f} s: {ours[step] / theirs[step]:.2f}x"
    yield (
        f"all of large_table: {ceiling(sum(ours.values()) / sum(theirs.values()), 1.2)}; "
        f"validation loss {losses['plain']:.6f} and {losses['extension']:.6f}; "
        f"peak MB of client, backend and their children: {peaks['plain'] >> 20} and {peaks['extension'] >> 20}"
    )


def _small(bench: Bench, dsn: str) -> str:
    with closing(Connection(dsn)) as control:
        table = tables.mixed(control, 150)
    seconds: list[float] = []
    slow: list[float] = []
    with (
        _Proxy(int(parse_dsn(dsn)["port"])) as proxy,
        pgfit.connect(make_dsn(dsn, port=proxy.port), progress=False) as db,
    ):
        # The first fit loads TensorFlow, and each makes a new model.
        runs = [(0.0, []), *[(0.0, seconds), (_ADDED_SECONDS, slow)] * bench.repeats]
        for number, (proxy.delay, times) in enumerate(runs):
            proxy.round_trips = 0
            with _timing(times):
                db.fit(f"small {number}", table, "y", architecture=[16], epochs=10)
    added = median(slow) - median(seconds)
    return (
        f"a small fit, {proxy.round_trips} round trips: {median(seconds):.2f} s, and {added:.2f} s more with "
        f"{_ADDED_SECONDS * 1000:.0f} ms added to each (at most 3 s: {'met' if added <= 3 else 'MISSED'})"
    )


@contextmanager
def _timing(times: list[float]) -> Iterator[None]:
    started = time.perf_counter()
    yield
    times.append(time.perf_counter() - started)


@contextmanager
def _sampling(db: pgfit.Connection, peaks: dict[str, int], name: str) -> Iterator[None]:
    """Raises `peaks[name]` to the anonymous memory of this process, the backend, and those that work for them."""
    roots, done = (
        [psutil.Process(), psutil.Process(int(db.query("SELECT pg_backend_pid()").iat[0, 0]))],
        threading.Event(),
    )

    def sample() -> None:
        while not done.wait(0.25):
            with suppress(psutil.Error):
                processes = {own for root in roots for own in (root, *working_for(root.pid))}
                ours = [own.memory_info() for own in processes]
                peaks[name] = max(peaks[name], sum(memory.rss - memory.shared for memory in ours))

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield
    finally:
        done.set()
        sampler.join()


class _Proxy:
    """Forwards connections to a port of this host, and holds what a client sends back by `delay` seconds."""

    def __init__(self, target: int) -> None:
        self._target, self._loop = target, asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port, self.delay, self.round_trips = self._server.sockets[0].getsockname()[1], 0.0, 0
        self._answered = True

    def __enter__(self) -> "_Proxy":
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._server.close)

    async def _serve(self, asking: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answering, server = await asyncio.open_connection("127.0.0.1", self._target)
        await asyncio.gather(self._pass(asking, server, asks=True), self._pass(answering, client, asks=False))

    async def _pass(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, asks: bool) -> None:
        while data := await reader.read(1 << 20):
            if asks and self._answered:
                self.round_trips += 1
                await asyncio.sleep(self.delay)
            self._answered = not asks
            writer.write(data)
        writer.close()
