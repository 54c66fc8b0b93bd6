"""`evaluate`."""

from ...errors import data_error, wrong_object_type
from ...modules.evaluation.evaluate import Evaluate, Evaluation
from ...modules.evaluation.sampling import WithSample
from ...modules.features.targets.base import Target, finite
from ...modules.model import Version
from ...ports.postgres.bridge import Database
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.examples import with_outcomes
from ...ports.postgres.related.sources import with_features
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.reading import TableSource
from ..common import Call, required
from .by_kind import by_kind
from .drift import warn_of_drift


@by_kind
def evaluate(call: Call, stored: versions.StoredVersion, *, source: str | None) -> dict[str, float]:
    version = versions.load_for_scoring(call.db, stored)
    rows = labelled_rows(call.db, version, source)
    results = call.engine.scan(rows, WithSample(Evaluate(version), version))
    evaluation = _total(call.db, [own for own, _ in results], rows.relation, version.target)
    warn_of_drift(call, stored, [sample for _, sample in results])
    return finite(evaluation.metrics())


def version_to_score(db: Database, model: str | None) -> Version:
    return versions.load_for_scoring(db, versions.find(db, required("model", model)))


def labelled_rows(db: Database, version: Version, source: str | None) -> TableSource:
    if not version.target.column:
        raise wrong_object_type(
            "the model has no target to measure it against",
            hint="Score rows with predict_value or predict_table, and explain them with explain_row.",
        )
    relation, related = relations.resolve(db, required("source", source)), version.encoding.related
    relation = with_features(db, with_outcomes(db, relation, related), related)
    return TableSource.of(db, relation, [*version.encoding.fields, version.target.field])


def measure(call: Call, job: Evaluate, rows: TableSource) -> Evaluation:
    return _total(call.db, call.engine.scan(rows, job), rows.relation, job.version.target)


def _total(db: Database, shards: list[Evaluation], source: relations.Relation, target: Target) -> Evaluation:
    check_measured(evaluation := sum(shards, Evaluation()), source, target)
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
