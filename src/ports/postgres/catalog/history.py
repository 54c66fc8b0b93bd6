"""Reads what the catalog's views say of a version and its model, for the report."""

import json
from typing import Any, LiteralString

from ....modules.report.page import History
from ..bridge import Database
from .versions import StoredVersion


def history(db: Database, stored: StoredVersion) -> History:
    def records(query: LiteralString) -> list[dict[str, Any]]:
        """In the query, $1 is the model and $2 the version."""
        return [
            {key: json.loads(value) if key in ("metrics", "config") else value for key, value in row.items()}
            for row in db.read_catalog(query, stored.model, stored.version)
        ]

    versions = records(
        "SELECT model, version, deployed, source, training_rows, validation_rows, metrics::text, epochs, best_epoch, "
        "stop_reason, created_by, to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI') AS created "
        "FROM {schema}.model_versions WHERE model = $1 ORDER BY version DESC"
    )
    studies = records(
        "SELECT strategy, direction, metric, best_trial FROM {schema}.studies WHERE model = $1 AND version = $2"
    )
    return History(
        own=next(row for row in versions if row["version"] == stored.version),
        versions=versions,
        epochs=records(
            "SELECT epoch, loss, validation_loss, metrics::text FROM {schema}.training_log "
            "WHERE model = $1 AND version = $2 ORDER BY epoch"
        ),
        study=studies[0] if studies else None,
        trials=records(
            "SELECT trial, state, config::text, value, error FROM {schema}.trials "
            "WHERE model = $1 AND version = $2 ORDER BY trial"
        ),
    )
