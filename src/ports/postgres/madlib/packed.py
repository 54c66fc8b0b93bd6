"""Reads a packed table."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....errors import data_error, wrong_object_type
from ....modules.data import Array, Categorical, Field, Rows, show_shape
from ....modules.data.spool import Shapes
from ....modules.deep_learning.madlib.buffers import BUFFER, variable
from ..bridge import Database, Sql, compose, sql
from ..tables.reading import TableSource
from . import tables
from .summaries import Variables


@dataclass(frozen=True)
class _BufferPacker:
    """A buffer's wire format: its id, its rows and each column's length (all int4), then the columns' bytes."""

    expression: Sql
    names: Sequence[str]
    shapes: Shapes
    independent: int

    def unpack(self, packed: Sequence[bytes]) -> Rows:
        header = struct.Struct(f"!{2 + len(self.names)}i")
        ids, counts = [], []
        parts: list[list[Array]] = [[] for _ in self.names]
        for buffer in packed:
            id, count, *lengths = header.unpack_from(buffer)
            ids.append(id)
            counts.append(count)
            start = header.size
            for place, length in enumerate(lengths):
                parts[place].append(self._array(place, id, count, memoryview(buffer)[start : start + length]))
                start += length
        columns: dict[Field, Any] = {variable(place): np.concatenate(arrays) for place, arrays in enumerate(parts)}
        return Rows(sum(counts), columns | {BUFFER: Categorical(np.repeat(np.arange(len(ids)), counts), ids)})

    def _array(self, place: int, id: int, count: int, data: memoryview) -> Array:
        """Targets are int16, as MADlib's are, unless their length says float32."""
        values = count * math.prod(self.shapes[place])
        if count > 0 and len(data) == 4 * values:
            return np.frombuffer(data, np.float32).reshape(count, *self.shapes[place])
        if count > 0 and len(data) == 2 * values and place >= self.independent:
            return np.frombuffer(data, np.int16).reshape(count, *self.shapes[place])
        raise data_error(
            f'buffer {id} of packed column "{self.names[place]}" does not match its shape',
            detail=f"It has {len(data)} bytes for {count} rows of {show_shape(self.shapes[place])} values.",
            hint="MADlib packed NULL arrays and targets of several dimensions wrongly. Pack the source table again.",
        )


class PackedTable:
    """A preprocessor's output. Making one checks the table and reads its summary, but none of its buffers."""

    def __init__(self, db: Database, argument: str, text: str | None) -> None:
        table = tables.existing(db, argument, text)
        self.variables = Variables.read(db, tables.existing(db, argument, text, "_summary"))
        names = [*self.variables.independent, *self.variables.dependent_names]
        independent = len(self.variables.independent)
        columns = [table.find(name) for name in names]
        if not table.find("buffer_id") or not all(column and column.family == "bytea" for column in columns):
            raise wrong_object_type(
                f"{table.shown} is not a packed table",
                hint="Pack it with training_preprocessor_dl or validation_preprocessor_dl.",
            )
        shape_names = [table.column(tables.column_name(name, "_shape")).name for name in names]
        first = tables.read(db, table, dict.fromkeys(shape_names, "int4[]")) or {}
        shapes = tuple(tuple(size or 0 for size in (first[name] or [])[1:]) for name in shape_names)
        self.input_shapes, self.target_shapes = shapes[:independent], shapes[independent:]
        data = [
            compose("coalesce({column}, '')", column=sql.name("source", column.name)) for column in columns if column
        ]
        numbers = [
            sql.name("source", table.column("buffer_id").name),
            compose("{shape}[1]", shape=sql.name("source", shape_names[0])),
            *(compose("pg_catalog.octet_length({data})", data=own) for own in data),
        ]
        header = [compose("pg_catalog.int4send(coalesce({n}, 0)::pg_catalog.int4)", n=number) for number in numbers]
        expression = sql.join([*header, *data], " OPERATOR(pg_catalog.||) ")
        self.source = TableSource(db, table, _BufferPacker(expression, names, shapes, independent))
