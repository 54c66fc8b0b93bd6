"""`explain` and `confusion_matrix`."""

from typing import Any

from ...errors import DATA_EXCEPTION, WRONG_OBJECT_TYPE, UserError
from ...modules.evaluation.findings import Diagnose
from ...modules.evaluation.importance import Importance, PermutationLosses, PermuteColumns
from ...modules.model.version import Version
from ...ports.postgres.tables.reading import TableSource
from ..common.call import Call
from .evaluate import labelled_rows, measure, version_to_score


def explain(call: Call, *, model: str | None, source: str | None) -> list[dict[str, Any]]:
    version = version_to_score(call.db, model)
    return [each._asdict() for each in importances(call, version, labelled_rows(call.db, version, source))]


def importances(call: Call, version: Version, rows: TableSource) -> list[Importance]:
    losses = sum(call.engine.scan(rows, PermuteColumns(version)), PermutationLosses())
    if losses.rows < 2:
        raise UserError(
            f'{rows.relation.shown} has fewer than two rows with a "{version.target.column}" that the model knows',
            sqlstate=DATA_EXCEPTION,
            hint="Importance is measured by shuffling rows with known answers. For one row, use explain_row.",
        )
    return losses.importances(version)


def confusion_matrix(call: Call, *, model: str | None, source: str | None) -> list[dict[str, Any]]:
    version = version_to_score(call.db, model)
    if not (target := version.target).labels:
        hint = "Use evaluate or report."
        raise UserError(f'model "{model}" is for {target.task}', sqlstate=WRONG_OBJECT_TYPE, hint=hint)
    pairs = measure(call, Diagnose(version), labelled_rows(call.db, version, source)).tally.detail.labelled(target)
    return [{"actual": actual, "predicted": predicted, "count": count} for actual, predicted, count in pairs]
