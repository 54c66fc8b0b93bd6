"""`evaluate`."""

from ..errors import DATA_EXCEPTION, UserError
from ..modules.deep_learning.features.targets import Target
from ..modules.deep_learning.metrics import finite
from ..modules.deep_learning.predictor import Evaluate, Evaluation
from ..modules.deep_learning.version import Version
from ..ports.postgres import catalog, relations
from ..ports.postgres.database import Database
from ..ports.postgres.reading import TableSource
from .arguments import required
from .call import Call


def evaluate(call: Call, *, model: str | None, source: str | None) -> dict[str, float]:
    version = version_to_score(call.db, model)
    return finite(measure(call, Evaluate(version), labelled_rows(call.db, version, source)).metrics())


def version_to_score(db: Database, model: str | None) -> Version:
    return catalog.load_for_scoring(db, catalog.find(db, required("model", model)))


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
        raise UserError(
            f'{source.shown} has no row with a value in "{target.column}"',
            sqlstate=DATA_EXCEPTION,
            hint="Evaluation compares predictions with known answers. To predict only, use predict_table.",
        )
