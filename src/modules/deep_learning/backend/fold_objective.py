"""What the default network minimises, and how it is measured: each member apart from the rows that it leaves out."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from ..training.engine import TrainingSpec
from .fold_layers import FoldHeads, FoldLayer, FoldMean
from .objective import Objective, run_model

# How much the fit of the errors' size counts beside that of the prediction, as both shape the hidden layers.
_SPREAD_WEIGHT = 0.15


class FoldObjective(Objective):
    """Takes a second target, which has the share of a row that each member leaves out.

    A member's network and its additive model learn apart, and the rows that it leaves out decide their mix.
    A text can memorise the rows long before the network has learned from the other columns. So those learn without
    it, each text learns what they miss, and the rows that a member leaves out decide how much of that is added.
    """

    def __init__(self, spec: TrainingSpec, model: Any) -> None:
        super().__init__(spec, model)
        self._heads, self._mean = (_only(model, kind) for kind in (FoldHeads, FoldMean))
        self._trunk = keras.Model(model.input, self._heads.input)

    def train(self, inputs: Sequence[Any], targets: Sequence[Any], weights: Any) -> tuple[Any, Any]:
        heads, (labels, left_out) = self._heads, targets
        terms = heads.terms(run_model(self._trunk, inputs, training=True))
        left_out, log_spreads = tf.transpose(left_out), terms.log_spreads
        trained = (1 - left_out) * weights / tf.reduce_mean(1 - left_out, 0)
        loss = total = self._members_loss(labels, terms.scores, trained)
        unit, fixed = self.unit(loss), tf.nest.map_structure(_fixed, terms)
        if terms.additive is not None:
            total += self._members_loss(labels, terms.additive, trained)
        if terms.texts:
            alone = [self._members_loss(labels, _fixed(heads.mixed(fixed)) + text, trained) for text in terms.texts]
            loss, total = tf.reduce_min(alone), tf.add_n([total, *alone])
        scores = heads.blended(fixed)
        if terms.texts or terms.additive is not None:
            judging = tf.cast(tf.range(heads.members) >= int(self._mean.backtest), tf.float32)[:, None]
            total += self._members_loss(labels, scores, left_out * judging * weights * heads.members)
        if heads.spread:
            # The log-likelihood of a Laplace distribution, which far values do not dominate.
            errors = tf.stop_gradient(tf.abs(labels - heads.activated(scores)))
            total += (
                _SPREAD_WEIGHT * unit * tf.reduce_mean((errors * tf.exp(-log_spreads) + log_spreads)[..., 0] * trained)
            )
        penalty = sum(layer.penalty() for layer in self._model.layers if isinstance(layer, FoldLayer))
        return loss, total + unit * (self._spec.controls.penalty / heads.members) * penalty

    def predict(self, inputs: Sequence[Any], targets: Sequence[Any]) -> list[Any]:
        """A row that one member leaves out gets its prediction, and any other the members' mean."""
        members, left_out = self._heads(run_model(self._trunk, inputs, training=False)), targets[1]
        own = tf.reduce_sum(members[:, :, : self._heads.units] * left_out[:, :, None], 1)
        return [tf.where(tf.reduce_any(left_out > 0, 1, keepdims=True), own, self._mean(members))]

    def _members_loss(self, labels: Any, scores: Any, weights: Any) -> Any:
        heads = self._heads
        scores = tf.reshape(scores, (-1, heads.units))
        # The activation comes last, so that a cross-entropy finds the logits behind it.
        outputs = heads.activated(scores)
        if heads.floor is not None:
            # The gradient is then the plain error, as with a canonical link, so the predictions add up to the targets.
            outputs = scores + tf.stop_gradient(outputs - scores)
        return self.loss([tf.concat([labels] * heads.members, 0)], [outputs], tf.reshape(weights, (-1,)))


def _fixed(tensor: Any) -> Any:
    return None if tensor is None else tf.stop_gradient(tensor)


def _only(model: Any, kind: type) -> Any:
    return next(layer for layer in model.layers if isinstance(layer, kind))
