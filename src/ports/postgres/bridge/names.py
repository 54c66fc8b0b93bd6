"""Reads the names of tables and columns as people type them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ....errors import ambiguous_column, invalid_name, listing, shorten
from . import sql

MAX_NAME_BYTES = 63
_IDENTIFIER = r'\s*("(?:[^"]|"")+"|(?![\d$])(?:[\w$]|[^\x00-\x7f])+)\s*'
QUALIFIED = re.compile(rf"(?:{_IDENTIFIER}\.)?{_IDENTIFIER}", re.ASCII)


@dataclass(frozen=True)
class TableName:
    """The name of a table, without quotes."""

    schema: str | None
    name: str

    def __post_init__(self) -> None:
        if len(self.name.encode()) > MAX_NAME_BYTES:
            raise invalid_name(
                f'table name "{shorten(self.name)}" is longer than {MAX_NAME_BYTES} bytes', hint="Choose a shorter one."
            )

    @classmethod
    def parse(cls, text: str) -> "TableName":
        if not (match := QUALIFIED.fullmatch(text)):
            raise invalid_name(
                f'invalid table name "{shorten(text)}"',
                hint="Write it as in SQL, with double quotes around a name that has spaces or punctuation.",
            )
        return cls(match[1] and identifier(match[1]), identifier(match[2]))

    def suffixed(self, suffix: str) -> "TableName":
        return TableName(self.schema, self.name + suffix)

    @property
    def sql(self) -> sql.Sql:
        return sql.name(self.name) if self.schema is None else sql.name(self.schema, self.name)


def identifier(text: str) -> str:
    """Returns the name that PostgreSQL takes the text for. It lowers the case of ASCII letters only."""
    text = text.strip()
    if len(text) > 2 and text[0] == text[-1] == '"':
        return text[1:-1].replace('""', '"')
    return text.encode().lower().decode()


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """Finds a name exactly or, failing that, unquoted or in any case if that is unambiguous."""
    names = list(names)
    found = [name for name in names if name == wanted]
    found = found or [name for name in names if wanted.strip().startswith('"') and name == identifier(wanted)]
    found = found or [name for name in names if name.casefold() == identifier(wanted).casefold()]
    if len(found) > 1:
        raise ambiguous_column(
            f'column name "{shorten(wanted)}" is ambiguous',
            detail=f"It could be any of {listing(found)}.",
            hint="Write it in its exact case, or give the columns different names.",
        )
    return found[0] if found else None
