"""Stores a model's checkpoints. They are its owner's alone: a grant to score does not reach them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ....errors import UNDEFINED_OBJECT, UserError
from ....modules.deep_learning.fit.request import Checkpoint
from ....modules.exchange.kinds import kind_named
from ....modules.model.version import FORMAT, Version
from ..bridge.database import Database, Row
from . import pieces
from .ownership import OwnedModel, check_owner
from .writing import cascade, insert


def save(model: OwnedModel, checkpoint: Checkpoint, facts: Mapping[str, Any], keep: int | None, *, first: bool) -> None:
    """A run's `first` checkpoint replaces those of the run before."""
    db = model.db
    if first:
        db.as_owner("DELETE FROM pgfit_models.checkpoints WHERE model_id = $1", model.id)
        cascade(db)
    row = {name: value for name, value in vars(checkpoint).items() if name != "parts"}
    row |= {"model_id": model.id, "format": FORMAT, "bytes": sum(map(len, checkpoint.parts.values()))}
    insert(model.db, "checkpoints", [row | {"facts": facts}])
    for piece in pieces.split(checkpoint.parts):
        db.as_owner(
            "INSERT INTO pgfit_models.checkpoint_parts VALUES ($1, $2, $3, $4, $5)", model.id, checkpoint.step, *piece
        )
    rows = db.as_owner("SELECT step, score FROM pgfit_models.checkpoints WHERE model_id = $1", model.id)
    for step in surplus({row["step"]: row["score"] for row in rows}, keep):
        db.as_owner("DELETE FROM pgfit_models.checkpoints WHERE model_id = $1 AND step = $2", model.id, step)
    cascade(db)


def surplus(scores: Mapping[int, float | None], keep: int | None) -> list[int]:
    """Takes the checkpoints' scores by step, and returns the steps that are neither among the last nor the best."""
    best = min(scores, key=lambda step: (scores[step] is None, scores[step] or 0, step))
    return [step for step in sorted(scores)[: -(keep or len(scores))] if step != best]


def listed(db: Database, name: str) -> list[Row]:
    """Returns the model's checkpoints, oldest first and without their parts."""
    if not check_owner(db, name):
        return []
    rows = db.as_owner(
        "SELECT model_id, step, epoch, seconds, validation_loss, metrics::text, facts::text, kind, format "
        "FROM pgfit_models.checkpoints c JOIN pgfit_models.models m ON m.id = c.model_id "
        "WHERE m.name = $1 ORDER BY step",
        name,
    )
    return [row | {"metrics": json.loads(row["metrics"]), "facts": json.loads(row["facts"])} for row in rows]


def load(db: Database, row: Row, names: Sequence[str] | None = None) -> Version:
    query = "SELECT name, piece, data FROM pgfit_models.checkpoint_parts WHERE model_id = $1 AND step = $2"
    if names is None:
        parts = db.as_owner(query, row["model_id"], row["step"])
    else:
        parts = db.as_owner(query + " AND name = ANY ($3)", row["model_id"], row["step"], list(names))
    if not parts:
        raise UserError(
            f"the checkpoint of step {row['step']} has just been pruned",
            sqlstate=UNDEFINED_OBJECT,
            hint="While the run goes on, use a REPEATABLE READ transaction.",
        )
    return Version(pieces.joined(parts), kind_named(row["kind"], row["format"]), row["format"])
