"""`evaluate_checkpoints` and `promote_checkpoint`."""

import time
from typing import Any

from ...errors import listing, undefined_object
from ...modules.deep_learning.fit import checkpoints as contents
from ...modules.deep_learning.stored.kind import VERSION_PARTS
from ...modules.evaluation.evaluate import Evaluate, Evaluation
from ...modules.features.targets.base import finite
from ...ports.postgres.bridge import Database, Row
from ...ports.postgres.catalog import checkpoints, ownership, versions
from ...values import whole
from ..common import Call, required
from ..scoring.evaluate import check_measured, labelled_rows


def evaluate_checkpoints(
    call: Call, *, model: str | None, source: str | None, every: int | None
) -> list[dict[str, Any]]:
    db, stride = call.db, whole('argument "every"', 1 if every is None else every)
    chosen = _listed(db, required("model", model))[::-stride][::-1]
    last = checkpoints.load(db, chosen[-1], ["encoding"])
    last.kind.check_predicts()
    rows = labelled_rows(db, last, source)
    table = call.engine.open(rows)
    results = []
    for row in chosen:
        started = time.monotonic()
        evaluation = sum(table.run(Evaluate(checkpoints.load(db, row, VERSION_PARTS))), Evaluation())
        check_measured(evaluation, rows.relation, last.target)
        metrics, seconds = finite(evaluation.metrics(top_5=True)), round(time.monotonic() - started, 3)
        results.append({"step": row["step"], "epoch": row["epoch"], "metrics": metrics, "seconds": seconds})
    return results


def promote_checkpoint(call: Call, *, model: str | None, step: int | None) -> int:
    db, name, step = call.db, required("model", model), required("step", step)
    owned = ownership.owned(db, name)
    by_step = {row["step"]: row for row in _listed(db, name)}
    if (row := by_step.get(step)) is None:
        raise undefined_object(
            f'model "{name}" has no checkpoint of step {step}',
            hint=f"It has those of the steps {listing(map(str, by_step))}.",
        )
    checkpoint = checkpoints.load(db, row, [*VERSION_PARTS, "samples", "run", "config"])
    run = contents.facts(checkpoint)
    facts = row["facts"] | {
        "metrics": {} if row["validation_loss"] is None else {"loss": row["validation_loss"], **row["metrics"]},
        **{name: run[name] for name in ("training_rows", "validation_rows", "seconds")},
        "epochs": row["epoch"],
        "best_epoch": row["epoch"],
        "stop_reason": "checkpoint",
    }
    return owned.add_version(checkpoint.kind.promoted(checkpoint, call), facts, run["log"])


def _listed(db: Database, name: str) -> list[Row]:
    if runs := checkpoints.runs(db, versions.check_name(name)):
        return runs[-1]
    if not ownership.check_owner(db, name):
        raise versions.unusable(db, name)
    raise undefined_object(f'model "{name}" has no checkpoints', hint="A run of train takes them.")
