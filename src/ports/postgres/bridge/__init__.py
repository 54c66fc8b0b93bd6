"""The protocol between a backend and its coordinator, and the composing of the SQL that it carries."""

from .database import Database, Row, Value
from .link import DatabaseError
from .names import TableName, match_name
from .sql import Sql, compose

__all__ = ["Database", "DatabaseError", "Row", "Sql", "TableName", "Value", "compose", "match_name"]
