"""Boosted trees that predict how a configuration will rank."""

from collections.abc import Callable, Sequence

import numpy as np
import xgboost

from ..data import Array
from .space import Space
from .trials import Trial

Cost = Callable[[Array], Array]

_TREES = 100
_SETTINGS = {"max_depth": 4, "eta": 0.1, "subsample": 0.8, "colsample_bynode": 0.7, "nthread": 1, "verbosity": 0}
# Each of so many unordered choices gets a feature of its own. Later ones share one.
_MAX_INDICATORS = 64


def fit(space: Space, seed: int, stages: Sequence[Sequence[Trial]]) -> Cost:
    """Fits trees to the finished trials of each stage in turn, so that a later one corrects the earlier ones.

    The target is a trial's rank within its stage. So studies of different scales can teach each other, a failure is
    simply last, and one very slow configuration does not hide the differences among the fast ones.
    """
    boosters: list[xgboost.Booster] = []

    def cost(points: Array) -> Array:
        features = _features(space, points)
        return sum((booster.inplace_predict(features) for booster in boosters), np.zeros(len(points)))

    for trials in filter(None, stages):
        points = space.points(trial.config for trial in trials)
        data = xgboost.DMatrix(_features(space, points), _ranks(trials) - cost(points), nthread=1)
        boosters.append(xgboost.train(_SETTINGS | {"seed": seed}, data, _TREES))
    return cost


def _ranks(trials: Sequence[Trial]) -> Array:
    losses = np.array([np.inf if trial.loss is None else trial.loss for trial in trials])
    in_order = np.sort(losses)
    return (in_order.searchsorted(losses, "left") + in_order.searchsorted(losses, "right")) / (2 * len(losses))


def _features(space: Space, points: Array) -> Array:
    columns = []
    for dimension, places in zip(space.dimensions.values(), points.T[:, :, None], strict=True):
        if dimension.ordered or not dimension.size:
            columns.append(places)
        else:
            positions = np.minimum(np.floor(places * dimension.size), _MAX_INDICATORS)
            columns.append(positions == np.arange(min(dimension.size, _MAX_INDICATORS + 1)))
    return np.hstack(columns, dtype=np.float32)
