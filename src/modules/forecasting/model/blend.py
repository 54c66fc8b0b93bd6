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
# Until backtests say otherwise, the network has less weight: it learns a few series by heart.
_PRIOR = np.exp(-2 * _GRID[:, 0])
# Models' own intervals are usually too narrow by these factors, and that is worth so many windows of backtests.
_USUAL_FACTORS, _USUAL_WINDOWS = 1 + 0.12 * NORMAL[MEDIAN + 1 :], 3
# The network's widths hold better than the statistical models', even where its forecasts are the worse.
_LEAST_OF_WIDTH = 0.5
_FEW_WINDOWS = 20
# The size of errors drifts, so the earliest backtests count this much of the latest for the intervals.
_OLDEST_WEIGHT = 0.25
_OF_90 = 1 + LEVELS.index(0.9)
_MOST_SURPRISE, _MOST_WIDENING = 4, 2


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """What each model forecasts for some windows, which are on the first axis.

    The network gives `quantiles` and a `mean`, and the statistical models `points` and a `deviation`. A forecast is
    a median, and turns into a mean as its window is `lumpy`. Nothing is below the `floor`.
    """

    quantiles: Array
    mean: Array
    lumpy: Array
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
        own, network = self.quantiles - self.quantiles[..., MEDIAN, None], max(network, _LEAST_OF_WIDTH)
        return np.asarray(network * own + (1 - network) * self.deviation[..., None] * NORMAL)

    def ratios(self, weights: Array, actual: Array, place: int) -> Array:
        """Returns each error over the width of the interval at that place from the median, or NaN if it has none."""
        errors, distances = actual - self.blended(weights), self.distances(weights[0])
        widths = np.where(errors < 0, -distances[..., MEDIAN - place], distances[..., MEDIAN + place])
        widest = np.where(distances[..., -1] > 0, distances[..., -1], np.nan)
        return np.asarray(abs(errors) / np.maximum(widths, 1e-3 * widest))

    def surprises(self, actual: Array) -> Array:
        """Returns the network's errors, in widths of its own 90% intervals."""
        return np.asarray(np.minimum(self.ratios(_GRID[-1], actual, _OF_90), _MOST_SURPRISE))

    def design_effect(self, actual: Array, folds: Array) -> float:
        """Returns how many windows are worth one, since the series of a fold tend to err in the same direction."""
        weights = np.array(Blend().weights)
        sides = np.sign(actual - self.blended(weights)) * np.minimum(self.ratios(weights, actual, _OF_90), 1)
        means = np.nansum(sides, axis=1) / np.maximum((~np.isnan(sides)).sum(axis=1), 1)
        return max(float((np.bincount(folds, means) ** 2).sum() / ((means**2).sum() or 1)), 1)


@dataclass(frozen=True)
class Blend:
    """The weights of the network and of each statistical model, and a factor on the width of each level's interval.

    `surprise` is the mean of the backtests' `surprises`, or 0 without any.
    """

    weights: tuple[float, ...] = (0.4, 0.3, 0.3)
    factors: tuple[float, ...] = (1.0,) * len(LEVELS)
    surprise: float = 0.0

    @classmethod
    def fit(
        cls,
        candidates: Candidates,
        actual: Array,
        scales: Array,
        windows: float,
        least_gain: float,
        design_effect: float = 1,
        ages: Array | float = 0.0,
        series: int = 1,
    ) -> "Blend":
        """Takes backtests of so many `series`, worth so many `windows` that do not overlap, with their errors' scales.

        The weights are the mean of all mixtures, each counted by its likelihood, so few backtests move them little. The
        statistical models are dropped unless they lower the error by the share `least_gain`. The windows' `ages` run
        from 0 for the latest origin to 1 for the earliest.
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
        likelihoods = _PRIOR * (errors.min() / errors) ** min(4 * windows / design_effect, _MOST_EVIDENCE)
        weights, alone = likelihoods @ _GRID / likelihoods.sum(), _GRID[-1]
        if weights[0] > 0.85 or (least_gain and error(weights) > (1 - least_gain) * error(alone)):
            weights = alone
        surprises = _known(candidates.surprises(actual))
        surprise = float(surprises.mean()) if len(surprises) else 0.0
        # However many series show the size of errors in one stretch of time, that is half of what tells it in the next.
        trust = windows / (windows + _USUAL_WINDOWS * design_effect + series)
        factors = _factors(candidates, weights, actual, windows, trust, ages)
        return cls(tuple(weights.tolist()), factors, surprise)

    @property
    def is_statistical(self) -> bool:
        return self.weights[0] < 1

    def forecast(self, candidates: Candidates, level: float, latest: Array | float = 0.0) -> Array:
        """Returns the forecast and the ends of its interval, on the last axis.

        A window's interval widens as far as the `latest` surprise of its series exceeds that of the backtests.
        """
        median, network = candidates.blended(np.array(self.weights)), self.weights[0]
        widening = np.clip(latest / (self.surprise or np.inf), 1, _MOST_WIDENING)
        distances = candidates.distances(network) * np.reshape(widening, (-1, 1, 1))
        point = median + network * candidates.lumpy[:, None] * (candidates.mean - candidates.quantiles[..., MEDIAN])
        point = np.maximum(point, floor := candidates.floor[:, None])
        # Between the levels and beyond them, an interval grows as a normal distribution's does.
        known, wanted = NORMAL[MEDIAN:], -NormalDist().inv_cdf((1 - level) / 2)
        shares = np.array([np.interp(wanted, known, own) for own in np.eye(len(known))]) * max(wanted / known[-1], 1)
        factors = np.array([1, *self.factors])
        below, above = (
            np.maximum.accumulate(abs(side) * factors, axis=-1) @ shares
            for side in (distances[..., MEDIAN::-1], distances[..., MEDIAN:])
        )
        return np.stack([point, np.clip(median - below, floor, point), np.maximum(median + above, point)], axis=-1)


def _factors(
    candidates: Candidates, weights: Array, actual: Array, windows: float, trust: float, ages: Array | float
) -> tuple[float, ...]:
    """Split conformal prediction: each is the factor with which the backtests would have been covered.

    With little `trust`, it stays near the usual one.
    """
    factors = []
    # The correction for a small sample. The steps of a window are worth about four values.
    raised = 1 + (windows < _FEW_WINDOWS) / max(4 * windows, 1)
    counts = np.broadcast_to(_OLDEST_WEIGHT ** np.reshape(ages, (-1, 1)), actual.shape)
    for place, (level, usual) in enumerate(zip(LEVELS, _USUAL_FACTORS, strict=True), 1):
        known = ~np.isnan(ratios := candidates.ratios(weights, actual, place))
        ratios, share = ratios[known], min(level * raised, 1)
        found = np.quantile(ratios, share, weights=counts[known], method="inverted_cdf") if len(ratios) else usual
        # Backtests with hardly a value beyond the interval cannot show that it is too wide.
        found = found if (1 - level) * len(ratios) >= 2 else max(found, usual)
        factors.append(float(np.clip(found, 0.5, 10) ** trust * usual ** (1 - trust)))
    return tuple(factors)


def _known(values: Array) -> Array:
    return np.asarray(values[~np.isnan(values)])
