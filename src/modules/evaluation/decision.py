"""Gives a version of two classes another threshold."""

from collections.abc import Mapping
from dataclasses import replace

from ..model import Version
from ..model.serialization import encoding_part
from ..model.version import FORMAT
from .profile import Profile
from .thresholds import redecided


def with_threshold(
    version: Version, threshold: float, metrics: Mapping[str, float]
) -> tuple[Version, dict[str, float]]:
    """Returns the version, and its fit's `metrics`, as they are at that threshold. What is not known is left out."""
    target, profile = version.target.with_decision(None, threshold, None), Profile.of(version)
    parts = encoding_part(version.encoding, target)
    confusion = profile.scores.confusion(threshold) if profile and profile.scores else None
    if profile:
        findings, matrix = profile.findings, []
        if confusion is not None and confusion.sum() == findings.rows:
            # The matrix counts rows, and not weights. It is in the order of the classes, and ends with all others.
            ordered = confusion if target.positive else confusion[::-1, ::-1]
            matrix = [[*map(round, row), 0] for row in ordered.tolist()] + [[0, 0, 0]]
        findings = replace(findings, metrics=redecided(findings.metrics, confusion), matrix=matrix, mistakes=[])
        parts |= replace(profile, findings=findings).part()
    return replace(version.with_parts(parts), format=FORMAT), redecided(metrics, confusion)
