"""Steps that several of MADlib's functions share."""

from collections.abc import Sequence
from dataclasses import replace

from ...errors import UserError, datatype_mismatch
from ...modules.deep_learning import architecture
from ...modules.deep_learning.madlib import buffers, shapes
from ...modules.deep_learning.madlib.iterations import Measurement, Tables
from ...modules.deep_learning.parameters import CompileParams, FitParams, parse_compile_params, parse_fit_params
from ...modules.deep_learning.training.engine import Engine, TrainingSpec
from ...ports.postgres.bridge import Database
from ...ports.postgres.madlib import Cell, PackedTable
from ...ports.postgres.tables import objects
from ...values import invalid, whole
from ..common import Call, required

MADLIB_VERSION = "2.1.0"


def engine_for(call: Call, use_gpus: bool | None) -> Engine:
    return call.place({"device": "gpu" if use_gpus else "cpu"})


def positive(argument: str, value: float | str | None) -> float | None:
    """JSON has NaN and the infinities as strings."""
    if value is not None and (isinstance(value, str) or value <= 0):
        raise invalid(f'argument "{argument}"', value, "a positive number")
    return value


def complete_compile_params(text: str | None) -> CompileParams:
    compile = parse_compile_params(text)
    if compile.optimizer is None or not compile.losses:
        raise UserError(
            f"compile_params names no {'optimizer' if compile.losses else 'loss'}",
            hint="For example: loss='categorical_crossentropy', optimizer='Adam(lr=0.01)', metrics=['accuracy'].",
        )
    return replace(compile, optimizer=replace(compile.optimizer, keras_2=True))


def fit_params(db: Database, text: str | None) -> FitParams:
    fit = parse_fit_params(text)
    if fit.tensorboard:
        objects.require_superuser(db, "write TensorBoard files")
    return fit


def iteration_counts(num_iterations: int | None, frequency: int | None) -> tuple[int, int]:
    """Returns the number of iterations, and the number between two measurements."""
    count = whole('argument "num_iterations"', required("num_iterations", num_iterations))
    return count, whole('argument "metrics_compute_frequency"', count if frequency is None else frequency, high=count)


def validation(db: Database, name: str | None, training: PackedTable) -> PackedTable | None:
    if not (name or "").strip():
        return None
    packed = PackedTable(db, "validation_table", name)
    if (packed.input_shapes, packed.target_shapes) != (training.input_shapes, training.target_shapes):
        raise datatype_mismatch(
            "the validation table's shapes differ from the training table's",
            hint="Pack it with validation_preprocessor_dl, from arrays of the same shapes.",
        )
    return packed


def now(db: Database) -> str:
    query = "SELECT pg_catalog.to_char(pg_catalog.clock_timestamp(), 'YYYY-MM-DD HH24:MI:SS.US') AS now"
    return str(db.run(query)[0]["now"])


def spec_for(engine: Engine, text: str, compile: CompileParams, packed: PackedTable) -> TrainingSpec:
    """Checks that the architecture suits the packed table, before any buffer is read."""
    network = shapes.fitted_to(architecture.parse(text), packed.variables.independent, packed.input_shapes)
    engine.divide(0)
    shapes.check_targets(engine.keras.outputs(network), packed.variables.dependent_names, packed.target_shapes, compile)
    engine.keras.check(compile)
    return TrainingSpec(architecture=network, compile=compile)


def spooled(engine: Engine, spec: TrainingSpec, packed: PackedTable) -> list[buffers.Buffers]:
    names = packed.variables.independent, packed.variables.dependent_names
    return buffers.spooled(engine, packed.source, *names, inputs=len(spec.architecture.inputs))


def spooled_tables(engine: Engine, spec: TrainingSpec, training: PackedTable, validation: PackedTable | None) -> Tables:
    return spooled(engine, spec, training), spooled(engine, spec, validation) if validation else None


def metric_names(compile: CompileParams) -> list[str] | None:
    return [metric.written for metric in compile.metrics + compile.weighted_metrics] or None


def loss_name(compile: CompileParams) -> str:
    return ", ".join(loss.written for loss in compile.losses)


def first_metric(measures: dict[str, float]) -> float | None:
    """MADlib's tables have room for one: the first metric, of the first output."""
    return next((value for name, value in measures.items() if name != "loss"), None)


def result_cells(compile: CompileParams, history: Sequence[Measurement]) -> dict[str, Cell]:
    """Returns the cells from `metrics_type` to `validation_loss`."""
    return {
        "metrics_type": ("text[]", metric_names(compile)),
        "loss_type": ("text", loss_name(compile)),
        **_history_cells("training", [measurement.training for measurement in history]),
        **_history_cells("validation", [m.validation for m in history if m.validation]),
    }


def _history_cells(side: str, history: Sequence[dict[str, float]]) -> dict[str, Cell]:
    losses = [measures["loss"] for measures in history]
    metrics = [metric for metric in map(first_metric, history) if metric is not None]
    return {
        f"{side}_metrics_final": ("float8", metrics[-1] if metrics else None),
        f"{side}_loss_final": ("float8", losses[-1] if losses else None),
        f"{side}_metrics": ("float8[]", metrics or None),
        f"{side}_loss": ("float8[]", losses or None),
    }
