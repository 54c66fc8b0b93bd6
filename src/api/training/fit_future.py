"""`fit_future`, which makes its own examples from a history of events, and then is `fit`."""

import math
import time
from dataclasses import replace
from typing import Any

from ... import errors
from ...errors import UserError, listing, shorten
from ...modules.related import Future, outcomes
from ...ports.postgres.bridge import Database, Sql
from ...ports.postgres.catalog import ownership
from ...ports.postgres.related import sources
from ...ports.postgres.related.clock import Clock
from ...ports.postgres.related.discovery import samples
from ...ports.postgres.related.discovery.links import Link, Schema, StatedLink
from ...ports.postgres.related.discovery.routes import Router, Unusable
from ...ports.postgres.related.examples import AS_OF, OUTCOME, Events
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.columns import NUMBERS
from ...values import texts
from ..common import Call, Reader, arguments, required
from . import fit, fit_options, prior_fitted
from .fit_request import FitArguments
from .related.linking import Examples, Links, described

# There are as many cut-offs as give about this many examples, and none in the first part of the history if possible.
_EXAMPLES, _FEWEST_CUTOFFS, _LEAD_IN = 60_000, 4, 0.25
_LONGEST_HORIZON = 100 * 366 * 86400


_SETTLED = ("as_of", "split_by", "validation_fraction")
_COLUMNS: dict[str, Reader] = {"exclude_columns": texts, "features": texts}
READERS = {
    key: own for key, own in (fit_options.READERS | prior_fitted.READERS).items() if key not in _SETTLED
} | _COLUMNS


def fit_future(
    call: Call,
    *,
    model: str | None,
    source: str | None,
    events: str | None,
    outcome: str | None,
    horizon: list[float | None],
    options: Any,
) -> dict[str, Any]:
    db, started = call.db, time.monotonic()
    ownership.check_can_store(db, name := required("model", model))
    chosen = arguments.options(options, READERS)
    examples, fraction = _examples(
        db, required("source", source), required("events", events), required("outcome", outcome), horizon, chosen
    )
    numeric = examples.relation.column(OUTCOME).family in (*NUMBERS, "interval")
    stated = {"events": events, "outcome": outcome}
    given = FitArguments(
        model=name,
        source=source,
        target=OUTCOME,
        features=chosen.pop("features", None),
        exclude_columns=chosen.pop("exclude_columns", None),
        task="regression" if numeric else "classification",
        architecture=None,
        compile_params=None,
        fit_params=None,
        validation=None,
        options=(options or {}) | stated,
        examples=examples,
    )
    chosen |= {"as_of": AS_OF, "split_by": {"latest": [AS_OF]}, "validation_fraction": fraction}
    return fit.run(call, given, chosen, started)


def _examples(
    db: Database, source: str, table: str, outcome: str, horizon: list[float | None], options: dict[str, Any]
) -> tuple[Examples, float]:
    """Also returns the share of the examples that the latest cut-off has."""
    months, days, seconds = _horizon(horizon)
    entities, schema = relations.resolve(db, source), Schema(db)
    if taken := [column.name for name in (AS_OF, OUTCOME) if (column := entities.find(name))]:
        raise errors.duplicate_column(
            f"{entities.shown} has a column {listing(taken)}, and the examples need that name",
            hint="Rename it in a query or a view, and give that as the source.",
        )
    link, links = _links(schema, entities, table, options.get("related", True))
    related = described(db, entities)
    try:
        route = Router(db, schema, entities, OUTCOME, None, Clock(related.zone), True).route(
            [replace(link, single=False)]
        )
    except Unusable as reason:
        raise _no_time(link, f"{reason}.".capitalize()) from None
    if not (route and route.path.times):
        raise _no_time(link, "Neither it nor a parent of it has a timestamp, a date or a year.")
    future = Future(events=route.path.with_features(()), months=months, days=days, seconds=seconds)
    text, events = outcomes.with_empty_values(outcome), Events(db, related, future)
    # The line break ends any comment that the text ends with.
    expression = Sql(f"({text}\n)")
    column = events.outcome_column(expression)[0]
    if column.family not in (*NUMBERS, "boolean", "text"):
        raise errors.datatype_mismatch(
            f'outcome "{shorten(outcome)}" is of type {column.type}', hint="Give a boolean, a number or a category."
        )
    db.without_jit()
    entities = sources.read_once(db, entities)
    start = samples.start_column(db, entities, events)
    found = Links.find(db, schema, entities, links, OUTCOME, start, timed=True)
    future = replace(future, start=start, outcome=outcomes.parse(text, sources.readable_columns(link.table)))
    first, last = events.history
    cutoffs = events.cutoffs[: max(math.ceil(_EXAMPLES / (samples.count(db, entities) or 1)), _FEWEST_CUTOFFS)]
    cutoffs = [own for i, own in enumerate(cutoffs) if i < _FEWEST_CUTOFFS or own - first >= _LEAD_IN * (last - first)]
    labelled = events.labelled(events.examples(entities, cutoffs, start), expression)
    relation, counts = samples.stored_examples(db, labelled)
    if len(counts) < 2:
        raise errors.data_error(
            f"{entities.shown} has too little history for the horizon",
            detail="Fewer than two cut-offs have rows that existed by then and have an outcome.",
            hint="Choose a shorter horizon, and check the link to the events.",
        )
    shown = list(counts)
    db.say(
        f"made {sum(counts.values())} examples at {len(shown)} cut-offs from {shown[0]} to {shown[-1]}, of the rows "
        + (f'whose "{start}" or first event' if start else "whose first event")
        + f" was earlier; the events are {replace(route, path=future.events).describe()}"
    )
    return Examples(relation, found, future), min(counts[shown[-1]] / sum(counts.values()), 0.9)


def _horizon(parts: list[float | None]) -> tuple[int, int, int]:
    years, months, days, hours, minutes, seconds = (required("horizon", part) for part in parts)
    whole = [12 * years + months, days, 3600 * hours + 60 * minutes + seconds]
    if min(whole) < 0 or not 1 <= 2_629_800 * whole[0] + 86400 * whole[1] + whole[2] <= _LONGEST_HORIZON:
        raise UserError('invalid value for argument "horizon"', hint="Give a second to 100 years, such as '30 days'.")
    return int(whole[0]), int(whole[1]), round(whole[2])


def _links(
    schema: Schema, entities: relations.Relation, table: str, wanted: bool | list[StatedLink]
) -> tuple[Link, list[Link]]:
    """Returns the link to the events, and all the links to learn from, among which it is."""
    oid = schema.table(table).oid
    links = schema.followed(entities) if wanted is True else schema.stated(entities, wanted or [])
    found = [link for link in links if link.table.oid == oid and not link.is_parent]
    if found and (len(found) == 1 or wanted is not True):
        return found[0], links
    link = schema.link(entities, StatedLink(table=table))
    return link, [link, *links]


def _no_time(link: Link, detail: str) -> UserError:
    return errors.invalid_column_reference(
        f"the events in {link.table.shown} have no time",
        detail=detail,
        hint='Name its column as "time" in the option "related". A view can convert the column.',
    )
