"""`thresholds` and `set_threshold`."""

from typing import Any

from ...errors import wrong_object_type
from ...modules.evaluation.decision import with_threshold
from ...modules.evaluation.thresholds import CountScores, threshold_of
from ...modules.model import Version
from ...ports.postgres.catalog import ownership, versions
from ...values import number
from ..common import Call, required
from .evaluate import labelled_rows, measure, version_to_score


def thresholds(call: Call, *, model: str | None, source: str | None) -> list[dict[str, Any]]:
    version = version_to_score(call.db, model)
    current = _threshold(model, version)
    counts = measure(call, CountScores(version), labelled_rows(call.db, version, source)).tally
    return [row._asdict() | {"flagged": round(row.flagged)} for row in counts.table(current)]


def set_threshold(call: Call, *, model: str | None, threshold: float | None) -> int:
    db, reference = call.db, required("model", model)
    threshold = number('argument "threshold"', required("threshold", threshold), high=1)
    # The lock comes first, so that the deployed version is still that when the new one takes its place.
    owned = ownership.owned(db, versions.find(db, reference).model)
    stored = versions.find(db, f"{owned.name}@{owned.deployed}" if reference == owned.name else reference)
    version = versions.load(db, stored, whole=True)
    _threshold(model, version)
    facts, log = owned.history(stored.version)
    changed, metrics = with_threshold(version, threshold, facts["metrics"])
    facts |= {"metrics": metrics, "options": (facts["options"] or {}) | {"threshold": threshold}}
    return owned.add_version(changed, facts, log, base=stored.version)


def _threshold(model: str | None, version: Version) -> float:
    if (threshold := threshold_of(target := version.target)) is None:
        raise wrong_object_type(
            f'model "{model}" has no threshold',
            detail=f"It has {len(target.labels)} classes." if target.labels else f"It is for {target.task}.",
            hint="Only a model of two classes has one.",
        )
    return threshold
