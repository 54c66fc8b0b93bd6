"""Finds what keeps pgfit from working in a server, and says how to fix it. Changes nothing."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import psycopg2
from psycopg2 import sql
from psycopg2.extensions import cursor as Cursor

from .. import __version__
from ..errors import shorten
from . import no_extension
from .diagnostics import Finding, LocalRunner, ServerRunner
from .dialects import Dialect
from .extension import CONTROL_FILE, LAUNCH_FILE, LAUNCH_VARIABLE, SCHEMA_AND_VERSION
from .installation import Installation
from .interpreter import REINSTALL, check_interpreter, check_packages
from .memory import check_memory


def missing_plpython(server_version: str, dialect: Dialect) -> Finding:
    if dialect is not Dialect.POSTGRES:
        hint = "Use Greenplum 6.22 or later, built with Python 3.9+."
    else:
        major = re.split(r"\D", server_version)[0]
        hint = f"Install it: postgresql-plpython3-{major} on Debian and Ubuntu, postgresql{major}-plpython3 on Red Hat."
        hint += ' On a managed server, use "pgfit install --no-extension".'
    return Finding("problem", "the server has no plpython3u", hint)


def check_files(installation: Installation) -> Iterator[Finding]:
    """Examines an installation without connecting to it."""
    yield Finding("ok", f"PostgreSQL {installation.version} keeps its extensions in {installation.extension_directory}")
    control = installation.extension_directory / CONTROL_FILE
    found = re.search(r"default_version = '(.+)'", control.read_text()) if control.exists() else None
    version = found[1] if found else None
    yield from _check_available(installation.version, installation.dialect, installation.has_plpython(), version)
    if version:
        yield from check_interpreter(LocalRunner(), str(installation.extension_directory / LAUNCH_FILE), version)


def check_server(cursor: Cursor) -> Iterator[Finding]:
    """Examines a running server through an autocommit cursor."""
    server_version = _value(cursor, "SHOW server_version")
    yield Finding("ok", f'connected to database "{cursor.connection.info.dbname}" of PostgreSQL {server_version}')
    if plain := no_extension.installed(cursor):
        yield from _check_plain(*plain)
        return
    cursor.execute("SELECT name, default_version FROM pg_catalog.pg_available_extensions")
    available = dict(cursor.fetchall())
    is_greenplum = _value(cursor, "SELECT true FROM pg_catalog.pg_settings WHERE name = 'gp_role'")
    dialect = Dialect.greenplum(server_version) if is_greenplum else Dialect.POSTGRES
    yield from _check_available(server_version, dialect, "plpython3u" in available, available.get("pgfit"))
    if "plpython3u" in available and "pgfit" in available:
        yield from _check_as_server(cursor, dialect, available["pgfit"])
        yield from _check_extension(cursor, dialect, available["pgfit"])


def _check_plain(schema: str, version: str) -> Iterator[Finding]:
    """Without the extension, it is this host that computes."""
    if version == __version__:
        yield Finding("ok", f'schema "{schema}" has pgfit {version}, with no extension')
    else:
        hint = 'Upgrade the older one: the package with pip, or the database with "pgfit install --no-extension".'
        yield Finding("problem", f"this database has pgfit {version}; this is {__version__}", hint)
    yield from check_packages(LocalRunner(as_server=False), sys.executable, __version__)


def _check_available(
    server_version: str, dialect: Dialect, has_plpython: bool, version: str | None
) -> Iterator[Finding]:
    yield Finding("ok", "the server has plpython3u") if has_plpython else missing_plpython(server_version, dialect)
    if version is None:
        yield Finding("problem", "the server does not have pgfit's files", REINSTALL)
    elif version != __version__:
        yield Finding("warning", f"the server has the files of pgfit {version}; this is {__version__}", REINSTALL)
    else:
        yield Finding("ok", f"the server has the files of pgfit {version}")


def _check_as_server(cursor: Cursor, dialect: Dialect, version: str) -> Iterator[Finding]:
    if _value(cursor, "SHOW is_superuser") != "on":
        yield Finding("warning", "the server's Python was not examined", "Connect as a superuser for that.")
        return
    cursor.execute("BEGIN")
    try:
        if not _value(cursor, "SELECT true FROM pg_catalog.pg_language WHERE lanname = 'plpython3u'"):
            cursor.execute("CREATE EXTENSION plpython3u")
        runner = ServerRunner(cursor)
        if dialect is Dialect.GREENPLUM_6:
            ask = '"$(dirname "$(readlink /proc/$PPID/exe)")/pg_config" --sharedir'
            sharedir = runner.run(["sh", "-c", ask]).stdout.strip()
        else:
            sharedir = _value(cursor, "SELECT setting FROM pg_catalog.pg_config WHERE name = 'SHAREDIR'")
        chosen = runner.run(["printenv", LAUNCH_VARIABLE]).stdout.rstrip("\n")
        launch_file = chosen or f"{sharedir}/extension/{LAUNCH_FILE}"
        findings = list(check_interpreter(runner, launch_file, version))
        yield from findings
        if all(finding.level != "problem" for finding in findings):
            yield from check_memory(cursor, runner, json.loads(runner.run(["cat", launch_file]).stdout)["python"])
    except psycopg2.Error as error:
        yield _failure("plpython3u does not work", error)
    finally:
        cursor.execute("ROLLBACK")


def _check_extension(cursor: Cursor, dialect: Dialect, available: str) -> Iterator[Finding]:
    cursor.execute(SCHEMA_AND_VERSION)
    if (row := cursor.fetchone()) is None:
        yield Finding("problem", "this database lacks the extension", f"As a superuser: {dialect.creation}")
        return
    schema, created = row
    if created != available:
        yield Finding("problem", f"this database has pgfit {created}", "As a superuser: ALTER EXTENSION pgfit UPDATE;")
        return
    try:
        answer = _value(cursor, sql.SQL("SELECT {}._ping()").format(sql.Identifier(schema)))
    except psycopg2.Error as error:
        yield _failure(f'the extension in schema "{schema}" does not answer', error)
    else:
        yield Finding("ok", f'the extension in schema "{schema}" answers from pgfit {answer}')
        if dialect is not Dialect.POSTGRES:
            yield _check_segments(cursor, schema)


def _check_segments(cursor: Cursor, schema: str) -> Finding:
    try:
        cursor.execute(sql.SQL("SELECT {}._ping() FROM gp_dist_random('gp_id')").format(sql.Identifier(schema)))
    except psycopg2.Error as error:
        return replace(_failure("a segment does not answer", error), hint='Run "pgfit install" with "--dsn".')
    return Finding("ok", f"all {cursor.rowcount} segments answer")


def _failure(message: str, error: psycopg2.Error) -> Finding:
    reason = shorten(error.diag.message_primary or str(error), 200)
    return Finding("problem", f"{message}: {reason}", error.diag.message_hint or "The server's log may say more.")


def _value(cursor: Cursor, query: str | sql.Composed) -> Any:
    cursor.execute(query)
    row = cursor.fetchone()
    return row[0] if row else None
