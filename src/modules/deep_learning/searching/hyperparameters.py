"""What `tune` can vary, its default space, and the fit that a configuration stands for."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ....errors import UserError
from ...tuning import Config, Space
from ...tuning.dimensions import Choices
from .. import architecture
from ..engine import Keras
from ..fitting import Request
from ..fitting.dataset import Dataset, blueprint
from ..parameters import Optimizer, parse_compile_params
from ..parameters.literals import check_keys, invalid, number, whole

_MAX_DEPTH = 100
_MAX_WIDTH = 65536
_OF_THE_NETWORK = {"widths": 128, "depth": 2, "dropout": 0.0}
_LARGE_TABLE = 20_000
DEFAULT_GRID = {"widths": [64, 256], "depth": [1, 2, 3], "dropout": [0, 0.2], "learning_rate": [0.001, 0.003, 0.01]}


def default_space(rows: int, request: Request) -> dict[str, Any]:
    space = {
        "widths": [32, 64, 128, 256, 512],
        "depth": [1, 2, 3, 4],
        "dropout": [0, 0.1, 0.2, 0.4],
        "optimizer": ["Adam", "AdamW(weight_decay=0.1)"],
        "learning_rate": {"low": 0.0003, "high": 0.01, "log": True},
    }
    sizes = [32, 64, 128] if rows < _LARGE_TABLE else [128, 256, 512]
    return space if request.fit.batch_size else space | {"batch_size": sizes}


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
    "widths": _widths,
    "depth": partial(whole, low=0, high=_MAX_DEPTH),
    "dropout": partial(number, high=0.99),
    "optimizer": _optimizer,
    "learning_rate": partial(number, low=1e-12),
    "batch_size": whole,
}


def check(space: Space, request: Request) -> None:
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


def applied(config: Config, dataset: Dataset, request: Request, keras: Keras) -> tuple[Dataset, Request]:
    """What the configuration leaves out is as in `fit`, but a network of which anything is chosen is a plain one."""
    if config.keys() & _OF_THE_NETWORK:
        widths, depth, dropout = (config.get(name, default) for name, default in _OF_THE_NETWORK.items())
        widths = tuple(map(int, widths if isinstance(widths, list) else [widths] * int(depth)))
        plan = blueprint(dataset.encoding, dataset.target, dataset.summary.rows, widths, request.compile)
        dataset = replace(dataset, network=architecture.parse(keras.design(replace(plan, dropout=float(dropout)))))
        request = replace(request, network=widths)
    optimizer = _optimizer("optimizer", config["optimizer"]) if "optimizer" in config else dataset.compile.optimizer
    if optimizer and "learning_rate" in config:
        optimizer = replace(optimizer, arguments={**optimizer.arguments, "learning_rate": config["learning_rate"]})
    if "batch_size" in config:
        request = replace(request, fit=replace(request.fit, batch_size=int(config["batch_size"])))
    return replace(dataset, compile=replace(dataset.compile, optimizer=optimizer)), request
