"""The statistical models, from statsmodels: the Theta method, and exponential smoothing with a damped trend."""

import warnings
from contextlib import suppress

import numpy as np

from ...data import Array

MODELS = ("theta", "smoothing")
_LATEST = 300
_FEWEST = 6
_LONGEST_SEASON = 400


def forecasts(history: Array, seasons: tuple[int, ...], horizon: int) -> tuple[Array, Array]:
    """Returns each model's forecast, and the standard deviation of the error at each step.

    A series that a model cannot fit, such as one of three points, gets its latest level.
    """
    suitable = [season for season in seasons if 2 * season <= len(history) and season <= _LONGEST_SEASON]
    # The year of a daily series has too many days to estimate.
    suitable = [season for season in suitable if season <= 7 * suitable[0]]
    season = max(suitable, default=1)
    values = _filled(history[-max(_LATEST, 4 * season) :], season)
    points, steps = np.full((len(MODELS), horizon), values[-2:].mean()), np.arange(horizon)
    size = abs(values).mean()
    if len(values) < 3 or not np.ptp(values):
        return points, max(np.ptp(values), 0.1 * size * (len(values) < 3)) * np.sqrt(1 + steps)
    # Few differences understate the spread, as Student's t has it.
    deviation = np.sqrt(np.mean(np.diff(values) ** 2) * (1 + steps) * (1 + 3 / len(values)))
    if len(values) >= _FEWEST:
        from statsmodels.tsa.forecasting.theta import ThetaModel
        from statsmodels.tsa.holtwinters import ExponentialSmoothing

        scaled, season = values / size, max((own for own in suitable if _is_seasonal(values, own)), default=1)
        form = "mul" if scaled.min() > 0.02 else "add"
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            with suppress(ValueError, np.linalg.LinAlgError):
                theta = ThetaModel(scaled, period=season, deseasonalize=season > 1, use_test=False, method=form)
                points[0] = size * np.asarray(theta.fit().forecast(horizon))
            with suppress(ValueError, np.linalg.LinAlgError):
                fitted = ExponentialSmoothing(
                    scaled,
                    trend="add",
                    damped_trend=True,
                    seasonal=form if season > 1 else None,
                    seasonal_periods=season if season > 1 else None,
                    initialization_method="heuristic" if season > 1 and len(values) >= 10 + season else "estimated",
                ).fit(use_brute=False)
                points[1] = size * fitted.forecast(horizon)
                errors = size * fitted.resid[-max(3 * season, 36) :]
                growth = 1 + steps * max(fitted.params["smoothing_level"], 0.2) ** 2
                smoothed = np.sqrt(np.mean(errors**2) * growth * (1 + (5 + season) / len(values)))
                deviation = np.where(np.isfinite(smoothed), smoothed, deviation)
    reach = np.ptp(values) * (2 + steps)
    return np.where(abs(points - values[-1]) <= reach, points, values[-1]), deviation


def dormant_mean(history: Array) -> float:
    """Returns the mean of a series that has long been zero: one usual value in a pause of that length.

    It is 0 if the values used to come so often that such a pause is no chance.
    """
    values = history[~np.isnan(history)]
    if not len(places := np.flatnonzero(values)):
        return 0.0
    pause, share = len(values) - places[-1], len(places) / (places[-1] + 1)
    return float(values[places].mean() / pause) if (1 - share) ** pause > 1e-3 else 0.0


def _filled(values: Array, season: int) -> Array:
    """Fills a gap with the value of a season before, or else with a straight line."""
    if not (known := ~np.isnan(values)).any():
        return np.zeros(1)
    values = values[known.argmax() :].copy()
    for place in np.flatnonzero(np.isnan(values)) if season > 1 else ():
        values[place] = values[place - season] if place >= season else np.nan
    places = np.flatnonzero(~np.isnan(values))
    return np.asarray(np.interp(np.arange(len(values)), places, values[places]))


def _is_seasonal(values: Array, season: int) -> bool:
    """Tests the autocorrelation at the season's lag, of the values or of their changes, at the 10% level."""
    if len(values) < 2 * season:
        return False
    for series in (values, np.diff(values)):
        centred = series - series.mean()
        products = np.correlate(centred, centred, "full")[len(centred) - 1 :][: season + 1]
        if products[0] > 0:
            correlations = products[1:] / products[0]
            if correlations[-1] > 1.645 * np.sqrt((1 + 2 * np.sum(correlations[:-1] ** 2)) / len(series)):
                return True
    return False
