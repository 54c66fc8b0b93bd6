"""The catalog of studies. As with a model, a study's owner is that of its anchor, and is checked before any change."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from .... import errors
from ....errors import shorten, suggest
from ....modules.tuning import SIGNS, TrialRecord
from ..bridge import Database, DatabaseError
from ..bridge.relay import split_reference
from . import ownership, writing
from .anchors import STUDIES
from .versions import MAX_NAME_LENGTH


@dataclass(frozen=True)
class Study:
    """A study that the caller owns."""

    db: Database
    id: int
    name: str
    strategy: str
    direction: str
    space: Any
    options: Mapping[str, Any]

    @property
    def sign(self) -> int:
        return SIGNS[self.direction]

    def records(self) -> list[TrialRecord]:
        query = "SELECT config, state, origin, value, error FROM pgfit_models.trials WHERE study_id = $1 ORDER BY trial"
        return [TrialRecord(**row | {"config": json.loads(row["config"])}) for row in self.db.as_owner(query, self.id)]

    def lock(self) -> None:
        """Keeps others from adding trials until the transaction ends. They can still read them, and tell."""
        _reserve(self.db, self.id, 0)

    def add(self, records: Sequence[TrialRecord]) -> range:
        """Returns the numbers of the new trials."""
        return _add(self.db, self.id, records)

    def tell(self, trial: int, result: float | str) -> None:
        told = TrialRecord(config={}).finished(result)
        # Greenplum refuses clock_timestamp() in a replicated table, since each copy would get another time.
        if self.db.as_owner(
            "UPDATE pgfit_models.trials SET state = $3, value = $4::float8, error = $5, "
            "seconds = date_part('epoch', $6::timestamptz - started_at) "
            "WHERE study_id = $1 AND trial = $2 AND state = 'running' RETURNING trial",
            self.id,
            trial,
            told.state,
            told.value,
            told.error,
            datetime.now(UTC).isoformat(),
        ):
            return
        if self.db.as_owner("SELECT 1 FROM pgfit_models.trials WHERE study_id = $1 AND trial = $2", self.id, trial):
            raise errors.object_not_in_prerequisite_state(
                f'trial {trial} of study "{self.name}" already has its result',
                hint=f"Record another measurement of it with {self.db.schema_name}.add_trial.",
            )
        raise errors.undefined_object(
            f'study "{self.name}" has no trial {trial}',
            hint="Give a number that ask returned, in a transaction that has been committed.",
        )

    def drop(self) -> None:
        self.db.as_owner("DELETE FROM pgfit_models.studies WHERE id = $1", self.id)
        writing.cascade(self.db)
        STUDIES.drop(self.db, self.id)


def create(db: Database, name: str, definition: Mapping[str, Any]) -> None:
    """The definition has the columns `strategy`, `direction`, `space` and `options`."""
    if not name.strip() or len(name) > MAX_NAME_LENGTH or split_reference(name):
        raise errors.invalid_name(
            f'invalid study name "{shorten(name)}"',
            hint=f'Use 1 to {MAX_NAME_LENGTH} characters, and do not end with "@" and a number.',
        )
    STUDIES.sweep(db, name)
    try:
        id = _insert(db, {**definition, "name": name})
    except DatabaseError as error:
        if error.sqlstate != errors.unique_violation:
            raise
        raise errors.duplicate_object(
            f'study "{name}" already exists',
            hint=f"Names are unique in a database. Choose another, or use {db.schema_name}.drop_study.",
        ) from None
    STUDIES.create(db, id)


def record_tuning(
    db: Database, model: str, version: int, definition: Mapping[str, Any], records: list[TrialRecord]
) -> None:
    _add(db, _insert(db, {**definition, "model_id": ownership.owned(db, model).id, "version": version}), records)


def find(db: Database, name: str) -> Study | None:
    rows = db.as_owner(
        "SELECT id, strategy, direction, space, options, pg_has_role($2::name, owner, 'USAGE') AS owns "
        "FROM pgfit_models.owned_studies WHERE name = $1",
        name,
        db.caller(),
    )
    if not rows:
        return None
    (row,) = rows
    if not row.pop("owns"):
        raise errors.insufficient_privilege(
            f'must be owner of study "{name}"',
            hint="To share a study, create it as a role of which all its users are members.",
        )
    return Study(db, name=name, **row | {key: json.loads(row[key]) for key in ("space", "options")})


def owned(db: Database, name: str) -> Study:
    if study := find(db, name):
        return study
    rows = db.read_catalog("SELECT study FROM {schema}.studies ORDER BY study <> $1 LIMIT 1000", name)
    names = [row["study"] for row in rows]
    if name in names:
        raise errors.wrong_object_type(
            f'study "{name}" is the record of a call of tune',
            hint="It can only be read, and is dropped with its version.",
        )
    raise errors.undefined_object(
        f'study "{shorten(name)}" does not exist',
        hint=suggest(name, names) if names else f"Make one with {db.schema_name}.create_study.",
    )


def _insert(db: Database, row: Mapping[str, Any]) -> int:
    id = STUDIES.new_id(db)
    writing.insert(db, "studies", [{**row, "id": id}])
    return id


def _reserve(db: Database, id: int, count: int) -> range:
    # Unlike FOR UPDATE, a change makes a transaction fail whose older snapshot would miss the latest trials.
    query = "UPDATE pgfit_models.studies SET last_trial = last_trial + $2 WHERE id = $1 RETURNING last_trial"
    if not (rows := db.as_owner(query, id, count)):
        raise errors.undefined_object("the study has just been dropped", hint="Create it again.")
    return range(rows[0]["last_trial"] - count + 1, rows[0]["last_trial"] + 1)


def _add(db: Database, id: int, records: Sequence[TrialRecord]) -> range:
    numbers = _reserve(db, id, len(records))
    rows = [
        asdict(record) | {"study_id": id, "trial": number, "started_at": record.started_at.isoformat()}
        for number, record in zip(numbers, records, strict=True)
    ]
    writing.insert(db, "trials", rows)
    return numbers
