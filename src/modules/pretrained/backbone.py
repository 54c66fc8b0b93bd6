"""`Backbone`: a pretrained network with its weights, as it is stored and as it runs on ONNX Runtime.

It is stored as one safetensors file, whose SHA-256 names it. The design and the tokenizer are arrays of bytes there.
"""

import hashlib
import json
import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import safetensors.numpy
from cachetools import LRUCache

from ..data import Array, Reading, StoredImage
from ..model import runtime
from ..model.checks import reading, require
from ..model.conformity import built
from . import host, memo
from .design import WORDS, Design

if TYPE_CHECKING:
    from .tokens import TextReader

# Large enough for the matrix products to run at full speed, and small enough for the processor's cache.
_TOKENS_IN_A_BATCH = 512
# Enough for the rows that `explain` and `reasons` score again and again.
_RECENT_BYTES = 32 << 20
_DTYPES = {"F32": np.float32, "F16": np.float16, "U8": np.uint8}

# The places of some values, and what makes the network's input of them.
_Batch = tuple[list[int], Callable[[], Array]]


class Backbone:
    """A process has one for each file, however many versions use it."""

    _loaded: ClassVar["weakref.WeakValueDictionary[str, Backbone]"] = weakref.WeakValueDictionary()
    _latest: ClassVar["deque[Backbone]"] = deque(maxlen=1)

    def __init__(self, data: bytes) -> None:
        self.data, self.digest = data, hashlib.sha256(data).hexdigest()
        with reading("the encoder"):
            self.weights = _arrays(data)
            self.design: Design = built(Design, json.loads(self.weights.pop("design").tobytes()), "design")
            self.design.check()
            self._tokenizer = self.weights.pop("tokenizer") if self.design.text else None
            found = {name: (array.shape, array.dtype) for name, array in self.weights.items()}
            expected = {name: (shape, _dtype(name)) for name, shape in self.design.network.shapes().items()}
            require(found == expected, "its weights do not match its design")
        self._sessions: dict[int | None, Any] = {}
        self._recent: LRUCache[bytes, Array] = LRUCache(_RECENT_BYTES // (4 * self.width + 256) + 1)

    @classmethod
    def of(cls, data: bytes) -> "Backbone":
        backbone = next((own for own in cls._loaded.values() if own.data == data), None) or cls(data)
        cls._loaded[backbone.digest] = backbone
        cls._latest.append(backbone)
        return backbone

    @classmethod
    def loaded(cls, digest: str) -> "Backbone | None":
        return cls._loaded.get(digest)

    @classmethod
    def packed(cls, design: Design, weights: Mapping[str, Array], tokenizer: bytes | None) -> "Backbone":
        with np.errstate(all="ignore"):
            arrays = {name: np.ascontiguousarray(array, _dtype(name)) for name, array in weights.items()}
        files = {"design": json.dumps(asdict(design), sort_keys=True).encode(), "tokenizer": tokenizer}
        arrays |= {name: np.frombuffer(data, np.uint8) for name, data in files.items() if data}
        return cls(safetensors.numpy.save(arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        return Backbone.of, (self.data,)

    @property
    def width(self) -> int:
        return self.design.network.width

    @property
    def reads(self) -> Reading:
        return "text" if self.design.text else "image"

    @cached_property
    def reader(self) -> "TextReader":
        from .tokens import TextReader

        assert self.design.text
        assert self._tokenizer is not None
        return TextReader(
            self._tokenizer.tobytes().decode(errors="replace"), self.design.text, len(self.weights[WORDS])
        )

    def check(self) -> None:
        """Raises ValueError if a weight is not finite."""
        require(all(np.isfinite(array).all() for array in self.weights.values()), "its weights are not finite")

    def state_shape(self, layers: int, length: int) -> tuple[int, ...]:
        """Returns the shape of one value's states after that many layers. A text is cut to `length` tokens."""
        text, image, network = self.design.text, self.design.image, self.design.network
        require(layers < network.depth and (not text or 2 < length <= text.length), "its encoder has no such states")
        return network.state_shape(layers, image.side if image else length)

    def embed(self, values: Sequence[Any], prefix: str | None = None) -> tuple[Array, Array]:
        """Returns a vector for each text or image, and marks the texts that were cut."""
        vectors = np.empty((len(values), self.width), np.float32)
        batches, cut = self._batches(values, prefix, None)
        for places, found in self._run(batches, None):
            vectors[places] = found
        if self.design.unit:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors, cut

    def vectors(self, values: Sequence[Any]) -> Array:
        """`embed`, for values that are likely to come again: it computes only those that it has not kept."""
        vectors, kept = np.empty((len(values), self.width), np.float32), memo.current.get()
        missing: dict[bytes, list[int]] = defaultdict(list)
        for place, key in enumerate(keys := list(map(self._key, values))):
            if (found := self._recent.get(key)) is None and kept:
                found = kept.find(key, self.width)
            if found is None:
                missing[key].append(place)
            else:
                vectors[place] = found
        computed = self.embed([values[places[0]] for places in missing.values()])[0]
        for (key, places), vector in zip(missing.items(), computed, strict=True):
            vectors[places] = vector
            self._recent[key] = vector.copy()
        if kept:
            kept.add(keys, vectors)
        return vectors

    def states(self, values: Sequence[Any], layers: int, length: int) -> Array:
        """Returns what the first layers make of each value. Zeros follow a short text."""
        states = np.zeros((len(values), *self.state_shape(layers, length)), np.float32)
        for places, found in self._run(self._batches(values, None, length)[0], layers):
            states[places, : found.shape[1]] = found
        return states

    def _key(self, value: str | StoredImage) -> bytes:
        content = value.encode(errors="replace") if isinstance(value, str) else value.content
        data = content if isinstance(content, bytes) else repr(content.shape).encode() + content.tobytes()
        return hashlib.blake2b(data, digest_size=16, key=self.digest.encode()).digest()

    def _batches(self, values: Sequence[Any], prefix: str | None, length: int | None) -> tuple[list[_Batch], Array]:
        """A batch holds texts of exactly one length, so that nothing is padded, or else one image."""
        if image := self.design.image:
            from .pixels import pixels_of

            def pixels(value: StoredImage) -> Callable[[], Array]:
                return lambda: pixels_of(value, image)[None]

            return [([place], pixels(value)) for place, value in enumerate(values)], np.zeros(len(values), bool)
        (tokens, cut), by_length = self.reader.read(values, prefix, length), defaultdict(list)
        for place, own in enumerate(tokens):
            by_length[len(own)].append(place)

        def batch(places: list[int]) -> _Batch:
            return places, lambda: np.array([tokens[place] for place in places])

        batches = []
        for size, places in sorted(by_length.items(), reverse=True):
            count = math.ceil(len(places) / max(_TOKENS_IN_A_BATCH // size, 1))
            batches += [batch(places[i::count]) for i in range(count)]
        return batches, cut

    def _run(self, batches: list[_Batch], layers: int | None) -> Iterator[tuple[list[int], Array]]:
        if not batches:
            return
        network, session = self.design.network, self._session(layers)

        def run(batch: _Batch) -> tuple[list[int], Array]:
            return batch[0], session.run(None, {"input_0": network.embedded(self.weights, batch[1]())})[0]

        if (threads := min(host.threads, len(batches))) == 1:
            yield from map(run, batches)
        else:
            with ThreadPoolExecutor(threads) as pool:
                yield from pool.map(run, batches)

    def _session(self, layers: int | None) -> Any:
        if layers not in self._sessions:
            shared, key = host.shared, f"encoder {self.digest} {layers}"
            if not (onnx := shared and shared.find(key)):
                from .onnx_graph import onnx_form

                onnx = onnx_form(self.design.network, self.weights, layers)
                onnx = shared.share(key, onnx) if shared else onnx
            self._sessions[layers] = runtime.session(onnx)
        return self._sessions[layers]


def _dtype(name: str) -> np.dtype[Any]:
    return np.dtype(np.float16 if name == WORDS else np.float32)


def _arrays(data: bytes) -> dict[str, Array]:
    """Reads a safetensors file without copying it, which its library cannot do."""
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(memoryview(data)[start:][slice(*own["data_offsets"])], _DTYPES[own["dtype"]]).reshape(
            own["shape"]
        )
        for name, own in json.loads(data[8:start]).items()
    }
