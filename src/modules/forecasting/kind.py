"""The kind of version that forecasts.

| Part                        | Holds                                                                   |
| config                      | JSON: how the table is read, the network's sizes, and the blend         |
| encoding                    | the names of its columns, and its target                                |
| architecture, weights, onnx | as for any network                                                      |
| backtests                   | JSON: the fit's findings, with the forecasts of a few series to plot    |
"""

import json
from contextlib import suppress

from ...errors import UserError, data_error, wrong_object_type
from ..data import Executor, Field
from ..deep_learning.architecture import Architecture
from ..deep_learning.training.engine import Keras
from ..features.encoding import Encoding
from ..features.targets.horizon import Horizon
from ..model import ModelKind, Scorer, Version, Weights, pack_arrays, unpack_arrays
from ..model.checks import check_weights, reading, require
from ..model.conformity import built
from ..model.serialization import encoding_part
from . import backtests
from .model import statistical
from .model.design import LEVELS, MOST_CONTEXT, MOST_STEPS
from .model.forecaster import Config
from .model.windows import sample_inputs
from .series.clock import DAY, is_zone
from .series.covariates import MOST_CHANNELS
from .series.layout import MOST_PERIODS


class ForecasterKind(ModelKind):
    name = "forecaster"
    scoring_parts = ("encoding", "config", "onnx")
    refusal = wrong_object_type(
        "the model is a forecaster, which reads whole series and no single rows",
        hint="Use forecast, predict_table, evaluate or report.",
    )

    def scorer(self, version: Version) -> Scorer:
        raise UserError(**self.refusal.fields())

    def admitted(self, given: Version, executor: Executor) -> Version:
        with reading("the forecaster"):
            config, weights = Config.of(given), unpack_arrays(given.parts["weights"])
            _check(config)
            network = network_of(config)
        check_weights(weights, executor.keras.initialise(network, 0).weights)
        version = converted(unconverted(config, weights), executor.keras)
        with suppress(UserError), reading(backtests.PART):
            findings = findings_of(given)
            version = version.with_parts(findings.part() if findings else {})
        return version

    def promoted(self, checkpoint: Version, executor: Executor) -> Version:
        return converted(unconverted(Config.of(checkpoint), unpack_arrays(checkpoint.parts["weights"])), executor.keras)


FORECASTER = ForecasterKind()


def network_of(config: Config) -> Architecture:
    return config.design.architecture([own.shape[1:] for own in sample_inputs(config.design, config.layout)])


def unconverted(config: Config, weights: Weights) -> Version:
    layout = config.layout
    fields = (*(Field(name, "text") for name in layout.keys), Field(layout.time, "datetime"), *layout.fields)
    target = Horizon(column=layout.target.name, type="double precision", reading=layout.target.reading)
    parts = encoding_part(Encoding(fields, tuple(field.name for field in fields), ()), target) | config.part()
    return Version(
        parts | {"architecture": network_of(config).text.encode(), "weights": pack_arrays(weights)}, FORECASTER
    )


def converted(version: Version, keras: Keras) -> Version:
    config, weights = Config.of(version), unpack_arrays(version.parts["weights"])
    if (onnx := keras.export(network_of(config), weights, sample_inputs(config.design, config.layout))) is None:
        raise data_error(
            "the forecaster could not be converted to ONNX",
            detail="ONNX Runtime does not give the answers of Keras with these weights.",
            hint='Fit it again, with another "seed".',
        )
    return version.with_parts({"onnx": onnx})


def findings_of(version: Version) -> backtests.BacktestFindings | None:
    if backtests.PART not in version.parts:
        return None
    findings: backtests.BacktestFindings = built(
        backtests.BacktestFindings, json.loads(version.parts[backtests.PART]), backtests.PART
    )
    return findings


def _check(config: Config) -> None:
    design, layout = config.design, config.layout
    frequency, period, covariates = layout.frequency, layout.frequency.period, (*layout.fixed, *layout.varying)
    sizes = {
        "horizon": 1 <= design.horizon <= MOST_STEPS,
        "context": 1 <= design.context <= MOST_CONTEXT and 1 <= design.width <= 1024,
        "seasons": len(design.seasons) <= 2 and all(1 < season <= MOST_PERIODS for season in design.seasons),
        "calendar": max(design.harmonics) <= 16,
        "period": 1 <= period.every < 2**31 and max(frequency.time_of_day, frequency.slack) < DAY,
        "day": 1 <= frequency.day <= 31 and len(period.weekdays) == 7 and max(period.weekdays) == "1",
        "weekdays": set(period.weekdays) <= {"0", "1"},
        "time zone": is_zone(frequency.clock.zone),
        "columns": sum(own.width for own in layout.varying) <= MOST_CHANNELS
        and sum(own.width for own in layout.fixed) <= 4 * MOST_CHANNELS,
    }
    for name, holds in sizes.items():
        require(holds, f"its {name} cannot be so")
    names = [*layout.keys, layout.time, layout.target.name, *(field.name for field in layout.fields)]
    require(len(set(names)) == len(names) and all(names), "its columns lack names of their own")
    require(layout.target.reading.startswith(("number", "money", "boolean")), "its target is no number")
    for own in covariates:
        is_text = own.field.reading == "text"
        require(is_text or own.field.reading.startswith(("number", "money", "boolean")), "a column is no number")
        require(is_text == bool(own.labels) and (is_text or own.field.name not in layout.keys), "a column lacks labels")
        require(min(own.scale, own.spread, 1 if own.floor is None else own.floor) > 0, "a scale is not positive")
    require(all(own.field.name not in layout.keys for own in layout.varying), "a column of its key varies")
    for blend in (config.blend, config.informed):
        weights, factors = blend.weights, blend.factors
        require(len(weights) == 1 + len(statistical.MODELS) and len(factors) == len(LEVELS), "its blend is incomplete")
        require(
            min(*weights, *factors) >= 0 and abs(sum(weights) - 1) < 1e-6 and max(factors) < 100, "its blend is off"
        )
