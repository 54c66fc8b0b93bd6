"""Reads a relation in binary chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ....modules.data import Field, Rows
from ..bridge import Database, Sql
from .columns import Column
from .packing import Packing
from .relations import Relation

_MAX_UNPACKED_BYTES = 32 << 20


class Packer(Protocol):
    """An expression that makes a bytea of a row of `source`, and its inverse. It must pickle."""

    @property
    def expression(self) -> Sql: ...

    def unpack(self, packed: Sequence[bytes]) -> Rows: ...


def unpacked(packer: Packer, packed: Sequence[bytes]) -> Iterator[Rows]:
    """Unpacks a chunk, in parts if it would grow too large: a NULL array becomes as wide as the others."""
    arrays = isinstance(packer, Packing) and packer.has_arrays
    if arrays and len(packed) > 1 and len(packed) * max(map(len, packed)) > _MAX_UNPACKED_BYTES:
        yield from unpacked(packer, packed[: len(packed) // 2])
        yield from unpacked(packer, packed[len(packed) // 2 :])
    else:
        yield packer.unpack(packed)


def packing(db: Database, relation: Relation, fields: Iterable[Field]) -> Packing:
    """Matches fields to the relation's columns by name."""
    columns = {field: relation.column(field.name, "The model needs it.") for field in fields}
    return Packing(db.schema, columns, identifying_columns(relation), sent=db.remote)


def identifying_columns(relation: Relation) -> list[Column]:
    """Returns the columns by which a person would find a row. A view or a query declares none."""
    for names in (relation.primary_key, sorted(relation.identifiers)[:1], ["id"]):
        columns = [column for name in names if (column := relation.find(name)) and column.name not in relation.hidden]
        if names and sum(column.family not in ("array", "bytea") for column in columns) == len(names):
            return columns
    return []


@dataclass(frozen=True)
class TableSource:
    """A relation as a `Source` of rows. Making one checks the columns and reads nothing."""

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
