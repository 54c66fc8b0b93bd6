"""Installs and upgrades pgfit as plain SQL objects, made from the templates of the extension."""

import re
from pathlib import Path

from psycopg2.extensions import cursor as Cursor

from .. import __version__, errors
from ..values import version_numbers
from . import extension
from .dialects import Dialect

_NATIVE = re.compile(r"(CREATE .*?)LANGUAGE (?:plpython3u|internal)\b(.*?)AS (?:\$\$.*\$\$|'\w+');", re.DOTALL)
_REFUSAL = r"""\1LANGUAGE plpgsql\2AS $$
BEGIN
    RAISE feature_not_supported USING MESSAGE = 'this function needs the pgfit extension',
        HINT = 'Use fit and predict_table, through @extschema@.submit or the Python client.';
END
$$;"""
# There is no extension to register a table with, so any function that takes those arguments will do.
_REGISTERING = re.compile(r"\bpg_extension_config_dump\(")
_OLDEST_SERVER = 140000
_INSTALL_LOCK = 1885824617, 0


def installed(cursor: Cursor) -> tuple[str, str] | None:
    """Returns the schema and the version of the database's installation, if it has one that is no extension."""
    cursor.execute(
        "SELECT 1 FROM pg_catalog.pg_views WHERE schemaname OPERATOR(pg_catalog.=) 'pgfit_models' "
        "AND viewname OPERATOR(pg_catalog.=) 'installation'"
    )
    if not cursor.fetchone():
        return None
    cursor.execute("SELECT schema, version FROM pgfit_models.installation")
    return cursor.fetchone()


def install(cursor: Cursor, schema: str | None, templates: Path = extension.PACKAGE / "sql") -> tuple[str, str | None]:
    """Works in one transaction. Returns the schema, and the version that was there before."""
    with cursor.connection:
        cursor.execute("SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL statement_timeout = 0")
        _check_server(cursor)
        cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", _INSTALL_LOCK)
        found = installed(cursor)
        schema = extension.check_schema(schema or (found[0] if found else extension.DEFAULT_SCHEMA))
        if found:
            _check_upgrade(cursor, schema, *found)
            script = extension.update_script(found[1], templates, Dialect.NO_EXTENSION)
        else:
            _create_schema(cursor, schema)
            script = extension.script(templates, Dialect.NO_EXTENSION)
        cursor.execute(_plain(script).replace("@extschema@", schema))
        cursor.execute("SELECT pgfit_models.secure()")
    return schema, found and found[1]


def _plain(script: str) -> str:
    statements = (_NATIVE.sub(_REFUSAL, statement) for statement in extension.statements(script))
    return _REGISTERING.sub("concat(", "\n".join(statements))


def _check_server(cursor: Cursor) -> None:
    cursor.execute("SELECT 1 FROM pg_settings WHERE name = 'gp_role'")
    if cursor.fetchone() or cursor.connection.server_version < _OLDEST_SERVER:
        raise errors.feature_not_supported(
            "without the extension, pgfit needs PostgreSQL 14 or later", hint='Leave "--no-extension" out.'
        )
    cursor.execute(extension.SCHEMA_AND_VERSION)
    if cursor.fetchone():
        raise errors.duplicate_object(
            "this database has the extension pgfit", hint='Jobs need nothing more there: run "pgfit worker".'
        )


def _create_schema(cursor: Cursor, schema: str) -> None:
    cursor.execute(
        "SELECT has_database_privilege(current_database(), 'CREATE'), current_user, to_regnamespace(%s)", [schema]
    )
    ((allowed, role, existing),) = cursor.fetchall()
    if not allowed:
        raise errors.insufficient_privilege(
            f'role "{role}" may not create a schema in this database',
            hint=f'Have its owner run: GRANT CREATE ON DATABASE "{cursor.connection.info.dbname}" TO "{role}".',
        )
    if not existing:
        cursor.execute(f"CREATE SCHEMA {schema}")


def _check_upgrade(cursor: Cursor, wanted: str, schema: str, version: str) -> None:
    if wanted != schema:
        raise errors.duplicate_object(f'this database has pgfit in schema "{schema}"', hint='Leave "--schema" out.')
    if version_numbers(version) > version_numbers(__version__):
        raise errors.object_not_in_prerequisite_state(
            f"this database has pgfit {version}, which is later than {__version__}", hint="Upgrade the Python package."
        )
    cursor.execute(
        "SELECT nspowner::regrole::text, pg_has_role(nspowner, 'USAGE') FROM pg_namespace "
        "WHERE nspname = 'pgfit_models'"
    )
    ((owner, allowed),) = cursor.fetchall()
    if not allowed:
        raise errors.insufficient_privilege(f"pgfit was installed by role {owner}", hint="Connect as that role.")
    # What the upgrade creates must belong to the same role.
    cursor.execute(f"SET LOCAL ROLE {owner}")
