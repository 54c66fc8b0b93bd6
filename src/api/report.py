"""`report`."""

from ..modules.deep_learning.predictor import Predictor
from ..modules.report.findings import Diagnose, Findings
from ..modules.report.importance import sensitivities
from ..modules.report.page import Report, render
from ..modules.report.profile import Profile
from ..ports.postgres import catalog
from ..ports.postgres.history import history
from .arguments import required
from .call import Call
from .evaluate import labelled_rows, measure
from .explain import importances


def report(call: Call, *, model: str | None, source: str | None) -> dict[str, str]:
    stored = catalog.find(call.db, required("model", model))
    version = catalog.load(call.db, stored, whole=True)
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
