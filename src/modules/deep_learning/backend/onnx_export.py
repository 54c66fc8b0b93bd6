"""Converts a Keras model to ONNX, and keeps the result only if ONNX Runtime gives Keras's answers with it."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import Any

import keras
import numpy as np
import onnxruntime
import tensorflow as tf

_OPSET = 18
_TOLERANCE = 1e-4


def to_onnx(model: keras.Model, samples: Sequence[np.ndarray]) -> bytes | None:
    """Returns the model in inference mode, with inputs `input_0`, `input_1`, ..., or None if it has no ONNX form."""
    samples = [np.asarray(sample, np.float32) for sample in samples]

    def forward(*inputs: Any) -> list[Any]:
        outputs = model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)
        return [tf.cast(output, tf.float32) for output in keras.tree.flatten(outputs)]

    # The converter and the runtime raise errors of any class for what they do not support.
    with _quiet(), suppress(Exception):
        converted = _convert(_trace(forward, samples), len(samples))
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        session = onnxruntime.InferenceSession(converted, options, providers=["CPUExecutionProvider"])
        expected = [output.numpy() for output in forward(*map(tf.constant, samples))]
        if all(_agrees(session, samples, expected, rows) for rows in (slice(None), slice(1))):
            return converted
    return None


def _trace(forward: Any, samples: list[np.ndarray]) -> Any:
    signature = [tf.TensorSpec((None, *x.shape[1:]), tf.float32, f"input_{at}") for at, x in enumerate(samples)]
    # Keras puts grouped and channels-first convolutions into XLA functions, which the converter cannot open.
    # This setting makes nested functions part of the graph being traced.
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        return tf.function(forward, autograph=False).get_concrete_function(*signature)
    finally:
        tf.config.run_functions_eagerly(before)


def _convert(function: Any, count: int) -> bytes:
    """Takes the steps of `tf2onnx.convert.from_function`, which mistakes captured constants for inputs."""
    from tf2onnx import optimizer, tf_loader, tfonnx

    inputs, outputs = [tensor.name for tensor in function.inputs[:count]], [tensor.name for tensor in function.outputs]
    names = {name: f"input_{at}" for at, name in enumerate(inputs)}
    names |= {name: f"output_{at}" for at, name in enumerate(outputs)}
    with tf.device("/cpu:0"):
        frozen = tf_loader.from_function(function, inputs, outputs)
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(frozen, name="")
            converted = tfonnx.process_tf_graph(
                graph,
                opset=_OPSET,
                input_names=inputs,
                output_names=outputs,
                tensors_to_rename=names,
                custom_op_handlers={op: (handler, []) for op, handler in _HANDLERS.items()},
            )
    # Catching an optimizer's errors costs a copy of the whole graph for each pass.
    return bytes(optimizer.optimize_graph(converted, catch_errors=False).make_model("pgfit").SerializeToString())


def _agrees(session: Any, samples: list[np.ndarray], expected: list[np.ndarray], rows: slice) -> bool:
    found = session.run(None, {f"input_{at}": sample[rows] for at, sample in enumerate(samples)})
    return all(
        a.shape == b[rows].shape and np.allclose(a, b[rows], 0, _TOLERANCE * np.abs(b).max(initial=0.1))
        for a, b in zip(found, expected, strict=True)
    )


def _constant(graph: Any, node: Any, role: str, value: Any, dtype: type = np.float32) -> Any:
    return graph.make_const(f"{node.name}/{role}", np.array(value, dtype)).output[0]


def _apply(graph: Any, op: str, *inputs: Any, **attributes: Any) -> Any:
    return graph.make_node(op, list(inputs), attributes).output[0]


def _become(graph: Any, node: Any, op: str, *inputs: Any) -> None:
    node.type = op
    node.attr.clear()
    graph.replace_inputs(node, list(inputs))


def _erfc(graph: Any, node: Any, *_: Any) -> None:
    _become(graph, node, "Sub", _constant(graph, node, "one", 1), _apply(graph, "Erf", node.input[0]))


def _expm1(graph: Any, node: Any, *_: Any) -> None:
    _become(graph, node, "Sub", _apply(graph, "Exp", node.input[0]), _constant(graph, node, "one", 1))


def _bucketize(graph: Any, node: Any, *_: Any) -> None:
    last = _constant(graph, node, "last", [-1], np.int64)
    boundaries = _constant(graph, node, "boundaries", node.get_attr_value("boundaries"))
    passed = _apply(graph, "GreaterOrEqual", _apply(graph, "Unsqueeze", node.input[0], last), boundaries)
    counted = _apply(graph, "Cast", passed, to=graph.get_dtype(node.output[0]))
    _become(graph, node, "Identity", _apply(graph, "ReduceSum", counted, last, keepdims=0))


_HANDLERS = {"Bucketize": _bucketize, "Erfc": _erfc, "Expm1": _expm1}


@contextmanager
def _quiet() -> Iterator[None]:
    """Silences Python's logging and warnings, and the standard error that TensorFlow's C++ code writes to."""
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        sink, stderr = stack.enter_context(open(os.devnull, "w")), os.dup(2)
        stack.enter_context(redirect_stdout(sink))
        stack.callback(os.close, stderr)
        stack.callback(os.dup2, stderr, 2)
        os.dup2(sink.fileno(), 2)
        yield
