"""`report`."""

from ...modules.evaluation.findings import Diagnose, Findings
from ...modules.evaluation.importance import sensitivities
from ...modules.evaluation.profile import Profile
from ...modules.model import Predictor
from ...modules.report.page import Report, render
from ...ports.postgres.catalog import versions
from ...ports.postgres.catalog.history import history
from ..common import Call, required
from .evaluate import labelled_rows, measure
from .explain import importances


def report(call: Call, *, model: str | None, source: str | None) -> dict[str, str]:
    stored = versions.find(call.db, required("model", model))
    version = versions.load(call.db, stored, whole=True)
    profile = Profile.of(version)
    if source is None:
        findings = profile.findings if profile else None
        ranked = sensitivities(Predictor(version), profile.background, call) if profile else []
    else:
        rows = labelled_rows(call.db, version, source)
        findings = Findings.of(measure(call, Diagnose(version), rows), profile.guess if profile else None)
        ranked = importances(call, version, rows)
    contents = Report(
        version=version,
        history=history(call.db, stored),
        source=source,
        findings=findings,
        importances=ranked,
        warnings=profile.warnings if profile else [],
    )
    return {"page": render(contents)}
