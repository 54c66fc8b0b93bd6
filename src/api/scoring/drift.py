"""`drift`, and the warning of it that other functions give about the rows that they read anyway."""

from collections.abc import Sequence
from typing import Any

from ...errors import UserError, data_error, object_not_in_prerequisite_state
from ...modules.evaluation.drift.comparison import Drift, DriftCheck
from ...modules.evaluation.profile import PART, Profile
from ...modules.evaluation.sampling import Drawn, Sample, rows_that_fit, united
from ...modules.model.checks import reading
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.sources import with_features
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.reading import TableSource
from ..common import Call, required

_SAMPLE_ROWS = 100_000
_PROFILE = "the model's profile"
# These columns of `drift` tell of the training rows, so they need the privilege "read".
_TRAINED = ("distance", "trained_null_share", "unseen_share", "importance")


def drift(call: Call, *, model: str | None, source: str | None) -> list[dict[str, Any]]:
    stored = versions.find(call.db, required("model", model))
    if (rows := drift_table(call, stored, required("source", source))) is None:
        raise object_not_in_prerequisite_state(
            f'model "{model}" has recorded nothing of its training rows',
            detail="A model that was trained elsewhere has no such record, and neither has a promoted checkpoint.",
            hint="Use a version that fit or tune has made.",
        )
    hidden = {} if stored.readable else dict.fromkeys(_TRAINED)
    shown = ("feature", "drifted", "null_share", *_TRAINED)
    return [{name: getattr(row, name) for name in shown} | hidden for row in rows]


def drift_table(call: Call, stored: versions.StoredVersion, source: str) -> list[Drift] | None:
    if (check := _check(call, stored)) is None:
        return None
    predictor = call.predictor(stored)
    relation = with_features(call.db, relations.resolve(call.db, source), predictor.encoding.related)
    rows = TableSource.of(call.db, relation, predictor.encoding.fields)
    sample = united(call.engine.scan(rows, Sample(rows_that_fit(predictor, _SAMPLE_ROWS))))
    if not sample.count:
        raise data_error(f"{relation.shown} has no rows", hint="Give the rows that the model is to score.")
    with reading(_PROFILE):
        return check.table(sample, predictor, call)


def _check(call: Call, stored: versions.StoredVersion) -> DriftCheck | None:
    def make() -> DriftCheck | None:
        profile = Profile.of(version := versions.load_for_scoring(call.db, stored, only=("encoding", PART)))
        return DriftCheck(version.encoding, profile.background, profile.reference) if profile else None

    return call.kept((stored.digest, "drift"), make)


def warn_of_drift(call: Call, stored: versions.StoredVersion, samples: Sequence[Drawn]) -> None:
    """Takes a sample from each shard. The warning names columns, and no value, so the privilege "score" will do."""
    if not (sample := united(samples)).count or (check := _check(call, stored)) is None:
        return
    try:
        with reading(_PROFILE):
            columns = check.warning(sample, sum(seen for seen, _ in samples), lambda: call.predictor(stored), call)
    except UserError as error:
        # An imported profile that does not suit its model must not cost the caller the scores.
        if error.sqlstate != data_error:
            raise
        return call.db.say(f"could not check for drift: {error.message}")
    if columns:
        call.db.say(
            f'the source has drifted from the rows that model "{stored.model}" was fitted on, in {columns}; '
            f"see {call.db.schema_name}.drift",
            "warning",
        )
