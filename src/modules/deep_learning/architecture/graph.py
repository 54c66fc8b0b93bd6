"""A checked network as plain data: the one form that every dialect of the JSON is read into."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

Shape = tuple[int | None, ...]
Family = Literal["layer", "legacy", "op", "activation", "initializer", "regularizer", "constraint"]


@dataclass(frozen=True)
class ObjectSpec:
    """An allowed class or function. Its options hold numbers, strings, containers, constants, specs and networks."""

    family: Family
    kind: str
    options: dict[str, Any]
    name: str = ""
    frozen: bool = False
    shared_id: int | None = None


@dataclass(frozen=True)
class Constant:
    value: Any
    dtype: str


@dataclass(frozen=True)
class TensorRef:
    """One output of one call of a network's layer. An input is the only call of its name."""

    layer: str
    call: int = 0
    output: int = 0


@dataclass(frozen=True)
class LayerCall:
    """The `index`th call of a layer, whose arguments refer to other calls' outputs."""

    layer: str
    index: int
    args: list[Any]
    kwargs: dict[str, Any]

    @property
    def sources(self) -> list[TensorRef]:
        return list(find(TensorRef, [self.args, self.kwargs]))


@dataclass(frozen=True)
class InputPort:
    """An input of a network. Its shape lacks the batch axis."""

    name: str
    shape: Shape | None
    dtype: str = "float32"


@dataclass(frozen=True)
class Network:
    """A model. Each of its calls comes after the calls whose outputs it takes."""

    name: str
    sequential: bool
    inputs: tuple[InputPort, ...]
    layers: dict[str, "ObjectSpec | Network"]
    calls: tuple[LayerCall, ...]
    outputs: tuple[TensorRef, ...]
    frozen: bool = False
    shared_id: int | None = None


def find(kind: Any, value: Any) -> Iterator[Any]:
    """Yields the instances of a class in nested lists and dictionaries, the latter by sorted key as in Keras."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from find(kind, value[key])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find(kind, item)


def specs(part: ObjectSpec | Network) -> Iterator[ObjectSpec]:
    """Yields every spec in a layer or network, at any depth and in layer order, but one side of a Bidirectional."""
    if isinstance(part, ObjectSpec):
        yield part
        children = [value for key, value in part.options.items() if key != "backward_layer"]
    else:
        children = list(part.layers.values())
    for child in find(ObjectSpec | Network, children):
        yield from specs(child)
