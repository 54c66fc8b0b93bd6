"""Composes SQL from literal templates. Names are quoted here and values are bound, so users' text stays text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import LiteralString


@dataclass(frozen=True)
class Sql:
    """SQL that is safe to run. Build it directly only from text that PostgreSQL itself wrote or may parse as SQL."""

    text: str


def compose(template: LiteralString, **parts: Sql | int) -> Sql:
    filled = {key: part.text if isinstance(part, Sql) else int(part) for key, part in parts.items()}
    return Sql(template.format_map(filled))


def name(*parts: str) -> Sql:
    return Sql(".".join('"' + part.replace('"', '""') + '"' for part in parts))


def join(parts: Iterable[Sql], separator: LiteralString = ", ") -> Sql:
    return Sql(separator.join(part.text for part in parts))


def names(parts: Iterable[str]) -> Sql:
    return join(map(name, parts))
