"""The column `reasons` of `predict_table`, which SQL builds from a row's scores and its own values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import LiteralString

from ....modules.evaluation.contributions import Reasons
from ..bridge import Sql, Value, compose, sql
from .relations import Relation

NAME = "reasons"
MOST_REASONS = 100
_CASE: LiteralString = "WHEN pg_catalog.int4eq({place}, {i}) THEN pg_catalog.to_json(scored.kept_{kept})"


@dataclass(frozen=True)
class ReasonsColumn:
    """A row's `count` largest contributions. Its scores are the columns' positions, and then their contributions."""

    reasons: Reasons
    count: int

    def shown(self, source: Relation) -> dict[int, str]:
        """Returns by position the source's columns whose values are shown: all but images and arrays of numbers."""
        fields = enumerate(self.reasons.fields)
        return {i: source.column(own.name).name for i, own in fields if own.reading not in ("array", "image")}

    def expression(self, source: Relation, first_kept: int, first_score: int, bound: Callable[[Value], Sql]) -> Sql:
        """The `shown` columns are kept from `first_kept` on."""
        names, shown, items = bound([field.name for field in self.reasons.fields]), self.shown(source), []
        for score in range(first_score, first_score + self.count):
            place = compose("scored.number_{score}::pg_catalog.int4", score=score)
            cases = [compose(_CASE, place=place, i=i, kept=kept) for kept, i in enumerate(shown, first_kept)]
            item = compose(
                "pg_catalog.json_build_object('feature', ({names})[pg_catalog.int4pl({place}, 1)], "
                "'value', {value}, 'contribution', scored.number_{score})",
                names=names,
                place=place,
                value=compose("CASE {cases} END", cases=sql.join(cases, " "))
                if cases
                else Sql("NULL::pg_catalog.text"),
                score=score + self.count,
            )
            items.append(item)
        return compose("pg_catalog.array_to_json(ARRAY[{items}])::pg_catalog.jsonb", items=sql.join(items))
