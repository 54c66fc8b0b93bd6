"""The layers of the default network: several members, each with weights of its own, that are multiplied as a batch.

No weight is shared, so a member that leaves a fold of the rows out of its loss has never seen them. Between these
layers a tensor is [rows, members, units]. Within them the members come first, and compilers cancel the transposes.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import initializers, ops

_register = keras.saving.register_keras_serializable(package="pgfit")

# Adam moves every weight at one pace. A gate is stored divided by this, so that it moves that much faster.
_GATE_SCALE = 3.0
_LOG_SPREADS = (-12.0, 6.0)
_SLOPE_DEVIATION = 0.03

# Each is the weight of a penalty against the loss summed over all rows, so they matter less as a table grows.
_GATE_PENALTIES = (0.75, 3.0)
_SLOPE_PENALTY = 0.05
_KERNEL_PENALTY = 0.3
_LINEAR_PENALTY = 2.0
_CURVE_PENALTY = 15.0
_SPARSITY_PENALTY = 0.3
_MIX_PENALTY = 2.0
# The additive model's share of a prediction, until the rows say otherwise.
_USUAL_MIX = 0.3

# Each is a pace and a damping.
_CATEGORY_STEPS = (2.0, 0.1)
_TEXT_STEPS = (10.0, 0.3)
_SHARE_STEPS = (5.0, 0.0)
_MIX_STEPS = (2.0, 0.0)
_LINE_STEPS = (4.0, 0.0)


class FoldLayer(keras.Layer):
    """A layer of the default network, whose own options are the attributes named in `options`."""

    options: tuple[str, ...] = ()

    def penalty(self) -> Any:
        """Returns what its weights add to the members' losses, each summed over all rows."""
        return 0.0

    def add_paced_weight(self, name: str, shape: Sequence[int], pace: float, damping: float, **options: Any) -> Any:
        """Adds a weight that learns `pace` times as fast, and by plain descent below a gradient of `damping`."""
        weight = self.add_weight(name=name, shape=shape, **{"initializer": "zeros"} | options)
        weight.pace, weight.damping = pace, damping
        return weight

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in self.options}}


@_register
class FoldEmbedding(FoldLayer):
    """Looks up `width` values for each code. They start at 0, which is what a category that no row has keeps."""

    options = ("members", "categories", "width", "strength")

    def __init__(self, members: int, categories: int, width: int, strength: float, **options: Any) -> None:
        super().__init__(**options)
        self.members, self.categories, self.width, self.strength = members, categories, width, strength

    def build(self, shape: Any) -> None:
        self.table = self.add_paced_weight("table", (self.categories, self.members * self.width), *_CATEGORY_STEPS)

    def call(self, codes: Any) -> Any:
        found = ops.reshape(_looked_up(self.table, codes), (-1, codes.shape[1], self.members, self.width))
        return ops.reshape(ops.transpose(found, (0, 2, 1, 3)), (-1, self.members, codes.shape[1] * self.width))

    def penalty(self) -> Any:
        return self.strength * ops.sum(ops.square(self.table))

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], self.members, shape[1] * self.width


@_register
class FoldText(FoldEmbedding):
    """A linear map of a text's TF-IDF vector, at a cost that depends on the n-grams present and not on the rest."""

    def build(self, shape: Any) -> None:
        self.table = self.add_paced_weight("table", (self.categories, self.members * self.width), *_TEXT_STEPS)

    def call(self, text: Any) -> Any:
        return ops.reshape(ops.matmul(text[:, 1:], _looked_up(self.table, text[:, 0])), (-1, self.members, self.width))

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], self.members, self.width


