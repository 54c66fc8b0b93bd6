"""`pretrain`, which makes a prior-fitted network of the caller's own."""

from dataclasses import asdict
from functools import partial
from typing import Any

from ...errors import UserError, feature_not_supported
from ...modules.deep_learning.fit import fingerprints
from ...modules.deep_learning.fit.fixed_run import RunRequest
from ...modules.prior_fitted import kinds
from ...modules.prior_fitted.config import PretrainingConfig
from ...modules.prior_fitted.pretraining import Pretraining, fingerprint
from ...ports.postgres.catalog import ownership, runs
from ..common import Call, arguments, placement, required
from . import run_options
from .observers import CheckpointWriter

_OF_RUNS = ("checkpoint_seconds", "checkpoint_steps", "keep_checkpoints", "max_steps", "resume", "time_budget")
_READERS = placement.READERS | {name: run_options.READERS[name] for name in _OF_RUNS}


def pretrain(call: Call, *, model: str | None, config: Any, options: Any) -> None:
    db, name = call.db, required("model", model)
    wanted, chosen = PretrainingConfig.parse(required("config", config)), arguments.options(options, _READERS)
    limits = run_options.limits({"time_budget": wanted.time_budget} | chosen)
    if wanted.time_budget not in (None, limits.time_budget):
        raise UserError('option "time_budget" contradicts config', hint="Give it in one place.")
    if chosen.get("engine") == "greenplum":
        raise feature_not_supported(
            'pretrain cannot use the engine "greenplum"',
            detail="That engine trains where a table's rows are, and pretraining reads no table.",
            hint='Use the engine "local" or "ray".',
        )
    db.check_can_commit("pretrain", "at every checkpoint")
    ownership.check_can_store(db, name)
    facts: dict[str, Any] = {"source": "synthetic tasks", "options": {**(options or {}), "config": wanted.stated}}
    with runs.running(db, name, "pretrain", alone=True) as progress:
        keep = chosen.get("keep_checkpoints", run_options.DEFAULT_KEPT_CHECKPOINTS)
        writer = CheckpointWriter(db, name, progress, facts, keep)
        resumed = writer.resume(
            partial(fingerprints.match, now=fingerprint(wanted)), wanted=chosen.get("resume", False)
        )
        writer.warn_of_restart()
        engine = call.place({"engine": "local"} | chosen if db.greenplum else chosen)
        interval = run_options.interval(chosen, commits=True)
        run = Pretraining(
            engine, wanted, RunRequest(observer=writer, limits=limits, interval=interval, resumed=resumed)
        )
        outcome = run.train()
        progress.report("finishing")
        version = kinds.converted(kinds.unconverted(wanted.tasks.design, wanted.stated, outcome.weights), engine.keras)
        last = outcome.kept
        facts |= {
            "training_rows": run.rows_seen,
            "metrics": {"loss": last.validation_loss},
            "epochs": last.epoch,
            "best_epoch": last.epoch,
            "stop_reason": outcome.stop_reason,
            "seconds": round(last.seconds, 3),
        }
        number = ownership.owned_or_new(db, name).add_version(version, facts, [asdict(e) for e in outcome.log])
        writer.finish()
    db.say(
        f'stored version {number} of network "{name}": stopped by {outcome.stop_reason} after {run.rows_seen} tasks, '
        f"with a loss of {last.validation_loss:.4g} on new ones"
    )
