"""`compile_params`: the optimizer, the losses and the metrics. The tables here are also the list of what is allowed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ....errors import UserError, shorten, suggest
from ....values import check_keys, flag, invalid, number
from .literals import CallLiteral, parse_items

_KEYS = ("optimizer", "loss", "metrics", "loss_weights", "weighted_metrics", "sample_weight_mode")

_COMMON = "learning_rate decay clipnorm clipvalue global_clipnorm weight_decay"
OPTIMIZERS = {
    name: f"{_COMMON} {own}".split()
    for name, own in {
        "SGD": "momentum nesterov",
        "RMSprop": "rho momentum epsilon centered",
        "Adam": "beta_1 beta_2 epsilon amsgrad",
        "AdamW": "beta_1 beta_2 epsilon amsgrad",
        "Adamax": "beta_1 beta_2 epsilon",
        "Nadam": "beta_1 beta_2 epsilon schedule_decay",
        "Adagrad": "initial_accumulator_value epsilon",
        "Adadelta": "rho epsilon",
        "Ftrl": "learning_rate_power initial_accumulator_value l1_regularization_strength l2_regularization_strength "
        "l2_shrinkage_regularization_strength beta",
    }.items()
}
_FLAGS = {"nesterov", "amsgrad", "centered"}
_RANGES = {"learning_rate_power": (-1e3, 0), **dict.fromkeys(("momentum", "rho", "beta_1", "beta_2"), (0, 1))}


def _fold(name: str) -> str:
    return name.replace("_", "").lower()


def _table(classes: str, **aliases: str) -> dict[str, str]:
    return {_fold(name): name for name in classes.split()} | {_fold(alias): name for alias, name in aliases.items()}


LOSSES = _table(
    "BinaryCrossentropy BinaryFocalCrossentropy CategoricalCrossentropy CategoricalFocalCrossentropy CategoricalHinge "
    "CosineSimilarity Dice Hinge Huber KLDivergence LogCosh MeanAbsoluteError MeanAbsolutePercentageError "
    "MeanSquaredError MeanSquaredLogarithmicError Poisson SparseCategoricalCrossentropy SquaredHinge Tversky",
    bce="BinaryCrossentropy",
    cosine="CosineSimilarity",
    cosine_proximity="CosineSimilarity",
    huber_loss="Huber",
    kld="KLDivergence",
    kullback_leibler_divergence="KLDivergence",
    mae="MeanAbsoluteError",
    mape="MeanAbsolutePercentageError",
    mse="MeanSquaredError",
    msle="MeanSquaredLogarithmicError",
)
# "Accuracy" and "Crossentropy" stand for the binary or the categorical form, whichever suits the output.
METRICS = LOSSES | _table(
    "AUC Accuracy BinaryAccuracy BinaryIoU CategoricalAccuracy Crossentropy F1Score FalseNegatives FalsePositives "
    "LogCoshError OneHotIoU OneHotMeanIoU Precision PrecisionAtRecall R2Score Recall RecallAtPrecision "
    "RootMeanSquaredError SensitivityAtSpecificity SparseCategoricalAccuracy SparseTopKCategoricalAccuracy "
    "SpecificityAtSensitivity TopKCategoricalAccuracy TrueNegatives TruePositives",
    acc="Accuracy",
    ce="Crossentropy",
    r2="R2Score",
    rmse="RootMeanSquaredError",
)


@dataclass(frozen=True)
class Optimizer:
    """A Keras optimizer's name and arguments. With `keras_2`, it follows the formulas of Keras 2."""

    name: str
    arguments: Mapping[str, float | bool] = field(default_factory=dict)
    keras_2: bool = False


@dataclass(frozen=True)
class Function:
    """A loss or a metric: a Keras class, or a function from an object table."""

    written: str
    builtin: str | None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    pickled: bytes | None = None

    @classmethod
    def of(cls, builtin: str, **arguments: Any) -> "Function":
        return cls(builtin, builtin, arguments)


