"""`report`."""

from ...modules.evaluation.findings import Diagnose, Findings
from ...modules.evaluation.importance import sensitivities
from ...modules.evaluation.profile import Profile
from ...modules.evaluation.thresholds import ScoreCounts
from ...modules.model import Predictor
from ...modules.report.page import Report, render
from ...ports.postgres.catalog import versions
from ...ports.postgres.catalog.history import history
from ...ports.postgres.tables import relations
from ..common import Call
from .by_kind import by_kind
from .drift import drift_table
from .evaluate import labelled_rows, measure
from .explain import importances


@by_kind
def report(call: Call, stored: versions.StoredVersion, *, source: str | None) -> dict[str, str]:
    version = versions.load(call.db, stored, whole=True)
    profile = Profile.of(version)
    column = version.target.column
    labels_itself = (related := version.encoding.related) and related.future and related.future.outcome
    measured = source is not None and bool(
        labels_itself or (column and relations.resolve(call.db, source).find(column))
    )
    if not measured:
        findings, scores = (profile.findings, profile.scores) if profile else (None, None)
        ranked = sensitivities(Predictor(version), profile.background, call) if profile else []
    else:
        rows = labelled_rows(call.db, version, source)
        evaluation = measure(call, Diagnose(version), rows)
        findings = Findings.of(evaluation, profile.guess if profile else None)
        scores = ScoreCounts.of_tally(version.target, evaluation.tally.tally)
        ranked = importances(call, version, rows)
    contents = Report(
        version=version,
        history=history(call.db, stored),
        source=source,
        measured=measured,
        findings=findings,
        scores=scores,
        drift=None if source is None else drift_table(call, stored, source),
        importances=ranked,
        warnings=profile.warnings if profile else [],
    )
    return {"page": render(contents)}