@_register
class FoldInputs(FoldLayer):
    """Gives each member the values and the embedded categories, times gates of its own.

    Each of the first `numbers` values also gets an embedding of `width` values, which is piecewise linear between the
    `knots` and passes through that value's gate.
    """

    options = ("members", "numbers", "width", "knots")

    def __init__(self, members: int, numbers: int, width: int, knots: Sequence[float], **options: Any) -> None:
        super().__init__(**options)
        self.members, self.numbers, self.width, self.knots = members, numbers, width, list(knots)

    def build(self, shapes: Any) -> None:
        gates = self.members, 1, sum(shape[-1] for shape in shapes)
        self.gates = self.add_weight(name="gates", shape=gates, initializer=initializers.Constant(1 / _GATE_SCALE))
        if self.numbers:
            slopes = self.numbers, len(self.knots) - 1, self.members * self.width
            self.slopes = self.add_weight(name="slopes", shape=slopes, initializer=_normal(_SLOPE_DEVIATION))

    def call(self, inputs: Any) -> Any:
        gates = self.gates * _GATE_SCALE
        parts = [_members_first(x) if len(x.shape) > 2 else ops.tile(x[None], (self.members, 1, 1)) for x in inputs]
        if self.numbers:
            parts.append(self._embedded(_ramps(inputs[0][:, : self.numbers], self.knots)))
            gates = ops.concatenate([gates, *[gates[:, :, : self.numbers]] * self.width], 2)
        return _members_first(ops.concatenate(parts, 2) * gates)

    def _embedded(self, ramps: Any) -> Any:
        embedded = ops.reshape(
            ops.matmul(ops.transpose(ramps, (1, 0, 2)), self.slopes), (self.numbers, -1, self.members, self.width)
        )
        return ops.reshape(ops.transpose(embedded, (2, 1, 3, 0)), (self.members, -1, self.width * self.numbers))

    def penalty(self) -> Any:
        """Closes the gates of useless features: reluctantly for the first member, and readily for the last."""
        strengths = np.geomspace(*_GATE_PENALTIES, self.members, dtype=np.float32)
        gates = ops.sum(ops.sum(ops.abs(self.gates), (1, 2)) * strengths) * _GATE_SCALE
        return gates + _SLOPE_PENALTY * ops.sum(ops.abs(self.slopes)) if self.numbers else gates

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[0][0], self.members, sum(shape[-1] for shape in shapes) + self.numbers * self.width


@_register
class FoldDense(FoldLayer):
    """A ReLU layer for each member."""

    options = ("units",)

    def __init__(self, units: int, **options: Any) -> None:
        super().__init__(**options)
        self.units = units

    def build(self, shape: Any) -> None:
        _, members, width = shape
        kernel = members, width, self.units
        self.kernel = self.add_weight(name="kernel", shape=kernel, initializer=_normal(width**-0.5))
        self.bias = self.add_weight(name="bias", shape=(members, 1, self.units), initializer=_normal(0.1))

    def call(self, hidden: Any) -> Any:
        return _members_first(ops.relu(ops.matmul(_members_first(hidden), self.kernel) + self.bias))

    def penalty(self) -> Any:
        return _KERNEL_PENALTY * ops.sum(ops.square(self.kernel))

    def compute_output_shape(self, shape: Any) -> Any:
        return *shape[:2], self.units


