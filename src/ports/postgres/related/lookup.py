"""Computes the related features of one row, with a statement whose plan the backend keeps."""

import contextlib
import json
import time
from collections.abc import Mapping
from typing import Any

from .... import errors
from ....errors import shorten
from ....modules.related import Related
from ..bridge import Database, DatabaseError, Sql, compose, match_name
from .clock import NOW, Clock, by_zone
from .query import FeatureQuery
from .tables import missing_indexes, open_tables
from .templates import qualified

# The tables are looked at again after this long, for a new role, and after any error.
_CHECKED_SECONDS = 5


class RowLookup:
    """Adds a version's related features to the inputs of row-wise calls. It lasts as long as the loaded version."""

    def __init__(self, related: Related) -> None:
        self._related, self._keys = related, related.keys
        self._names = frozenset(own.name for own in related.features)
        self._ages = [str(age.column) for age in related.ages]
        self._query, self._role, self._expires = Sql(""), "", 0.0

    def completed(self, db: Database, given: Any, is_row: bool) -> dict[str, Any]:
        """Takes the parsed input. A feature that it holds already is kept."""
        if not isinstance(given, dict):
            raise errors.datatype_mismatch(
                "the model looks up related rows, so its input must name its columns",
                hint="Give a row of a table, or a JSON object.",
            )
        if given.keys() >= self._names:
            return given
        values = [_text(given, name, needed=True) for name in self._keys]
        values += by_zone(_text(given, self._related.as_of, needed=False) if self._related.as_of else None)
        for name in self._ages:
            values += _at_its_end(*by_zone(_text(given, name, needed=is_row)))
        rows = []
        if time.monotonic() < self._expires:
            with contextlib.suppress(DatabaseError):
                rows = db.run_often(self._query, *values, self._role)
        if not rows:
            self._prepare(db)
            rows = db.run_often(self._query, *values, self._role)
        return rows[0] | given

    def _prepare(self, db: Database) -> None:
        if db.on_segment:
            raise errors.feature_not_supported(
                "a Greenplum segment cannot look up the related rows of one row",
                hint="Use predict_table, or give a JSON object in a SELECT with no table in FROM.",
            )
        related, clock, self._expires = self._related, Clock(self._related.zone), 0.0
        tables = open_tables(db, related, related.paths)
        if not self._query.text:
            for notice in missing_indexes(db, related.paths, tables):
                db.say(notice)
        places = (compose("${place}", place=place) for place in range(1, len(self._keys) + 3 * len(self._ages) + 4))
        keys = {name: next(places) for name in self._keys}
        as_of = compose("coalesce({time}, {now})", time=clock.of_texts(next(places), next(places)), now=NOW)
        times = {
            name: qualified(
                "coalesce({time}, {day})",
                time=clock.of_texts(next(places), next(places)),
                day=clock.end_of_day(qualified("{date}::date", date=next(places))),
            )
            for name in self._ages
        }
        query = FeatureQuery(db, related, tables).for_row(keys, as_of, times)
        self._query = qualified("{query} WHERE current_user::text = {role}", query=query, role=next(places))
        self._role, self._expires = db.caller(), time.monotonic() + _CHECKED_SECONDS


def _at_its_end(zoned: str | None, local: str | None) -> tuple[str | None, str | None, str | None]:
    """Puts a bare date into a third place, because it counts from the end of its day."""
    return (None, None, local) if local and ":" not in local else (zoned, local, None)


def _text(given: Mapping[str, Any], name: str, *, needed: bool) -> str | None:
    key = name if name in given else match_name(name, given)
    if key is None and needed:
        raise errors.undefined_column(
            f'the input has no column "{name}"',
            detail="The model needs it to compute its related features.",
            hint="Add it; its value may be NULL.",
        )
    value = None if key is None else given[key]
    if isinstance(value, list | dict):
        raise errors.datatype_mismatch(
            f'invalid value for column "{name}": {shorten(json.dumps(value, default=str))}', hint="Give a single value."
        )
    return None if value is None else str(value)
