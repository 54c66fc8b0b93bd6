"""Turns the times of rows into seconds since 1970, whatever their types and the session's time zone."""

import re
from dataclasses import dataclass
from typing import LiteralString

from ....errors import datatype_mismatch
from ....modules.related import DAY
from ..bridge import Sql
from ..tables.columns import Column
from .templates import literal, qualified

NOW = qualified("date_part('epoch', now())")
_ZONED = "timestamp with time zone"
_UTC = ("UTC", "Etc/UTC", "GMT")
_HAS_ZONE = re.compile(r"^\D*$|:\d\d(\.\d+)?\s*([-+]\d[\d:]*|(?![ap]m$)[a-z][\w/+-]*)$", re.IGNORECASE)


def is_zoned(column: Column) -> bool:
    return column.base == _ZONED


def by_zone(text: str | None) -> tuple[str | None, str | None]:
    """Returns a time's text as the first of a pair if it states its zone, and else as the second."""
    text = text and text.strip()
    if text and re.fullmatch("[0-9]{4}", text):
        return None, f"{text}-01-01"
    return (text, None) if text and _HAS_ZONE.search(text) else (None, text or None)


@dataclass(frozen=True)
class Clock:
    """Reads times without a zone as those of `zone`. An integer is a year, and an infinite time counts as NULL."""

    zone: str

    def start(self, column: Column, value: Sql) -> Sql:
        """Returns the time, or the start of its day or year."""
        template: LiteralString = "make_date({value}::int4, 1, 1)" if column.family == "integer" else "{value}"
        local = qualified("{time}::timestamp", time=qualified(template, value=value))
        return self._checked(column, value, self._zoned(value) if is_zoned(column) else self.of_local(local))

    def end(self, column: Column, value: Sql, daily: bool = False) -> Sql:
        """Returns the time or, if it is a day or a year, the last instant of that, when it is surely past."""
        if column.family == "datetime" and column.base != "date" and not daily:
            return self.start(column, value)
        if column.family == "integer":
            last = qualified("make_date({year}::int4, 12, 31)", year=value)
        elif is_zoned(column):
            last = qualified("timezone({zone}, {value})::date", zone=literal(self.zone), value=value)
        else:
            last = qualified("{value}::date", value=value)
        return self._checked(column, value, self.end_of_day(last))

    def end_of_day(self, date: Sql) -> Sql:
        midnight = self.of_local(qualified("({date} + 1)::timestamp", date=date))
        return qualified("({midnight} - 0.001::float8)", midnight=midnight)

    def of_texts(self, zoned: Sql, local: Sql) -> Sql:
        """Takes the pair that `by_zone` gives."""
        return qualified(
            "CASE WHEN isfinite({zoned}::timestamptz) THEN {first} WHEN isfinite({local}::timestamp) THEN {second} END",
            zoned=zoned,
            local=local,
            first=self._zoned(qualified("{value}::timestamptz", value=zoned)),
            second=self.of_local(qualified("{value}::timestamp", value=local)),
        )

    def of_local(self, timestamp: Sql) -> Sql:
        if self.zone not in _UTC:
            timestamp = qualified("timezone({zone}, {value})", zone=literal(self.zone), value=timestamp)
        return self._zoned(timestamp)

    def local(self, seconds: Sql) -> Sql:
        """Returns the `timestamp` that the zone's clocks show."""
        return qualified("timezone({zone}, to_timestamp({seconds}))", zone=literal(self.zone), seconds=seconds)

    def bound(self, column: Column, seconds: Sql, direction: int, daily: bool) -> Sql:
        """Returns a value to compare a column with through its index: a little later than `seconds`, or earlier."""
        exact = column.family == "datetime" and column.base != "date" and not daily
        slack = (1 if is_zoned(column) or self.zone in _UTC else 7200) if exact else 2 * DAY
        seconds = qualified("({seconds} + {slack})", seconds=seconds, slack=direction * slack)
        if column.family == "integer":
            return qualified("date_part('year', {local})::int4", local=self.local(seconds))
        return qualified("to_timestamp({seconds})", seconds=seconds) if is_zoned(column) else self.local(seconds)

    def _zoned(self, value: Sql) -> Sql:
        return qualified("date_part('epoch', {value})", value=value)

    def _checked(self, column: Column, value: Sql, seconds: Sql) -> Sql:
        if column.family == "integer":
            return qualified("CASE WHEN {value} > 0 AND {value} < 9999 THEN {then} END", value=value, then=seconds)
        if column.family != "datetime":
            raise not_a_time(column)
        return qualified("CASE WHEN isfinite({value}) THEN {then} END", value=value, then=seconds)


def not_a_time(column: Column) -> Exception:
    return datatype_mismatch(
        f'column "{column.name}" of type {column.type} holds no times',
        hint="A time is a timestamp, a date, or a year as an integer. A view can convert the column.",
    )
