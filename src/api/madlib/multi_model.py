"""The models of `madlib_keras_fit_multiple_model` and `madlib_keras_automl`, from configurations to tables."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...errors import feature_not_supported
from ...modules.deep_learning.madlib import iterations
from ...modules.deep_learning.madlib.configurations import Configuration
from ...modules.deep_learning.madlib.conversion import convert
from ...modules.deep_learning.madlib.multi_model import CandidateModel, MultiModelRun
from ...modules.deep_learning.parameters import CompileParams, FitParams
from ...modules.deep_learning.training.engine import TrainingSpec
from ...ports.postgres.madlib import Cell, MultiModelTables, PackedTable, architectures, conversions, selections
from ...ports.postgres.madlib.models import ModelRow
from ...ports.postgres.madlib.optimizer_states import OptimizerStates
from ...ports.postgres.tables import objects
from ..common import Call
from . import common


class CandidateModels:
    """Prepares and writes the models of one call. Each architecture is read once, and so are the buffers."""

    def __init__(
        self,
        call: Call,
        packed: tuple[PackedTable, PackedTable | None],
        sources: selections.Sources,
        output: MultiModelTables,
        *,
        use_gpus: bool | None,
        seed: int,
    ) -> None:
        self._db, self._sources, self._output = call.db, sources, output
        self._training, self._validation = packed
        variables = self._training.variables
        if len(variables.independent) > 1 and len(variables.dependent) > 1:
            raise feature_not_supported(
                "Multiple dependent and independent variables not supported in model selection",
                hint="Train such models one at a time, with madlib_keras_fit.",
            )
        self._objects = objects.named(call.db, sources.object_table)
        self.object_table = self._objects and self._objects.name
        self._engine = common.engine_for(call, use_gpus)
        self.run = MultiModelRun(self._engine, call.scratch(), seed, functools.partial(call.db.say, level="info"))
        self._texts: dict[int, str] = {}
        self._starts: dict[int, range | None] = {}
        self._specs: dict[tuple[int, str], TrainingSpec] = {}
        self._tables: dict[int, iterations.Tables] = {}

    def parse(self, configuration: Configuration) -> tuple[CompileParams, FitParams]:
        """Checks what can be checked without Keras."""
        compile = objects.resolved(common.complete_compile_params(configuration.compile_params), self._objects)
        fit = common.fit_params(self._db, configuration.fit_params)
        iterations.check_fit(fit, compile, self._training.target_shapes, validated=self._validation is not None)
        return compile, fit

    def spec(self, model_id: int, compile: CompileParams) -> TrainingSpec:
        if (kind := (model_id, common.loss_name(compile))) in self._specs:
            self._engine.keras.check(compile)
            return replace(self._specs[kind], compile=compile)
        self._texts[model_id], flat = architectures.read(self._db, self._sources.model_arch_table, model_id)
        spec = self._specs[kind] = common.spec_for(self._engine, self._texts[model_id], compile, self._training)
        if model_id not in self._starts:
            weights = self._engine.keras.unflatten(spec.architecture, flat) if flat and not self._output.warm else None
            self._starts[model_id] = None if weights is None else self.run.save_start(weights)
        return spec

    def prepare(self, key: int, configuration: Configuration) -> CandidateModel:
        compile, fit = self.parse(configuration)
        spec = self.spec(configuration.model_id, compile)
        start = self._starts[configuration.model_id]
        if flat := self._output.weights(key):
            optimizers = OptimizerStates(self._db, self._output.model, spec, key).load(flat, 1)
            start = self.run.save_start(self._engine.keras.unflatten(spec.architecture, flat), *optimizers or ())
        if (inputs := len(spec.architecture.inputs)) not in self._tables:
            self._tables[inputs] = common.spooled_tables(self._engine, spec, self._training, self._validation)
        return CandidateModel(
            key=key, configuration=configuration, spec=spec, fit=fit, tables=self._tables[inputs], start=start
        )

    def write(self, models: Mapping[CandidateModel, Mapping[str, Cell]], summary: Mapping[str, Cell]) -> None:
        """Takes each model with the last cells of its row in the `_info` table."""
        OptimizerStates.forget(self._db, self._output.model)
        conversions.forget(self._db, self._output.model)
        self._output.write(self._rows(models), summary)
        # Converting can take as long as training, and few of the other models are ever used.
        best = min(models, key=lambda model: model.loss)
        keras, network, weights = self._engine.keras, best.spec.architecture, self.run.state(best).weights
        flat = keras.flatten(network, weights)
        conversions.save(self._db, self._output.model, best.key, network, flat, convert(keras, network, weights))

    def opening_cells(self, source: str | None, validation: str | None, selection: str | None) -> dict[str, Cell]:
        """Returns the cells that both kinds of summary begin with, given the names of those tables."""
        return {
            "source_table": ("text", source),
            "validation_table": ("text", validation),
            **self._output.name_cells(),
            **self._training.variables.name_cells(),
            "model_arch_table": ("text", self._sources.model_arch_table),
            "model_selection_table": ("text", selection),
        }

    def closing_cells(self, models: Sequence[CandidateModel], started: str) -> dict[str, Cell]:
        """Returns the cells that both kinds of summary have after the description."""
        variables = self._training.variables
        return {
            "start_training_time": ("timestamp", started),
            "end_training_time": ("timestamp", common.now(self._db)),
            "madlib_version": ("text", common.MADLIB_VERSION),
            "num_classes": ("int4[]", models[0].spec.architecture.units[-len(variables.dependent) :]),
            **variables.class_cells(),
            **variables.type_cells(),
            "normalizing_const": ("float4", variables.constant),
        }

    def _rows(self, models: Mapping[CandidateModel, Mapping[str, Cell]]) -> Iterator[ModelRow]:
        for model, last in models.items():
            state, spec = self.run.state(model), model.spec
            weights = self._engine.keras.flatten(spec.architecture, state.weights)
            OptimizerStates(self._db, self._output.model, spec, model.key).save(weights, [state.optimizer or []])
            info = {
                **selections.row_cells(model.key, model.configuration),
                "model_type": ("text", "madlib_keras"),
                "model_size": ("float8", len(weights) / 1024),
                "metrics_elapsed_time": ("float8[]", [measurement.seconds for measurement in model.history]),
                **common.result_cells(spec.compile, model.history),
                **last,
            }
            yield ModelRow(model.key, weights, self._texts[model.configuration.model_id], info)
