"""Reads a relation in binary chunks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ....modules.data.rows import Field, Rows
from ..bridge.database import Database
from ..bridge.sql import Sql
from .columns import Column
from .packing import Packing
from .relations import Relation

_MOST_UNPACKED_BYTES = 32 << 20
_UNBOUNDED = ("text", "array", "vector", "bytea", "other")


class Packer(Protocol):
    """An expression that makes a bytea of a row of `source`, and its inverse. It must pickle."""

    @property
    def expression(self) -> Sql: ...

    def unpack(self, packed: Sequence[bytes]) -> Rows: ...


class ColumnPacking(Packing):
    """A `Packing` that also tells which columns can make a row wide."""

    def __init__(self, schema: Sql, columns: Mapping[Field, Column], key: Sequence[Column]) -> None:
        super().__init__(schema, columns, key)
        self.unbounded = [
            column
            for field, column in columns.items()
            if column.family in _UNBOUNDED or (column.family == "numeric" and field.reading != "number")
        ]
        self.has_arrays = any(field.reading == "array" for field in columns)
        self.field_count = len(columns)


def unpacked(packer: Packer, packed: Sequence[bytes]) -> Iterator[Rows]:
    """Unpacks a chunk, in parts if it would grow too large: a NULL array becomes as wide as the others."""
    arrays = isinstance(packer, ColumnPacking) and packer.has_arrays
    if arrays and len(packed) > 1 and len(packed) * max(map(len, packed)) > _MOST_UNPACKED_BYTES:
        yield from unpacked(packer, packed[: len(packed) // 2])
        yield from unpacked(packer, packed[len(packed) // 2 :])
    else:
        yield packer.unpack(packed)


def packing(db: Database, relation: Relation, fields: Iterable[Field]) -> ColumnPacking:
    """Matches fields to the relation's columns by name."""
    columns = {field: relation.column(field.name, "The model needs it.") for field in fields}
    return ColumnPacking(db.schema, columns, _naming(relation))


def _naming(relation: Relation) -> list[Column]:
    """Returns the columns by which a person would find a row. A view or a query declares none."""
    for names in (relation.primary_key, sorted(relation.identifiers)[:1], ["id"]):
        columns = [column for name in names if (column := relation.find(name)) and column.name not in relation.hidden]
        if names and sum(column.family not in ("array", "bytea") for column in columns) == len(names):
            return columns
    return []


@dataclass(frozen=True)
class TableSource:
    """The `Source` of `engine.py`. Making one checks the columns and reads nothing."""

    db: Database
    relation: Relation
    packer: Packer

    @classmethod
    def of(cls, db: Database, relation: Relation, fields: Iterable[Field]) -> "TableSource":
        return cls(db, relation, packing(db, relation, fields))

    def packed(self) -> Iterator[list[bytes]]:
        images = isinstance(self.packer, Packing) and self.packer.has_images
        return self.db.read(self.packer.expression, self.relation.sql, images=images)

    def chunks(self) -> Iterator[Rows]:
        return (rows for packed in self.packed() for rows in unpacked(self.packer, packed))
