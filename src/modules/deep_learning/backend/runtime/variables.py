"""Moves values between Keras's variables and NumPy."""

from collections.abc import Sequence
from typing import Any

from ....data import Array


def read(variables: Sequence[Any]) -> list[Array]:
    return [variable.value.numpy() for variable in variables]


def assign(variables: Sequence[Any], values: Sequence[Array]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.value.assign(value, read_value=False)


def random_variables(model: Any) -> list[Any]:
    """Returns the state of the generators that dropout and noise layers draw from."""
    weights = {id(weight) for weight in model.weights}
    return [variable for variable in model.variables if id(variable) not in weights]
