"""Settles the time of each linked table, and turns the links into paths."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..... import errors
from .....errors import UserError, listing
from .....modules.related import Join, Path
from ...bridge import Database, sql
from ...tables.relations import Relation
from ..clock import Clock
from ..sources import readable_columns
from ..tables import stored_name
from ..templates import all_of, known
from . import times
from .links import Link, Schema

_MOST_ROUTES, _MOST_PARENTS = 24, 6


class Unusable(Exception):
    """A table is left out, for this reason."""


@dataclass(frozen=True, eq=False)
class Route:
    """A path with no features yet, and the link of each of its joins. `via` tells it from others to its table."""

    path: Path
    links: tuple[Link, ...]
    via: str = ""

    def describe(self) -> str:
        path, main = self.path, self.path.joins[self.path.main]
        clocks = [name if i == path.main else f"{path.joins[i].table}.{name}" for i, name, _ in path.times]
        added = [join.table for join in path.joins[path.main + 1 :]]
        return (
            f'"{main.table}" on {listing(main.columns)}'
            + (f' through "{path.joins[0].table}"' if path.main else "")
            + (f", with {listing(added)}" if added else "")
            + (f", timed by {listing(clocks)}" if clocks else ", which has no time")
        )


class Router:
    """`as_of` is the source's time column, if it has one. The call is `timed` if it gives any time."""

    def __init__(
        self, db: Database, schema: Schema, source: Relation, target: str, as_of: str | None, clock: Clock, timed: bool
    ) -> None:
        self._db, self._schema, self._source, self._clock = db, schema, source, clock
        self._target, self._as_of, self._timed = target, as_of, timed
        self._stamps: dict[int | None, list[times.Stamp]] = {}
        self._first: Sequence[Link] = ()

    def routes(self, links: Sequence[Link]) -> list[Route]:
        self._first, routes = links, list[Route]()
        for chain in [*((link,) for link in links), *((link, own) for link in links for own in link.further)]:
            try:
                if route := self.route(chain):
                    if len(routes) == _MOST_ROUTES:
                        raise Unusable(f"only {_MOST_ROUTES} links are followed")
                    routes += [route] * all(route.path != other.path for other in routes)
            except Unusable as reason:
                self._schema.left_out[chain[-1].table.text] = str(reason)
        counts = Counter(route.path.joins[route.path.main].table for route in routes)
        return [replace(own, via=self._via(own, counts[own.path.joins[own.path.main].table] > 1)) for own in routes]

    def route(self, chain: Sequence[Link]) -> Route | None:
        """Returns None for a child's parent, whose columns the child's own route has."""
        first, last = chain[0], chain[-1]
        joins, links = [self._join(link) for link in chain], list(chain)
        if len(chain) > 1 and not first.single and last.single and (last.is_parent or not joins[1].time):
            return None
        if len(chain) > 1 and first.is_parent and not joins[0].time and set(last.to) <= set(first.columns):
            # The parent only passes the source's key on.
            to = tuple(first.to[first.columns.index(name)] for name in last.to)
            joins, links = [replace(joins[1], to=to)], [last]
        main, single = len(joins) - 1, first.single and last.single
        dated = False
        for place, link in enumerate(tuple(links)):
            if link.is_parent or (link.single and link.stated):
                continue
            if not (dated := dated or bool(joins[place].time)):
                parents = self._timing_parents(link)
                joins, links = (
                    [*joins, *(replace(self._join(own), origin=place) for own in parents)],
                    [*links, *parents],
                )
                if not (dated := bool(parents)) and not link.single:
                    self._check_timeless(link)
        if len(chain) == 1 and not single:
            timed = bool(Path(joins=tuple(joins)).times)
            for link in [own for own in first.further if own.single and not any(map(own.same, links))][:_MOST_PARENTS]:
                for join in self._optional(link, timed):
                    joins, links = [*joins, join], [*links, link]
        return Route(Path(joins=tuple(joins), main=main, single=single), tuple(links))

    def is_own(self, table: Relation) -> bool:
        """Tells a table that holds the source's own rows, and so their targets."""
        source = self._source
        if not self._schema.origins(table) & self._schema.origins(source):
            return False
        alone = len(self._schema.origins(source) | self._schema.origins(table)) == 1
        return alone or any(name and table.find(name) for name in (self._as_of, self._target))

    def _optional(self, link: Link, timed: bool) -> Iterator[Join]:
        try:
            join = self._join(link)
        except Unusable as reason:
            self._schema.left_out[link.table.text] = str(reason)
        else:
            if timed or not join.time:
                yield replace(join, optional=True)

    def _join(self, link: Link) -> Join:
        schema, table = stored_name(self._db, link.table.oid)
        time = self._time(link)
        if time and not self._timed:
            raise self._no_as_of(link.table, time.name)
        join = Join(schema=schema, table=table, columns=link.columns, to=link.to)
        return replace(join, time=time.name, daily=time.daily) if time else join

    def _time(self, link: Link) -> times.Stamp | None:
        table, entry = link.table, link.stated
        if entry and (entry.time or entry.timeless):
            return times.stated(self._db, table, entry.time, self._clock) if entry.time else None
        if self._as_of and self.is_own(table) and table.find(self._as_of):
            return times.stated(self._db, table, self._as_of, self._clock)
        columns = times.timestamps(table)
        if any(column.name in table.hidden and not times.is_overwritten(column.name) for column in columns):
            raise Unusable("you may not select its times")
        if table.oid not in self._stamps:
            columns = [column for column in columns if column.name not in table.hidden]
            self._stamps[table.oid] = times.stamps(self._db, table, columns, self._clock)
        stamps = self._stamps[table.oid]
        found = [stamp for stamp in stamps if not times.is_overwritten(stamp.name)]
        if link.single and not link.is_parent and not entry and stamps and not found:
            raise Unusable(f'its rows are overwritten, by the look of "{stamps[0].name}"')
        found = (
            [stamp for stamp in found if stamp.share > 0.9] if link.is_parent else found or stamps * (not link.single)
        )
        found = found or times.year_column(self._db, table, link.columns if link.single else readable_columns(table))
        full = [stamp for stamp in found if stamp.share == 1]
        if len(found) > 1 and len(full) == 1 and full[0].first:
            return full[0]
        if len(found) > 1 and self._timed:
            raise self._ambiguous(link, [stamp.name for stamp in found])
        return found[0] if found else None

    def _timing_parents(self, child: Link) -> list[Link]:
        """Returns the parents that give a time to a child with none, as an order does to its items."""
        if child.stated and child.stated.timeless:
            return []
        stated = [link for link in child.further if link.single and link.stated]
        keys = [link for link in self._schema.foreign_keys(child.table) if link.is_parent]
        keys = [link for link in keys if not any(link.table.oid == other.table.oid for other in stated)]
        parents = [link for link in (*stated, *keys) if set(link.to) != set(child.columns) and self._time(link)]
        if not all(link.stated or self._schema.is_usable(link) for link in parents):
            raise Unusable("it takes its time from a table that is left out")
        return ([link for link in parents if not self._has_nulls(child.table, link.to)] or parents)[:_MOST_PARENTS]

    def _check_timeless(self, link: Link) -> None:
        if not self._timed or (link.stated and link.stated.timeless):
            return
        if self.is_own(link.table):
            raise Unusable("nothing says which of its rows came first")
        if named := [name for name in readable_columns(link.table) if times.is_named_as_time(name)]:
            raise Unusable(f'"{named[0]}" looks like its time, but is no timestamp, date or year')

    def _has_nulls(self, table: Relation, columns: Sequence[str]) -> bool:
        query = "SELECT 1 FROM {table} AS t WHERE NOT ({known}) LIMIT 1"
        return bool(self._db.run(query, table=table.sql, known=all_of(known(map(sql.name, columns)))))

    def _via(self, route: Route, repeated: bool) -> str:
        joins, direct = route.path.joins, route.links[0] in self._first
        if route.path.main and not route.links[0].single:
            return f" via {joins[0].table}" * repeated
        if repeated or not (route.path.single or (direct and not route.path.main)):
            return " by " + ", ".join(joins[0].columns if direct and not route.links[0].single else joins[0].to)
        return ""

    def _no_as_of(self, table: Relation, time: str) -> UserError:
        own = [column.name for column in times.timestamps(self._source)]
        return UserError(
            f"related table {table.shown} has times, but nothing says when a row of {self._source.shown} is predicted",
            detail=f'Features made of all its rows, whatever their "{time}", would look into the future.',
            hint='Name the column with the time of each row in the option "as_of"'
            + (f", such as {listing(own)}." if own else f", or use {self._db.schema_name}.fit_future."),
        )

    def _ambiguous(self, link: Link, names: Sequence[str]) -> UserError:
        entry = {"table": link.table.text, "on": dict(zip(link.columns, link.to, strict=True)), "time": names[0]}
        if origin := next((own for own in self._first if link in own.further), None):
            entry["from"] = origin.table.text
        return errors.ambiguous_column(
            f"the time of related table {link.table.shown} is ambiguous",
            detail=f"It could be any of {listing(names)}.",
            hint='List the tables in the option "related", and name the column from which a row is known, '
            f"as in {json.dumps(entry, ensure_ascii=False)}.",
        )
