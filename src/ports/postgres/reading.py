"""Reads a relation in binary chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ...modules.deep_learning.rows import Field, Rows
from .columns import Column
from .database import Database
from .packing import Packing
from .relations import Relation
from .sql import Sql, compose


class Packer(Protocol):
    """An expression that makes a bytea of a row of `source`, and its inverse. It must pickle."""

    @property
    def expression(self) -> Sql: ...

    def unpack(self, packed: Sequence[bytes]) -> Rows: ...


def packing(db: Database, relation: Relation, fields: Iterable[Field]) -> Packing:
    """Matches fields to the relation's columns by name."""
    columns = {field: relation.column(field.name, "The model needs it.") for field in fields}
    return Packing(db.schema, columns, _naming(relation))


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

    @property
    def query(self) -> Sql:
        template = "SELECT {packed} AS packed FROM {source} AS source"
        return compose(template, packed=self.packer.expression, source=self.relation.sql)

    def packed(self) -> Iterator[list[bytes]]:
        return self.db.read(self.query, uneven=isinstance(self.packer, Packing) and self.packer.has_images)

    def chunks(self) -> Iterator[Rows]:
        return map(self.packer.unpack, self.packed())
