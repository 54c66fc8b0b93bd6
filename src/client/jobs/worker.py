"""The worker's loop: claims a job, watches it run, and records how it ended.

A job's row changes to `done` in the transaction that has its effect. Until then the worker's connection holds an
advisory lock on it, so a job that is `running` without that lock has lost its worker, and the next one takes it.
"""

import json
import logging
import os
import select
import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from typing import Any

import psycopg2
from psycopg2.extensions import cursor as Cursor

from ... import errors
from ...errors import UserError
from ...ports.postgres.bridge import sql
from ...ports.postgres.bridge.database import MOST_NOTICES
from ..common.connection import Installed, connect, find_installation
from .runners import HostRunner, Runner, ServerRunner

# So many attempts in a row may end without a checkpoint beyond all earlier ones.
MOST_ATTEMPTS = 5
# The keys of the view _worker_locks.
_JOB_LOCK, _ROLE_LOCK = 1885824618, 1885824631
# Nothing announces a job that has lost its worker, so the queue is also read this often.
_IDLE_SECONDS = 2
_WATCH_SECONDS = 0.5
_FIRST_DELAY, _LONGEST_DELAY = 0.25, 10
# A lost connection, a server that stops, and a conflict with another transaction.
_PASSING_STATES = ("08", "57P", "40001", "40P01")
# A job has no time limit, and the server gives up a connection whose worker is gone, which frees its job.
_SESSION = {
    "client_connection_check_interval": "1s",
    "client_min_messages": "notice",
    "default_transaction_isolation": "read committed",
    "idle_session_timeout": "0",
    "search_path": "pg_catalog, pg_temp",
    "statement_timeout": "0",
    "tcp_keepalives_count": "3",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "transaction_timeout": "0",
}
_RESET = """SET SESSION AUTHORIZATION DEFAULT; RESET ALL; SET ROLE NONE; CLOSE ALL; DISCARD TEMP;
    SELECT pg_catalog.set_config(key, value, false) FROM pg_catalog.json_each_text(%s)
    WHERE pg_catalog.current_setting(key, true) IS NOT NULL"""
# A job with this for its run starts at its first step, even if its options say to resume.
_NO_RUN = -1
_ITS_ROW = "WHERE job = %(job)s AND attempts = %(attempt)s AND state = 'running'"
_log = logging.getLogger("pgfit.worker")


