"""A search space: named parameters, each with its own values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import UserError, listing, program_limit_exceeded
from ...values import check_keys, invalid
from ..data import Array
from . import dimensions
from .dimensions import Dimension, identity

Config = dict[str, Any]
MAX_PARAMETERS = 100
_EXAMPLE = """For example: '{"tile": [8, 16, 32], "rate": {"low": 0.0001, "high": 0.1, "log": true}}'."""


@dataclass(frozen=True)
class Space:
    dimensions: Mapping[str, Dimension]

    @classmethod
    def parse(cls, given: Any) -> "Space":
        if not isinstance(given, dict):
            raise UserError("a space must be a JSON object", hint=_EXAMPLE)
        if not given:
            raise UserError("the space has no parameters", hint=_EXAMPLE)
        if len(given) > MAX_PARAMETERS:
            raise program_limit_exceeded(f"the space has more than {MAX_PARAMETERS} parameters")
        return cls({name: dimensions.parse(name, values) for name, values in given.items()})

    @property
    def size(self) -> int | None:
        """The number of configurations, or None if a parameter is continuous."""
        return math.prod(dimension.size or 0 for dimension in self.dimensions.values()) or None

    def nth(self, index: int) -> Config:
        """Counts through a finite space, with the last parameter changing fastest."""
        values = []
        for dimension in reversed(list(self.dimensions.values())):
            index, digit = divmod(index, dimension.size or 1)
            values.append(dimension.nth(digit))
        return dict(zip(self.dimensions, reversed(values), strict=True))

    def index(self, config: Config) -> int:
        index = 0
        for name, dimension in self.dimensions.items():
            if isinstance(dimension, dimensions.Choices):
                digit = [identity(value) for value in dimension.values].index(identity(config[name]))
            else:
                digit = round((config[name] - dimension.low) / (dimension.step or 1))
            index = index * (dimension.size or 1) + digit
        return index

    def configs(self, points: Array) -> list[Config]:
        """Returns the configuration at each point. A point has a place from 0 to 1 for each parameter."""
        named = list(self.dimensions.items())
        return [{name: d.at(place) for (name, d), place in zip(named, point, strict=True)} for point in points.tolist()]

    def points(self, configs: Iterable[Config]) -> Array:
        """A number beyond a range counts as its end. A missing or foreign value is NaN."""
        places = [[d.place(c[name]) if name in c else math.nan for name, d in self.dimensions.items()] for c in configs]
        return np.array(places, np.float64).reshape(-1, len(self.dimensions))

    def check(self, what: str, config: Any, *, complete: bool) -> None:
        """Accepts a configuration from outside, whose values need not be among those of the space."""
        if not isinstance(config, dict):
            raise invalid(what, config, "a JSON object with a value for each parameter")
        check_keys(what, config, self.dimensions)
        identity(config)
        if not complete:
            return
        if missing := [name for name in self.dimensions if name not in config]:
            raise UserError(f"{what} lacks {listing(missing)}", hint="Give a value for each parameter of the space.")
        for name, dimension in self.dimensions.items():
            if dimension.ordered and not dimensions.is_number(config[name]):
                raise invalid(f'"{name}" in {what}', config[name], "a number")