@dataclass(frozen=True, kw_only=True)
class CompileParams:
    """Parsed `compile_params`: a loss for each output or one for all, and metrics that each measure every output."""

    optimizer: Optimizer | None = None
    losses: tuple[Function, ...] = ()
    loss_weights: tuple[float, ...] | Mapping[str, float] | None = None
    metrics: tuple[Function, ...] = ()
    weighted_metrics: tuple[Function, ...] = ()

    @property
    def functions(self) -> tuple[Function, ...]:
        return self.losses + self.metrics + self.weighted_metrics

    def resolved(self, find: Callable[[str], bytes | None]) -> "CompileParams":
        """Fills in the functions that are not Keras's own from `find`, which takes a name."""

        def resolve(kind: str, table: Mapping[str, str], function: Function) -> Function:
            if function.builtin:
                return function
            if (pickled := find(function.written)) is None:
                raise UserError(
                    f'unknown {kind} "{shorten(function.written)}"',
                    detail="It is neither built into Keras nor the name of a function in an object table.",
                    hint=suggest(function.written, set(table.values())),
                )
            return replace(function, pickled=pickled)

        return replace(
            self,
            losses=tuple(resolve("loss", LOSSES, loss) for loss in self.losses),
            metrics=tuple(resolve("metric", METRICS, metric) for metric in self.metrics),
            weighted_metrics=tuple(resolve("metric", METRICS, metric) for metric in self.weighted_metrics),
        )


def parse_compile_params(text: str | None) -> CompileParams:
    items = parse_items("compile_params", text or "", _KEYS)
    if items.get("sample_weight_mode", "temporal") != "temporal":
        raise invalid("sample_weight_mode", items["sample_weight_mode"], "'temporal' or None")
    return CompileParams(
        optimizer=_optimizer(items["optimizer"]) if "optimizer" in items else None,
        losses=_functions("loss", items.get("loss", []), LOSSES),
        loss_weights=_loss_weights(items["loss_weights"]) if "loss_weights" in items else None,
        metrics=_functions("metrics", items.get("metrics", []), METRICS),
        weighted_metrics=_functions("weighted_metrics", items.get("weighted_metrics", []), METRICS),
    )


def _call(what: str, value: Any, example: str) -> CallLiteral:
    if isinstance(value, str):
        return CallLiteral(value)
    if not isinstance(value, CallLiteral):
        raise invalid(what, value, f"a name, with or without arguments, such as {example}")
    return value


def _optimizer(value: Any) -> Optimizer:
    call = _call("optimizer", value, "Adam(lr=0.01)")
    name = next((name for name in OPTIMIZERS if name.lower() == call.name.lower()), None)
    if name is None:
        raise UserError(f'unknown optimizer "{shorten(call.name)}"', hint=suggest(call.name, OPTIMIZERS))
    if len(call.values) > 1:
        raise invalid("optimizer", call, "every argument after the learning rate by its name")
    given = dict(zip(["learning_rate"], call.values, strict=False))
    given |= {key.lower(): value for key, value in call.keywords.items() if value is not None}
    if "lr" in given:
        # Keras 2 let the old name win.
        given["learning_rate"] = given.pop("lr")
    check_keys(f"optimizer {name}", given, OPTIMIZERS[name])
    arguments = {k: flag(k, v) if k in _FLAGS else number(k, v, *_RANGES.get(k, ())) for k, v in given.items()}
    return Optimizer(name, arguments)


def _functions(what: str, value: Any, table: Mapping[str, str]) -> tuple[Function, ...]:
    functions = []
    for item in value if isinstance(value, list) else [value]:
        call = _call(what, item, "Huber(delta=2.0)")
        if call.values:
            raise invalid(what, call, "every argument by its name")
        for key, argument in call.keywords.items():
            for one in argument if isinstance(argument, list) else [argument]:
                if not isinstance(one, str | bool | None):
                    number(key, one, -1e6, 1e6)
        arguments = {k: number(k, v) if k == "delta" else v for k, v in call.keywords.items()}
        functions.append(Function(call.name, table.get(_fold(call.name)), arguments))
    return tuple(functions)


def _loss_weights(value: Any) -> tuple[float, ...] | dict[str, float]:
    if isinstance(value, dict):
        return {str(name): number("loss_weights", weight) for name, weight in value.items()}
    if isinstance(value, list):
        return tuple(number("loss_weights", weight) for weight in value)
    raise invalid("loss_weights", value, "a list with a number for each output, or a dictionary by output name")
