"""`evaluate`."""

from ...errors import data_error
from ...modules.evaluation.evaluate import Evaluate, Evaluation
from ...modules.features.targets.base import Target, finite
from ...modules.model import Version
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import versions
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.reading import TableSource
from ..common import Call, required


def evaluate(call: Call, *, model: str | None, source: str | None) -> dict[str, float]:
    version = version_to_score(call.db, model)
    return finite(measure(call, Evaluate(version), labelled_rows(call.db, version, source)).metrics())


def version_to_score(db: Database, model: str | None) -> Version:
    return versions.load_for_scoring(db, versions.find(db, required("model", model)))


def labelled_rows(db: Database, version: Version, source: str | None) -> TableSource:
    relation = relations.resolve(db, required("source", source))
    return TableSource.of(db, relation, [*version.encoding.fields, version.target.field])


def measure(call: Call, job: Evaluate, rows: TableSource) -> Evaluation:
    db, evaluation = call.db, sum(call.engine.scan(rows, job), Evaluation())
    check_measured(evaluation, rows.relation, job.version.target)
    if evaluation.unlabelled:
        db.say(f"left out {evaluation.unlabelled} rows whose target is NULL")
    if evaluation.unknown:
        db.say(f"{evaluation.unknown} rows have a label that the model does not know, and count as wrong")
    return evaluation


def check_measured(evaluation: Evaluation, source: relations.Relation, target: Target) -> None:
    if not evaluation.rows:
        raise data_error(
            f'{source.shown} has no row with a value in "{target.column}"',
            hint="Evaluation compares predictions with known answers. To predict only, use predict_table.",
        )
