"""MADlib's grids of parameters, as a search space whose points are configurations."""

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ....errors import UserError, program_limit_exceeded, shorten
from ....values import invalid
from ...tuning import Config, Space, dimensions
from ...tuning.dimensions import Choices, Dimension, is_number
from ..parameters.compile_params import OPTIMIZERS
from ..parameters.literals import CallLiteral, parse_value, unparse
from .configurations import MAX_CONFIGURATIONS, Configuration, check_count

_OPTIMIZERS = "optimizer_params_list"
_DISTRIBUTIONS = ("linear", "log", "log_near_one")
_EXAMPLE = "{'loss': ['mse'], 'optimizer_params_list': [{'optimizer': ['Adam'], 'lr': [0.001, 0.1, 'log']}]}"
# After so many draws that give nothing new, what is left of a grid is sooner found by counting through it.
_MAX_DRAWS = 200
_MAX_LISTS = 500


class Grid:
    """The grids of compile and fit parameters, and the model ids, as one search space.

    A dimension is named `part.key`. The part is "compile", "fit", or the number of a dictionary of optimizers.
    A point's `branch` chooses that dictionary, and its values for the other dictionaries mean nothing.
    """

    def __init__(self, model_ids: Sequence[int], compile_grid: str, fit_grid: str) -> None:
        compile, fit = _lists("compile_params_grid", compile_grid), _lists("fit_params_grid", fit_grid)
        written, optimizers = list(compile), _optimizers(compile)
        if sum(map(len, (compile, fit, *optimizers))) > _MAX_LISTS:
            raise program_limit_exceeded(f"the grids have more than {_MAX_LISTS} lists", hint="Merge some.")
        self._near_one: set[str] = set()
        # Named by strings, ids and branches have no order for TPE to rely on.
        last = self._part("fit", fit) | {"model_id": Choices(list(map(str, model_ids)))}
        place = next(place for place, key in enumerate(written) if key in (_OPTIMIZERS, "optimizer"))
        before, after = ({key: compile[key] for key in keys} for keys in (written[:place], written[place + 1 :]))
        first, later = self._part("compile", before), self._part("compile", after) | last
        self._branches = [
            {"branch": Choices([str(number)])} | first | self._part(str(number), lists) | later
            for number, lists in enumerate(optimizers)
        ]
        every = {name: dimension for branch in self._branches for name, dimension in branch.items()}
        self.space = Space(every | {"branch": Choices([str(number) for number in range(len(optimizers))])})
        self._continuous = any(dimension.size is None for dimension in every.values())

    def product(self) -> list[Configuration]:
        """Returns every configuration once, in MADlib's order."""
        if drawn := [name for name, own in self.space.dimensions.items() if not isinstance(own, Choices)]:
            raise UserError(
                f'a grid search cannot take a distribution, as for "{drawn[0].partition(".")[2]}"',
                hint="List the values, or use the search_type 'random'.",
            )
        check_count(sum(Space(branch).size or 0 for branch in self._branches))
        return list(dict.fromkeys(map(self.at, self._points())))

    def covering_set(self) -> list[Configuration]:
        """Returns configurations that between them have every listed value, and both ends of every distribution."""
        found: list[Configuration] = []
        for branch in self._branches:
            values = {
                name: own.values if isinstance(own, Choices) else [own.at(0), own.at(1)] for name, own in branch.items()
            }
            count = max(map(len, values.values()))
            check_count(len(found) + count)
            found += [self.at({name: own[i % len(own)] for name, own in values.items()}) for i in range(count)]
        return found

    def draw(self, random: np.random.Generator, taken: Container[Configuration]) -> Config | None:
        """Returns a random point whose configuration is not taken, or None if there is none."""
        draws = (self.space.configs(random.random((1, len(self.space.dimensions))))[0] for _ in range(_MAX_DRAWS))
        points = itertools.chain(draws, () if self._continuous else self._points())
        return next((point for point in points if self.at(point) not in taken), None)

    def sample(self, count: int, seed: int, taken: Iterable[Configuration] = ()) -> list[Configuration]:
        """Returns that many new configurations, or as many as there are."""
        check_count(count)
        random, found = np.random.default_rng(seed), dict.fromkeys(taken)
        known = len(found)
        while len(found) < known + count and (point := self.draw(random, found)):
            found[self.at(point)] = None
        return list(found)[known:]

    def at(self, point: Config) -> Configuration:
        def items(part: str) -> dict[str, Any]:
            names = (name for name in self._branches[int(point["branch"])] if name.startswith(f"{part}."))
            return {n.partition(".")[2]: 1 - point[n] if n in self._near_one else point[n] for n in names}

        arguments = items(point["branch"])
        name, _, own = arguments.pop("optimizer", "RMSprop()").removesuffix(")").partition("(")
        optimizer = f"{name}({','.join(filter(None, (own, _joined(arguments))))})"
        compile = {"optimizer": repr(optimizer)} | items("compile")
        return Configuration(int(point["model_id"]), _joined(compile), _joined(items("fit")))

    def _points(self) -> Iterator[Config]:
        for space in map(Space, self._branches):
            yield from map(space.nth, range(min(space.size or 0, 4 * MAX_CONFIGURATIONS)))

    def _part(self, part: str, lists: Mapping[str, list[Any]]) -> dict[str, Dimension]:
        found = {}
        for key, values in lists.items():
            if key != "optimizer" and is_number(values[0]) and isinstance(values[-1], str):
                found[f"{part}.{key}"] = _distribution(key, values, whole=part == "fit")
                self._near_one |= {f"{part}.{key}"} if values[-1].lower() == "log_near_one" else set()
            else:
                found[f"{part}.{key}"] = dimensions.parse(key, [_written(key, value) for value in values])
        return found


