"""Everything that a segment worker can be asked to do: the `Keras` protocol of `training/engine.py`."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from cachetools import LRUCache

from ...data.rows import Array, inference_batch_size
from ...features.targets.base import OutputSpec
from ...model import Weights
from ..architecture import Architecture
from ..parameters import CompileParams
from ..training.batches import BatchSource
from ..training.engine import Sums, TrainingSpec, TrainingState
from . import flat_weights, networks
from .build import build, last_activation
from .keras_files import keras_model
from .loop import Loop
from .objective import make_loss, make_metric, run_model
from .onnx_export import to_onnx
from .optimizers import make_optimizer
from .runtime import accelerators, hardware, tensorboard
from .runtime.variables import assign, random_variables, read

# A search returns to many loops in turn. The latest are kept while they fit, and two whatever their size.
_MIN_LOOPS = 2
_BYTES_FOR_LOOPS = 384 << 20
_BYTES_OF_GRAPHS = 12 << 20
_CACHED_SCORERS = 4


class KerasService:
    devices = staticmethod(hardware.describe)
    use = staticmethod(hardware.use)  # Must come before any request but `devices`.
    design = staticmethod(networks.design)
    write_events = staticmethod(tensorboard.write_events)

    def __init__(self) -> None:
        self._loops: list[Loop] = []
        self._scorers: LRUCache[str, Callable[..., Any]] = LRUCache(_CACHED_SCORERS)

    def outputs(self, architecture: Architecture) -> tuple[OutputSpec, ...]:
        model = build(architecture)
        return tuple(OutputSpec(tuple(output.shape[1:]), last_activation(output)) for output in model.outputs)

    def check(self, compile: CompileParams) -> None:
        if compile.optimizer:
            make_optimizer(compile.optimizer, 1.0)
        for loss in compile.losses:
            make_loss(loss)
        for metric in compile.metrics + compile.weighted_metrics:
            make_metric(metric, None)

    def initialise(
        self, architecture: Architecture, seed: int, pretrained: Mapping[str, Weights] | None = None
    ) -> TrainingState:
        keras.utils.set_random_seed(seed)
        model = build(architecture)
        for name, weights in (pretrained or {}).items():
            assign(model.get_layer(name).weights, weights)
        return TrainingState(weights=read(model.weights), random=read(random_variables(model)), seed=seed)

    def unflatten(self, architecture: Architecture, flat: bytes) -> Weights:
        model = build(architecture)
        flat_weights.load(model, flat)
        return read(model.weights)

    def flatten(self, architecture: Architecture, weights: Weights) -> bytes:
        return flat_weights.dump(keras_model(architecture, weights))

    def advance(
        self, spec: TrainingSpec, state: TrainingState, batches: BatchSource, stop: int
    ) -> tuple[TrainingState, Sums]:
        if state.step >= stop:
            return state, Sums()
        factor = _without_rate(spec)[1]
        advanced, sums = self._loop(spec).advance(replace(state, rate=state.rate * factor), batches, stop)
        return replace(advanced, rate=state.rate), sums

    def evaluate(self, spec: TrainingSpec, weights: Weights, batches: BatchSource) -> Sums:
        return self._loop(spec).evaluate(weights, batches)

    def metrics(self, spec: TrainingSpec, sums: Sums) -> dict[str, float]:
        return self._loop(spec).metrics(sums)

    def export(self, architecture: Architecture, weights: Weights, samples: Sequence[Array]) -> bytes | None:
        model = keras_model(architecture, weights)
        # cuDNN's operations have no ONNX form.
        accelerators.avoid_cudnn(model)
        with accelerators.full_precision():
            return to_onnx(model, samples)

    def score(
        self, key: str, model: tuple[Architecture, Weights] | None, inputs: Sequence[Array]
    ) -> list[Array] | None:
        if key not in self._scorers:
            if model is None:
                return None
            forward = functools.partial(run_model, keras_model(*model), training=False)
            placed = accelerators.deterministic(forward)
            self._scorers[key] = tf.function(placed, autograph=False, reduce_retracing=True)
        size = inference_batch_size(sum(x[0].size for x in inputs))
        with accelerators.full_precision():
            batches = [self._scorers[key]([x[i : i + size] for x in inputs]) for i in range(0, len(inputs[0]), size)]
        return [np.concatenate(parts, dtype=np.float32) for parts in zip(*batches, strict=True)]

    def _loop(self, spec: TrainingSpec) -> Loop:
        spec = _without_rate(spec)[0]
        loop = next((loop for loop in self._loops if loop.spec == spec), None) or Loop(spec)
        loops = [loop, *(other for other in self._loops if other is not loop)]
        totals = itertools.accumulate(_BYTES_OF_GRAPHS + own.array_bytes for own in loops)
        self._loops = loops[: max(sum(total <= _BYTES_FOR_LOOPS for total in totals), _MIN_LOOPS)]
        return loop


def _without_rate(spec: TrainingSpec) -> tuple[TrainingSpec, float]:
    """Takes the learning rate out as a factor, so that specs which differ only in that share one traced loop."""
    optimizer = spec.compile.optimizer
    if optimizer is None or "learning_rate" not in optimizer.arguments:
        return spec, 1.0
    unit = replace(optimizer, arguments={**optimizer.arguments, "learning_rate": 1.0})
    return replace(spec, compile=replace(spec.compile, optimizer=unit)), optimizer.arguments["learning_rate"]
