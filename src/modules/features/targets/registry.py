"""All targets. Without a `task`, the first that suits a column is chosen."""

from .anomaly import Anomaly
from .base import Target
from .classification import Classification
from .regression import Regression
from .summary import TargetColumn, TargetSummary

TARGETS: dict[str, type[Target]] = {target.task: target for target in (Regression, Classification, Anomaly)}


def choose_target(column: TargetColumn, summary: TargetSummary, task: str | None) -> Target:
    return next(filter(None, (target.choose(column, summary, task) for target in TARGETS.values())))
