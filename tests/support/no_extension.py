"""A database that has pgfit with no extension, and a client through which the ordinary tests run there."""

import json
import re

import pytest

from pgfit import __version__
from pgfit.client.common.connection import connect
from pgfit.errors import UserError
from pgfit.install.no_extension import install
from pgfit.ports.postgres.bridge.remote import RemoteRelay

from .client import Client
from .manual import statements

INSTALLER = "installer"
# Many tests check what they have done by scoring a row. This lets `RelayingClient` answer that as it does any call.
SINGLE_ROWS = """CREATE OR REPLACE FUNCTION madlib._relay_score(text, text, text, boolean, text) RETURNS text
    LANGUAGE sql STABLE AS $$ SELECT madlib._call('score', json_build_array($1, NULL, $2, $3, $4, $5)) #>> '{}' $$"""
_MOST_ROWS = 30
# These test what differs without the extension, and cannot find that out by an error.
EXTENSION_ONLY = (
    "test_a_connection_with_a_short_timeout_gets_warm",
    "test_a_database_and_a_client_in_other_encodings",
    "test_a_dropped_study_leaves_nothing_and_frees_its_name",
    "test_a_dump_keeps_the_version",
    "test_a_dump_restores_a_study_which_goes_on_as_it_would_have",
    "test_a_dump_restores_models_with_their_owners_and_grants",
    "test_a_keras_model_trains_on_a_loss_from_a_module_that_the_server_lacks",
    "test_a_model_changes_hands_as_a_table_does",
    "test_a_running_train_shows_to_its_role_alone_and_keeps_a_second_out",
    "test_an_interrupted_run_resumes_to_the_same_weights",
    "test_an_ordinary_role_cannot_reach_the_catalog_or_the_settings",
    "test_another_role_can_neither_see_nor_change_a_study",
    "test_fit_shows_its_progress_before_it_commits",
    "test_fit_writes_nothing_until_it_ends",
)


def install_plain(server, database):
    """Installs as a role that may do nothing but create a schema there."""
    with server.connect(server.superuser, database) as admin:
        if not admin.rows("SELECT 1 FROM pg_roles WHERE rolname = %s", INSTALLER):
            admin.run(f"CREATE ROLE {INSTALLER} LOGIN")
        admin.run(f"GRANT CREATE ON DATABASE {database} TO {INSTALLER}")
    with connect(server.dsn_of(INSTALLER, database)) as cursor:
        install(cursor, None)


class _ScoringRelay(RemoteRelay):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rows = 0
        self._requests["prepared"] = lambda query, values: self._query("user", query, ["text"] * len(values), values)

    def compute(self, function, arguments, payload=None):
        if function != "score":
            return super().compute(function, arguments, payload)
        self.rows += 1
        if self.rows > _MOST_ROWS:
            pytest.skip("scores many single rows, which needs the extension")
        answer = self.call("madlib", "score", *json.loads(arguments))
        if error := self.take_error():
            raise UserError(**error)
        return json.dumps(answer)


class RelayingClient(Client):
    """Runs each statement that calls pgfit as the Python client does. It skips a test that needs the extension."""

    def __init__(self, dsn, **overrides):
        super().__init__(dsn, client_encoding="UTF8", **overrides)
        self.relay = _ScoringRelay(self.connection, "madlib", __version__)

    def close(self):
        self.relay.dismiss()
        super().close()

    def _execute(self, sql, params):
        if not re.search(r"madlib\.(\w+\(|devices)", sql):
            return super()._execute(sql, params)
        cursor, self.relay.rows = self.connection.cursor(), 0
        for statement in statements(cursor.mogrify(sql, params or None).decode().rstrip("; \n") + "\n;"):
            if "madlib." not in statement:
                cursor.execute(statement)
                continue
            try:
                self.relay.execute(cursor, statement)
            except UserError as error:
                if "extension" in error.message + error.detail:
                    pytest.skip(f"needs the extension: {error.message}")
                fields = {
                    "ERRCODE": error.sqlstate,
                    "MESSAGE": error.message,
                    "DETAIL": error.detail,
                    "HINT": error.hint,
                }
                given = ", ".join(
                    cursor.mogrify(f"{key} = %s", [text]).decode() for key, text in fields.items() if text
                )
                cursor.execute("DO %s", [f"BEGIN RAISE USING {given}; END"])
        return cursor
