"""Finds the columns by which `fit` may choose its split, where the user has stated none."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...modules.data import Field
from ...modules.deep_learning.fit.holdout import HeldOut
from ...modules.deep_learning.fit.request import FitRequest
from ...modules.evaluation.splitting.choice import SplitCandidates, candidates_among
from ...ports.postgres.tables.columns import Column
from ...ports.postgres.tables.relations import Relation
from .refit import is_readable


def candidates(source: Relation, request: FitRequest) -> SplitCandidates:
    """A version that the fit goes on from, or must be compared with, settles the split."""
    features = [feature.field for feature in request.features]
    taken = {request.target.name, *(field.name for field in (*features, request.weight) if field), *source.hidden}
    others = [column for column in source.columns if column.name not in taken]
    times = [field for field in features if field.reading in ("datetime", "number", "text")] + _read(
        others, ["datetime"]
    )
    found = candidates_among(times, _read([c for c in others if c.name not in source.identifiers], ["integer", "text"]))
    found = replace(found, references=tuple(feature.field for feature in request.features if feature.reference))
    champion = request.champion.version if request.champion and request.champion.required else None
    if not (earlier := request.resumed or request.parent or champion):
        return found
    by = HeldOut.of(earlier).split_by
    return replace(found, settled=True, kept=by if by and all(is_readable(source, own) for own in by.fields) else None)


def _read(columns: Sequence[Column], families: Collection[str]) -> list[Field]:
    return [Field(column.name, column.reading) for column in columns if column.family in families and column.reading]
