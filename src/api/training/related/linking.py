"""Links a fit's source to its related tables before any work, and adds the chosen features once the split is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .... import errors
from ....errors import UserError, listing
from ....modules.data import Field
from ....modules.deep_learning.fit.request import FitRequest
from ....modules.features.encoders.registry import feature_of
from ....modules.model import Version
from ....modules.related import Future, Related
from ....ports.postgres.bridge import Database
from ....ports.postgres.related import sources, tables
from ....ports.postgres.related.clock import Clock
from ....ports.postgres.related.discovery import samples, times
from ....ports.postgres.related.discovery.links import EXAMPLE, Link, Schema
from ....ports.postgres.related.discovery.overwritten import Overwritten
from ....ports.postgres.related.discovery.routes import Route, Router
from ....ports.postgres.tables.relations import Relation
from .choosing import Chooser


@dataclass(frozen=True, kw_only=True)
class Links:
    """The routes from a source to its related tables, and the description that their features will fill."""

    source: Relation
    time: str | None
    schema: Schema
    router: Router
    links: Sequence[Link]
    routes: Sequence[Route]
    related: Related

    @classmethod
    def find(
        cls,
        db: Database,
        schema: Schema,
        source: Relation,
        links: Sequence[Link],
        target: str,
        time: str | None,
        *,
        timed: bool,
    ) -> "Links":
        """`time` is the source's column that says when its rows came."""
        related = described(db, source)
        router = Router(db, schema, source, target, time, Clock(related.zone), timed)
        if not (routes := router.routes(links)):
            reasons = " ".join(f'"{table}" is left out: {reason}.' for table, reason in schema.left_out.items())
            raise errors.invalid_column_reference(
                f"no link leads from {source.shown} to a related table",
                detail=reasons or "No foreign key leads to it or from it.",
                hint=f'State the links in the option "related", as in {EXAMPLE}.',
            )
        return cls(source=source, time=time, schema=schema, router=router, links=links, routes=routes, related=related)


@dataclass(frozen=True)
class Examples:
    """What `fit_future` hands to the fit in place of a source."""

    relation: Relation
    links: Links
    future: Future


def described(db: Database, source: Relation) -> Related:
    """Returns a description with no features yet."""
    zone = db.read_catalog("SELECT current_setting('TimeZone') AS zone")[0]["zone"]
    return Related(zone=zone, chosen_by=db.caller(), source=tables.stored_name(db, source.oid) if source.oid else ())


def is_wanted(options: Mapping[str, Any], earlier: Version | None) -> bool:
    """A warm start and a resumed run keep the related features of the `earlier` version."""
    inherited = earlier and earlier.encoding.related
    if earlier and not inherited and options.get("related") and options.get("warm_start"):
        raise UserError(
            "the version to start from has no related features", hint='A warm start keeps them, so leave "related" out.'
        )
    if not (wanted := bool(inherited or options.get("related"))):
        if "as_of" in options:
            raise UserError('option "as_of" is for related tables', hint='Add "related": true, or use "split_by".')
        if "immutable" in options:
            raise UserError('option "immutable" is for related tables', hint='Add "related": true, or leave it out.')
    return wanted


