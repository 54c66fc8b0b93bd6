"""Proposes features of the related tables, computes them for a sample of training rows, and keeps the useful ones."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ....errors import data_error, listing
from ....modules.data import TEXTS, Array, Categorical, Executor, Field, Rows
from ....modules.data.sources import Job, Result
from ....modules.deep_learning.fit.profiling import profile_source
from ....modules.deep_learning.fit.request import FitRequest
from ....modules.features.split import Split, with_draws
from ....modules.related import Related, candidates
from ....ports.postgres.bridge import Database
from ....ports.postgres.related import sources
from ....ports.postgres.related.clock import Clock
from ....ports.postgres.related.discovery import samples
from ....ports.postgres.related.discovery.links import Schema
from ....ports.postgres.related.discovery.overwritten import Overwritten
from ....ports.postgres.related.discovery.profiles import LATER, Profiler
from ....ports.postgres.related.discovery.routes import Route, Router
from ....ports.postgres.tables.reading import TableSource
from ....ports.postgres.tables.relations import Relation

_TIME = Field(samples.TIME, "number")
_UNKNOWN = 'nothing says when it became known for another row; "known_at" in a list of links can'


@dataclass(frozen=True)
class _ReadAgain:
    """A `ShardedTable` that reads its source for every job. The few columns of the split are not worth a spool."""

    source: TableSource
    key: Sequence[Field]

    def run(self, job: Job[Result]) -> list[Result]:
        return [job((with_draws(rows, self.key) for rows in self.source.chunks()), cast(Executor, None))]


@dataclass(frozen=True)
class Chooser:
    """`related` is the description to fill. `barred` are the OID and the name of each excluded related column.

    Rows without a time have no future, so nothing of theirs is judged to be `overwritten`.
    """

    db: Database
    schema: Schema
    router: Router
    source: Relation
    request: FitRequest
    related: Related
    as_of: str | None
    barred: Collection[tuple[int | None, str]]
    overwritten: Overwritten | None

    def choose(self, routes: Sequence[Route], ages: Sequence[str], *, validated: bool) -> Related:
        # It loads XGBoost, which other fits are spared.
        from ....modules.related import selection

        db, request, clock = self.db, self.request, Clock(self.related.zone)
        table = _ReadAgain(TableSource.of(db, self.source, self._split_fields), request.key)
        fraction = 0 if validated else request.validation_fraction
        split, summary = profile_source(
            table, replace(request, features=(), keep_outliers=True), None, fraction, lambda _: None
        )[:2]
        time = sources.time_of(db, self.source, clock, self.as_of)
        sample = samples.sample(db, self.source, time, [field.name for field in request.key])
        stamps = [Field(name, "datetime") for name in ages]
        rows = self._training_rows(sample, split, [_TIME, *stamps])
        times, future = rows.columns[_TIME], self.related.future
        left_out = {own.name: LATER for own in stamps if (rows.columns[own] > times).mean() > 0.01}
        profiler = Profiler(
            db=db,
            schema=self.schema,
            clock=clock,
            sample=sample.sql,
            source_rows=summary.rows,
            first=float(times.min()),
            last=float(times.max()),
            horizon=future.usual if future else 0,
            withheld=self._withheld,
            overwritten=self.overwritten.among if self.overwritten else lambda *_: {},
            left_out=left_out,
        )
        proposed = {route: list(profiler.proposals(route)) for route in routes}
        related = replace(self.related, ages=tuple(candidates.age(name) for name in ages if name not in left_out))
        taken = [*(column.name for column in sample.columns), *(age.name for age in related.ages)]
        related = replace(related, paths=candidates.bounded([path for own in proposed.values() for path in own], taken))

        wide = sources.with_features(db, samples.affordable(db, sample, sum(profiler.pairs)), related, self.as_of)
        fields = [Field(own.name, wide.column(own.name).reading or "text") for own in related.features]
        own = [feature.field for feature in request.features if feature.field.reading not in ("array", "image")]
        rows = self._training_rows(sources.in_order(db, wide, samples.DRAW), split, [_TIME, *fields, *own])
        places = selection.choose(
            [rows.columns[field] for field in fields],
            [rows.columns[field] for field in own],
            split.target.read(rows),
            classes=bool(split.target.labels),
            times=rows.columns[_TIME],
            totals={place for place, feature in enumerate(related.features) if feature.is_total},
            seed=request.seed,
        )
        chosen = related.keeping({fields[place].name for place in places})
        for notice in self._notices(proposed, chosen, len(fields), left_out):
            db.say(notice)
        if not (chosen.features or request.features):
            raise data_error(
                "no column is left to learn from",
                detail="The related tables give no feature that differs between the training rows.",
                hint="Check the links, and that the related rows are older than those of the source.",
            )
        return chosen

    @property
    def _split_fields(self) -> list[Field]:
        request = self.request
        named = filter(None, (request.target.label, request.target.value, request.weight))
        return [*named, *request.key, *(request.split_by.fields if request.split_by else ())]

    def _training_rows(self, sample: Relation, split: Split, fields: Sequence[Field]) -> Rows:
        chunks = TableSource.of(self.db, sample, [*fields, *self._split_fields]).chunks()
        parts = [rows.where(split.sides(rows)[0]) for rows in (with_draws(own, self.request.key) for own in chunks)]
        if not (count := sum(rows.count for rows in parts)):
            raise data_error("no rows are left to train on", hint='Lower "validation_fraction".')
        wanted = dict.fromkeys((*fields, split.target.field))
        return Rows(count, {field: _joined(field, [rows.columns[field] for rows in parts]) for field in wanted})

    def _withheld(self, route: Route, join: int, column: str) -> str | None:
        """Of the source's own table, another row may show only what the row itself may: the features."""
        table, target = route.links[join].table, self.request.target.name
        if (table.oid, column) in self.barred:
            return "excluded"
        if self.router.is_own(table):
            keys = {name for link in self.schema.foreign_keys(table) for name in link.to}
            return (
                None if column in (*(own.field.name for own in self.request.features), *keys - {target}) else _UNKNOWN
            )
        return _UNKNOWN if column.casefold() == target.casefold() and not route.path.joins[join].time else None

    def _notices(
        self, proposed: Mapping[Route, Any], chosen: Related, count: int, left_out: Mapping[str, str]
    ) -> Iterator[str]:
        for route, paths in proposed.items():
            own = {feature.name for path in paths for feature in path.features}
            if kept := sum(feature.name in own for feature in chosen.features):
                yield f"using {route.describe()}: {kept} feature{'s' * (kept > 1)}"
            elif paths:
                yield f"left out {route.describe()}: none of its features helps"
        reasons: dict[str, list[str]] = {}
        for name, reason in (*self.schema.left_out.items(), *left_out.items()):
            reasons.setdefault(reason, []).append(name)
        yield from (f"left out {listing(names)}: {reason}" for reason, names in reasons.items() if reason != "excluded")
        yield f"chose {len(chosen.features)} of {count} related features"


def _joined(field: Field, parts: Sequence[Any]) -> Array | Categorical:
    if field.reading in TEXTS:
        return Categorical.of([part.values[code] for part in parts for code in part.codes.tolist()])
    return np.concatenate(parts)