def _lists(argument: str, text: str) -> dict[str, list[Any]]:
    return _checked(argument, parse_value(argument, text, f"Write a dictionary of lists, such as {_EXAMPLE}."))


def _checked(what: str, grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, dict):
        raise invalid(what, grid, f"a dictionary of lists, such as {_EXAMPLE}")
    for key, values in grid.items():
        if not isinstance(key, str) or not key.isidentifier():
            raise invalid(f"a key of {what}", key, "the name of a parameter")
        if not isinstance(values, list) or not values:
            raise invalid(f'"{shorten(key)}" in {what}', values, "a list of one value or more")
    return {key.lower(): values for key, values in grid.items()}


def _optimizers(compile: Mapping[str, list[Any]]) -> list[dict[str, list[Any]]]:
    """Returns the dictionaries of optimizers. A plain list of optimizers counts as one."""
    if _OPTIMIZERS not in compile:
        if "optimizer" not in compile:
            raise UserError("compile_params_grid names no optimizer", hint=f"For example: {_EXAMPLE}.")
        return [{"optimizer": compile["optimizer"]}]
    found = [_checked(f"an entry of {_OPTIMIZERS}", entry) for entry in compile[_OPTIMIZERS]]
    if not all(found):
        raise UserError(f"{_OPTIMIZERS} has an empty dictionary", hint="Name an optimizer or an argument in each.")
    if twice := [key for key in compile if key == "optimizer" or any(key in entry for entry in found)]:
        raise UserError(f'"{shorten(twice[0])}" is given outside {_OPTIMIZERS}', hint="Give it only in that list.")
    return found


def _distribution(key: str, values: Sequence[Any], *, whole: bool) -> Dimension:
    """With `whole`, whole bounds give whole numbers. For "log_near_one", the dimension holds the distance from 1."""
    what, kind = f'the distribution of "{shorten(key)}"', values[-1].lower()
    if len(values) != 3 or not is_number(values[1]) or kind not in _DISTRIBUTIONS:
        raise invalid(what, values, "[low, high, name], where the name is 'linear', 'log' or 'log_near_one'")
    low, high = values[:2] if whole else map(float, values[:2])
    if not (0 if kind == "log" else -math.inf) < low < high < (1 if kind == "log_near_one" else math.inf):
        raise invalid(what, values, "the lower bound first; 'log' needs bounds above 0, and 'log_near_one' below 1")
    if kind == "log_near_one":
        low, high = 1 - high, 1 - low
    return dimensions.parse(key, {"low": low, "high": high, "log": kind != "linear"})


def _written(key: str, value: Any) -> Any:
    """Returns a listed value as a configuration has it. Numbers stay numbers, so that TPE knows their order."""
    if key == "optimizer":
        call = CallLiteral(value) if isinstance(value, str) else value
        if not isinstance(call, CallLiteral):
            raise invalid("optimizer", value, "a name, such as 'Adam'")
        name = next((name for name in OPTIMIZERS if name.lower() == call.name.lower()), call.name)
        return unparse(CallLiteral(name, call.values, call.keywords))
    if key in ("metrics", "weighted_metrics") and isinstance(value, str | CallLiteral):
        value = [value]
    return value if is_number(value) else unparse(value)


def _joined(items: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in items.items())