class Linking:
    """A fit with related tables. It changes the fit's `source`, its `options`, and the columns that are `excluded`."""

    def __init__(
        self,
        db: Database,
        source: Relation,
        target: str,
        options: Mapping[str, Any],
        excluded: Sequence[str],
        examples: Examples | None,
        inherited: Related | None,
    ) -> None:
        self._db, self._inherited, self._links = db, inherited, examples.links if examples else None
        self.source, self.options, self._target = source, options, target
        self._as_of: str | None = options.get("as_of") or (inherited.as_of if inherited else None)
        column = source.find(self._as_of) if self._as_of else None
        self._time = column.name if column else None
        if self._time == target:
            raise UserError(f'column "{target}" is the target and cannot also be "as_of"', hint="Name another.")
        if inherited and inherited.is_timed and not self._as_of:
            raise UserError("the related features need the time of the rows", hint='Give it in the option "as_of".')
        self._clock = Clock((inherited or described(db, source)).zone)
        sources.time_of(db, source, self._clock, self._as_of)
        if column:
            times.stated(db, source, column.name, self._clock)
        if not examples and (wanted := options.get("related")):
            schema = Schema(db)
            links = schema.followed(source) if wanted is True else schema.stated(source, wanted)
            self._links = Links.find(db, schema, source, links, target, self._time, timed=bool(self._as_of))
        self._future = examples.future if examples else None
        self._barred = self._columns("exclude", [name for name in excluded if "." in name and not source.find(name)])
        self.excluded = [name for name in excluded if "." not in name or source.find(name)]
        self._overwritten = None
        if (found := self._links) and self._as_of:
            immutable = self._columns("keep", options.get("immutable", ()))
            self._overwritten = Overwritten(
                db, found.schema, self._clock, found.source, found.time, found.links, found.routes, immutable
            )
        self._ages = [
            own.name
            for own in source.columns
            if self._as_of and own.family == "datetime" and own.name not in (self._time, target, *source.hidden)
        ]
        self._ages = [name for name in self._ages if name not in {source.column(own).name for own in self.excluded}]

    def prepare(self, *, named: bool, holds_out: bool) -> None:
        """Leaves out the rows with no time and validates on the latest.

        Keys, other times and columns that are overwritten are no features, unless those are `named`.
        """
        db, links = self._db, self._links.links if self._links else ()
        db.without_jit()
        if self._time:
            self.source, undated, varies = samples.dated(db, self.source, self._clock, self._time)
            if undated:
                db.say(f'left out {undated} rows whose "{self._time}" is NULL')
            if varies and holds_out and "split_by" not in self.options:
                self.options = {**self.options, "split_by": {"latest": [self._time]}}
            if self.source.column(self._time).family == "integer":
                # Read as a code, a year that is yet to come would be unknown.
                self.options = {**self.options, "columns": {self._time: "number"} | self.options.get("columns", {})}
        if named:
            self._ages = []
            return
        kinds = {self.source.column(name).name for name in self.options.get("columns", ())}
        keys = {name for link in links for name in link.to if self.source.column(name).family in ("integer", "numeric")}
        keys |= {name for link in links for name in link.to if self._future and not link.is_parent}
        self.excluded += [*self._ages, *(keys - kinds - {self._time}), *([str(self._time)] if self._future else [])]
        if self._links and self._overwritten:
            source, spared = self._links.source, [self._target, self._time, self.options.get("weight_column"), *kinds]
            taken = {
                source.find(name) for name in (*spared, *self.excluded, *source.hidden, *source.identifiers) if name
            }
            lost = self._overwritten.among(source, [own.name for own in source.columns if own not in taken])
            self._links.schema.left_out |= lost
            self.excluded += lost

    def joined(self, request: FitRequest, validation: Relation | None) -> tuple[FitRequest, Relation, Relation | None]:
        """Adds the related features to the request, to the source and to the validation source."""
        db, source, related = self._db, self.source, self._inherited
        if not source.primary_key and self._links:
            keys = dict.fromkeys(name for link in self._links.links for name in link.to)
            fields = (Field(name, source.column(name).reading or "text") for name in keys)
            request = replace(request, key=tuple(dict.fromkeys((*request.key, *fields))))
        if related is None:
            assert self._links
            related = replace(self._links.related, as_of=self._time, future=self._future)
            links = self._links
            chooser = Chooser(
                db, links.schema, links.router, source, request, related, self._as_of, self._barred, self._overwritten
            )
            related = chooser.choose(links.routes, self._ages, validated=validation is not None)
        related = replace(related, future=self._future or related.future)
        for notice in tables.missing_indexes(db, related.paths, tables.open_tables(db, related, related.paths)):
            db.say(notice)
        source = sources.in_order(db, sources.with_features(db, source, related, self._as_of))
        names = [own.name for own in related.features if not self.source.find(own.name)]
        if not request.parent:
            # A count is no code, and a rare large sum no sentinel. Aggregates have long tails, which a root draws in.
            readings = {name: source.column(name).reading for name in names}
            added = (feature_of(n, r, "text", "sqrt" if r == "number" else None, False) for n, r in readings.items())
            request = replace(request, features=(*request.features, *filter(None, added)))
        validation = validation and sources.with_features(db, validation, related, None if self._time else self._as_of)
        return replace(request, related=related), source, validation

    def _columns(self, verb: str, names: Sequence[str]) -> set[tuple[int | None, str]]:
        """Finds the source's columns, and those that are written as "table.column", or as "table.*" for all."""
        linked = [link.table for route in (self._links.routes if self._links else ()) for link in route.links]
        source, found = self._links.source if self._links else self.source, set[tuple[int | None, str]]()
        for name in names:
            table, _, column = ("", "", name) if source.find(name) else name.rpartition(".")
            oid = Schema(self._db).table(table).oid if table else source.oid
            if not (relation := next((own for own in (*linked, source) if own.oid == oid), None)):
                raise errors.undefined_table(
                    f'cannot {verb} "{name}": "{table}" is not a related table',
                    hint=f"Those are {listing(dict.fromkeys(own.text for own in linked))}.",
                )
            found |= {(oid, own.name) for own in (relation.columns if column == "*" else [relation.column(column)])}
        return found
