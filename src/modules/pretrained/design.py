"""The networks of pretrained encoders, each written once, in operations that ONNX and Keras both implement.

A network is a stem, a stack of layers and a pooling. Fine-tuning cuts the stack: ONNX Runtime computes the states below
the cut, and Keras trains the layers above it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from ..data import Array
from ..model.checks import require

Shapes = dict[str, tuple[int, ...]]
Pooling = Literal["mean", "first", "max"]

MOST_TOKENS = 2048
_MOST_LAYERS = 64
_LONGEST_SIDE = 1024
# The only weight that is stored in 16 bits. It is most of a multilingual encoder, and is never trained.
WORDS = "words"


class Operations(Protocol):
    """What a layer is made of. A `name` stands for two weights: `name.kernel` and `name.bias`."""

    def linear(self, x: Any, name: str) -> Any: ...

    def norm(self, x: Any, name: str, epsilon: float) -> Any: ...

    def attention(self, x: Any, name: str, heads: int) -> Any:
        """The weights give each token's query, key and value, side by side."""

    def convolution(self, x: Any, name: str, size: int, stride: int) -> Any: ...

    def residual(self, x: Any, change: Any) -> Any: ...

    def gelu(self, x: Any) -> Any: ...

    def relu(self, x: Any) -> Any: ...

    def pooled(self, x: Any, pooling: Pooling) -> Any: ...


class StemOperations(Operations, Protocol):
    """Adds what only a stem needs, which is never trained."""

    def max_pool(self, x: Any) -> Any: ...


class Network(ABC):
    """`depth` layers that end in a vector of `width` values."""

    depth: int
    width: int
    # Whether its states are a grid of channels, and not a sequence of tokens.
    spatial = False

    @abstractmethod
    def stem_shapes(self) -> Shapes: ...

    @abstractmethod
    def upper_shapes(self, first: int) -> Shapes:
        """Returns the weights of the layers from `first` on."""

    @abstractmethod
    def state_shape(self, first: int, length: int) -> tuple[int, ...]:
        """Returns the shape of what that layer takes, for a text of `length` tokens or an image of that side."""

    def embedded(self, weights: Mapping[str, Array], inputs: Array) -> Array:
        """Does the part of the stem that is left to NumPy."""
        return inputs

    @abstractmethod
    def stem(self, ops: StemOperations, x: Any) -> Any: ...

    @abstractmethod
    def layer(self, ops: Operations, x: Any, number: int) -> Any: ...

    @abstractmethod
    def vector(self, ops: Operations, x: Any) -> Any: ...

    @abstractmethod
    def check(self) -> None:
        """Raises ValueError if its fields, which came from outside, are out of bounds."""

    def shapes(self) -> Shapes:
        return self.stem_shapes() | self.upper_shapes(0)

    def stored_bytes(self) -> int:
        return sum(math.prod(shape) * (2 if name == WORDS else 4) for name, shape in self.shapes().items())


