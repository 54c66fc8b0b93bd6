"""Checks that data and a network fit each other."""

from collections.abc import Sequence

import numpy as np

from ....errors import datatype_mismatch
from ...data import Array, show_shape
from ...data.spool import Shapes
from ...features.targets.base import OutputSpec
from ..architecture import Architecture
from ..parameters import CompileParams


def fitted_to(architecture: Architecture, names: Sequence[str], shapes: Shapes) -> Architecture:
    """Returns the architecture with any open axis set from the data. Several flat columns may fill its one input."""
    inputs = architecture.inputs
    if len(inputs) == 1 < len(shapes) and all(len(shape) == 1 for shape in shapes):
        names, shapes = [", ".join(names)], ((sum(shape[0] for shape in shapes),),)
    check_count("independent", len(shapes), "inputs", len(inputs))
    for name, shape, input in zip(names, shapes, inputs, strict=True):
        if input.shape is not None and not _agree(input.shape, shape):
            raise datatype_mismatch(
                f'the shape of "{name}" does not match the input shape of the model',
                detail=f"The model takes {show_shape(input.shape)} values per row, not {show_shape(shape)}.",
                hint="Reshape the arrays, or change the architecture's input.",
            )
    exact = all(input.shape == shape for input, shape in zip(inputs, shapes, strict=True))
    return architecture if exact else architecture.with_input_shapes(shapes)


def placeholders(architecture: Architecture, variables: int) -> Shapes:
    """Returns shapes that suit the architecture, for a table that has no array to take them from."""
    shapes = tuple(tuple(size or 1 for size in input.shape or (1,)) for input in architecture.inputs)
    if len(shapes) == 1 < variables <= shapes[0][0]:
        return ((1,),) * (variables - 1) + ((shapes[0][0] - variables + 1,),)
    return (shapes * variables)[:variables]


def as_inputs(arrays: Sequence[Array], count: int) -> tuple[Array, ...]:
    return tuple(arrays) if len(arrays) == count else (np.concatenate(arrays, axis=1),)


def check_targets(outputs: Sequence[OutputSpec], names: Sequence[str], shapes: Shapes, compile: CompileParams) -> None:
    check_count("dependent", len(shapes), "outputs", len(outputs))
    for place, (name, shape, output) in enumerate(zip(names, shapes, outputs, strict=True)):
        sparse = str(compile.losses[place % len(compile.losses)].builtin).startswith("Sparse")
        allowed = [output.shape, output.shape[:-1], (*output.shape[:-1], 1)] if sparse else [output.shape]
        if not any(_agree(declared, shape) for declared in allowed):
            raise datatype_mismatch(
                f'the width of "{name}" does not match the output of the model',
                detail=f"The model gives {show_shape(output.shape)} values per row, not {show_shape(shape)}.",
                hint='Give the last layer a unit for each class, or pack the table with "num_classes".',
            )


def _agree(declared: Sequence[int | None], found: Sequence[int]) -> bool:
    return len(declared) == len(found) and all(size in (None, own) for size, own in zip(declared, found, strict=True))


def check_count(kind: str, found: int, what: str, expected: int) -> None:
    if found != expected:
        raise datatype_mismatch(
            f"the number of {kind} variables does not match the model's {what}",
            detail=f"The model has {expected}, but the data has {found}.",
            hint="List one variable for each, in the model's order.",
        )
