"""The transformer, as one Keras layer.

Each row is a token. A block lets the rows attend to the context twice, and then applies a gated feed-forward layer:

- by column, linearly: how each channel of each column goes with what the context's rows hold;
- by row, with a softmax whose scores fall with the distance between two rows, on scales that it sets for each column.

Either first `read`s the context into a memory, and then updates any row from that alone, so queries never see each
other. No weight belongs to a column's place, so the order of the columns does not matter, nor that of the context.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import keras
import numpy as np
from keras import ops

from ..architecture.transformer import CHANNELS, COLUMN_WIDTH, FORMS, KEY_WIDTH, TransformerDesign

_NEVER = -1e4


def _dense(inputs: int, outputs: int, gain: float = 1.0, dtype: str = "float32") -> Any:
    start = keras.initializers.RandomNormal(stddev=gain / inputs**0.5)
    layer = keras.layers.Dense(outputs, kernel_initializer=start, dtype=dtype)
    layer.build((None, inputs))
    return layer


def _normal(rows: Any) -> Any:
    """Bounds large rows but leaves small ones as they are, so that sums of effects stay sums."""
    return rows * ops.rsqrt(1 + ops.mean(rows * rows, -1, keepdims=True) / 2)


def _mean(values: Any, chosen: Any) -> Any:
    return ops.sum(values * chosen, 1, keepdims=True) / ops.maximum(ops.sum(chosen, 1, keepdims=True), 1.0)


class _Context:
    """What all blocks need to know of the labelled rows. `columns` is refined from block to block."""

    def __init__(self, design: TransformerDesign, rows: Any, style: Any) -> None:
        rows, end = rows[:, : design.context], design.cells + design.labels
        self.cells, self.known = rows[..., : design.cells], rows[..., end : end + 1]
        self.count = ops.maximum(ops.sum(self.known, 1, keepdims=True), 1.0)
        spread = ops.reshape(_mean(self.cells * self.cells, self.known), (-1, CHANNELS, design.features))
        self.spread = ops.transpose(spread, (0, 2, 1))
        self.present = ops.cast(ops.sum(self.spread, -1, keepdims=True) > 1e-6, "float32")
        self.width = ops.maximum(ops.sum(self.present, 1, keepdims=True), 1.0)
        facts = [_mean(rows[..., design.cells : end], self.known), ops.log(self.count) - 4.5, ops.log(self.width) - 1.8]
        self.task = ops.concatenate(facts + ([rows[:, :1, end + 1 :] + style] if design.styles else []), -1)
        self.columns: Any = None


class _ByColumn(keras.layers.Layer):
    """Linear attention from each column to the context."""

    def __init__(self, design: TransformerDesign) -> None:
        super().__init__()
        self._design, gates, values = design, CHANNELS * design.heads, design.heads * design.value_width
        self._values, self._out = _dense(design.width, values), _dense(values, design.width, 0.3)
        self._own, self._all = (_dense(COLUMN_WIDTH + 2 * gates, 2 * COLUMN_WIDTH, 0.7) for _ in range(2))
        self._update, self._gates = _dense(2 * COLUMN_WIDTH, COLUMN_WIDTH, 0.5), _dense(COLUMN_WIDTH, gates, 0.1)
        self.built = True

    def read(self, rows: Any, context: _Context) -> list[Any]:
        design, heads = self._design, (self._design.heads, self._design.value_width)
        values = self._values(_normal(rows[:, : design.context]))
        values = (values - _mean(values, context.known)) * context.known
        effects = ops.matmul(ops.transpose(context.cells, (0, 2, 1)), values) / context.count
        effects = ops.reshape(effects, (-1, CHANNELS, design.features, *heads))
        variance = ops.sum(ops.reshape(_mean(values * values, context.known), (-1, 1, 1, *heads)), -1)
        explained = ops.transpose(ops.sum(effects * effects, -1) / (variance + 1e-4), (0, 2, 1, 3))
        explained = ops.reshape(explained, (-1, design.features, CHANNELS * design.heads))
        evidence = ops.log(1 + explained * context.count)
        seen = ops.concatenate([_normal(context.columns), evidence - 0.5, 2 * explained], -1)
        context.columns += self._update(ops.silu(self._own(seen) + self._all(_mean(seen, context.present))))
        # Before anything is learned, an effect is shrunk by how likely it is to be chance.
        gates = ops.sigmoid(evidence - 2 + 2 * self._gates(_normal(context.columns)))
        gates = ops.transpose(ops.reshape(gates, (-1, design.features, CHANNELS, design.heads, 1)), (0, 2, 1, 3, 4))
        return [ops.reshape(effects * gates, (-1, design.cells, prod(heads)))]

    def update(self, rows: Any, cells: Any, effects: Any) -> Any:
        return rows + self._out(ops.matmul(cells, effects))


class _ByRow(keras.layers.Layer):
    """Softmax attention from each row to the context's rows."""

    def __init__(self, design: TransformerDesign) -> None:
        super().__init__()
        self._design, values = design, design.heads * 2 * design.value_width
        self._queries, self._keys = (_dense(design.width, design.heads * KEY_WIDTH, 0.5) for _ in range(2))
        self._values, self._out = _dense(design.width, values), _dense(values, design.width, 0.3)
        self._scales = _dense(COLUMN_WIDTH, design.heads, 0.1)
        self._attend = keras.remat(self._attention) if design.recompute else self._attention
        self.built = True

    def read(self, rows: Any, context: _Context) -> list[Any]:
        rows = _normal(rows[:, : self._design.context])
        reach = np.sqrt(np.geomspace(2, 8, self._design.heads), dtype=np.float32)
        scales = ops.exp(3 * ops.tanh(self._scales(_normal(context.columns)) / 3)) * reach
        scales = ops.transpose(scales * context.present * ops.rsqrt(context.width), (0, 2, 1))[:, :, None]
        places, length = self._places(context.cells, scales)
        length += _NEVER * (1 - context.known[:, None])
        keys = ops.concatenate([self._by_head(self._keys(rows)), places, ops.ones_like(length), length], -1)
        # An empty key takes the attention of a row that is far from all the others.
        keys, values = (ops.pad(x, ((0, 0), (0, 0), (0, 1), (0, 0))) for x in (keys, self._by_head(self._values(rows))))
        return [scales, ops.transpose(keys, (0, 1, 3, 2)), values]

    def update(self, rows: Any, cells: Any, scales: Any, keys: Any, values: Any) -> Any:
        places, length = self._places(cells, scales)
        parts = [self._by_head(self._queries(_normal(rows))), places, length, ops.ones_like(length)]
        found = ops.transpose(self._attend(ops.concatenate(parts, -1), keys, values), (0, 2, 1, 3))
        return rows + self._out(ops.reshape(found, (*ops.shape(found)[:2], prod(found.shape[2:]))))

    @staticmethod
    def _attention(queries: Any, keys: Any, values: Any) -> Any:
        return ops.matmul(ops.softmax(ops.matmul(queries, keys)), values)

    def _places(self, cells: Any, scales: Any) -> tuple[Any, Any]:
        """Returns the terms that make a dot product minus half the squared distance."""
        places = cells[:, None, :, : self._design.features] * scales
        return places, ops.sum(places * places, -1, keepdims=True) / -2

    def _by_head(self, rows: Any) -> Any:
        heads = self._design.heads
        return ops.transpose(ops.reshape(rows, (*ops.shape(rows)[:2], heads, rows.shape[-1] // heads)), (0, 2, 1, 3))


class _FeedForward(keras.layers.Layer):
    def __init__(self, design: TransformerDesign) -> None:
        super().__init__()
        hidden = 3 * design.width // 2
        self._gate, self._up = (_dense(design.width, hidden, 1, design.precision) for _ in range(2))
        self._down = _dense(hidden, design.width, 0.3, design.precision)
        self.built = True

    def update(self, rows: Any) -> Any:
        normal = _normal(rows)
        return rows + ops.cast(self._down(ops.silu(self._gate(normal)) * self._up(normal)), "float32")


class InContextTransformer(keras.layers.Layer):
    """The prior-fitted network. It gives logits over the classes or the bars, or in the form "reading" the memory.

    A style is its first weight.
    """

    def __init__(self, *, design: Mapping[str, Any], form: str, **options: Any) -> None:
        super().__init__(**options)
        if form not in FORMS:
            raise ValueError(f"its form must be one of {', '.join(FORMS)}")
        self._design, self._form = (own := TransformerDesign(**design)), form
        facts = own.memory_shapes[0][1]
        self._style = self.add_weight((own.styles,), "zeros", trainable=form == "tuning") if own.styles else None
        self._task, self._label = _dense(facts, own.width, 0.3), _dense(own.labels + 1, own.width, 1.5)
        self._column, self._column_task = _dense(CHANNELS, COLUMN_WIDTH, 0.5), _dense(facts, COLUMN_WIDTH, 0.5)
        self._blocks = [(_ByColumn(own), _ByRow(own), _FeedForward(own)) for _ in range(own.depth)]
        self._head = _dense(own.width, own.outputs + 3 * (not own.classifies), 0.1)
        for layer in self._layers:
            layer.trainable = form != "tuning"
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "design": vars(self._design), "form": self._form}

    def call(self, inputs: Sequence[Any]) -> Any:
        if self._form == "scoring":
            return self._score(*inputs)
        design, (tasks,) = self._design, inputs
        context, end = _Context(design, tasks, self._style), design.cells + design.labels
        context.columns = self._column(context.spread) + self._column_task(context.task)
        cells, labels, known = tasks[..., : design.cells], tasks[..., design.cells : end], tasks[..., end : end + 1]
        labels = ops.concatenate([2 * (labels - context.task[..., : design.labels]), known / 2], -1)
        rows, memory = self._task(context.task) + self._label(labels) * known, [context.task]
        for by_column, by_row, feed_forward in self._blocks:
            memory += by_column.read(rows, context)
            rows = by_column.update(rows, cells, memory[-1])
            memory += by_row.read(rows, context)
            rows = feed_forward.update(by_row.update(rows, cells, *memory[-3:]))
        if self._form == "reading":
            return ops.concatenate([ops.reshape(part, (-1, prod(part.shape[1:]))) for part in memory], -1)
        return self._logits(rows, context.task)

    def _score(self, cells: Any, memory: Any) -> Any:
        """All the rows share the first memory."""
        shapes = self._design.memory_shapes
        parts = ops.split(memory[:1], np.cumsum([prod(shape) for shape in shapes])[:-1].tolist(), 1)
        task, *rest = (ops.reshape(part, (1, *shape)) for part, shape in zip(parts, shapes, strict=True))
        cells = cells[None]
        rows = self._task(task) + ops.zeros_like(cells[..., :1])
        for at, (by_column, by_row, feed_forward) in enumerate(self._blocks):
            effects, *keyed = rest[4 * at : 4 * at + 4]
            rows = feed_forward.update(by_row.update(by_column.update(rows, cells, effects), cells, *keyed))
        return self._logits(rows, task)[0]

    def _logits(self, rows: Any, task: Any) -> Any:
        """Starts from the context's shares of the classes, or from a Student's t whose shape the row sets."""
        output, borders = self._head(_normal(rows)), self._design.borders.astype(np.float32)
        if self._design.classifies:
            return 2 * output + ops.log(task[..., : self._design.labels] + 1e-20)
        distance = ((borders[1:] + borders[:-1]) / 2 - output[..., :1]) * ops.exp(-3 * ops.tanh(output[..., 1:2] / 3))
        freedom = 2 + 40 * ops.sigmoid(output[..., 2:3] - 1.5)
        bell = np.log(np.diff(borders)) - (freedom + 1) / 2 * ops.log(1 + distance * distance / freedom)
        return bell + output[..., 3:] / 2
