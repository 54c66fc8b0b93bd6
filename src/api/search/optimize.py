"""`optimize`: the loop of asking, measuring and telling, with a function of the caller's as the measure."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from ...errors import external_routine_exception, shorten
from ...modules.tuning import Search, Space, TrialRecord
from ...modules.tuning.goal import Goal, Progress
from ...ports.postgres.catalog.studies import Study
from ...ports.postgres.tables.callbacks import MeasureCallback
from ...values import whole
from ..common import Call, required
from . import studies

_DEFAULT_BATCH_SIZE = 8


def optimize(call: Call, *, study: str | None, measure: str | None, trials: int | None, options: Any) -> None:
    db = call.db
    db.check_can_commit("optimize", "after each batch", "ask")
    found = studies.owned(db, study)
    chosen = {**found.options, **studies.read_options(db, options, Space.parse(found.space), found.strategy)}
    goal = Goal(
        trials=whole('argument "trials"', required("trials", trials)),
        target=found.sign * chosen["stop_threshold"] if "stop_threshold" in chosen else None,
        **{key: chosen[key] for key in ("min_improvement", "patience", "time_budget") if key in chosen},
    )
    function = MeasureCallback.find(db, required("measure", measure), found.sign)
    search = studies.search_of(found, chosen)
    losses = [(record.trial(found.sign).loss, record.origin) for record in found.records()]
    baseline = next((loss for loss, origin in reversed(losses) if origin == "baseline"), None)
    progress = Progress(goal, (loss for loss, _ in losses), baseline)
    reason = progress.stop_reason()
    while not reason:
        reason = _run_batch(found, search, function, chosen, progress)
        db.commit()
    _report(found, progress.trials, reason)


def _run_batch(
    study: Study, search: Search, measure: MeasureCallback, options: Mapping[str, Any], progress: Progress
) -> str | None:
    """Is one transaction, so a cancel leaves no trial running. Returns the reason to stop, if there is one."""
    study.lock()
    records, size = study.records(), options.get("batch_size", _DEFAULT_BATCH_SIZE)
    done: list[TrialRecord] = []
    waiting: list[TrialRecord] = []
    reason = None
    while len(done) < size and not reason:
        # TPE learns from every result, where the others would only repeat their work.
        count = 1 if search.strategy == "tpe" else size - len(done)
        if not (waiting := waiting or studies.propose(search, study, records + done, options, count)):
            reason = "the end of the space"
            break
        asked, began = waiting.pop(0), time.monotonic()
        record = TrialRecord(config=asked.config, origin=asked.origin)
        result = measure(record.config, study.sign * progress.best if math.isfinite(progress.best) else None)
        done.append(record.finished(result, seconds=time.monotonic() - began))
        progress.observe(done[-1].trial(study.sign).loss, baseline=record.origin == "baseline")
        reason = progress.stop_reason()
    study.add(done)
    return reason


def _report(study: Study, count: int, reason: str) -> None:
    records = study.records()
    tried = [record for record in records if record.origin != "baseline"]
    if count and not any(record.value is not None for record in tried):
        raise external_routine_exception(
            f'every trial of study "{study.name}" has failed',
            detail=f"The last error was: {shorten(next(r.error for r in reversed(tried) if r.error), 300)}",
            hint=f"The view {study.db.schema_name}.trials has each trial's error.",
        )
    message = f"stopped by {reason} after {count} trials"
    if measured := [record for record in records if record.value is not None]:
        best = min(measured, key=lambda record: study.sign * (record.value or 0))
        config = "the baseline" if best.origin == "baseline" else json.dumps(best.config, ensure_ascii=False)
        message += f"; the best value is {best.value:.6g}, for {shorten(config, 300)}"
    study.db.say(message)
