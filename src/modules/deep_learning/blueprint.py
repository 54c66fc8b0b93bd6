"""Describes a network of pgfit's own making, for a worker to build."""

from dataclasses import dataclass

from .media import Branch


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The first `numbers` values get an embedding each. `start` is the output, before its activation, at first."""

    members: int
    numbers: int
    embedding_width: int
    start: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """A dense network of pgfit's own making. Its inputs are `values` numbers and `codes` category numbers."""

    values: int
    codes: int
    categories: int
    widths: tuple[int, ...]
    dropout: float
    outputs: int
    output_activation: str
    branches: tuple[Branch, ...] = ()
    ensemble: Ensemble | None = None
