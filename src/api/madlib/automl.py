"""`madlib_keras_automl`."""

import math
from typing import Any

from ...errors import duplicate_table
from ...modules.deep_learning.madlib import automl
from ...modules.deep_learning.madlib.multi_model import CandidateModel
from ...ports.postgres.madlib import Cell, MultiModelTables, NewSelection, PackedTable
from ...values import choice
from ..common import Call
from . import common, selection
from .multi_model import CandidateModels


def madlib_keras_automl(
    call: Call,
    *,
    source_table: str | None,
    model_output_table: str | None,
    model_arch_table: str | None,
    model_selection_table: str | None,
    model_id_list: list[Any] | None,
    compile_params_grid: str | None,
    fit_params_grid: str | None,
    automl_method: str | None,
    automl_params: str | None,
    random_state: int | None,
    object_table: str | None,
    use_gpus: bool | None,
    validation_table: str | None,
    metrics_compute_frequency: int | None,
    name: str | None,
    description: str | None,
) -> None:
    db = call.db
    started = common.now(db)
    training = PackedTable(db, "source_table", source_table)
    output = MultiModelTables(db, model_output_table, warm=False)
    best_table = NewSelection(db, model_selection_table)
    if {name.sql for name in best_table.names} & set(output.tables):
        raise duplicate_table(
            "model_output_table and model_selection_table would share a table", hint="Give them different names."
        )
    packed = training, common.validation(db, validation_table, training)
    sources = selection.sources_of(model_arch_table, object_table)
    ids = selection.model_ids(db, model_arch_table, model_id_list)
    grid = selection.grid_of(ids, compile_params_grid, fit_params_grid)
    method_name = choice('argument "automl_method"', automl_method or "hyperband", automl.DEFAULT_PARAMS)
    params = automl_params or automl.DEFAULT_PARAMS[method_name]
    method, seed = automl.method(method_name, params, metrics_compute_frequency), selection.seed_of(random_state)

    candidates = CandidateModels(call, packed, sources, output, use_gpus=use_gpus, seed=seed)
    # A value that is drawn late must not end a search that has run for hours.
    for model_id, (compile, _) in [(own.model_id, candidates.parse(own)) for own in grid.covering_set()]:
        candidates.spec(model_id, compile)
    result = method.search(candidates.run, candidates.prepare, grid, seed)
    best = min(result.models, key=lambda model: model.loss)
    if len(result.models) < method.configurations:
        db.say(f"the grids have only {len(result.models)} of the {method.configurations} configurations to try")
    if math.isinf(best.loss):
        db.say("every configuration diverged, so none is the best", "warning")

    summary: dict[str, Cell] = {
        **candidates.opening_cells(source_table, validation_table, model_selection_table),
        "automl_method": ("text", method_name),
        "automl_params": ("text", params),
        "random_state": ("text", random_state),
        "object_table": ("text", candidates.object_table),
        "use_gpus": ("bool", bool(use_gpus)),
        "metrics_compute_frequency": ("int4", result.frequency),
        "name": ("text", name),
        "description": ("text", description),
        **candidates.closing_cells(result.models, started),
    }
    candidates.write({model: _progress_cells(model, result) for model in result.models}, summary)
    best_table.write_best(sources, best.key, best.configuration)


def _progress_cells(model: CandidateModel, result: automl.AutomlResult) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"metrics_iters": ("int4[]", [measurement.iteration for measurement in model.history])}
    if rung := result.rungs.get(model):
        cells |= {"s": ("int4", rung.bracket), "i": ("int4", rung.index)}
    return cells
