"""A fitted encoding: the encoders that turn a source's columns into a network's inputs."""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, ClassVar

import numpy as np

from ..data import Array, Field, Rows
from ..related import Related
from .encoders.base import Derivation, Encoder, Input, column_of, derived
from .encoders.sentinels import SentinelGuard

_VALUES_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Encoding:
    """The `inputs` of a network, and the columns that fill them.

    `fields` are the columns that scoring needs, in the source's order, and `offered` names those left out as well.
    `others` are the source's remaining columns, such as its key and its target, which an input may have too.
    The `derivations` add columns for the encoders to read, each from a field or from the output of an earlier one.
    The `guards` then turn new sentinels into NULL.
    `related` says how the database computes those of the fields that come from related tables.
    """

    stored_name: ClassVar[str] = "Encoding"
    fields: tuple[Field, ...]
    offered: tuple[str, ...]
    inputs: tuple[Input, ...]
    others: tuple[str, ...] = ()
    derivations: tuple[Derivation, ...] = ()
    related: Related | None = None
    guards: tuple[SentinelGuard, ...] = ()

    def encode(self, rows: Rows) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            rows = self.derived(rows)
            return tuple(input.encode(rows) for input in self.inputs)

    def derived(self, rows: Rows) -> Rows:
        """Adds the columns that the derivations make, so that all the `read_fields` are there."""
        rows = derived(rows, self.derivations)
        guarded = {own.fields[0]: own.guarded(rows.columns[own.fields[0]]) for own in self.guards}
        return replace(rows, columns=rows.columns | guarded)

    def knows(self, rows: Rows, field: Field | None) -> Array:
        """Marks the rows whose very value in that column the network has learned about."""
        known = (encoder.knows(rows) for encoder in self.encoders if encoder.fields == (field,))
        return reduce(np.logical_or, known, np.zeros(rows.count, bool))

    def restored(self, rows: Rows) -> Rows:
        """Takes the `read_fields`, and makes up the `fields` that give them."""
        for derivation in reversed(self.derivations):
            outputs = [rows.categorical(field) if field in rows.columns else None for field in derivation.outputs]
            values = [[own.values[code] for code in own.codes] if own else [None] * rows.count for own in outputs]
            source = column_of(derivation.fields[0], list(map(derivation.restored, zip(*values, strict=True))))
            rows = replace(rows, columns=rows.columns | {derivation.fields[0]: source})
        return Rows(rows.count, {field: rows.columns[field] for field in self.fields})

    @cached_property
    def read_fields(self) -> tuple[Field, ...]:
        """The columns that the encoders read, in the source's order."""
        places = {field: place for place, field in enumerate(self.fields)}
        read = {field for encoder in self.encoders for field in encoder.fields}
        return tuple(sorted((own for own in self.sources if own in read), key=lambda own: places[self.sources[own]]))

    @cached_property
    def sources(self) -> dict[Field, Field]:
        """Says which of the `fields` each column comes from, derived or not."""
        sources = {field: field for field in self.fields}
        for derivation in self.derivations:
            sources |= dict.fromkeys(derivation.outputs, sources[derivation.fields[0]])
        return sources

    def row_encoder(self) -> Callable[[Sequence[Any]], Sequence[Array]]:
        """Returns `encode` for the values of one row, which is in plain Python if all the encoders can do that.

        It then writes each row into the same arrays.
        """
        fields = [*self.fields, *(field for own in self.derivations for field in own.outputs)]
        places = {field: place for place, field in enumerate(fields)}
        conversions = [(own.convert, places[own.fields[0]]) for own in self.derivations]
        guards = [(places[own.fields[0]], own.below, own.above, own.catches) for own in self.guards]
        parts = [[*filter(None, (own.row_encoder(places) for own in input.parts))] for input in self.inputs]
        if sum(map(len, parts)) < len(self.encoders):
            return lambda values: self.encode(Rows.single(self.fields, values))
        arrays: list[Array] = [np.empty((1, *input.shape), np.float32) for input in self.inputs]
        # `struct` fills an array in half the time that NumPy takes.
        fills = [partial(struct.Struct(f"{array.size}f").pack_into, array.data, 0) for array in arrays]
        inputs = list(zip(fills, parts, strict=True))

        def encode(values: Sequence[Any]) -> list[Array]:
            for convert, place in conversions:
                values = [*values, *convert(values[place])]
            for place, below, above, catches in guards:
                if not below <= values[place] <= above and catches(values[place]):
                    values = [*values[:place], math.nan, *values[place + 1 :]]
            for fill, encoders in inputs:
                numbers: list[float] = []
                for encoder in encoders:
                    numbers += encoder(values)
                fill(*numbers)
            return arrays

        return encode

    @property
    def encoders(self) -> list[Encoder]:
        return [encoder for input in self.inputs for encoder in input.parts]

    def shared_parts(self) -> dict[str, bytes]:
        """Returns the pretrained networks that it reads through, as parts of a version."""
        return {name: data for encoder in self.encoders for name, data in encoder.shared_parts().items()}

    def describe(self) -> dict[str, str]:
        """Says how each column is read: those that are used in the source's order, and then those left out."""
        phrases: dict[str, list[str]] = {field.name: [] for field in self.fields}
        for derivation in self.derivations:
            phrases.setdefault(derivation.fields[0].name, []).append(derivation.describe())
        for encoder in self.encoders:
            for place, field in enumerate(encoder.fields):
                phrases.setdefault(field.name, []).append(encoder.describe(place))
        left_out = {name: "left out" for name in self.offered if name not in phrases}
        return {name: "; ".join(own) for name, own in phrases.items()} | left_out

    def among(self, columns: Iterable[str]) -> "Encoding":
        """Adds to `others` those of the columns that it does not know yet."""
        new = (name for name in columns if name not in self.offered)
        return replace(self, others=tuple(dict.fromkeys((*self.others, *new))))

    def pieces(self, rows: Rows) -> Iterable[Rows]:
        """Cuts a chunk into pieces that are safe to encode: a small file or text can become very many numbers."""
        return rows.pieces(max(_VALUES_AT_ONCE // sum(math.prod(input.shape) for input in self.inputs), 1))

    @cached_property
    def reads_json(self) -> bool:
        return bool(self.structured) or any(field.reading == "json" for field in self.fields)

    @cached_property
    def structured(self) -> frozenset[Field]:
        """The texts that an object or a list of JSON may stand for."""
        readers: list[Encoder | Derivation] = [*self.encoders, *self.derivations]
        return frozenset(own.fields[0] for own in readers if own.takes_structure)
