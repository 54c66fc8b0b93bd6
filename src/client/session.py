"""A connection to a database that has pgfit. Its statements show their progress, and Ctrl-C cancels them."""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psycopg2.extensions

from ..errors import UserError, connection_failure
from ..ports.postgres.bridge import sql
from ..ports.postgres.bridge.remote import RemoteRelay, is_for_client
from .common.connection import chosen_dsn, connect, find_installation, open_connection, user_errors
from .common.progress import progress_bar, say
from .embedded.server import EmbeddedServer

Cursor = psycopg2.extensions.cursor

# Goes before a query. A role or a server may be set to round the floats that it sends.
EXACT_FLOATS = "SET LOCAL extra_float_digits = 3;"

_POLL_SECONDS = 0.5
_PROGRESS_UNITS = {"fit": "steps", "fit_forecast": "steps", "fit_future": "steps", "tune": "trials"}
_PROGRESS = ("phase", "step", "max_steps", "epoch", "loss", "validation_loss")


def address(dsn: str | None, directory: Path | None = None) -> str:
    """Returns the server that was named, else that of libpq's variables, else the embedded one."""
    if directory is None and (chosen := chosen_dsn(dsn)) is not None:
        return chosen
    server = EmbeddedServer(directory)
    if not server.cluster.is_running():
        raise connection_failure(
            f"no embedded server is running in {server.directory}",
            hint='Run "pgfit server start", or give the connection string of another server.',
        )
    return server.cluster.dsn


class _Notices:
    """Prints the notices that psycopg2 appends to it when a statement has ended."""

    def append(self, notice: str) -> None:
        say(notice.removeprefix("NOTICE:  ").rstrip())


class Session:
    """Runs statements for a `Connection`. `progress` is as for `pgfit.connect`."""

    def __init__(self, dsn: str, progress: bool | None = None) -> None:
        self._dsn, self.progress = dsn, progress
        self.connection = open_connection(dsn)
        if progress is not False:
            self.connection.notices = _Notices()  # type: ignore[assignment]
        try:
            with user_errors():
                installed = find_installation(self.connection.cursor())
            installed.check_version()
        except UserError:
            self.connection.close()
            raise
        self.schema = sql.name(installed.schema).text
        self.relay = (
            None if installed.is_extension else RemoteRelay(self.connection, installed.schema, installed.version)
        )

    def close(self) -> None:
        if self.relay:
            self.relay.dismiss()
        self.connection.close()

    def call(self, function: str, /, **arguments: object) -> Cursor:
        """Calls a function of the extension with those arguments that are not None. A mapping goes as JSON."""
        given = {
            name: json.dumps(value, default=jsonable) if isinstance(value, Mapping) else value
            for name, value in arguments.items()
            if value is not None
        }
        named = ", ".join(f"{name} := %({name})s" for name in given)
        query = f"{EXACT_FLOATS} SELECT * FROM {self.schema}.{function}({named})"
        return self.run(query, given, unit=_PROGRESS_UNITS.get(function), computes=True)

    def value(self, function: str, /, **arguments: object) -> Any:
        return self.call(function, **arguments).fetchall()[0][0]

    def run(self, query: str, values: Any = None, *, unit: str | None = None, computes: bool = False) -> Cursor:
        """Given the `unit` that the view of progress counts, shows a bar. A query that `computes` calls pgfit."""
        with user_errors():
            cursor = self.connection.cursor()
        self._interruptibly(partial(self._execute, cursor, query, values, computes), unit)
        return cursor

    def compute(self, function: str, /, **arguments: object) -> Any:
        """Calls a function of the coordinator that has none in SQL, where there is no extension."""

        def call() -> Any:
            assert self.relay
            with self.relay.spi.transaction():
                return json.loads(self.relay.compute(function, json.dumps(arguments)))

        return self._interruptibly(call, None)

    def _execute(self, cursor: Cursor, query: str, values: Any, computes: bool) -> None:
        if not (self.relay and computes):
            try:
                return cursor.execute(query, values)
            except psycopg2.Error as error:
                if not (self.relay and is_for_client(error, cursor, query.removeprefix(EXACT_FLOATS))):
                    raise
        self.relay.execute(cursor, cursor.mogrify(query, values).decode())

    def _interruptibly(self, work: Callable[[], Any], unit: str | None) -> Any:
        # While psycopg2 waits for the server, Python cannot see Ctrl-C. So another thread does the waiting.
        with user_errors(), ThreadPoolExecutor(1) as pool:
            running = pool.submit(work)
            try:
                if unit:
                    self._watch(running, unit)
                return running.result()
            finally:
                while not running.done():
                    (self.relay.spi if self.relay else self.connection).cancel()
                    wait([running], _POLL_SECONDS)

    def _watch(self, running: Future[None], unit: str) -> None:
        # A second connection may be refused, and the run goes on without a bar.
        with suppress(UserError), ExitStack() as stack:
            bar = stack.enter_context(progress_bar(self.progress, unit=f" {unit}"))
            watcher = None
            while not bar.disable and not wait([running], _POLL_SECONDS).done:
                if self.relay:
                    row = (run := self.relay.progress()) and tuple(map(run.get, _PROGRESS))
                else:
                    watcher = watcher or stack.enter_context(connect(self._dsn))
                    query = f"SELECT {', '.join(_PROGRESS)} FROM {self.schema}.progress WHERE pid = %s"
                    watcher.execute(query, [self.connection.info.backend_pid])
                    row = watcher.fetchone()
                if row:
                    phase, bar.n, bar.total = row[0], row[1] or 0, row[2]
                    values = zip(_PROGRESS[3:], row[3:], strict=True)
                    bar.set_description(phase, refresh=False)
                    bar.set_postfix({name: value for name, value in values if value is not None})


def jsonable(value: Any) -> Any:
    """Lets NumPy's numbers and arrays, and ranges, go as JSON."""
    return value.tolist() if hasattr(value, "tolist") else list(value)
