"""Connections, and the server's errors as ours."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psycopg2
import psycopg2.extensions

from ...errors import UserError, connection_failure, invalid_parameter_value, shorten

_LIBPQ_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")


def chosen_dsn(given: str | None) -> str | None:
    """Returns the server that the user named, by argument or by libpq's variables. None means the embedded one."""
    return "" if given is None and any(map(os.environ.get, _LIBPQ_VARIABLES)) else given


def open_connection(dsn: str) -> psycopg2.extensions.connection:
    with user_errors():
        connection = psycopg2.connect(dsn, client_encoding="UTF8", fallback_application_name="pgfit")
    connection.autocommit = True
    return connection


@contextmanager
def connect(dsn: str) -> Iterator[psycopg2.extensions.cursor]:
    """Gives an autocommit cursor, and turns the server's errors into ours."""
    with user_errors(), closing(open_connection(dsn)) as connection:
        yield connection.cursor()


@contextmanager
def user_errors() -> Iterator[None]:
    try:
        yield
    except psycopg2.Error as error:
        diag, lost = error.diag, not error.pgcode and not isinstance(error, psycopg2.ProgrammingError)
        raise UserError(
            shorten(diag.message_primary or str(error).strip().partition("\n")[0], 300),
            sqlstate=connection_failure if lost else error.pgcode or invalid_parameter_value,
            detail=diag.message_detail or (diag.context if (diag.context or "").startswith("COPY") else "") or "",
            hint=diag.message_hint or "",
        ) from None


@contextmanager
def explained() -> Iterator[None]:
    """Makes a traceback show an error's detail and hint."""
    try:
        with user_errors():
            yield
    except UserError as error:
        if not hasattr(error, "__notes__"):
            for note in filter(None, (error.detail, error.hint)):
                error.add_note(note)
        raise
