"""Describes a network of pgfit's own making, for a worker to build."""

from dataclasses import dataclass

from .media import Branch


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """A dense network of pgfit's own making. Its inputs are `values` numbers and `codes` category numbers."""

    values: int
    codes: int
    categories: int
    widths: tuple[int, ...]
    activation: str
    dropout: float
    outputs: int
    output_activation: str
    branches: tuple[Branch, ...] = ()
