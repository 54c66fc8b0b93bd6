"""Specifies a default network, for a worker to build."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The settings of a TabM-style ensemble. `start` is its initial output, before the activation.

    The first `numbers` values get an embedding each.
    """

    members: int
    numbers: int
    embedding_width: int
    start: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Branch:
    """Makes `width` features of one input: an image, or a text whose n-grams are numbered below `vocabulary`.

    `penalty` weighs the squares of a text's embedding in the loss.
    """

    name: str
    shape: tuple[int, ...]
    width: int
    vocabulary: int | None = None
    penalty: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """The specification of a default network. Its inputs are `values` numbers and `codes` category numbers."""

    values: int
    codes: int
    categories: int
    widths: tuple[int, ...]
    dropout: float
    outputs: int
    output_activation: str
    branches: tuple[Branch, ...] = ()
    ensemble: Ensemble | None = None
