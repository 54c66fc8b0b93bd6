"""The relay for a database that has no extension. It runs in the client, and its coordinator on the client's host."""

import hashlib
import json
import sys
from contextlib import suppress
from typing import Any

import psycopg2
from psycopg2 import extensions

from ....errors import UserError
from ...local import host
from .ascii import TOKEN
from .relay import REMOTE, Relay
from .spi import Spi


class RemoteRelay(Relay):
    """Serves the calls of one connection. `schema` and `version` are those of the database's installation."""

    def __init__(self, connection: extensions.connection, schema: str, version: str) -> None:
        self.spi, self._installed_in = Spi(connection), schema
        super().__init__(self.spi, sys.executable, version, REMOTE)
        self._requests |= {name: getattr(self.spi, name) for name in ("copy", "describe", "lock", "value")}

    def progress(self) -> dict[str, Any] | None:
        """Returns what the view `progress` would show of the running call. Any thread may ask."""
        keeper = children.process.own_keeper if (children := self._children) else None
        for path in host.folder().glob("pgfit_*.run"):
            with suppress(OSError, ValueError):
                run: dict[str, Any] = json.loads(path.read_bytes())
                if keeper and run["pid"] == keeper.pid:
                    return run
        return None

    def execute(self, cursor: extensions.cursor, statement: str) -> None:
        """Runs one statement as a server with the extension would: first its calls, and then it, with their answers."""
        ask, answers = self.spi.connection.cursor(), 0
        with self.spi.transaction():
            while True:
                ask.execute(f'SELECT * FROM "{self._installed_in}"._request(%s)', [statement])
                if not (request := ask.fetchone()):
                    break
                function, arguments, payload = request
                answer = self.compute(function, arguments, None if payload is None else bytes(payload))
                digest = hashlib.sha256((function + arguments).encode()).hexdigest()
                ask.execute(self.spi.settled() + _set(ask, f"answer_{answers}", digest + answer))
                answers += 1
            cursor.execute(statement)
            # The transaction may go on, if it is the user's.
            if answers:
                ask.execute(
                    "".join(_set(ask, name, "") for name in ("calls", *map("answer_{}".format, range(answers))))
                )

    def compute(self, function: str, arguments: str, payload: bytes | None = None) -> str:
        """Makes a call inside a transaction of `spi`, and returns its result as JSON."""
        answer: str | None = self.call(self._installed_in, function, arguments, payload)
        if answer is None:
            raise UserError(**self.take_error() or {})
        return answer

    def _check_for_cancel(self) -> None:
        self.spi.check_for_cancel()

    def _query(self, role: str, query: str, types: list[str], values: list[Any]) -> list[dict[str, Any]]:
        """The owner's statements run with the caller's rights too. Row security holds them to the caller's models."""
        return self.spi.rows(query, types, values, catalog=role != "user")


def is_for_client(error: psycopg2.Error, cursor: extensions.cursor, query: str) -> bool:
    """Tells whether a query has failed only for want of the extension, and `RemoteRelay.execute` can run it.

    That takes one statement, since a call must see what the statements before it have done.
    """
    is_single = ";" not in TOKEN.sub("", query).strip().rstrip(";")
    is_idle = cursor.connection.info.transaction_status == extensions.TRANSACTION_STATUS_IDLE
    return error.diag.constraint_name == "pgfit_client" and is_single and is_idle


def _set(cursor: extensions.cursor, name: str, value: str) -> str:
    return cursor.mogrify(f"SET LOCAL pgfit.{name} = %s;", [value]).decode()
