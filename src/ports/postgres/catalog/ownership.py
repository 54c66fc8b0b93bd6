"""Changes the catalog of models. Each change runs with the extension's rights, so it checks the caller's first."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, LiteralString

from .... import errors
from ....modules.model import Version
from ....modules.model.masking import feature_names
from ..bridge import Database, DatabaseError, sql
from . import encoders, trust
from .anchors import MODELS
from .versions import BASE, NOT_SHARED, check_name, unusable
from .writing import cascade, check_writable, insert, split_parts


@dataclass(frozen=True)
class OwnedModel:
    """A model that the caller owns, locked until the transaction ends."""

    db: Database
    id: int
    name: str
    deployed: int | None

    def add_version(
        self,
        version: Version,
        facts: Mapping[str, Any],
        log: Sequence[Mapping[str, Any]] = (),
        *,
        deploy: bool = True,
        base: int | None = None,
    ) -> int:
        """Stores a version, with `facts` for the other columns of its row, and returns its number.

        Given a `base` version that differs only in the parts that are `NOT_SHARED`, it stores no copy of the others.
        """
        db = self.db
        number: int = db.as_owner(
            "UPDATE pgfit_models.models SET last_version = last_version + 1, "
            "deployed_version = CASE WHEN $2 THEN last_version + 1 ELSE deployed_version END "
            "WHERE id = $1 RETURNING last_version",
            self.id,
            deploy,
        )[0]["last_version"]
        key = {"model_id": self.id, "version": number}
        digest = hashlib.sha256(b"".join(hashlib.sha256(data).digest() for _, data in sorted(version.parts.items())))
        target = version.target
        row = {
            "kind": version.kind.name,
            "format": version.format,
            "scorer": version.kind.runtime(version),
            "digest": digest.hexdigest(),
            "task": target.task,
            "target": target.column,
            "features": _array(feature_names(version)),
            "classes": _array(target.labels) if target.labels else None,
        }
        insert(db, "versions", [{**facts, **key, **row, "created_by": db.caller()}])
        insert(db, "epochs", [{**epoch, **key} for epoch in log])
        parts = version.parts
        if base:
            parts = {name: data for name, data in parts.items() if name in NOT_SHARED}
            parts[BASE] = b"%d" % self._bases().get(base, base)
        for piece in split_parts(encoders.stored_parts(db, parts)):
            db.as_owner("INSERT INTO pgfit_models.parts VALUES ($1, $2, $3, $4, $5)", self.id, number, *piece)
        trust.vouch_for(db, version)
        return number

    def history(self, version: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Returns the `facts` and the `log` that a version was added with."""
        query: LiteralString = (
            "SELECT row_to_json(own)::text AS row FROM {table} own WHERE model_id = $1 AND version = $2"
        )
        (facts,), log = (
            [
                json.loads(row["row"])
                for row in self.db.as_owner(query, self.id, version, table=sql.name("pgfit_models", table))
            ]
            for table in ("versions", "epochs")
        )
        del facts["created_at"]
        return facts, log

    def manage(self, function: str, **arguments: object) -> None:
        """Does what the public function of that name says."""
        given = json.dumps({"model": self.name, **arguments}, ensure_ascii=False)
        self.db.as_owner("SELECT {schema}._manage($1, $2::json, $3::name)", function, given, self.db.caller())

    def prune_versions(self, keep: int) -> None:
        """Drops all but the newest versions and the deployed one."""
        rows = self.db.as_owner(
            "SELECT version, version = deployed_version AS deployed FROM pgfit_models.versions "
            "JOIN pgfit_models.models ON id = model_id WHERE id = $1 ORDER BY version DESC",
            self.id,
        )
        for version in (row["version"] for row in rows[keep:] if not row["deployed"]):
            self.db.as_owner("SELECT {schema}._delete_version($1, $2)", self.id, version)
        cascade(self.db)

    def _bases(self) -> dict[int, int]:
        """Returns for each version that shares parts the version that holds them."""
        query = "SELECT version, data FROM pgfit_models.parts WHERE model_id = $1 AND name = $2"
        return {row["version"]: int(row["data"]) for row in self.db.as_owner(query, self.id, BASE)}


def check_can_store(db: Database, name: str) -> None:
    """Refuses early what `owned_or_new` would refuse after the work is done. Locks nothing."""
    check_writable(db)
    check_owner(db, check_name(name))


def owned(db: Database, name: str) -> OwnedModel:
    if (model := find_owned(db, name)) is None:
        raise unusable(db, name)
    return model


def find_owned(db: Database, name: str) -> OwnedModel | None:
    # Checked before locking, so that a stranger cannot hold the lock, and after, for what happened while waiting.
    check_can_store(db, name)
    rows = db.as_owner("SELECT id, deployed_version FROM pgfit_models.models WHERE name = $1 FOR UPDATE", name)
    if not rows or not check_owner(db, name):
        return None
    return OwnedModel(db, rows[0]["id"], name, rows[0]["deployed_version"])


def owned_or_new(db: Database, name: str) -> OwnedModel:
    if model := find_owned(db, name):
        return model
    MODELS.sweep(db, name)
    id = MODELS.new_id(db)
    try:
        db.as_owner("INSERT INTO pgfit_models.models (id, name) VALUES ($1, $2)", id, name)
    except DatabaseError as error:
        if error.sqlstate != errors.unique_violation:
            raise
        # Another transaction has just made it. Above READ COMMITTED this one cannot see that.
        if model := find_owned(db, name):
            return model
        raise errors.serialization_failure(f'model "{name}" was created concurrently', hint="Try again.") from None
    MODELS.create(db, id)
    return OwnedModel(db, id, name, None)


def check_owner(db: Database, name: str) -> bool:
    """Tells whether the model exists."""
    query = "SELECT pg_has_role($2::name, owner, 'USAGE') AS owns FROM pgfit_models.owned_models WHERE name = $1"
    rows = db.as_owner(query, name, db.caller())
    if rows and not rows[0]["owns"]:
        raise errors.insufficient_privilege(
            f'must be owner of model "{name}"',
            hint="Model names are unique in a database. For a model of your own, choose another name.",
        )
    return bool(rows)


def _array(items: Iterable[str | None]) -> str:
    """Writes a text[] in PostgreSQL's notation, because Greenplum 6 does not make one of a JSON array."""
    quoted = ("NULL" if item is None else '"' + re.sub(r'["\\]', r"\\\g<0>", item) + '"' for item in items)
    return "{" + ",".join(quoted) + "}"
