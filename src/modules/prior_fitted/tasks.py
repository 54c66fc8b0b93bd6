"""Synthetic tasks as a batch source: a prior's table, made to look like a real one, split into context and queries."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..data import Array
from ..data.spool import Chunk
from ..deep_learning.architecture.transformer import TransformerDesign
from ..tuning.dimensions import Dimension
from .inputs import CellEncoder, task_rows, task_targets
from .priors import PRIORS, Hyper, standard

_ORDERED_CLASSES = 0.5
# The network must also do without a style, which it is then given as zeros.
_HIDDEN_STYLE = 0.25


@dataclass(frozen=True)
class Prior:
    type: str
    weight: float
    hyperparameters: Mapping[str, Dimension]


@dataclass(frozen=True)
class SyntheticTask:
    """The first `known` rows are the context. `labels` are class numbers, or values."""

    values: Array
    labels: Array
    known: int
    style: Array


@dataclass(frozen=True, kw_only=True)
class Tasks:
    """Each step has tasks of its own, so an epoch is only the number of `steps` between two measurements."""

    design: TransformerDesign
    priors: tuple[Prior, ...]
    style: tuple[str, ...]
    min_context: int
    batch_size: int
    steps: int
    chunk_steps: int = 1

    def chunks(self, seed: int, start: int, stop: int) -> Iterator[Chunk]:
        for step in range(start, stop):
            random = np.random.default_rng([seed, step])
            rows, targets = zip(*(self._encoded(self.draw(random)) for _ in range(self.batch_size)), strict=True)
            yield Chunk((np.stack(rows),), (np.stack(targets),), np.ones(self.batch_size, np.float32))

    def draw(self, random: Generator) -> SyntheticTask:
        design = self.design
        prior = self.priors[_weighted(random, np.array([prior.weight for prior in self.priors]))]
        places = {name: random.random() for name in prior.hyperparameters}
        hyper = {name: dimension.at(places[name]) for name, dimension in prior.hyperparameters.items()}
        classes = int(hyper.get("classes", 1))
        values, scores = PRIORS[prior.type](random, hyper, design.rows, int(hyper["features"]), classes)
        labels = _classes(random, hyper, scores) if design.classifies else _quantity(random, hyper, scores[0])
        values = _with_gaps(random, hyper, _with_categories(random, hyper, _skewed(random, hyper, values), design))
        # A short context leaves more queries, so it is drawn less often, and every length weighs the same in the loss.
        queries = design.rows - np.arange(self.min_context, design.context + 1)
        known = self.min_context + _weighted(random, 1 / queries)
        style = np.array([2 * places.get(name, 0.5) - 1 for name in self.style])
        return SyntheticTask(values, labels, known, style * (random.random() >= _HIDDEN_STYLE))

    def _encoded(self, task: SyntheticTask) -> tuple[Array, Array]:
        design, labels, known = self.design, task.labels, task.known
        if not design.classifies:
            labels = (labels - labels[:known].mean()) / (labels[:known].std() or 1)
        cells = CellEncoder(task.values[:, :known]).cells(task.values, design.features)
        rows = task_rows(design, cells, labels[:known], task.style, design.rows)
        return rows, task_targets(design, labels, known, design.rows)


def _weighted(random: Generator, weights: Array) -> int:
    totals = weights.cumsum()
    return int(totals.searchsorted(random.random() * totals[-1]))


def _levels(values: Array, shares: Array) -> Array:
    """Cuts the values into consecutive groups that hold about these shares of the rows."""
    cuts: Array = np.sort(values)[(shares.cumsum()[:-1] * (len(values) - 1)).astype(int)]
    return cuts.searchsorted(values)


def _classes(random: Generator, hyper: Hyper, scores: Array) -> Array:
    count = len(scores)
    balanced = random.random() < hyper["balanced"]
    shares = np.full(count, 1 / count) if balanced else 0.9 * random.dirichlet(np.full(count, 1.5)) + 0.1 / count
    if count == 2 or balanced or random.random() < _ORDERED_CLASSES:
        return random.permutation(count)[_levels(scores[0], shares)]
    return np.asarray((standard(scores) + np.log(shares)[:, None] / 3).argmax(axis=0))


def _quantity(random: Generator, hyper: Hyper, scores: Array) -> Array:
    values: Array = _skewed(random, hyper, scores[None], 0.9)[0]
    if random.random() < hyper["categorical"] / 3:
        # Counts and ratings come in steps, and many have a floor.
        values = np.round(np.maximum(standard(values), random.uniform(-3, 0)) * random.uniform(1, 4))
    return values


def _skewed(random: Generator, hyper: Hyper, values: Array, most: float = 1.5) -> Array:
    chosen = random.random(len(values)) < hyper["skewed"]
    strength = random.uniform(0.2, most, (chosen.sum(), 1)) * random.choice([-1, 1], (chosen.sum(), 1))
    values[chosen] = np.exp(strength * standard(values[chosen]))
    return values


def _with_categories(random: Generator, hyper: Hyper, values: Array, design: TransformerDesign) -> Array:
    """A category is a yes or no, a rating, or a column for each of its values, as `fit` would encode it."""
    columns, room = list(values), design.features - len(values)
    for at in np.flatnonzero(random.random(len(values)) < hyper["categorical"]):
        count = 2 if random.random() < 0.45 else int(random.integers(3, 8))
        columns[at] = _levels(values[at], random.dirichlet(np.full(count, 2.0)))
        if 2 < count <= room + 1 and random.random() < 0.5:
            columns[at], *others = np.eye(count)[:, columns[at]]
            columns, room = columns + others, room - len(others)
    return np.array(columns, np.float64)


def _with_gaps(random: Generator, hyper: Hyper, values: Array) -> Array:
    if random.random() < hyper["infinite"]:
        column, sign = values[random.integers(len(values))], random.choice([-1, 1])
        column[sign * standard(column) > random.uniform(1, 2.5)] = sign * np.inf
    if random.random() < hyper["missing"]:
        for at in np.flatnonzero(random.random(len(values)) < random.random()):
            draws = random.normal(size=values.shape[1:])
            if random.random() < hyper["missing_by_value"]:
                draws = standard(draws + 2 * random.normal() * standard(values[at].argsort().argsort()))
            values[at, draws > random.uniform(0.2, 2.3)] = np.nan
    return values