def work(dsn: str, wanted: Callable[[], bool] = lambda: True) -> None:
    """Runs jobs until SIGINT or SIGTERM. Once it has connected, it connects again for as long as it is `wanted`."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s pgfit worker: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    delay: float | None = None
    with suppress(KeyboardInterrupt):
        while wanted():
            try:
                with connect(dsn) as watcher, closing(Worker(dsn, watcher)) as worker:
                    delay = _FIRST_DELAY
                    worker.serve()
            except UserError as error:
                # After an upgrade of the database, only a new process can have the new package.
                if delay is None or error.sqlstate == errors.object_not_in_prerequisite_state:
                    raise
                _log.warning("%s; connecting again", error.message)
                time.sleep(delay)
                delay = min(2 * delay, _LONGEST_DELAY)


class Worker:
    """Serves over two connections: the runner's, and the `watcher`, which listens and writes a job's progress."""

    def __init__(self, dsn: str, watcher: Cursor) -> None:
        installed = find_installation(watcher)
        self._watcher, self._schema = watcher, sql.name(installed.schema).text
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        _check_server(watcher, installed)
        with ExitStack() as stack:
            self._runner: Runner = (ServerRunner if installed.is_extension else HostRunner)(dsn, installed)
            stack.callback(self.close)
            self._check_sessions()
            watcher.execute(f"{_RESET}; LISTEN pgfit_jobs", [json.dumps(_SESSION)])
            self._runner.rows(_RESET, json.dumps(_SESSION))
            ((role, database, _),) = self._runner.rows(
                "SELECT rolname, current_database(), pg_advisory_lock_shared(%s, oid::int) FROM pg_roles "
                "WHERE rolname = session_user",
                _ROLE_LOCK,
            )
            stack.pop_all()
        where = "in the server" if installed.is_extension else "on this host"
        _log.info('listening for the jobs of role "%s" in database "%s", which run %s', role, database, where)

    def close(self) -> None:
        self._runner.close()

    def serve(self) -> None:
        connection, previous = self._watcher.connection, None
        while True:
            connection.notifies.clear()
            claimed = self._runner.rows(f"SELECT * FROM {self._schema}._claim_job(%s)", self._name)
            if claimed:
                self._attempt(*claimed[0])
                self._runner.rows(_RESET, json.dumps(_SESSION))
            else:
                select.select([connection], [], [], _IDLE_SECONDS)
                connection.poll()
            # The lock outlasts the job for a while: a query that began before its end would else see it as lost.
            if previous is not None:
                self._runner.rows("SELECT pg_advisory_unlock(%s, %s)", _JOB_LOCK, previous)
            previous = claimed[0][0] if claimed else None

    def _check_sessions(self) -> None:
        """A pool in transaction mode gives two connections the same server process, or one connection several."""
        query, runner, watcher = "SELECT pg_catalog.pg_backend_pid()", set(), set()
        for _ in range(3):
            runner |= {*self._runner.rows(query), *self._runner.rows(query)}
            self._watcher.execute(query)
            watcher |= {*self._watcher}
        if len(runner) > 1 or len(watcher) > 1 or runner == watcher:
            raise errors.feature_not_supported(
                "a worker cannot use a connection pool in transaction mode",
                detail="It needs LISTEN, and locks that last as long as its connection.",
                hint="Give it the server's own address, or that of a pool in session mode.",
            )

    def _attempt(self, job: int, attempt: int, settings: dict[str, str]) -> None:
        if not (row := self._row(job, attempt)):
            return
        (function, earlier, run, fruitless), runner = row, self._runner
        runner.notices.clear()
        _log.info("job %s: %s, attempt %s", job, function, attempt)

        def notices() -> list[str]:
            return [*earlier, *(text.partition(":  ")[2].rstrip() for text in list(runner.notices))][-MOST_NOTICES:]

        try:
            if fruitless > MOST_ATTEMPTS:
                raise _given_up()
            runner.rows("SELECT set_config(key, value, false) FROM json_each_text(%s)", json.dumps(settings))
            self._run(job, attempt, notices)
            _log.info("job %s: done", job)
        except KeyboardInterrupt:
            # A worker that is told to stop hands its job back, and that does not count as an attempt.
            with suppress(psycopg2.Error):
                self._update(job, attempt, state="queued", attempts=attempt - 1, progress=None, notices=notices())
                self._watcher.execute("NOTIFY pgfit_jobs")
            raise
        except UserError as error:
            self._record(job, attempt, error, notices(), resumed=run is not None)

    def _run(self, job: int, attempt: int, notices: Callable[[], list[str]]) -> None:
        with ThreadPoolExecutor(1) as pool:
            running: Future[None] = pool.submit(self._runner.run, job, attempt)
            try:
                self._watch(job, attempt, running, notices)
            finally:
                while not running.done():
                    self._runner.cancel()
                    wait([running], _WATCH_SECONDS)
        running.result()

    def _watch(self, job: int, attempt: int, running: Future[None], notices: Callable[[], list[str]]) -> None:
        """Returns when the attempt ends or is cancelled. Each write leaves a dead row, so they grow rarer."""
        started = due = time.monotonic()
        while not wait([running], _WATCH_SECONDS).done and self._row(job, attempt):
            if (now := time.monotonic()) >= due:
                self._update(job, attempt, progress=self._runner.progress(self._watcher), notices=notices())
                due = now + min((now - started) / 30, _LONGEST_DELAY)

    def _row(self, job: int, attempt: int) -> tuple[Any, ...] | None:
        """Its last value counts the attempts since the job last got further, this one included."""
        query = f"SELECT function, notices, run, attempts - furthest_attempt FROM {self._schema}._own_jobs {_ITS_ROW}"
        self._watcher.execute(query, {"job": job, "attempt": attempt})
        return self._watcher.fetchone()

    def _record(self, job: int, attempt: int, error: UserError, notices: list[str], *, resumed: bool) -> None:
        """Queues the job again if that may help, and else ends it. One that was cancelled stays as it is."""
        changes: dict[str, Any] = {"progress": None, "notices": notices}
        is_stale = resumed and error.message.startswith("cannot resume")
        is_passing = error.sqlstate.startswith(_PASSING_STATES) or error.message.endswith("ended unexpectedly")
        fruitless = row[-1] if (row := self._row(job, attempt)) else 0
        if (is_stale or is_passing) and fruitless < MOST_ATTEMPTS:
            notices.append(f"{error.message}; {'starting again' if is_stale else 'trying again'}")
            changes |= {"state": "queued"} | ({"run": _NO_RUN} if is_stale else {})
        else:
            changes |= {"state": "failed", "error": error.message, "sqlstate": error.sqlstate}
            changes |= {"detail": error.detail or None, "hint": error.hint or None}
            changes |= {"finished_at": "now", "attempts": attempt - (fruitless > MOST_ATTEMPTS)}
        state = changes["state"] if self._update(job, attempt, **changes) else "stopped"
        _log.info("job %s: %s (%s)", job, state, error.message)

    def _update(self, job: int, attempt: int, **changes: object) -> bool:
        """Returns False if the attempt has ended, or been cancelled."""
        assignments = ", ".join(f"{column} = %({column})s" for column in changes)
        query = f"UPDATE {self._schema}._own_jobs SET {assignments} {_ITS_ROW}"
        self._watcher.execute(query, changes | {"job": job, "attempt": attempt})
        return self._watcher.rowcount > 0


def _check_server(cursor: Cursor, installed: Installed) -> None:
    cursor.execute("SELECT 1 FROM pg_catalog.pg_settings WHERE name = 'gp_role'")
    if cursor.fetchone():
        raise errors.feature_not_supported("Greenplum has no jobs", hint="Call the functions directly.")
    installed.check_version()


def _given_up() -> UserError:
    return errors.external_routine_exception(
        f"the job has lost its worker {MOST_ATTEMPTS} times without getting further",
        hint="It may take more memory than the worker's host has. See the worker's log, and submit it again.",
    )
