"""Reads what the catalog's views say of a version and its model, for the report."""

import json
from typing import Any, LiteralString

from ....modules.report.page import History
from ..bridge import Database
from .versions import StoredVersion


def history(db: Database, stored: StoredVersion) -> History:
    name = stored.model
    versions = _records(
        db,
        "SELECT model, version, deployed, source, training_rows, validation_rows, metrics::text, epochs, best_epoch, "
        "stop_reason, created_by, to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI') AS created "
        "FROM {schema}.model_versions WHERE model = $1 ORDER BY version DESC",
        name,
    )
    key = name, stored.version
    studies = _records(
        db,
        "SELECT strategy, direction, metric, best_trial FROM {schema}.studies WHERE model = $1 AND version = $2",
        *key,
    )
    return History(
        own=next(row for row in versions if row["version"] == stored.version),
        versions=versions,
        epochs=_records(
            db,
            "SELECT epoch, loss, validation_loss, metrics::text FROM {schema}.training_log "
            "WHERE model = $1 AND version = $2 ORDER BY epoch",
            *key,
        ),
        study=studies[0] if studies else None,
        trials=_records(
            db,
            "SELECT trial, state, config::text, value, error FROM {schema}.trials "
            "WHERE model = $1 AND version = $2 ORDER BY trial",
            *key,
        ),
    )


def _records(db: Database, query: LiteralString, *values: str | int) -> list[dict[str, Any]]:
    return [
        {key: json.loads(value) if key in ("metrics", "config") else value for key, value in row.items()}
        for row in db.read_catalog(query, *values)
    ]
