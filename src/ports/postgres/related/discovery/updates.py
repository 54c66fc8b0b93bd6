"""What the catalog says about the updates of a table."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ...bridge import Database, Row

# The bit of `pg_trigger.tgtype`.
_ON_UPDATE = 16
_ASSIGNED = re.compile(r'(?:^|,)\s*("[^"]+"|\w+)\s*=')
_OF_NEW = re.compile(r'(?:;|\b(?:begin|then|else)\b)\s*new\.("[^"]+"|\w+)\s*:?=', re.IGNORECASE)


@dataclass(frozen=True)
class Updates:
    """Whether the server has `counted` updates or has a trigger that `expects` them, and why `columns` are updated."""

    counted: bool
    expects: bool
    columns: dict[str, str]

    @classmethod
    def of(cls, db: Database, oids: Collection[int], parts: Collection[int]) -> "Updates":
        """Takes a relation's tables, and those whose rows come together with theirs, as an order's items do."""
        tables = list(map(str, oids))
        counted = db.read_catalog(
            """SELECT 1 FROM (SELECT unnest($1::oid[]) UNION SELECT inhrelid FROM pg_inherits
                WHERE inhparent = ANY ($1::oid[])) AS tables (own)
            WHERE pg_stat_get_tuples_updated(own) + pg_stat_get_xact_tuples_updated(own) > 0""",
            tables,
        )
        granted = db.read_catalog(
            "SELECT attname FROM pg_attribute WHERE attrelid = ANY ($1::oid[]) AND attacl::text ~ '=[a-zA-Z*]*w'",
            tables,
        )
        triggers = db.read_catalog(
            """SELECT tgname, tgrelid::text AS fired_by, tgrelid = c.oid AND tgtype::int & $2 > 0 AS on_update, relname,
                prosrc, ARRAY(SELECT attname::text FROM pg_attribute
                              WHERE attrelid = tgrelid AND attnum = ANY (tgattr)) AS watched
            FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid, pg_class c
            WHERE c.oid = ANY ($1::oid[]) AND NOT tgisinternal
                AND (tgrelid = c.oid OR strpos(lower(prosrc), lower(relname)) > 0) ORDER BY tgname DESC""",
            tables,
            _ON_UPDATE,
        )
        columns = {row["attname"]: "UPDATE is granted on it" for row in granted}
        for trigger in (own for own in triggers if int(own["fired_by"]) not in parts):
            columns |= dict.fromkeys(_updated_by(trigger), f'trigger "{trigger["tgname"]}" is about its updates')
        return cls(bool(counted), any(trigger["on_update"] for trigger in triggers), columns)


def assigned(code: str, table: str) -> Iterator[str]:
    """Yields the columns that the code sets in that table, by UPDATE or by INSERT ... ON CONFLICT."""
    name = rf'(?:(?:"[^"]+"|\w+)\.)?"?{re.escape(table)}(?!\w)"?'
    start = rf"update\s+(?:only\s+)?{name}(?:\s+as)?(?:\s+\w+)?|insert\s+into\s+{name}[^;]*?\bdo\s+update"
    for found in re.finditer(rf"\b(?:{start})\s+set\b([^;]*)", code, re.IGNORECASE):
        targets, count = found[1], 1
        while count:
            targets, count = re.subn(r"\([^()]*\)", "", targets)
        yield from map(_folded, _ASSIGNED.findall(re.split(r"(?i)\b(?:where|returning)\b", targets)[0]))


def _updated_by(trigger: Row) -> Iterator[str]:
    yield from assigned(trigger["prosrc"], trigger["relname"])
    if trigger["on_update"]:
        yield from trigger["watched"]
        # A trigger that only tidies a value, as lower(NEW.email) does, has no use for the old row.
        if re.search(r"(?i)\bold\.", trigger["prosrc"]):
            yield from map(_folded, _OF_NEW.findall(trigger["prosrc"]))


def _folded(name: str) -> str:
    return name[1:-1] if name.startswith('"') else name.lower()
