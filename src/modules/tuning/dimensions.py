"""The values that one parameter may take.

Each dimension lays its values out on the interval from 0 to 1, evenly by their chance of being drawn. Strategies work
with these places, and need not know about steps, logarithms or types.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from ...errors import UserError, program_limit_exceeded, shorten
from ...values import check_keys, flag, invalid, number

MAX_CHOICES = 10_000
_MAX_DEPTH = 50
# Whole numbers up to here are exact as floats.
_LARGEST = 1e15


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= _LARGEST


def identity(value: Any, depth: int = 0) -> str:
    """Returns the same text for values that are equal as JSON, such as 2 and 2.0, but not for 1 and true."""
    if depth > _MAX_DEPTH:
        raise program_limit_exceeded(f"a value is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, dict):
        return "{" + ",".join(f"{key!r}:{identity(value[key], depth + 1)}" for key in sorted(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(identity(item, depth + 1) for item in value) + "]"
    if isinstance(value, float) and value.is_integer():
        return str(int(Decimal(repr(value))))
    return repr(value)


class Choices:
    """A list of values. They are `ordered` if all are numbers."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = list({identity(value): value for value in values}.values())
        self.size = len(self.values)
        self.ordered = all(map(is_number, self.values))
        self._laid_out = sorted(self.values) if self.ordered else self.values
        self._positions = {identity(value): position for position, value in enumerate(self._laid_out)}

    def nth(self, index: int) -> Any:
        return self.values[index]

    def at(self, place: float) -> Any:
        return self._laid_out[min(int(place * self.size), self.size - 1)]

    def place(self, value: Any) -> float:
        position = self._positions.get(identity(value), math.nan)
        if math.isnan(position) and self.ordered and is_number(value):
            position = float(np.interp(value, self._laid_out, range(self.size)))
        return (position + 0.5) / self.size


@dataclass(frozen=True)
class Range:
    """An interval of numbers. Without a `step` it is continuous, and has no `size`."""

    low: float
    high: float
    log: bool
    step: float | None
    size: int | None
    ordered = True

    def nth(self, index: int) -> float:
        if isinstance(self.low, int) and isinstance(self.step, int):
            return self.low + index * self.step
        # In binary, three steps of 0.1 would make 0.30000000000000004.
        return float(Decimal(repr(self.low)) + index * Decimal(repr(self.step)))

    def at(self, place: float) -> float:
        low, high = self._ends()
        scaled = low + place * (high - low)
        value = math.exp(scaled) if self.log else scaled
        if self.step and self.size:
            return self.nth(min(max(round((value - self.low) / self.step), 0), self.size - 1))
        return float(min(max(value, self.low), self.high))

    def place(self, value: Any) -> float:
        if not is_number(value):
            return math.nan
        low, high = self._ends()
        inside = min(max(value, self.low), self.high)
        return float((math.log(inside) if self.log else inside) - low) / (high - low)

    def _ends(self) -> tuple[float, float]:
        # Half a step on either side gives the first and the last value their full share.
        margin = (self.step or 0) / 2
        low, high = self.low - margin, self.high + margin
        return (math.log(low), math.log(high)) if self.log else (low, high)


Dimension = Choices | Range


def parse(name: str, given: Any) -> Dimension:
    what = f'parameter "{shorten(name)}"'
    if isinstance(given, dict):
        return _range(what, given)
    if not isinstance(given, list):
        raise invalid(what, given, 'a list of choices, or a range such as {"low": 1, "high": 100}')
    if not given:
        raise UserError(f"{what} has no choices", hint="Give at least one.")
    _check_count(what, len(given))
    # Inside a configuration, a choice lies one level deeper.
    identity(given)
    return Choices(given)


def _range(what: str, given: dict[str, Any]) -> Dimension:
    check_keys(what, given, ("low", "high", "log", "step"))
    if given.get("low") is None or given.get("high") is None:
        raise UserError(f'the range of {what} needs "low" and "high"', detail=f"It is {shorten(json.dumps(given))}.")
    low, high, step = given["low"], given["high"], given.get("step")
    for key in ("low", "high", "step"):
        if given.get(key) is not None:
            number(f'"{key}" of {what}', given[key], -_LARGEST, _LARGEST)
    log = flag(f'"log" of {what}', given.get("log") or False)
    if low > high:
        raise UserError(f"the range of {what} is empty", detail=f'"low" is {low}, and "high" is {high}.')
    if log and low <= 0:
        raise invalid(f'"low" of {what}', low, "a number above 0, since the range is logarithmic")
    if step is not None and step <= log:
        raise invalid(f'"step" of {what}', step, "a factor above 1" if log else "a number above 0")
    if low == high or (log and math.log(low) == math.log(high)):
        return Choices([low])
    whole = all(isinstance(each, int) for each in (low, high, step or 1))
    if log and step:
        count = math.floor((math.log(high) - math.log(low)) / math.log(step) + 1e-9) + 1
        _check_count(what, count)
        values = (Decimal(repr(low)) * Decimal(repr(step)) ** power for power in range(count))
        return Choices([int(value) if whole else float(f"{value:.15g}") for value in values])
    if not whole:
        low = float(low)
    elif step is None:
        step = 1
    if step is None:
        return Range(low, high, log, None, None)
    if (high - low) / step > 2 * _LARGEST:
        raise program_limit_exceeded(f'"step" of {what} is too small', hint="Leave it out.")
    return Range(low, high, log, step, int((Decimal(repr(high)) - Decimal(repr(low))) / Decimal(repr(step))) + 1)


def _check_count(what: str, count: int) -> None:
    if count > MAX_CHOICES:
        raise program_limit_exceeded(f"{what} has more than {MAX_CHOICES} choices", hint="Give a plain range.")
