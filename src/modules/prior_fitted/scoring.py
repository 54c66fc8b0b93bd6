"""Scores rows with a prior-fitted model, on ONNX Runtime. The context is read once, when the model is loaded."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from ..data import Array, Executor
from ..deep_learning.architecture.transformer import TransformerDesign
from ..model import OnnxScorer, Scorer, Version
from .ensemble import Context, Member, members

_ROWS_AT_ONCE = 512
_NOWHERE = cast(Executor, None)


class ContextScorer(Scorer):
    """The scorer of a prior-fitted model. Its output is what the target decodes: probabilities, or a mean."""

    has_distribution = True

    def __init__(self, version: Version) -> None:
        design, target = TransformerDesign.of(version), version.target
        self._classes, self._borders = len(target.labels), design.borders
        reader, self._network = OnnxScorer(version.parts["reading"]), OnnxScorer(version.parts["scoring"])
        self._members = [
            (member, reader.score_row([member.task(design.context)[None]], _NOWHERE))
            for member in members(design, Context.of(version), self._classes)
        ]

    def score(self, inputs: Sequence[Array], executor: Executor) -> list[Array]:
        starts = range(0, len(inputs[0]), _ROWS_AT_ONCE)
        return [np.concatenate([self.score_row([inputs[0][i : i + _ROWS_AT_ONCE]], executor) for i in starts])]

    def score_row(self, inputs: Sequence[Array], executor: Executor, output: int = 0) -> Array:
        if not self._classes:
            centers = (self._borders[1:] + self._borders[:-1]) / 2
            means = [own.center + own.scale * (chances @ centers) for own, chances in self._chances(inputs[0])]
            return np.asarray(np.mean(means, axis=0)[:, None])
        sums, counts = np.zeros((len(inputs[0]), self._classes)), np.zeros(self._classes)
        for member, chances in self._chances(inputs[0]):
            sums[:, member.singled] += chances[:, member.slots[member.singled]]
            counts[member.singled] += 1
        return sums / counts

    def quantiles(self, inputs: Sequence[Array], shares: Sequence[float]) -> Array:
        return np.array([self._quantiles(row[None], shares) for row in inputs[0]])

    def _quantiles(self, row: Array, shares: Sequence[float]) -> Array:
        """Inverts the mean of the members' distribution functions, each of which is straight within a bar."""
        curves = []
        for member, (chances,) in self._chances(row):
            upright = slice(None, None, 1 if member.scale > 0 else -1)
            borders = member.center + member.scale * self._borders
            curves.append((borders[upright], np.append(0, chances[upright].cumsum())))
        knots = np.sort(np.concatenate([borders for borders, _ in curves]))
        return np.asarray(np.interp(shares, np.mean([np.interp(knots, *curve) for curve in curves], axis=0), knots))

    def _chances(self, values: Array) -> Iterator[tuple[Member, Array]]:
        for member, memory in self._members:
            logits = self._network.score_row([member.cells(values), memory], _NOWHERE).astype(np.float64)
            chances = np.exp(logits - logits.max(axis=1, keepdims=True))
            yield member, chances / chances.sum(axis=1, keepdims=True)
