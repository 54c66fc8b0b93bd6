"""Specifies a default network, for a worker to build."""

from dataclasses import dataclass

from ...features.split import Folds


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The settings of the default network's members. `start` is their initial output, before the activation.

    The first `numbers` values get an embedding each. With `spread`, a member also predicts the size of its error, and
    with a `floor` it stays above that by a softplus of that `softness`.
    """

    folds: Folds
    numbers: int
    embedding_width: int
    start: tuple[float, ...]
    spread: bool = False
    floor: float | None = None
    softness: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Branch:
    """Makes `width` features of one input: an image, or a text whose n-grams are numbered below `vocabulary`.

    `penalty` weighs the squares of a text's embedding in the loss. The input may also be a pretrained encoder's: its
    vector, of `vocabulary` values, or the states below its own `layers`, whose options are given as JSON.
    """

    name: str
    shape: tuple[int, ...]
    width: int
    vocabulary: int | None = None
    penalty: float = 0.0
    layers: str | None = None


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """The specification of a default network.

    Its inputs are `values` numbers, `codes` category numbers, one for each of the `branches`, and `trends` numbers.
    """

    values: int
    codes: int
    categories: int
    widths: tuple[int, ...]
    dropout: float
    outputs: int
    output_activation: str
    branches: tuple[Branch, ...] = ()
    trends: int = 0
    ensemble: Ensemble | None = None
