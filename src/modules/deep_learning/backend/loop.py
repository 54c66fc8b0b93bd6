"""The one training loop. A whole chunk of steps runs inside one compiled TensorFlow function."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.trainers.trainer import model_supports_jit

from ...data import Array
from ...data.spool import Chunk
from ...features.targets.base import Tally
from ...model import Weights
from ..training.batches import BatchSource, staged
from ..training.engine import Sums, TrainingSpec, TrainingState
from .build import build
from .controls import freeze, mix_precision
from .fold_objective import FoldObjective
from .fused import fuse
from .objective import Objective
from .optimizers import make_optimizer
from .runtime.accelerators import deterministic
from .runtime.hardware import computes_bfloat16, return_freed_memory
from .runtime.variables import assign, random_variables, read

_SECONDS_BETWEEN_RETURNS = 1.0
# XLA draws large arrays of random numbers so slowly on a CPU that a step with dropout takes five times as long.
_LARGEST_RANDOM_BATCH = 64


class Loop:
    """A model, its optimizer and their compiled functions. Every call first loads the state that it is given."""

    def __init__(self, spec: TrainingSpec) -> None:
        assert spec.compile.optimizer
        self.spec = spec
        self._model = build(spec.architecture)
        freeze(self._model, spec.controls.frozen)
        usual = "mixed_bfloat16" if spec.controls.fused and computes_bfloat16() else "float32"
        mix_precision(self._model, spec.controls.precision or usual)
        if spec.controls.fused:
            fuse(self._model)
        self._objective = (FoldObjective if spec.architecture.folds else Objective)(spec, self._model)
        self._rate = tf.Variable(1.0, trainable=False)
        self._optimizer = make_optimizer(spec.compile.optimizer, self._rate, spec.controls)
        self._optimizer.build(self._model.trainable_weights)
        self._fresh_optimizer = read(self._optimizer.variables)
        self._compiled = functools.cache(self._compile)
        self._xla_compiles: dict[tuple[tuple[int, ...], ...], bool] = {}
        self._has_run = False
        self.array_bytes = sum(array.nbytes for array in read(self._model.weights) + 2 * self._fresh_optimizer)

    def advance(self, state: TrainingState, batches: BatchSource, stop: int) -> tuple[TrainingState, Sums]:
        began = time.monotonic()
        assign(self._model.weights, state.weights)
        assign(self._optimizer.variables, self._fresh_optimizer if state.optimizer is None else state.optimizer)
        assign(random_variables(self._model), state.random)
        self._rate.assign(state.rate)
        # Moving a large state takes time, which a longer stay must repay.
        deadline = began + max(_SECONDS_BETWEEN_RETURNS, 100 * (time.monotonic() - began))
        step, sums = state.step, Sums()
        chunks = batches.chunks(state.seed, state.step, stop)
        for rows, calls in staged((len(chunk), self._calls(chunk, batches)) for chunk in chunks):
            sums += Sums(rows, sum(float(call()) for call in calls))
            step += -(-rows // batches.batch_size)
            if not self._has_run:
                self._has_run = True
                return_freed_memory()
            if time.monotonic() > deadline:
                break
        weights, optimizer = read(self._model.weights), read(self._optimizer.variables)
        random = read(random_variables(self._model))
        return replace(state, weights=weights, optimizer=optimizer, random=random, step=step), sums

    def evaluate(self, weights: Weights, batches: BatchSource) -> Sums:
        assign(self._model.weights, weights)
        variables = self._objective.metric_variables
        assign(variables, [np.zeros(variable.shape, variable.dtype) for variable in variables])
        sums = Sums()
        for chunk in batches.chunks(0, 0, batches.steps):
            for start in range(0, len(chunk), batches.batch_size):
                batch = chunk[start : start + batches.batch_size]
                loss, output = self._functions(batch)["evaluate"](_tensors(batch))
                sums += Sums(len(batch), float(loss) * len(batch), (), self._tally(batch, output))
        return replace(sums, metrics=tuple(read(variables)))

    def metrics(self, sums: Sums) -> dict[str, float]:
        assign(self._objective.metric_variables, sums.metrics)
        return self._objective.metric_values()

    def _tally(self, batch: Chunk, output: Any) -> Tally | None:
        if (target := self.spec.tallied) is None:
            return None
        actual, weights = target.decode_labels(batch.targets[0]), batch.weights.astype(np.float64)
        return target.tally(actual, target.decode(output.numpy()), weights)

    def _calls(self, chunk: Chunk, batches: BatchSource) -> list[Callable[[], Any]]:
        """Does all the copying that a chunk needs, and returns the calls that train on it and give its loss."""
        size, calls = batches.batch_size, []
        if self._uses_xla(size) and (steps := len(chunk) // size):
            # XLA compiles once per shape, so every chunk is padded to the same one, and a short batch goes below.
            stacked = keras.tree.map_structure(
                lambda array: _stack(array[: steps * size], batches.chunk_steps, size), _tensors(chunk)
            )
            calls.append(_bound(functools.partial(self._train_stack, self._functions(chunk)), stacked, steps))
            chunk = chunk[steps * size :]
        if len(chunk):
            calls.append(_bound(self._functions(chunk)["train"], _tensors(chunk), size))
        return calls

    def _uses_xla(self, batch_size: int) -> bool:
        if batch_size > _LARGEST_RANDOM_BATCH and random_variables(self._model):
            return False
        return bool(self.spec.xla and model_supports_jit(self._model))

    def _train_stack(self, functions: dict[str, Any], stacked: Any, steps: int) -> Any:
        """Trains under XLA, or without it if the step has an operation that XLA cannot compile."""
        shapes = tuple(tuple(tensor.shape) for tensor in keras.tree.flatten(stacked))
        if shapes not in self._xla_compiles:
            self._xla_compiles[shapes] = _compiles(functions["xla"], stacked)
        return functions["xla" if self._xla_compiles[shapes] else "stack"](stacked, steps)

    def _functions(self, chunk: Chunk) -> dict[str, Any]:
        return self._compiled(tuple(x.shape[1:] for x in chunk.inputs), tuple(y.shape[1:] for y in chunk.targets))

    def _compile(self, inputs: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> dict[str, Any]:
        def signature(*leading: None) -> Any:
            def of(shape: Sequence[int]) -> Any:
                return tf.TensorSpec([*leading, *shape], tf.float32)

            return tuple(map(of, inputs)), tuple(map(of, targets)), of(())

        def function(body: Any, *arguments: Any, xla: bool = False) -> Any:
            return tf.function(body, input_signature=arguments, autograph=False, jit_compile=xla or None)

        count = tf.TensorSpec([], tf.int32)
        train = function(deterministic(self._train_step), signature(None))
        return {
            "train": function(functools.partial(_over_rows, train), signature(None), count),
            "xla": function(functools.partial(_over_stack, train), signature(None, None), count, xla=True),
            "stack": function(functools.partial(_over_stack, train), signature(None, None), count),
            "evaluate": function(deterministic(self._evaluate_step), signature(None)),
        }

    def _train_step(self, batch: Any) -> Any:
        with tf.GradientTape() as tape:
            loss, minimised = self._objective.train(*batch)
            scaled = self._optimizer.scale_loss(minimised)
        if trainable := self._model.trainable_weights:
            self._optimizer.apply(tape.gradient(scaled, trainable), trainable)
        return loss

    def _evaluate_step(self, batch: Any) -> Any:
        inputs, targets, weights = batch
        outputs = self._objective.predict(inputs, targets)
        self._objective.update_metrics(targets, outputs, weights)
        return self._objective.loss(targets, outputs, weights), outputs[0]


def _compiles(function: Any, stacked: Any) -> bool:
    """Tries a run of no steps, which changes no variable and reads no row, so the answer follows from the request."""
    try:
        function(stacked, 0)
    except (MemoryError, tf.errors.ResourceExhaustedError):
        raise
    except Exception:
        # If the fault is not XLA's, the plain loop raises it again.
        return False
    return True


def _tensors(chunk: Chunk) -> Any:
    return chunk.inputs, chunk.targets, chunk.weights


def _bound(function: Any, arrays: Any, count: int) -> Callable[[], Any]:
    constants = keras.tree.map_structure(lambda array: tf.constant(array, tf.float32), arrays)
    return functools.partial(function, constants, count)


def _stack(array: Array, steps: int, size: int) -> Array:
    stacked = np.zeros((steps * size, *array.shape[1:]), np.float32)
    stacked[: len(array)] = array
    return stacked.reshape(steps, size, *array.shape[1:])


def _over_rows(step: Any, data: Any, size: Any) -> Any:
    steps = (tf.shape(data[-1])[0] + size - 1) // size
    return _summed(step, lambda i: tf.nest.map_structure(lambda array: array[i * size : (i + 1) * size], data), steps)


def _over_stack(step: Any, data: Any, steps: Any) -> Any:
    return _summed(step, lambda i: tf.nest.map_structure(lambda array: array[i], data), steps)


def _summed(step: Any, batch_at: Any, steps: Any) -> Any:
    """Runs the steps one after another and returns the sum of their losses, each counted by its rows."""

    def body(i: Any, total: Any) -> tuple[Any, Any]:
        batch = batch_at(i)
        return i + 1, total + tf.cast(step(batch), tf.float64) * tf.cast(tf.shape(batch[-1])[0], tf.float64)

    return tf.while_loop(lambda i, _: i < steps, body, (0, tf.constant(0, tf.float64)), parallel_iterations=1)[1]
