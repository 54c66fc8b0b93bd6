"""Connections, and the server's errors as ours."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg2
import psycopg2.extensions

from ... import __version__, errors
from ...errors import UserError, connection_failure, invalid_parameter_value, shorten
from ...install import no_extension
from ...install.extension import SCHEMA_AND_VERSION
from ...values import version_numbers

_LIBPQ_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGSERVICE")
# A connection may be silent for hours while a model trains. These keep it open, and notice its loss in a minute.
_KEEPALIVES: dict[str, Any] = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


@dataclass(frozen=True)
class Installed:
    """The pgfit that a database has."""

    schema: str
    version: str
    is_extension: bool

    def check_version(self) -> None:
        """Without the extension, the package on this host does the work, and must match the database's SQL."""
        if not self.is_extension and self.version != __version__:
            raise errors.object_not_in_prerequisite_state(
                f"the database has pgfit {self.version}, but this Python package is version {__version__}",
                hint='Upgrade the database with "pgfit install --no-extension".'
                if version_numbers(self.version) < version_numbers(__version__)
                else "Upgrade the package.",
            )


def find_installation(cursor: psycopg2.extensions.cursor) -> Installed:
    cursor.execute(SCHEMA_AND_VERSION)
    if found := cursor.fetchone():
        return Installed(found[0], found[1], is_extension=True)
    if plain := no_extension.installed(cursor):
        return Installed(*plain, is_extension=False)
    raise errors.undefined_file(
        f'database "{cursor.connection.info.dbname}" does not have the extension pgfit',
        hint='Have a superuser run "CREATE EXTENSION pgfit CASCADE" there, after "pgfit install" on its host. '
        'If the server allows no PL/Python, run "pgfit install --no-extension".',
    )


def chosen_dsn(given: str | None) -> str | None:
    """Returns the server that the user named, by argument or by libpq's variables. None means the embedded one."""
    return "" if given is None and any(map(os.environ.get, _LIBPQ_VARIABLES)) else given


def open_connection(dsn: str, *, asynchronous: bool = False) -> psycopg2.extensions.connection:
    with user_errors():
        parameters = _KEEPALIVES | psycopg2.extensions.parse_dsn(dsn) | {"client_encoding": "UTF8"}
        dsn = psycopg2.extensions.make_dsn(**{"fallback_application_name": "pgfit"} | parameters)
        connection: psycopg2.extensions.connection = psycopg2.connect(dsn, async_=asynchronous)
    if not asynchronous:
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
