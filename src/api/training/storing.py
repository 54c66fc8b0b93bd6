"""The end of every fit: its version is added, and its row is returned."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...modules.deep_learning.fit.trainer import TrainingResult
from ...modules.model import Version
from ...ports.postgres.catalog.ownership import OwnedModel


def add_version(
    model: OwnedModel,
    version: Version,
    facts: Mapping[str, Any],
    outcome: TrainingResult | None,
    options: Mapping[str, Any],
    started: float,
    *,
    deploy: bool,
) -> dict[str, Any]:
    """`facts` are the columns of the version's row, with "training_rows" and "metrics". A run has an `outcome`."""
    facts, log = {**facts, "seconds": round(time.monotonic() - started, 3)}, outcome.log if outcome else []
    if outcome:
        epochs = (log[-1] if log else outcome.kept).epoch
        facts |= {"epochs": epochs, "best_epoch": outcome.kept.epoch, "stop_reason": outcome.stop_reason}
    number = model.add_version(version, facts, [asdict(epoch) for epoch in log], deploy=deploy)
    if "keep_versions" in options:
        model.prune_versions(options["keep_versions"])
    result = {key: facts[key] for key in ("training_rows", "metrics", "seconds")}
    return result | {"model": model.name, "version": number, "task": version.target.task}