@dataclass(frozen=True, kw_only=True)
class Transformer(Network):
    """BERT, which has a `vocabulary`, or a vision transformer, which cuts an image into squares of side `patch`.

    BERT normalises after each sum and in its stem; a vision transformer before each branch and at its end.
    """

    width: int = 0
    depth: int = 0
    heads: int
    hidden: int
    positions: int
    epsilon: float
    pooling: Pooling
    vocabulary: int = 0
    patch: int = 0

    def stem_shapes(self) -> Shapes:
        positions = {"positions": (self.positions, self.width)}
        if self.patch:
            return positions | {"patches": (3 * self.patch**2, self.width)}
        return positions | {WORDS: (self.vocabulary, self.width)} | _pair("norm", self.width)

    def upper_shapes(self, first: int) -> Shapes:
        width, shapes = self.width, Shapes()
        for i in range(first, self.depth):
            shapes |= _pair(f"{i}.attention", width, 3 * width) | _pair(f"{i}.mixing", width, width)
            shapes |= _pair(f"{i}.widening", width, self.hidden) | _pair(f"{i}.narrowing", self.hidden, width)
            shapes |= _pair(f"{i}.norm_1", width) | _pair(f"{i}.norm_2", width)
        return shapes | (_pair("norm", width) if self.patch else {})

    def state_shape(self, first: int, length: int) -> tuple[int, ...]:
        return self.positions if self.patch else length, self.width

    def embedded(self, weights: Mapping[str, Array], inputs: Array) -> Array:
        if not self.patch:
            return np.asarray(weights[WORDS][inputs] + weights["positions"][: inputs.shape[1]])
        count, across, side = len(inputs), inputs.shape[1] // self.patch, self.patch
        patches = inputs.reshape(count, across, side, across, side * 3).swapaxes(2, 3).reshape(count, across**2, -1)
        # The first position has no patch. It holds the token of the class.
        return np.asarray(np.pad(patches @ weights["patches"], ((0, 0), (1, 0), (0, 0))) + weights["positions"])

    def stem(self, ops: StemOperations, x: Any) -> Any:
        return x if self.patch else ops.norm(x, "norm", self.epsilon)

    def layer(self, ops: Operations, x: Any, number: int) -> Any:
        def attended(x: Any) -> Any:
            return ops.linear(ops.attention(x, f"{number}.attention", self.heads), f"{number}.mixing")

        def transformed(x: Any) -> Any:
            return ops.linear(ops.gelu(ops.linear(x, f"{number}.widening")), f"{number}.narrowing")

        for branch, norm in ((attended, f"{number}.norm_1"), (transformed, f"{number}.norm_2")):
            if self.patch:
                x = ops.residual(x, branch(ops.norm(x, norm, self.epsilon)))
            else:
                x = ops.norm(ops.residual(x, branch(x)), norm, self.epsilon)
        return x

    def vector(self, ops: Operations, x: Any) -> Any:
        return ops.pooled(ops.norm(x, "norm", self.epsilon) if self.patch else x, self.pooling)

    def check(self) -> None:
        require(0 < self.depth <= _MOST_LAYERS and self.hidden, f"it must have from 1 to {_MOST_LAYERS} layers")
        require(self.width and self.heads and not self.width % self.heads, "its heads do not divide its width")
        require(2 < self.positions <= MOST_TOKENS, f"it must have from 3 to {MOST_TOKENS} positions")
        require(bool(self.vocabulary) != bool(self.patch), "it must read either words or patches")
        require(0 < self.epsilon < 1, "its epsilon is out of range")


@dataclass(frozen=True)
class Convolution:
    """One of a ResNet's convolutions, with its batch normalisation folded in."""

    name: str
    inputs: int
    outputs: int
    size: int
    stride: int


