"""Stores a model's checkpoints. They are its owner's alone: a grant to score does not reach them."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from ....errors import undefined_object
from ....modules.deep_learning.fit.request import Checkpoint
from ....modules.exchange.kinds import kind_named
from ....modules.model.version import FORMAT, Version
from ..bridge import Database, Row
from . import encoders, trust
from .ownership import OwnedModel, check_owner
from .versions import join_pieces
from .writing import cascade, insert, split_parts

_OTHER_RUNS = "FROM pgfit_models.checkpoints WHERE model_id = $1 AND run <> $2"


def begin(model: OwnedModel, *, temporary: bool = False) -> int:
    """Returns the number of a new run. Of the others only the longest that did not finish is kept.

    A `temporary` run is to be discarded at its end, and so leaves the finished ones too.
    """
    last = "SELECT coalesce(max(run), 0) AS run FROM pgfit_models.checkpoints WHERE model_id = $1"
    run: int = model.db.as_owner(last, model.id)[0]["run"] + 1
    longest = "SELECT run " + _OTHER_RUNS + " AND NOT finished ORDER BY seconds DESC LIMIT 1"
    others = "DELETE " + _OTHER_RUNS + " AND NOT (finished AND $3) AND run IS DISTINCT FROM (" + longest + ")"
    model.db.as_owner(others, model.id, run, temporary)
    return run


def discard(model: OwnedModel, run: int) -> None:
    model.db.as_owner("DELETE FROM pgfit_models.checkpoints WHERE model_id = $1 AND run = $2", model.id, run)


def finish(model: OwnedModel, run: int) -> None:
    """Marks a run that has stored its version. It replaces an unfinished one that had not trained for longer."""
    db, key = model.db, (model.id, run)
    finishing = "UPDATE pgfit_models.checkpoints SET finished = true WHERE model_id = $1 AND run = $2 RETURNING seconds"
    seconds = max((row["seconds"] for row in db.as_owner(finishing, *key)), default=0.0)
    longer = "SELECT run " + _OTHER_RUNS + " AND NOT finished AND seconds > $3"
    db.as_owner("DELETE " + _OTHER_RUNS + " AND run NOT IN (" + longer + ")", *key, seconds)
    cascade(db)


def save(model: OwnedModel, run: int, checkpoint: Checkpoint, facts: Mapping[str, Any], keep: int | None) -> None:
    db, key = model.db, (model.id, run)
    parts = encoders.stored_parts(db, checkpoint.parts)
    row = {name: value for name, value in vars(checkpoint).items() if name != "parts"}
    row |= {"model_id": model.id, "run": run, "format": FORMAT, "bytes": sum(map(len, parts.values()))}
    insert(model.db, "checkpoints", [row | {"facts": facts}])
    template = "INSERT INTO pgfit_models.checkpoint_parts VALUES ($1, $3, $4, $5, $6, $2)"
    for piece in split_parts(parts):
        db.as_owner(template, *key, checkpoint.step, *piece)
    rows = db.as_owner("SELECT step, score FROM pgfit_models.checkpoints WHERE model_id = $1 AND run = $2", *key)
    for step in surplus({row["step"]: row["score"] for row in rows}, keep):
        db.as_owner("DELETE FROM pgfit_models.checkpoints WHERE model_id = $1 AND run = $2 AND step = $3", *key, step)
    cascade(db)


def surplus(scores: Mapping[int, float | None], keep: int | None) -> list[int]:
    """Takes the checkpoints' scores by step, and returns the steps that are neither among the last nor the best."""
    best = min(scores, key=lambda step: (scores[step] is None, scores[step] or 0, step))
    return [step for step in sorted(scores)[: -(keep or len(scores))] if step != best]


def runs(db: Database, name: str) -> list[list[Row]]:
    """Returns the checkpoints of each of the model's runs, both oldest first, and without their parts."""
    if not check_owner(db, name):
        return []
    rows = db.as_owner(
        "SELECT model_id, run, step, epoch, validation_loss, metrics::text, facts::text, kind, format "
        "FROM pgfit_models.checkpoints c JOIN pgfit_models.models m ON m.id = c.model_id "
        "WHERE m.name = $1 ORDER BY max(c.created_at) OVER (PARTITION BY run), step",
        name,
    )
    rows = [row | {"metrics": json.loads(row["metrics"]), "facts": json.loads(row["facts"])} for row in rows]
    return [list(own) for _, own in groupby(rows, lambda row: row["run"])]


def load(db: Database, row: Row, names: Sequence[str] | None = None) -> Version:
    query = "SELECT name, piece, data FROM pgfit_models.checkpoint_parts WHERE (model_id, run, step) = ($1, $2, $3)"
    key = row["model_id"], row["run"], row["step"]
    parts = (
        db.as_owner(query + " AND name = ANY ($4)", *key, [*names, encoders.USES])
        if names
        else db.as_owner(query, *key)
    )
    if not parts:
        raise undefined_object(
            f"the checkpoint of step {row['step']} has just been pruned",
            hint="While the run goes on, use a REPEATABLE READ transaction.",
        )
    whole = encoders.whole_parts(db, join_pieces(parts))
    return trust.checkpoint(db, Version(whole, kind_named(row["kind"], row["format"]), row["format"]))
