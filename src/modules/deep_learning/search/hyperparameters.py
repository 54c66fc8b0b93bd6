"""What `tune` can vary, its default space, and the fit that a configuration stands for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ....errors import UserError
from ....values import check_keys, invalid, number, whole
from ...tuning import Config, Space
from ...tuning.dimensions import Choices
from .. import architecture
from ..architecture.blueprint import Blueprint
from ..default_model import ensemble
from ..default_model.network import blueprint, check_size
from ..default_model.schedule import default_optimizer
from ..fit.dataset import Dataset
from ..fit.request import FitRequest
from ..parameters import Optimizer, parse_compile_params
from ..training.engine import Keras

_MAX_DEPTH = 100
_MAX_WIDTH = 65536
_OF_THE_NETWORK = {"network", "widths", "depth", "dropout"}
_PLAIN_WIDTHS = (128, 128)

DEFAULT_GRID = {
    "network": ["default"],
    "widths": [64, 256],
    "depth": [1, 3],
    "dropout": [0, 0.2],
    "learning_rate": [0.002, 0.006, 0.02],
}


def default_space(rows: int, request: FitRequest) -> dict[str, Any]:
    """Surrounds the settings of `fit`'s default network, which plain networks seldom beat."""
    space = {
        "network": ["default"],
        "widths": [32, 64, 128, 256],
        "depth": [1, 2, 3],
        "dropout": [0, 0.1, 0.3],
        "optimizer": [f"AdamW(beta_2=0.95, weight_decay={decay})" for decay in (0.005, 0.05, 0.5)],
        "learning_rate": {"low": 0.001, "high": 0.03, "log": True},
    }
    usual = ensemble.batch_size(rows)
    return space if request.fit.batch_size else space | {"batch_size": [-(-usual // 2), usual, 2 * usual]}


def _network(what: str, value: Any) -> None:
    if value not in ("default", "plain"):
        raise invalid(what, value, '"default" or "plain"')


def _widths(what: str, value: Any) -> None:
    if isinstance(value, list) and len(value) > _MAX_DEPTH:
        raise invalid(what, value, f"up to {_MAX_DEPTH} widths")
    for width in value if isinstance(value, list) else [value]:
        whole(what, width, high=_MAX_WIDTH)


def _optimizer(what: str, value: Any) -> Optimizer:
    if not isinstance(value, str) or not (optimizer := parse_compile_params(f"optimizer={value!r}").optimizer):
        raise invalid(what, value, 'a name or a call, such as "Adam" or "SGD(momentum=0.9)"')
    return optimizer


_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "network": _network,
    "widths": _widths,
    "depth": partial(whole, low=0, high=_MAX_DEPTH),
    "dropout": partial(number, high=0.99),
    "optimizer": _optimizer,
    "learning_rate": partial(number, low=1e-12),
    "batch_size": whole,
}


def check_space(space: Space, request: FitRequest) -> None:
    check_keys("the space", space.dimensions, _CHECKS)
    for name, dimension in space.dimensions.items():
        # The odd place shows up a continuous range with whole ends.
        values = dimension.values if isinstance(dimension, Choices) else [dimension.at(p) for p in (0, 1, 0.5**0.5)]
        for value in values:
            _CHECKS[name](f'"{name}" in the space', value)
        if name == "widths" and "depth" in space.dimensions and any(isinstance(value, list) for value in values):
            raise UserError(
                '"depth" contradicts a list of widths in the space',
                hint='Give "widths" as [[64], [128, 64]], or as [64, 128] with a "depth".',
            )
    if "batch_size" in space.dimensions and request.fit.batch_size:
        raise UserError('option "batch_size" contradicts the space', hint="Give it in one place.")


def has_plain_networks(space: Space) -> bool:
    if isinstance(networks := space.dimensions.get("network"), Choices):
        return "plain" in networks.values
    return bool(space.dimensions.keys() & _OF_THE_NETWORK)


def applied(config: Config, dataset: Dataset, request: FitRequest, keras: Keras) -> tuple[Dataset, FitRequest]:
    """What the configuration leaves out is as in `fit`."""
    if config.keys() & _OF_THE_NETWORK:
        dataset = replace(dataset, network=architecture.parse(keras.design(_blueprint(config, dataset, request))))
    optimizer = default_optimizer(dataset.network)
    if "optimizer" in config:
        optimizer = _optimizer("optimizer", config["optimizer"])
    if "learning_rate" in config:
        optimizer = replace(optimizer, arguments={**optimizer.arguments, "learning_rate": config["learning_rate"]})
    if "batch_size" in config:
        request = replace(request, fit=replace(request.fit, batch_size=int(config["batch_size"])))
    return replace(dataset, compile=replace(dataset.compile, optimizer=optimizer)), request


def _blueprint(config: Config, dataset: Dataset, request: FitRequest) -> Blueprint:
    """As in `fit`, to give widths is to ask for a plain network, unless the configuration says otherwise."""
    summary, start = dataset.summary, None if config.get("network") == "default" else _PLAIN_WIDTHS
    backtest = bool(dataset.network.folds and dataset.network.folds.backtest)
    plan = blueprint(dataset.encoding, dataset.target, summary, start, request.compile, backtest=backtest)
    widths = config.get("widths", list(plan.widths))
    if not isinstance(widths, list) or "depth" in config:
        widths = [config.get("widths", max(plan.widths, default=_PLAIN_WIDTHS[0]))] * int(config.get("depth", 2))
    plan = replace(plan, widths=tuple(map(int, widths)), dropout=float(config.get("dropout", plan.dropout)))
    check_size((plan.values + plan.codes, *plan.widths, plan.outputs))
    return plan
