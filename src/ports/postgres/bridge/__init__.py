"""The protocol between a backend and its coordinator, and the composing of the SQL that it carries."""

from .database import Database, Row, Value
from .link import DatabaseError
from .names import TableName
from .sql import Sql, compose

__all__ = ["Database", "DatabaseError", "Row", "Sql", "TableName", "Value", "compose"]