@dataclass(frozen=True, kw_only=True)
class ResNet(Network):
    """ResNet v1.5. Each stage has `depths` residual blocks of `widths` channels, and a block counts as a layer."""

    spatial = True

    stem_width: int
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    bottleneck: bool

    @property
    def depth(self) -> int:  # type: ignore[override]
        return sum(self.depths)

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.widths[-1]

    def places(self) -> Iterator[tuple[int, int]]:
        """Yields each layer's stage, and its number there."""
        return ((stage, block) for stage, depth in enumerate(self.depths) for block in range(depth))

    def convolutions(self, number: int) -> tuple[list[Convolution], Convolution | None]:
        """Returns those of a layer's main path, and that of its shortcut if it has one."""
        stage, block = list(self.places())[number]
        wide, stride = self.widths[stage], 2 if stage and not block else 1
        before, narrow = wide if block else (self.stem_width, *self.widths)[stage], wide // 4
        path = [(before, wide, 3, stride), (wide, wide, 3, 1)]
        if self.bottleneck:
            path = [(before, narrow, 1, 1), (narrow, narrow, 3, stride), (narrow, wide, 1, 1)]
        shortcut = Convolution(f"{number}.shortcut", before, wide, 1, stride) if (before, stride) != (wide, 1) else None
        return [Convolution(f"{number}.{i}", *own) for i, own in enumerate(path)], shortcut

    def stem_shapes(self) -> Shapes:
        return _pair("stem", 7, 7, 3, self.stem_width)

    def upper_shapes(self, first: int) -> Shapes:
        shapes = Shapes()
        for path, shortcut in map(self.convolutions, range(first, self.depth)):
            for own in filter(None, (*path, shortcut)):
                shapes |= _pair(own.name, own.size, own.size, own.inputs, own.outputs)
        return shapes

    def state_shape(self, first: int, length: int) -> tuple[int, ...]:
        stage = list(self.places())[first - 1][0] if first else 0
        side = math.ceil(length / (4 << stage))
        return side, side, self.widths[stage] if first else self.stem_width

    def stem(self, ops: StemOperations, x: Any) -> Any:
        return ops.max_pool(ops.relu(ops.convolution(x, "stem", 7, 2)))

    def layer(self, ops: Operations, x: Any, number: int) -> Any:
        (path, shortcut), change = self.convolutions(number), x
        for own in path:
            change = ops.convolution(change if own is path[0] else ops.relu(change), own.name, own.size, own.stride)
        return ops.relu(ops.residual(ops.convolution(x, shortcut.name, 1, shortcut.stride) if shortcut else x, change))

    def vector(self, ops: Operations, x: Any) -> Any:
        return ops.pooled(x, "mean")

    def check(self) -> None:
        require(0 < len(self.widths) == len(self.depths) <= 6 and all(self.depths), "its stages do not fit together")
        require(self.depth <= _MOST_LAYERS, f"it has more than {_MOST_LAYERS} layers")
        require(min(self.stem_width, *self.widths) >= 4, "a layer is too narrow")


@dataclass(frozen=True, kw_only=True)
class TextFormat:
    """How a text becomes at most `length` tokens. It gets one of the named `prefixes`, or else the `default` one."""

    length: int
    prefixes: tuple[tuple[str, str], ...] = ()
    default: str = ""
    lower: bool = False


@dataclass(frozen=True, kw_only=True)
class ImageFormat:
    """How an image becomes a square of `side` pixels: stretched to it, or scaled to a `shorter` side and cropped.

    An odd margin goes to the far edge unless it is `rounded` to an even offset, as timm does.
    """

    side: int
    shorter: int | None
    bicubic: bool
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]
    rounded: bool = False


@dataclass(frozen=True, kw_only=True)
class Design:
    """All of an encoder but its weights and its tokenizer. With `unit`, its vectors have the length 1."""

    transformer: Transformer | None = None
    resnet: ResNet | None = None
    text: TextFormat | None = None
    image: ImageFormat | None = None
    unit: bool = False

    @property
    def network(self) -> Network:
        network = self.transformer or self.resnet
        assert network
        return network

    def check(self) -> None:
        transformer, text, image = self.transformer, self.text, self.image
        require(bool(transformer) != bool(self.resnet) and bool(text) != bool(image), "it has no one network and input")
        self.network.check()
        if text:
            require(transformer and transformer.vocabulary, "its network reads no text")
            require(transformer and 2 < text.length <= transformer.positions, "its texts do not fit its positions")
        if image:
            require(0 < image.side <= (image.shorter or image.side) <= _LONGEST_SIDE, "its images are out of range")
            require(min(image.deviation) > 1e-6, "its images are scaled by 0")
        if image and transformer:
            across, rest = divmod(image.side, transformer.patch or _LONGEST_SIDE + 1)
            require(not rest and across**2 + 1 == transformer.positions, "its patches do not fit its images")


def _pair(name: str, *kernel: int) -> Shapes:
    return {f"{name}.kernel": kernel, f"{name}.bias": kernel[-1:]}
