"""The priors: each draws the columns of a table, and noisy scores that depend on them, from its hyperparameters.

Arrays have one row for each column of the table, or for each score.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from ..data import Array

Hyper = Mapping[str, Any]
_ACTIVATIONS: tuple[Callable[[Array], Array], ...] = (
    np.tanh,
    np.tanh,
    lambda x: np.maximum(x, 0),
    lambda x: np.maximum(x, 0),
    np.abs,
    np.sign,
)


@dataclass(frozen=True)
class Hyperparameter:
    """A prior's parameter. `default` is a number, a list of choices or a range, as in a search space."""

    default: Any
    low: float = 0.0
    high: float = 1.0


def standard(values: Array) -> Array:
    centered = values - values.mean(axis=-1, keepdims=True)
    return np.asarray(centered / (np.sqrt((centered * centered).mean(axis=-1, keepdims=True)) + 1e-9))


def mlp(random: Generator, hyper: Hyper, rows: int, features: int, scores: int) -> tuple[Array, Array]:
    if random.random() < hyper["causal"]:
        return _causal_graph(random, hyper, rows, features, scores)
    x = _correlated(random, hyper["correlation"], rows, features)
    relevance = random.exponential(size=features) * (random.random(features) >= hyper["irrelevant"])
    relevance[random.integers(features)] += 0.5
    relevance /= np.linalg.norm(relevance)
    hidden = x * relevance[:, None]
    linear = standard(random.normal(size=(scores, features)) @ hidden)
    for layer in range(int(hyper["layers"])):
        weights = random.normal(size=(int(hyper["units"]), len(hidden)))
        if not layer and random.random() < 0.5:
            # Units that each see one column make an additive function, or with a second layer one like a tree's.
            weights = np.eye(features)[random.choice(features, len(weights), p=relevance**2)] * np.sign(weights)
        hidden = _activated(random, standard(weights @ hidden))
    curved = standard(random.normal(size=(scores, len(hidden))) @ hidden)
    signal = standard(np.sqrt(hyper["linearity"]) * linear + np.sqrt(1 - hyper["linearity"]) * curved)
    spread = np.exp(0.4 * signal[0].clip(-3, 3)) if random.random() < 0.25 else 1
    noise = random.standard_t(4, signal.shape) * 0.7 if random.random() < 0.25 else random.normal(size=signal.shape)
    return x, signal + hyper["noise"] * spread * noise


