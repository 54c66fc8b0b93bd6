"""Finds the tables within two joins of a source: by their foreign keys, or as the option `related` states them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ..... import errors
from .....errors import UserError, listing, shorten
from ...bridge import Database, DatabaseError, compose, sql
from ...tables.relations import Relation, find_table, resolve
from ..rows import NO_KEYS, equal
from ..sources import readable_columns
from ..templates import all_of, known, qualified
from ..trust import foreign_code

EXAMPLE = '[{"table": "orders", "on": {"customer_id": "id"}, "time": "ordered_at"}]'


@dataclass(frozen=True, kw_only=True)
class StatedLink:
    """An entry of the option `related`. `on` pairs the table's columns with those of `origin`, or of the source."""

    table: str
    on: dict[str, str] | None = None
    origin: str | None = None
    time: str | None = None
    timeless: bool = False
    known_at: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Link:
    """A table whose `columns` equal those named in `to`. It is `single` if at most one of its rows does.

    A foreign key says whether it `is_parent`. `further` are the links that go on from it.
    """

    table: Relation
    columns: tuple[str, ...]
    to: tuple[str, ...]
    single: bool
    is_parent: bool = False
    stated: StatedLink | None = None
    further: list["Link"] = field(default_factory=list)

    def same(self, other: "Link") -> bool:
        pairs = (set(zip(own.columns, own.to, strict=True)) for own in (self, other))
        return self.table.oid == other.table.oid and next(pairs) == next(pairs)


