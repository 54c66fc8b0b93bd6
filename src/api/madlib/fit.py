"""`madlib_keras_fit`."""

import secrets
from dataclasses import replace
from functools import partial

from ...modules.deep_learning.madlib import iterations
from ...modules.deep_learning.madlib.conversion import convert
from ...ports.postgres.madlib import Cell, ModelTables, PackedTable, architectures, conversions
from ...ports.postgres.madlib.optimizer_states import OptimizerStates
from ...ports.postgres.tables import objects
from ..common import Call
from . import common


def madlib_keras_fit(
    call: Call,
    *,
    source_table: str | None,
    model: str | None,
    model_arch_table: str | None,
    model_id: int | None,
    compile_params: str | None,
    fit_params: str | None,
    num_iterations: int | None,
    use_gpus: bool | None,
    validation_table: str | None,
    metrics_compute_frequency: int | None,
    warm_start: bool | None,
    name: str | None,
    description: str | None,
    object_table: str | None,
) -> None:
    db = call.db
    started = common.now(db)
    training = PackedTable(db, "source_table", source_table)
    output = ModelTables(db, model, replace=bool(warm_start))
    text, flat = architectures.read(db, model_arch_table, model_id)
    validation = common.validation(db, validation_table, training)
    functions = objects.named(db, object_table)
    compile = objects.resolved(common.complete_compile_params(compile_params), functions)
    count, frequency = common.iteration_counts(num_iterations, metrics_compute_frequency)
    plan = iterations.IterationPlan(fit=common.fit_params(db, fit_params), iterations=count, frequency=frequency)
    iterations.check_fit(plan.fit, compile, training.target_shapes, validated=validation is not None)

    engine = common.engine_for(call, use_gpus)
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
    variables, history = training.variables, trained.history
    summary: dict[str, Cell] = {
        "source_table": ("text", source_table),
        "model": ("text", model),
        **variables.name_cells(),
        "model_arch_table": ("text", model_arch_table),
        "model_id": ("int4", model_id),
        "compile_params": ("text", compile_params),
        "fit_params": ("text", fit_params or ""),
        "num_iterations": ("int4", count),
        "validation_table": ("text", validation_table),
        "object_table": ("text", functions and functions.name),
        "metrics_compute_frequency": ("int4", frequency),
        "name": ("text", name),
        "description": ("text", description),
        "model_type": ("text", "madlib_keras"),
        "model_size": ("float8", len(weights) / 1024),
        "start_training_time": ("timestamp", started),
        "end_training_time": ("timestamp", common.now(db)),
        "metrics_elapsed_time": ("float8[]", [measurement.seconds for measurement in history]),
        "madlib_version": ("text", common.MADLIB_VERSION),
        "num_classes": ("int4[]", spec.architecture.units[-len(variables.dependent) :]),
        **variables.type_cells(),
        "normalizing_const": ("float4", variables.constant),
        **common.result_cells(compile, history),
        "metrics_iters": ("int4[]", [measurement.iteration for measurement in history]),
        **variables.class_cells(),
    }
    output.write(weights, text, summary)
    OptimizerStates.forget(db, output.model)
    states.save(weights, trained.optimizers)
    conversions.save(db, output.model, 0, spec.architecture, weights, conversion)