def _causal_graph(random: Generator, hyper: Hyper, rows: int, features: int, scores: int) -> tuple[Array, Array]:
    """The columns and the scores are nodes of one sparse, noisy network, so each may be the other's cause."""
    layers = int(hyper["layers"]) + 1
    units = max(int(hyper["units"]), -(-(features + scores) // layers))
    nodes = [random.normal(size=(random.integers(1, 7), rows))]
    if random.random() < 0.3:
        clusters = random.integers(2, 6)
        nodes[0] += 2 * random.normal(size=(len(nodes[0]), clusters))[:, random.integers(clusters, size=rows)]
    for _ in range(layers):
        weights = random.normal(size=(units, len(nodes[-1])))
        weights *= np.where(random.random(weights.shape) < hyper["irrelevant"], 0.05, 1)
        sums = standard(weights @ nodes[-1])
        own = hyper["linearity"] * sums + (1 - hyper["linearity"]) * standard(_activated(random, sums))
        nodes.append(own + hyper["noise"] * random.exponential(size=(units, 1)) * random.normal(size=own.shape))
    chosen = standard(random.permutation(np.concatenate(nodes[1:]))[: features + scores])
    return chosen[:features], chosen[features:]


def _activated(random: Generator, sums: Array) -> Array:
    activation = _ACTIVATIONS[random.integers(len(_ACTIVATIONS))]
    return activation(sums * random.uniform(0.7, 2.5) + random.normal(size=(len(sums), 1)))


def _correlated(random: Generator, correlation: float, rows: int, features: int) -> Array:
    """Mixes a few shared causes into columns that are bell-shaped, flat or skewed."""
    causes = random.integers(1, 2 + features // 3)
    shared = standard(random.normal(size=(features, causes)) ** 3 @ random.normal(size=(causes, rows)))
    share = correlation * random.random((features, 1)) ** 0.5
    x = np.sqrt(share) * shared + np.sqrt(1 - share) * random.normal(size=(features, rows))
    shape = random.random(features)
    x[shape < 0.2] = np.tanh(0.8 * x[shape < 0.2])
    x[shape > 0.8] = np.exp(0.6 * x[shape > 0.8])
    return standard(x)


def gp(random: Generator, hyper: Hyper, rows: int, features: int, scores: int) -> tuple[Array, Array]:
    """A Gaussian process on the unit cube, with a squared-exponential kernel of variance 1."""
    x = random.random((features, rows))
    return x, _process(random, gp_kernel(x, hyper["length_scale"]), hyper["noise"], scores)


def gp_kernel(x: Array, length_scale: float) -> Array:
    """The length scale grows with the root of the number of columns, as the distances do."""
    return np.exp(_squared_distances(x / length_scale) / -2)


def gp_mix(random: Generator, hyper: Hyper, rows: int, features: int, scores: int) -> tuple[Array, Array]:
    """A mixture of Gaussian processes: a Matérn 5/2 kernel, with a length scale drawn for each column."""
    x = random.random((features, rows))
    scales = hyper["length_scale"] * np.exp(hyper["spread"] * random.normal(size=(features, 1)))
    distances = np.sqrt(5 * _squared_distances(x / scales))
    return x, _process(random, (1 + distances + distances**2 / 3) * np.exp(-distances), hyper["noise"], scores)


def _squared_distances(x: Array) -> Array:
    lengths = (x * x).sum(axis=0)
    return np.asarray(np.maximum(lengths[:, None] + lengths - 2 * x.T @ x, 0) / len(x))


def _process(random: Generator, kernel: Array, noise: float, scores: int) -> Array:
    kernel[np.diag_indices_from(kernel)] += noise**2 + 1e-6
    return random.normal(size=(scores, len(kernel))) @ np.linalg.cholesky(kernel).T


def logarithmic(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


PRIORS = {"mlp": mlp, "gp": gp, "gp_mix": gp_mix}
HYPERPARAMETERS = {
    "mlp": {
        "causal": Hyperparameter(0.35),
        "correlation": Hyperparameter({"low": 0.0, "high": 0.98}),
        "irrelevant": Hyperparameter({"low": 0.0, "high": 0.8}),
        "layers": Hyperparameter([1, 2], 1, 16),
        "linearity": Hyperparameter([0, 0.1, 0.4, 0.7, 0.9, 1]),
        "noise": Hyperparameter(logarithmic(0.1, 2.5), 0, 100),
        "units": Hyperparameter(logarithmic(3, 16), 1, 256),
    },
    "gp": {
        "length_scale": Hyperparameter(logarithmic(0.1, 0.8), 1e-3, 100),
        "noise": Hyperparameter(logarithmic(0.05, 0.6), 0, 100),
    },
    "gp_mix": {
        "length_scale": Hyperparameter(logarithmic(0.2, 1.2), 1e-3, 100),
        "noise": Hyperparameter(logarithmic(0.05, 0.8), 0, 100),
        "spread": Hyperparameter(1.0, 0, 3),
    },
}
# What is done to the table of any prior; see `tasks.py`.
SHARED = {
    "balanced": Hyperparameter(0.3),
    "categorical": Hyperparameter([0, 0.15, 0.4, 0.8]),
    "infinite": Hyperparameter(0.05),
    "missing": Hyperparameter(0.25),
    "missing_by_value": Hyperparameter(0.5),
    "skewed": Hyperparameter([0, 0.2, 0.6]),
}
