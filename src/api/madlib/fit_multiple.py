"""`madlib_keras_fit_multiple_model`."""

import contextlib
import secrets
from collections.abc import Iterator

from ...errors import UserError
from ...ports.postgres.madlib import Cell, MultiModelTables, PackedTable, Selection
from ..common import Call
from . import common
from .multi_model import CandidateModels


def madlib_keras_fit_multiple_model(
    call: Call,
    *,
    source_table: str | None,
    model_output_table: str | None,
    model_selection_table: str | None,
    num_iterations: int | None,
    use_gpus: bool | None,
    validation_table: str | None,
    metrics_compute_frequency: int | None,
    warm_start: bool | None,
    name: str | None,
    description: str | None,
) -> None:
    db = call.db
    started = common.now(db)
    training = PackedTable(db, "source_table", source_table)
    selection = Selection.read(db, model_selection_table)
    output = MultiModelTables(db, model_output_table, warm=bool(warm_start))
    packed = training, common.validation(db, validation_table, training)
    count, frequency = common.iteration_counts(num_iterations, metrics_compute_frequency)

    candidates = CandidateModels(call, packed, selection.sources, output, use_gpus=use_gpus, seed=secrets.randbits(30))
    for key, configuration in selection.configurations.items():
        with _error_context(key):
            candidates.parse(configuration)
    models = []
    for key, configuration in selection.configurations.items():
        with _error_context(key):
            models.append(candidates.prepare(key, configuration))
    candidates.run.train(models, count, frequency)

    summary: dict[str, Cell] = {
        **candidates.opening_cells(source_table, validation_table, model_selection_table),
        "object_table": ("text", candidates.object_table),
        "num_iterations": ("int4", count),
        "metrics_compute_frequency": ("int4", frequency),
        "warm_start": ("bool", bool(warm_start)),
        "name": ("text", name),
        "description": ("text", description),
        **candidates.closing_cells(models, started),
        "metrics_iters": ("int4[]", [*range(frequency, count, frequency), count]),
    }
    candidates.write({model: {} for model in models}, summary)


@contextlib.contextmanager
def _error_context(key: int) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        error.detail = f"{error.detail} It was found while preparing mst_key {key}.".strip()
        raise
