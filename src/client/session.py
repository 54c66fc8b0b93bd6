"""A connection to a database that has the extension. Its statements show their progress, and Ctrl-C cancels them."""

import json
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psycopg2.extensions

from ..errors import UserError, connection_failure, undefined_file
from ..install.extension import SCHEMA_AND_VERSION
from ..ports.postgres.bridge import sql
from .common.connection import chosen_dsn, connect, open_connection, user_errors
from .common.progress import progress_bar, say
from .embedded.server import EmbeddedServer

Cursor = psycopg2.extensions.cursor

# Goes before a query. A role or a server may be set to round the floats that it sends.
EXACT_FLOATS = "SET LOCAL extra_float_digits = 3;"

_POLL_SECONDS = 0.5
_PROGRESS_UNITS = {"fit": "steps", "tune": "trials"}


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
        found = self.run(SCHEMA_AND_VERSION).fetchone()
        if not found:
            database = self.connection.info.dbname
            self.connection.close()
            raise undefined_file(
                f'database "{database}" does not have the extension pgfit',
                hint='Have a superuser run "CREATE EXTENSION pgfit CASCADE" there, after "pgfit install" on its host.',
            )
        self.schema = sql.name(found[0]).text

    def call(self, function: str, /, **arguments: object) -> Cursor:
        """Calls a function of the extension with those arguments that are not None. A mapping goes as JSON."""
        given = {
            name: json.dumps(value, default=_jsonable) if isinstance(value, Mapping) else value
            for name, value in arguments.items()
            if value is not None
        }
        named = ", ".join(f"{name} := %({name})s" for name in given)
        query = f"{EXACT_FLOATS} SELECT * FROM {self.schema}.{function}({named})"
        return self.run(query, given, unit=_PROGRESS_UNITS.get(function))

    def value(self, function: str, /, **arguments: object) -> Any:
        return self.call(function, **arguments).fetchall()[0][0]

    def run(self, query: str, values: Any = None, *, unit: str | None = None) -> Cursor:
        """Given the `unit` that the view of progress counts, shows a bar."""
        # While psycopg2 waits for the server, Python cannot see Ctrl-C. So another thread does the waiting.
        with user_errors(), ThreadPoolExecutor(1) as pool:
            cursor = self.connection.cursor()
            running = pool.submit(cursor.execute, query, values)
            try:
                if unit:
                    self._watch(running, unit)
                running.result()
            finally:
                while not running.done():
                    self.connection.cancel()
                    wait([running], _POLL_SECONDS)
        return cursor

    def _watch(self, running: Future[None], unit: str) -> None:
        # A second connection may be refused, and the run goes on without a bar.
        with suppress(UserError), ExitStack() as stack:
            bar = stack.enter_context(progress_bar(self.progress, unit=f" {unit}"))
            watcher = None
            while not bar.disable and not wait([running], _POLL_SECONDS).done:
                watcher = watcher or stack.enter_context(connect(self._dsn))
                watcher.execute(
                    f"SELECT phase, step, max_steps, epoch, loss, validation_loss FROM {self.schema}.progress "
                    "WHERE pid = %s",
                    [self.connection.info.backend_pid],
                )
                if row := watcher.fetchone():
                    phase, bar.n, bar.total = row[0], row[1] or 0, row[2]
                    values = zip(("epoch", "loss", "validation_loss"), row[3:], strict=True)
                    bar.set_description(phase, refresh=False)
                    bar.set_postfix({name: value for name, value in values if value is not None})


def _jsonable(value: Any) -> Any:
    """Lets NumPy's numbers and arrays, and ranges, go as JSON."""
    return value.tolist() if hasattr(value, "tolist") else list(value)
