"""The blend of the network with the statistical models, and the calibration of its intervals."""

import itertools
from dataclasses import dataclass, fields
from statistics import NormalDist

import numpy as np

from ...data import Array
from .design import LEVELS, MEDIAN, NORMAL
from .statistical import MODELS

_GRID = np.array([own for own in itertools.product(range(11), repeat=1 + len(MODELS)) if sum(own) == 10]) / 10
# However many the backtests, they are of one stretch of time, so they count as no more observations than this.
_MOST_EVIDENCE = 100


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """What each model forecasts for some windows, which are on the first axis.

    The network gives `quantiles`, and the statistical models `points` and a `deviation`. Nothing is below the `floor`.
    """

    quantiles: Array
    points: Array
    deviation: Array
    floor: Array

    def __getitem__(self, chosen: Array) -> "Candidates":
        return Candidates(**{field.name: getattr(self, field.name)[chosen] for field in fields(self)})

    def blended(self, weights: Array) -> Array:
        point = weights[0] * self.quantiles[..., MEDIAN] + np.einsum("m,wmh->wh", weights[1:], self.points)
        return np.asarray(np.maximum(point, self.floor[:, None]))

    def distances(self, network: float) -> Array:
        """Returns how far each quantile is from the median, given the network's weight."""
        own = self.quantiles - self.quantiles[..., MEDIAN, None]
        return np.asarray(network * own + (1 - network) * self.deviation[..., None] * NORMAL)


@dataclass(frozen=True)
class Blend:
    """The weights of the network and of each statistical model, and a factor on the width of each level's interval."""

    weights: tuple[float, ...] = (0.4, 0.3, 0.3)
    factors: tuple[float, ...] = (1.0,) * len(LEVELS)

    @classmethod
    def fit(cls, candidates: Candidates, actual: Array, scales: Array, windows: float, least_gain: float) -> "Blend":
        """Takes backtests that are worth so many independent `windows`, with the scales of their errors.

        The weights are the mean of all mixtures, each counted by its likelihood, so few backtests move them little. The
        statistical models are dropped unless they lower the error by the share `least_gain`.
        """
        counted = ~np.isnan(actual) & (scales > 0)[:, None]
        if not counted.any():
            return cls()
        # A series that has hardly varied before its backtest must not decide for all.
        typical = np.maximum(scales, np.nanmean(abs(actual - candidates.blended(np.array(cls().weights))), axis=1) / 5)

        def error(weights: Array) -> float:
            errors = abs(actual - candidates.blended(weights)) / np.where(typical > 0, typical, 1)[:, None]
            return float(errors[counted].mean()) + 1e-12

        errors = np.array([error(weights) for weights in _GRID])
        likelihoods = (errors.min() / errors) ** min(2 * windows, _MOST_EVIDENCE)
        weights, alone = likelihoods @ _GRID / likelihoods.sum(), _GRID[-1]
        if weights[0] > 0.85 or (least_gain and error(weights) > (1 - least_gain) * error(alone)):
            weights = alone
        return cls(tuple(weights.tolist()), _factors(candidates, weights, actual, windows))

    def narrowed(self, share: float) -> "Blend":
        """Returns the blend for a model that has more history than the backtests, which had only this share of it."""
        return Blend(self.weights, tuple(factor * share**0.5 for factor in self.factors))

    @property
    def is_statistical(self) -> bool:
        return self.weights[0] < 1

    def forecast(self, candidates: Candidates, level: float) -> Array:
        """Returns the forecast and the ends of its interval, on the last axis."""
        point, distances = candidates.blended(np.array(self.weights)), candidates.distances(self.weights[0])
        # Between the levels and beyond them, an interval grows as a normal distribution's does.
        known, wanted = NORMAL[MEDIAN:], -NormalDist().inv_cdf((1 - level) / 2)
        shares = np.array([np.interp(wanted, known, own) for own in np.eye(len(known))]) * max(wanted / known[-1], 1)
        factors = np.array([1, *self.factors])
        below, above = (
            np.maximum.accumulate(abs(side) * factors, axis=-1) @ shares
            for side in (distances[..., MEDIAN::-1], distances[..., MEDIAN:])
        )
        return np.stack([point, np.maximum(point - below, candidates.floor[:, None]), point + above], axis=-1)


def _factors(candidates: Candidates, weights: Array, actual: Array, windows: float) -> tuple[float, ...]:
    """Split conformal prediction: each is the factor with which the backtests would have been covered."""
    errors, distances = actual - candidates.blended(weights), candidates.distances(weights[0])
    factors = []
    for place, level in enumerate(LEVELS, 1):
        widths = np.where(errors < 0, -distances[..., MEDIAN - place], distances[..., MEDIAN + place])
        counted = ~np.isnan(errors) & (distances[..., -1] > 0)
        ratios = abs(errors[counted]) / np.maximum(widths, 1e-3 * distances[..., -1])[counted]
        # The steps of a window are far from independent. With few, the factor stays near 1, above all from below.
        evidence = min(len(ratios), 4 * windows)
        found = np.quantile(ratios, min(level * (1 + 1 / evidence), 1)) if len(ratios) else 1
        trust = evidence / (evidence + (2 if found > 1 else 2 / (1 - level)))
        factors.append(float(np.clip(found, 0.5, 10) ** trust))
    return tuple(factors)