class Schema:
    """The database's tables as the caller sees them. It remembers what it has looked up."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._keys: dict[int, list[Link]] = {}
        self._plans: dict[str, tuple[set[int], set[str]]] = {}
        self.left_out: dict[str, str] = {}

    def followed(self, source: Relation) -> list[Link]:
        """Follows all foreign keys. Two joins end any circle of them."""
        links = []
        for link in filter(self.is_usable, self.foreign_keys(source)):
            further = filter(self.is_usable, self.foreign_keys(link.table))
            links.append(replace(link, further=[own for own in further if not self._returns(source, link, own)]))
        return links

    def stated(self, source: Relation, entries: Sequence[StatedLink]) -> list[Link]:
        self._check_no_circle(source, entries)
        links = [self.link(source, entry) for entry in entries if entry.origin is None]
        for entry in (entry for entry in entries if entry.origin is not None):
            origin = self.table(str(entry.origin))
            if starts := [link for link in links if link.table.oid == origin.oid]:
                for link in starts:
                    link.further.append(further := self.link(origin, entry))
                    if self._returns(source, link, further):
                        raise _circular([source.text, origin.text, further.table.text])
            elif origin.oid == source.oid:
                links.append(self.link(source, entry))
            else:
                raise UserError(
                    f'the links of "related" do not lead from {source.shown} to "{entry.table}" in two joins',
                    detail=f'"{entry.origin}" is not linked to the source itself.',
                    hint='"from" must name a table whose own entry has no "from". A view can join further tables.',
                )
        return links

    def link(self, origin: Relation, entry: StatedLink) -> Link:
        table = self.table(entry.table)
        keys = [link for link in self.foreign_keys(origin) if link.table.oid in self.origins(table)]
        keys = [link for link in keys if all(map(table.find, link.columns))]
        if entry.on is None and len(keys) != 1:
            raise _no_link(origin, table, keys)
        columns = tuple(table.column(name).name for name in entry.on or keys[0].columns)
        to = tuple(origin.column(name).name for name in (entry.on.values() if entry.on else keys[0].to))
        self._check_comparable(origin, table, columns, to)
        link = Link(table=table, columns=columns, to=to, single=self._is_unique(table, columns), stated=entry)
        return replace(link, is_parent=any(key.is_parent and key.same(link) for key in keys))

    def table(self, name: str) -> Relation:
        if name.lstrip().startswith("("):
            raise errors.wrong_object_type(
                "a related table cannot be a query", hint="A model keeps no SQL. Create a view, and name that."
            )
        table = resolve(self._db, name)
        if not readable_columns(table):
            raise errors.insufficient_privilege(f"permission denied for {table.shown}", hint="It takes SELECT.")
        return table

    def foreign_keys(self, relation: Relation) -> list[Link]:
        """A view or a query of one table has that table's keys, where it passes their columns on."""
        origins, passed = self._plan(relation)
        if len(origins) != 1:
            return []
        if (oid := next(iter(origins))) not in self._keys:
            self._keys[oid] = list(self._read_keys(oid))
        return [link for link in self._keys[oid] if passed.issuperset(link.to)]

    def origins(self, relation: Relation) -> set[int]:
        """Returns the tables that a relation reads. A partition stands for its parent."""
        return self._plan(relation)[0]

    def is_usable(self, link: Link) -> bool:
        table = link.table
        if table.hidden.intersection(link.columns):
            self.left_out[table.text] = "you may not select it"
        elif any(table.column(name).family in NO_KEYS for name in link.columns):
            self.left_out[table.text] = "the type of its key cannot link tables"
        elif table.oid and (code := foreign_code(self._db, table.oid)):
            self.left_out[table.text] = f'reading it runs {code} with your rights; a list in "related" can name it'
        else:
            return True
        return False

    def _returns(self, source: Relation, first: Link, second: Link) -> bool:
        """Tells two links that end at the row they began with. From a parent, the key leads to its other children."""
        back = set(zip(second.to, second.columns, strict=True)) == set(zip(first.columns, first.to, strict=True))
        return back and second.single and self.origins(second.table) == self.origins(source)

    def _check_no_circle(self, source: Relation, entries: Sequence[StatedLink]) -> None:
        """A table may be linked to itself, and to the source's own table, whose other rows that reaches."""
        steps: dict[int | None, set[int | None]] = {}
        names = {}
        for entry in entries:
            if entry.origin is not None and (origin := self.table(entry.origin).oid) != source.oid:
                names[oid := self.table(entry.table).oid] = entry.table
                steps.setdefault(oid, set()).update({origin} - {oid})
        try:
            TopologicalSorter(steps).prepare()
        except CycleError as error:
            raise _circular([names[oid] for oid in error.args[1]]) from None

    def _read_keys(self, oid: int) -> Iterator[Link]:
        rows = self._db.read_catalog(
            """SELECT is_parent, nspname, relname, has_schema_privilege(n.oid, 'USAGE') AS usable,
                ARRAY(SELECT attname::text FROM generate_subscripts(theirs, 1) i, pg_attribute
                      WHERE attrelid = other AND attnum = theirs[i] ORDER BY i) AS theirs,
                ARRAY(SELECT attname::text FROM generate_subscripts(own, 1) i, pg_attribute
                      WHERE attrelid = $1::oid AND attnum = own[i] ORDER BY i) AS own
            FROM (SELECT true AS is_parent, confrelid AS other, confkey AS theirs, conkey AS own
                  FROM pg_constraint WHERE contype = 'f' AND conrelid = $1::oid
                  UNION SELECT false, conrelid, conkey, confkey
                  FROM pg_constraint WHERE contype = 'f' AND confrelid = $1::oid) AS keys
            JOIN pg_class c ON c.oid = other JOIN pg_namespace n ON n.oid = relnamespace
            WHERE NOT EXISTS (SELECT 1 FROM pg_inherits i JOIN pg_class p ON p.oid = inhparent
                              WHERE inhrelid = other AND (p.relkind = 'p' OR $2))
            ORDER BY is_parent, 2, 3, 5, 6""",
            oid,
            self._db.greenplum,
        )
        for row in rows:
            name, columns = sql.name(row["nspname"], row["relname"]).text, tuple(row["theirs"])
            if row["usable"] and (table := find_table(self._db, name, row["relname"])):
                single = row["is_parent"] or _has_key(table, columns)
                yield Link(
                    table=table, columns=columns, to=tuple(row["own"]), single=single, is_parent=row["is_parent"]
                )
            else:
                self.left_out[row["relname"]] = "you may not use its schema"

    def _plan(self, relation: Relation) -> tuple[set[int], set[str]]:
        """Returns the tables that a relation reads, and the columns that it passes on under their own names."""
        names = readable_columns(relation)
        if relation.kind in ("r", "p", "m", "f") and relation.oid:
            return self._roots([str(relation.oid)]), set(names)
        if relation.sql.text not in self._plans:
            query = "EXPLAIN (VERBOSE, FORMAT JSON) SELECT {columns} FROM {source} AS source"
            (row,) = self._db.run(query, columns=sql.names(names), source=relation.sql)
            plan = json.loads(row["QUERY PLAN"])[0]["Plan"]
            scans = [node for node in _nodes(plan) if "Relation Name" in node]
            found = self._db.read_catalog(
                """SELECT c.oid::text FROM generate_subscripts($1, 1) i, pg_class c, pg_namespace n
                WHERE relname = ($1)[i]::name AND n.oid = relnamespace
                    AND (nspname = ($2)[i]::name OR n.oid = pg_my_temp_schema() AND ($2)[i] = 'pg_temp')""",
                [node["Relation Name"] for node in scans],
                [node["Schema"] for node in scans],
            )
            outputs: list[str] = next((node["Output"] for node in _nodes(plan) if "Output" in node), [])
            passed = {name for name, own in zip(names, outputs, strict=False) if own.split(".")[-1].strip('"') == name}
            self._plans[relation.sql.text] = self._roots([row["oid"] for row in found]), passed
        return self._plans[relation.sql.text]

    def _roots(self, oids: Sequence[str]) -> set[int]:
        query = """SELECT DISTINCT coalesce(p.oid, own)::text AS oid FROM unnest($1::oid[]) AS own
            LEFT JOIN pg_inherits ON inhrelid = own
            LEFT JOIN pg_class p ON p.oid = inhparent AND (relkind = 'p' OR $2)"""
        parents = [row["oid"] for row in self._db.read_catalog(query, oids, self._db.greenplum)]
        return set(map(int, oids)) if set(parents) == set(oids) else self._roots(parents)

    def _check_comparable(self, origin: Relation, table: Relation, columns: Sequence[str], to: Sequence[str]) -> None:
        own = [table.column(name) for name in columns]
        pairs = equal(self._db, own, [sql.name("t", name) for name in columns], [sql.name("source", n) for n in to])
        query = "SELECT 1 FROM {table} AS t, {source} AS source WHERE {on} LIMIT 0"
        try:
            self._db.describe(compose(query, table=table.sql, source=origin.sql, on=all_of(pairs)))
        except DatabaseError as error:
            if error.sqlstate != errors.undefined_function:
                raise
        else:
            if not any(column.family in NO_KEYS for column in own):
                return
        raise errors.datatype_mismatch(
            f"{listing(columns)} of {table.shown} cannot be linked to {listing(to)} of {origin.shown}",
            detail=f"Their types are {listing(c.type for c in own)} and {listing(origin.column(n).type for n in to)}.",
            hint="Link other columns, or convert them in a view.",
        )

    def _is_unique(self, table: Relation, columns: Sequence[str]) -> bool:
        """Looks at the rows only where there is no key to tell."""
        if table.unique_keys:
            return _has_key(table, columns)
        query = qualified(
            "SELECT 1 FROM {table} AS t WHERE {known} GROUP BY {key} HAVING count(*) > 1 LIMIT 1",
            table=table.sql,
            known=all_of(known(map(sql.name, columns))),
            key=sql.names(columns),
        )
        return not self._db.run(query)


def _has_key(table: Relation, columns: Sequence[str]) -> bool:
    return any(set(key) <= set(columns) for key in table.unique_keys)


def _nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for child in plan.get("Plans", ()):
        yield from _nodes(child)


def _no_link(origin: Relation, table: Relation, keys: Sequence[Link]) -> UserError:
    return errors.invalid_column_reference(
        f"{'more than one foreign key' if keys else 'no foreign key'} links {table.shown} to {origin.shown}",
        detail=f"They are on {' and on '.join(listing(key.columns) for key in keys)}." if keys else "",
        hint=f'State the link in the option "related", as in {EXAMPLE}.',
    )


def _circular(tables: Sequence[str]) -> UserError:
    return UserError(
        'the links of "related" are circular',
        detail="They lead from " + " to ".join(f'"{shorten(name)}"' for name in tables) + ", where they began.",
        hint="Leave out the link that leads back.",
    )
