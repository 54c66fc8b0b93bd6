"""Anchors: the empty views whose owners and grants are those of the models and studies.

PostgreSQL itself therefore dumps and restores those, and handles REASSIGN OWNED and DROP ROLE.
"""

from dataclasses import dataclass

from ....errors import serialization_failure
from ..bridge import Database, DatabaseError, Sql, sql
from .writing import cascade


@dataclass(frozen=True)
class Anchors:
    """The anchors of one table of the catalog. Each is named by `prefix` and its row's id."""

    table: str
    prefix: str

    def new_id(self, db: Database) -> int:
        """Skips the ids of anchors that have no row, such as a restore of the schema alone leaves."""
        while True:
            sequence = f"pgfit_models.{self.table}_id_seq"
            id: int = db.as_owner("SELECT nextval($1::regclass) AS id", sequence)[0]["id"]
            if not self._exists(db, id):
                return id

    def create(self, db: Database, id: int) -> None:
        db.as_owner("SELECT pgfit_models.create_anchor($1, $2::name)", f"{self.prefix}{id}", db.caller())

    def drop(self, db: Database, id: int) -> None:
        db.as_owner("SELECT {schema}._drop_anchor($1)", f"{self.prefix}{id}")

    def sweep(self, db: Database, name: str) -> None:
        """Deletes the rows whose anchor is gone, as after DROP OWNED, so that `name` is free if one of them has it.

        It waits for no transaction that is deleting the other rows.
        """
        table = sql.name("pgfit_models", self.table)
        if self.table == "models" and not db.remote:
            _hand_over_encoders(db)
        if db.greenplum:
            template = "DELETE FROM {table} WHERE name IS NOT NULL AND id NOT IN (SELECT id FROM {owned})"
            db.as_owner(template, table=table, owned=sql.name("pgfit_models", f"owned_{self.table}"))
            cascade(db)
            return
        # Unlike pg_class, to_regclass also knows an anchor that an upgrade has replaced since the snapshot.
        lost = Sql("name IS NOT NULL AND to_regclass('pgfit_models.' || $1 || id) IS NULL")
        db.as_owner("DELETE FROM {table} WHERE {lost} AND name = $2", self.prefix, name, table=table, lost=lost)
        try:
            template = "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE {lost} FOR UPDATE SKIP LOCKED)"
            db.as_owner(template, self.prefix, table=table, lost=lost)
        except DatabaseError as error:
            # Above READ COMMITTED, the snapshot may show a row that another transaction has deleted since.
            if error.sqlstate != serialization_failure:
                raise

    def _exists(self, db: Database, id: int) -> bool:
        rows = db.read_catalog(
            "SELECT 1 FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE nspname = 'pgfit_models' AND relname = $1::name",
            f"{self.prefix}{id}",
        )
        return bool(rows)


def _hand_over_encoders(db: Database) -> None:
    """Other roles' versions may read through a pretrained network that a lost model holds."""
    query = """SELECT DISTINCT model_id FROM pgfit_models.parts WHERE name LIKE 'encoder/%'
        AND model_id NOT IN (SELECT id FROM pgfit_models.owned_models)"""
    for row in db.as_owner(query):
        db.as_owner("SELECT {schema}._hand_over($1, NULL)", row["model_id"])


MODELS, STUDIES = Anchors("models", "model_"), Anchors("studies", "study_")
