"""`madlib_keras_evaluate`."""

from ...modules.deep_learning.training.run import measure
from ...ports.postgres.madlib import PackedTable, StoredModel, tables
from ...ports.postgres.tables import objects
from ..common import Call
from . import common


def madlib_keras_evaluate(
    call: Call,
    *,
    model_table: str | None,
    test_table: str | None,
    output_table: str | None,
    use_gpus: bool | None,
    mst_key: int | None,
) -> None:
    db = call.db
    model = StoredModel.read(db, "model_table", model_table, mst_key)
    packed = PackedTable(db, "test_table", test_table)
    (output,) = tables.output_names(db, "output_table", output_table)
    compile = common.complete_compile_params(model.compile_params)
    custom = not all(function.builtin for function in compile.functions)
    object_table = objects.named(db, model.object_table) if custom else None
    engine = common.engine_for(call, use_gpus)
    spec = common.spec_for(engine, model.architecture, objects.resolved(compile, object_table), packed)
    weights = engine.keras.unflatten(spec.architecture, model.weights)
    measures = measure(engine, spec, weights, [buffers.in_order() for buffers in common.spooled(engine, spec, packed)])
    if len(measures) > 2:
        db.say(", ".join(f"{name} {value:.6g}" for name, value in measures.items()), "info")
    cells: dict[str, tables.Cell] = {
        "loss": ("float8", measures["loss"]),
        "metric": ("float8", common.first_metric(measures)),
        "metrics_type": ("text[]", common.metric_names(compile)),
        "loss_type": ("text", common.loss_name(compile)),
    }
    tables.create(db, output.sql, cells)
