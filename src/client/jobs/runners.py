"""The connection on which a worker runs its jobs, for each kind of installation."""

import json
import select
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from typing import Any

import psycopg2
from psycopg2 import extensions

from ...ports.postgres.bridge import sql
from ...ports.postgres.bridge.database import MOST_NOTICES
from ...ports.postgres.bridge.remote import RemoteRelay
from ..common.connection import Installed, open_connection, user_errors


class Runner(ABC):
    """Runs one job at a time. `notices` gathers what it says, and another thread may watch and `cancel` it."""

    def __init__(self, connection: extensions.connection, installed: Installed) -> None:
        self._connection, self._schema = connection, sql.name(installed.schema).text
        self.notices: deque[str] = deque(maxlen=MOST_NOTICES)
        connection.notices = self.notices  # type: ignore[assignment]

    def rows(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        with user_errors():
            cursor = self._connection.cursor()
            cursor.execute(query, values or None)
            self._wait()
            return cursor.fetchall() if cursor.description else []

    @abstractmethod
    def run(self, job: int, attempt: int) -> None:
        """Returns once the job's effect and its result are committed together."""

    @abstractmethod
    def progress(self, watcher: extensions.cursor) -> str | None:
        """Returns the job's progress as JSON. `watcher` is on another connection."""

    def cancel(self) -> None:
        with suppress(psycopg2.Error):
            self._connection.cancel()

    def close(self) -> None:
        self._connection.close()

    def _wait(self) -> None:
        while self._connection.async_ and (state := self._connection.poll()) != extensions.POLL_OK:
            poller = select.poll()
            poller.register(self._connection, select.POLLIN if state == extensions.POLL_READ else select.POLLOUT)
            poller.poll()


class ServerRunner(Runner):
    """Has the extension do the work. Only an asynchronous connection passes notices on while its statement runs."""

    def __init__(self, dsn: str, installed: Installed) -> None:
        super().__init__(open_connection(dsn, asynchronous=True), installed)
        with user_errors():
            self._wait()
        self._pid = self.rows("SELECT pg_catalog.pg_backend_pid()")[0][0]

    def run(self, job: int, attempt: int) -> None:
        self.rows(f"CALL {self._schema}._run_job(%s, %s)", job, attempt)

    def progress(self, watcher: extensions.cursor) -> str | None:
        watcher.execute(
            f"SELECT run FROM {self._schema}._progress() run WHERE (run::json ->> 'pid')::int = %s", [self._pid]
        )
        return next((run for (run,) in watcher), None)


class HostRunner(Runner):
    """Computes on this host, for a database that has no extension."""

    def __init__(self, dsn: str, installed: Installed) -> None:
        super().__init__(open_connection(dsn), installed)
        self._relay = RemoteRelay(self._connection, installed.schema, installed.version)

    def run(self, job: int, attempt: int) -> None:
        with user_errors(), self._relay.spi.transaction():
            self._relay.compute("run_job", json.dumps({"job": job, "attempt": attempt}))

    def progress(self, watcher: extensions.cursor) -> str | None:
        return ((progress := self._relay.progress()) and json.dumps(progress)) or None

    def cancel(self) -> None:
        self._relay.spi.cancel()

    def close(self) -> None:
        self._relay.dismiss()
        super().close()
