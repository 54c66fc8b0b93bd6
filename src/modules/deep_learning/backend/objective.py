"""Turns parsed compile parameters into Keras's losses and metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from ....errors import UserError, suggest
from ..parameters import Function
from ..training.engine import TrainingSpec
from . import custom_functions, layers
from .pinball import MaskedPinball


def run_model(model: Any, inputs: Sequence[Any], *, training: bool) -> list[Any]:
    outputs: list[Any] = keras.tree.flatten(model(list(inputs) if len(inputs) > 1 else inputs[0], training=training))
    return outputs


def make_loss(function: Function) -> Any:
    if function.pickled is not None:
        return _CustomLoss(custom_functions.load(function.written, function.pickled))
    own = MaskedPinball if function.builtin == MaskedPinball.__name__ else None
    return (own or getattr(keras.losses, str(function.builtin)))(**function.arguments)


def make_metric(function: Function, width: int | None) -> Any:
    if function.pickled is not None:
        return keras.metrics.MeanMetricWrapper(custom_functions.load(function.written, function.pickled), name="custom")
    name, arguments = str(function.builtin), dict(function.arguments)
    if name in ("Accuracy", "Crossentropy"):
        name = ("Binary" if width == 1 else "Categorical") + name
    if name == "F1Score":
        arguments = {"average": "macro", "threshold": 0.5 if width == 1 else None} | arguments
    if not hasattr(keras.metrics, name):
        return keras.metrics.MeanMetricWrapper(getattr(keras.losses, name)(**arguments).call, name=name)
    return getattr(keras.metrics, name)(**arguments)


class _CustomLoss(keras.losses.Loss):
    def __init__(self, function: Any) -> None:
        super().__init__(name="custom")
        self.call = function


class Objective:
    """The losses and metrics of one model. Each is given the targets in the form that it takes."""

    def __init__(self, spec: TrainingSpec, model: Any) -> None:
        self._spec, self._model = spec, model
        compile, outputs = spec.compile, model.outputs
        self._losses = [(loss, make_loss(loss)) for loss in _per_output("loss", compile.losses, len(outputs))]
        self._loss_weights = _loss_weights(compile.loss_weights, model)
        self._metrics: dict[str, tuple[int, Function, int, Any]] = {}
        for index, output in enumerate(outputs):
            for weighted, functions in enumerate((compile.metrics, compile.weighted_metrics)):
                for function in functions:
                    name = function.arguments.get("name") or function.written
                    name = f"output_{index + 1}_{name}" if index else name
                    while name in self._metrics:
                        name = f"weighted_{name}" if weighted else f"{name}_again"
                    self._metrics[name] = index, function, weighted, make_metric(function, output.shape[-1])
        for index, function, _, metric in self._metrics.values():
            # Some metrics make their variables when they first see data.
            like = tf.zeros([1, *(size or 1 for size in outputs[index].shape[1:])])
            metric.update_state(_target_for(function, like, like), like)

    @property
    def metric_variables(self) -> list[Any]:
        return [variable for *_, metric in self._metrics.values() for variable in metric.variables]

    def metric_values(self) -> dict[str, float]:
        return {name: float(keras.ops.mean(metric.result())) for name, (*_, metric) in self._metrics.items()}

    def loss(self, targets: Sequence[Any], outputs: Sequence[Any], weights: Any, *, training: bool = False) -> Any:
        terms = []
        for index, (function, loss) in enumerate(self._losses):
            output, members = outputs[index], layers.members_of(self._model.outputs[index]) if training else 1
            target, row_weights = _tiled(targets[index], members), _tiled(weights, members)
            term = loss(_target_for(function, target, output), output, _broadcast(row_weights, output))
            terms.append(self._loss_weights[index] * term)
        return tf.add_n([tf.cast(tf.reduce_sum(term), tf.float32) for term in terms + self._model.losses])

    def train(self, inputs: Sequence[Any], targets: Sequence[Any], weights: Any) -> tuple[Any, Any]:
        """Returns a batch's loss, and what training minimises: that, plus the default network's penalty."""
        loss = self.loss(targets, run_model(self._model, inputs, training=True), weights, training=True)
        if not self._spec.controls.penalty:
            return loss, loss
        return loss, loss + self.unit(loss) * self._spec.controls.penalty * layers.penalty(self._model)

    def predict(self, inputs: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
        return run_model(self._model, inputs, training=False)

    def unit(self, loss: Any) -> Any:
        """Returns how much of the loss a log-likelihood of 1 is worth."""
        # A cross-entropy is a log-likelihood. A squared error becomes one when it is divided by twice its own size,
        # which also suits any other loss whatever its units.
        return 1.0 if "Crossentropy" in str(self._losses[0][0].builtin) else 2 * tf.stop_gradient(tf.abs(loss))

    def update_metrics(self, targets: Sequence[Any], outputs: Sequence[Any], weights: Any) -> None:
        for index, function, weighted, metric in self._metrics.values():
            target, output = _target_for(function, targets[index], outputs[index]), outputs[index]
            if (self._spec.center, self._spec.scale) != (0, 1):
                target, output = (values * self._spec.scale + self._spec.center for values in (target, output))
            metric.update_state(target, output, _broadcast(weights, output) if weighted else None)


def _target_for(function: Function, target: Any, output: Any) -> Any:
    """Sparse functions take class numbers and the others take one-hot rows, whichever way the classes are stored."""
    sparse, width = str(function.builtin).startswith("Sparse"), output.shape[-1]
    if target.shape.rank == output.shape.rank - 1:
        target = target[..., None]
    if target.shape[-1] == 1 != width:
        return target[..., 0] if sparse else tf.one_hot(tf.cast(target[..., 0], tf.int32), width)
    if sparse and width != 1:
        return tf.cast(tf.argmax(target, axis=-1), tf.float32)
    return target


def _tiled(values: Any, times: int) -> Any:
    return tf.concat([values] * times, 0) if times > 1 else values


def _broadcast(weights: Any, output: Any) -> Any:
    """Gives a row's weight to every step or pixel of its output."""
    return weights[(slice(None), *[None] * (output.shape.rank - 2))] if output.shape.rank > 2 else weights


def _per_output(what: str, values: Sequence[Any], outputs: int) -> Sequence[Any]:
    if len(values) not in (1, outputs):
        raise UserError(
            f"{what} in compile_params has {len(values)} entries, but the model has {outputs} output(s)",
            hint="Give one for each output.",
        )
    return list(values) * (outputs // len(values))


def _loss_weights(given: Sequence[float] | Mapping[str, float] | None, model: Any) -> Sequence[float]:
    if not isinstance(given, Mapping):
        return _per_output("loss_weights", given or [1.0], len(model.outputs))
    names = getattr(model, "output_names", None) or [model.layers[-1].name]
    for name in given:
        if name not in names:
            raise UserError(f'loss_weights names "{name}", which is no output of the model', hint=suggest(name, names))
    return [given.get(name, 1.0) for name in names]
