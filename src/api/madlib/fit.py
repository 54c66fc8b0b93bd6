"""`madlib_keras_fit`."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...modules.deep_learning.madlib import iterations
from ...modules.deep_learning.madlib.conversion import convert
from ...modules.deep_learning.madlib.iterations import IterationPlan, Measurement
from ...modules.deep_learning.training.engine import TrainingSpec
from ...ports.postgres.madlib import architectures, conversions
from ...ports.postgres.madlib.models import ModelTables
from ...ports.postgres.madlib.optimizer_states import OptimizerStates
from ...ports.postgres.madlib.packed import PackedTable
from ...ports.postgres.madlib.tables import Cell
from ...ports.postgres.tables import objects
from ..common import Call
from . import common


@dataclass(frozen=True, kw_only=True)
class _KerasFitArguments:
    source_table: str | None
    model: str | None
    model_arch_table: str | None
    model_id: int | None
    compile_params: str | None
    fit_params: str | None
    num_iterations: int | None
    use_gpus: bool | None
    validation_table: str | None
    metrics_compute_frequency: int | None
    warm_start: bool | None
    name: str | None
    description: str | None
    object_table: str | None


def madlib_keras_fit(call: Call, **arguments: Any) -> None:
    db, given = call.db, _KerasFitArguments(**arguments)
    started = common.now(db)
    training = PackedTable(db, "source_table", given.source_table)
    output = ModelTables(db, given.model, replace=bool(given.warm_start))
    text, flat = architectures.read(db, given.model_arch_table, given.model_id)
    validation = common.validation(db, given.validation_table, training)
    object_table = objects.named(db, given.object_table)
    compile = objects.resolved(common.complete_compile_params(given.compile_params), object_table)
    count, frequency = common.iteration_counts(given.num_iterations, given.metrics_compute_frequency)
    plan = IterationPlan(fit=common.fit_params(db, given.fit_params), iterations=count, frequency=frequency)
    iterations.check_fit(plan.fit, compile, training.target_shapes, validated=validation is not None)

    engine = common.engine_for(call, given.use_gpus)
    spec = common.spec_for(engine, text, compile, training)
    start = engine.keras.initialise(spec.architecture, secrets.randbits(30))
    if flat := output.weights or flat:
        start = replace(start, weights=engine.keras.unflatten(spec.architecture, flat))
    spools = common.spooled_tables(engine, spec, training, validation)
    states = OptimizerStates(db, output.model, spec)
    optimizers = states.load(output.weights, len(spools[0])) if output.weights else None
    trained = iterations.train(engine, spec, start, optimizers, spools, plan, partial(db.say, level="info"))

    weights = engine.keras.flatten(spec.architecture, trained.weights)
    conversion = convert(engine.keras, spec.architecture, trained.weights)
    summary = {
        **_argument_cells(given, training, plan, object_table),
        "model_size": ("float8", len(weights) / 1024),
        "start_training_time": ("timestamp", started),
        "end_training_time": ("timestamp", common.now(db)),
        **_result_cells(spec, training, trained.history),
    }
    output.write(weights, text, summary)
    OptimizerStates.forget(db, output.model)
    states.save(weights, trained.optimizers)
    conversions.save(db, output.model, 0, spec.architecture, weights, conversion)


def _argument_cells(
    given: _KerasFitArguments, training: PackedTable, plan: IterationPlan, object_table: objects.ObjectTable | None
) -> dict[str, Cell]:
    return {
        "source_table": ("text", given.source_table),
        "model": ("text", given.model),
        **training.variables.name_cells(),
        "model_arch_table": ("text", given.model_arch_table),
        "model_id": ("int4", given.model_id),
        "compile_params": ("text", given.compile_params),
        "fit_params": ("text", given.fit_params or ""),
        "num_iterations": ("int4", plan.iterations),
        "validation_table": ("text", given.validation_table),
        "object_table": ("text", object_table and object_table.name),
        "metrics_compute_frequency": ("int4", plan.frequency),
        "name": ("text", given.name),
        "description": ("text", given.description),
        "model_type": ("text", "madlib_keras"),
    }


def _result_cells(spec: TrainingSpec, training: PackedTable, history: Sequence[Measurement]) -> dict[str, Cell]:
    variables = training.variables
    return {
        "metrics_elapsed_time": ("float8[]", [measurement.seconds for measurement in history]),
        "madlib_version": ("text", common.MADLIB_VERSION),
        "num_classes": ("int4[]", spec.architecture.units[-len(variables.dependent) :]),
        **variables.type_cells(),
        "normalizing_const": ("float4", variables.constant),
        **common.result_cells(spec.compile, history),
        "metrics_iters": ("int4[]", [measurement.iteration for measurement in history]),
        **variables.class_cells(),
    }