@_register
class FoldAdditive(FoldLayer):
    """An additive model of `units` scores for each member. It takes the values, the categories' effects, or both.

    Each value has a line. Each of the first `numbers` also has a curve, which is piecewise linear between the `knots`.
    """

    options = ("members", "units", "numbers", "knots")

    def __init__(self, members: int, units: int, numbers: int, knots: Sequence[float], **options: Any) -> None:
        super().__init__(**options)
        self.members, self.units, self.numbers, self.knots = members, units, numbers, list(knots)

    def build(self, shapes: Any) -> None:
        outputs, values = self.members * self.units, shapes[0][-1] if len(shapes[0]) == 2 else 0
        self.bias = self.add_paced_weight("bias", (outputs,), *_LINE_STEPS)
        self.lines = self.add_paced_weight("lines", (values, outputs), *_LINE_STEPS) if values else None
        curves = self.numbers * (len(self.knots) - 1), outputs
        self.curves = self.add_weight(name="curves", shape=curves, initializer="zeros") if self.numbers else None

    def call(self, inputs: Any) -> Any:
        scores = self.bias if self.lines is None else self.bias + ops.matmul(inputs[0], self.lines)
        if self.curves is not None:
            ramps = _ramps(inputs[0][:, : self.numbers], self.knots)
            scores += ops.matmul(ops.reshape(ramps, (-1, self.curves.shape[0])), self.curves)
        scores = ops.reshape(scores, (-1, self.members, self.units))
        return scores + _summed(inputs[-1], self.units) if len(inputs[-1].shape) > 2 else scores

    def penalty(self) -> Any:
        weights = (_LINEAR_PENALTY, self.lines), (_CURVE_PENALTY, self.curves)
        return sum(
            ops.sum(strength * ops.square(own) + _SPARSITY_PENALTY * ops.abs(own))
            for strength, own in weights
            if own is not None
        )

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[0][0], self.members, self.units


class Terms(NamedTuple):
    """What the members' predictions are made of, with the members first."""

    scores: Any
    additive: Any | None
    texts: list[Any]
    log_spreads: Any


@_register
class FoldHeads(FoldLayer):
    """Gives each member's prediction of `units` values and then, with `spread`, the size of its error.

    A member's scores are `start` plus a term for each input, by its entry in `roles`: a linear map of the "hidden"
    layer and of the "values"; a "trend" as it is; and the sum of the categories' "effects". They are mixed with those
    of the "additive" model, and a share of each "text" is added. With a `floor`, a prediction is a softplus of that
    `softness` above it.
    """

    options = ("members", "units", "roles", "activation", "start", "spread", "floor", "softness")

    def __init__(
        self,
        members: int,
        units: int,
        roles: Sequence[str],
        activation: Any,
        start: Sequence[float],
        spread: bool = False,
        floor: float | None = None,
        softness: float = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.members, self.units, self.roles, self.start = members, units, list(roles), list(start)
        self.activation, self.spread = keras.activations.get(activation), spread
        self.floor, self.softness = floor, softness

    def build(self, shapes: Any) -> None:
        outputs = self.units + self.spread
        self.bias = self.add_weight(name="bias", shape=(self.members, 1, outputs), initializer="zeros")
        self.kernels: dict[str, Any] = {}
        for place, (role, shape) in enumerate(zip(self.roles, shapes, strict=True)):
            start: Any
            if role in ("hidden", "values"):
                kernel, start = (self.members, shape[-1], outputs), "zeros"
            elif role == "text" and shape[-1] != self.units:
                kernel, start = (self.members, shape[-1], self.units), _normal(shape[-1] ** -0.5)
            else:
                continue
            self.kernels[str(place)] = self.add_weight(name=f"kernel_{place}", shape=kernel, initializer=start)
        if texts := self.roles.count("text"):
            # Beside other columns, a text counts only once it has shown its worth.
            start = "zeros" if "hidden" in self.roles else "ones"
            share = {"initializer": start, "constraint": keras.constraints.NonNeg()}
            self.shares = self.add_paced_weight("shares", (texts,), *_SHARE_STEPS, **share)
            self.shift = self.add_paced_weight("shift", (self.units,), *_SHARE_STEPS)
        if "additive" in self.roles:
            mix = {"initializer": initializers.Constant(_USUAL_MIX), "constraint": lambda own: ops.clip(own, 0, 1)}
            self.mix = self.add_paced_weight("mix", (1,), *_MIX_STEPS, **mix)

    def terms(self, inputs: Any) -> Terms:
        both = self.bias if "hidden" in self.roles else ops.tile(self.bias, (1, ops.shape(inputs[0])[0], 1))
        found: dict[str, list[Any]] = defaultdict(list)
        for place, (role, x) in enumerate(zip(self.roles, inputs, strict=True)):
            x = ops.cast(_summed(x, self.units) if role == "effects" else x, "float32")
            x = _members_first(x) if len(x.shape) > 2 else x[None]
            found[role].append(ops.matmul(x, self.kernels[str(place)]) if str(place) in self.kernels else x)
        both, start = sum(found["hidden"] + found["values"], both), sum(found["trend"], np.array(self.start, "f4"))
        return Terms(
            scores=sum(found["effects"], both[:, :, : self.units] + start),
            additive=found["additive"][0] + start if found["additive"] else None,
            texts=found["text"],
            log_spreads=ops.clip(both[:, :, self.units :], *_LOG_SPREADS),
        )

    def mixed(self, terms: Terms) -> Any:
        """Returns the scores without the texts."""
        return terms.scores if terms.additive is None else terms.scores + (terms.additive - terms.scores) * self.mix

    def blended(self, terms: Terms) -> Any:
        texts = (self.shares[i] * text for i, text in enumerate(terms.texts))
        return sum(texts, self.mixed(terms) + self.shift) if terms.texts else self.mixed(terms)

    def activated(self, scores: Any) -> Any:
        if self.floor is None:
            return self.activation(scores)
        return self.floor + self.softness * ops.softplus((scores - self.floor) / self.softness)

    def call(self, inputs: Any) -> Any:
        terms = self.terms(inputs)
        outputs = self.activated(self.blended(terms))
        return _members_first(ops.concatenate([outputs, ops.exp(terms.log_spreads)], 2) if self.spread else outputs)

    def penalty(self) -> Any:
        strengths = {"hidden": _KERNEL_PENALTY, "values": _LINEAR_PENALTY, "text": _KERNEL_PENALTY}
        kernels = self.kernels.items()
        total = sum(strengths[self.roles[int(place)]] * ops.sum(ops.square(kernel)) for place, kernel in kernels)
        if "additive" in self.roles:
            total += _MIX_PENALTY * self.members * ops.sum(ops.square(self.mix - _USUAL_MIX))
        return total

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[0][0], self.members, self.units + self.spread

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"activation": keras.activations.serialize(self.activation)}


