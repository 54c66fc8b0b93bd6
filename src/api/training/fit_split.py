"""Finds the columns by which `fit` may choose its split, where the user has stated none."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...modules.data import Field
from ...modules.deep_learning.fit.holdout import HeldOut
from ...modules.deep_learning.fit.request import FitRequest
from ...modules.evaluation.splitting.arrivals import Declared
from ...modules.evaluation.splitting.choice import SplitCandidates, candidates_among
from ...ports.postgres.bridge import Database
from ...ports.postgres.tables.columns import Column, enums, referencing
from ...ports.postgres.tables.relations import Relation
from .refit import is_readable


def candidates(db: Database, source: Relation, request: FitRequest) -> SplitCandidates:
    """A version that the fit goes on from, or must be compared with, settles the split."""
    features = [feature.field for feature in request.features]
    taken = {request.target.name, *(field.name for field in (*features, request.weight) if field), *source.hidden}
    others = [column for column in source.columns if column.name not in taken]
    times = [field for field in features if field.reading in ("datetime", "number", "text")] + _read(
        others, ["datetime"]
    )
    unused = _read([column for column in others if column.name not in source.identifiers], ["integer", "text"])
    found = candidates_among(times, unused, _declared(db, source, [*features, *unused]))
    champion = request.champion.version if request.champion and request.champion.required else None
    if not (earlier := request.resumed or request.parent or champion):
        return found
    by = HeldOut.of(earlier).split_by
    return replace(found, settled=True, kept=by if by and all(is_readable(source, own) for own in by.fields) else None)


def _declared(db: Database, source: Relation, fields: Sequence[Field]) -> dict[Field, Declared]:
    tables, listed = referencing(db, source.oid), enums(db, source.columns)
    counters = {column.name for column in source.columns if column.family == "integer"} - tables.keys()
    owners = {key[0] for key in source.unique_keys if len(key) == 2 and key[1] in counters}
    return {
        field: replace(Declared(*tables.get(name, ())), is_enum=name in listed, owns_rows=name in owners)
        for field in fields
        if (name := field.name) in tables or name in listed or name in owners
    }


def _read(columns: Sequence[Column], families: Collection[str]) -> list[Field]:
    return [Field(column.name, column.reading) for column in columns if column.family in families and column.reading]
