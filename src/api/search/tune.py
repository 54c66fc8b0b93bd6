"""`tune`."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

from ...modules.deep_learning.search import tune as searching
from ...modules.deep_learning.search.slots import WorkerSlot
from ...ports.local.engine import LocalEngine
from ...ports.local.processes import Pool
from ...ports.local.spool_engine import SpoolEngine
from ...ports.postgres.catalog import ownership, runs, studies
from ...values import choice, whole
from ..common import Call, arguments, required
from ..common.placement import PlacementOptions, engine_for
from ..training import fit, fit_options, fit_request
from ..training.observers import ProgressObserver

# These belong to one long run, or to a network that exists already.
_ONLY_OF_FIT = (
    "checkpoint_seconds checkpoint_steps fine_tune freeze keep_checkpoints object_table resume tensorboard warm_start"
)
READERS = {key: reader for key, reader in fit_options.READERS.items() if key not in _ONLY_OF_FIT.split()}


def tune(call: Call, *, space: Any, strategy: str | None, trials: int | None, **rest: Any) -> dict[str, Any]:
    db, started = call.db, time.monotonic()
    given = fit_request.FitArguments(architecture=None, compile_params=None, fit_params=None, **rest)
    ownership.check_can_store(db, name := required("model", given.model))
    options = arguments.options(given.options, READERS)
    request, source, validation = fit_request.read(db, given, options)
    plan = searching.TuningRequest(
        request,
        space,
        choice('argument "strategy"', "tpe" if strategy is None else strategy, searching.STRATEGIES),
        None if trials is None else whole('argument "trials"', trials, high=searching.MAX_TRIALS),
    )
    with runs.running(db, name, "tune", alone=False) as progress, _slots(call, options, plan.trials) as slots:
        tuned = searching.tune(slots, source, validation, plan, ProgressObserver(db, progress))
        row = fit.store(db, given, tuned.fitted, options, started)
    definition = {key: getattr(tuned, key) for key in ("space", "metric", "direction")}
    definition |= {"strategy": plan.strategy, "options": given.options or {}}
    studies.record_tuning(db, name, row["version"], definition, tuned.records)
    return row


@contextlib.contextmanager
def _slots(call: Call, options: Mapping[str, Any], most: int) -> Iterator[list[WorkerSlot]]:
    """Gives each segment an engine of its own. On Greenplum's segments the rows are apart, so they share each trial."""
    whole_engine, placement, settings = call.place(options), PlacementOptions.of(call.db, options), call.settings
    if not isinstance(whole_engine, SpoolEngine):
        yield [WorkerSlot(whole_engine, lambda: None)]
        return
    count = wanted = min(whole_engine.max_segments, most)
    if isinstance(whole_engine, LocalEngine):
        wanted = min(wanted, settings.threads)
        count = call.pool.quota.acquire(wanted, whole_engine.limits)
    with contextlib.ExitStack() as stack:
        slots = []
        for rank in range(count):
            pool = Pool(call.pool.quota) if rank else call.pool
            engine = engine_for(replace(placement, segments=1, slot=(rank, wanted)), call.db, settings, pool)
            slots.append(WorkerSlot(engine, pool.stop))
            # Only the first slot's workers are the connection's own, and may stay warm.
            stack.callback(pool.stop if rank else slots[0].close)
            call.keep(engine)
            cast(SpoolEngine, engine).start_workers()
        # The number of slots decides what each trial knows, so it must not depend on how busy the server is.
        yield [slots[rank % count] for rank in range(wanted)]