@_register
class FoldMean(FoldLayer):
    """The mean of the members' first `outputs`. With `backtest`, the first member is only for measuring."""

    options = ("outputs", "backtest")

    def __init__(self, outputs: int, backtest: bool, **options: Any) -> None:
        super().__init__(**options)
        self.outputs, self.backtest = outputs, backtest

    def call(self, members: Any) -> Any:
        return ops.mean(members[:, int(self.backtest) :, : self.outputs], 1)

    def compute_output_shape(self, shape: Any) -> Any:
        return shape[0], self.outputs


FOLD_LAYERS = (FoldEmbedding, FoldText, FoldInputs, FoldDense, FoldAdditive, FoldHeads, FoldMean)


def _members_first(tensor: Any) -> Any:
    """Swaps the members and the rows, either way."""
    return ops.transpose(tensor, (1, 0, 2))


def _ramps(numbers: Any, knots: Sequence[float]) -> Any:
    """Returns for each number how much of each piece between the knots lies between 0 and it."""
    starts, lengths = np.array(knots[:-1], np.float32), np.diff(np.array(knots, np.float32))
    return ops.clip((numbers[:, :, None] - starts) / lengths, 0, 1) - (-starts / lengths).clip(0, 1)


def _summed(effects: Any, units: int) -> Any:
    """Adds up the effects of a row's categories."""
    return ops.sum(ops.reshape(effects, (-1, effects.shape[1], effects.shape[2] // units, units)), 2)


def _looked_up(table: Any, codes: Any) -> Any:
    """Keras's `take` adds seven operations for negative codes. An export may run on any backend."""
    take = tf.gather if keras.backend.backend() == "tensorflow" else ops.take
    return take(table, ops.cast(codes, "int32"), axis=0)


def _normal(deviation: float) -> Any:
    return initializers.RandomNormal(stddev=deviation)
