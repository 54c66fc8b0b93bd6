"""The ways in which a column states times, and their conversion to and from seconds since 1970."""

import zoneinfo
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ....errors import data_error
from ...data import Array

DAY = 86400
YEAR = 365.2425 * DAY
# "local" is a date or a timestamp, and "instant" a timestamptz. The rest are numbers; a "count" has no calendar.
Notation = Literal["local", "instant", "year", "yyyymm", "yyyymmdd", "epoch", "count"]

# Many zones change their clocks together. Of those, these are named.
_COMMON_ZONES = (
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney"),
)


@dataclass(frozen=True)
class Clock:
    """A notation, and the time zone in which its days begin."""

    notation: Notation
    zone: str = "UTC"

    @property
    def is_number(self) -> bool:
        return self.notation not in ("local", "instant")

    def seconds(self, values: Array) -> Array:
        if self.notation == "year":
            return first_day(np.round((values - 1970) * 12)) * DAY
        if self.notation in ("yyyymm", "yyyymmdd"):
            month, day = np.divmod(values, 100) if self.notation == "yyyymmdd" else (values, 1)
            return np.asarray((first_day((month // 100 - 1970) * 12 + month % 100 - 1) + day - 1) * DAY)
        return values

    def numbers(self, seconds: Array) -> Array:
        """The inverse of `seconds`."""
        months, days = month_and_day(seconds // DAY)
        yyyymm = (months // 12 + 1970) * 100 + months % 12 + 1
        forms = {"year": months / 12 + 1970, "yyyymm": yyyymm, "yyyymmdd": yyyymm * 100 + days}
        return np.asarray(forms.get(self.notation, seconds))

    def texts(self, seconds: Array) -> list[str | None]:
        """Returns what PostgreSQL reads as those times."""
        if self.notation == "count":
            return [None] * len(seconds)
        suffix = "+00" if self.notation in ("instant", "epoch") else ""
        return [text + suffix for text in np.datetime_as_string(seconds.astype(np.int64).astype("M8[s]")).tolist()]

    def to_local(self, seconds: Array) -> Array:
        if self.zone == "UTC":
            return seconds
        import pandas as pd

        local = pd.DatetimeIndex(seconds.astype(np.int64).astype("M8[s]"), tz="UTC").tz_convert(self.zone)
        return np.asarray(local.tz_localize(None).to_numpy().astype(np.int64))

    def from_local(self, local: Array) -> Array:
        # The offset at the time itself is found from that of a first guess, which is at most a day off.
        guess = 2 * local - self.to_local(local)
        return np.asarray(local - (self.to_local(guess) - guess))


def first_day(months: Array) -> Array:
    return months.astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.int64)


def month_and_day(days: Array) -> tuple[Array, Array]:
    """Takes days since 1970, and returns the months since then and the days of the month."""
    months = days.astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)
    return months, days - first_day(months) + 1


def is_zone(name: str) -> bool:
    return name == "UTC" or name in zoneinfo.available_timezones()


def notation_of(numbers: Array, column: str) -> Notation:
    """Tells what a column of numbers means, from its distinct values."""

    def within(values: Array, low: float, high: float) -> bool:
        return bool(low <= values.min() and values.max() <= high)

    if within(numbers, 1000, 2999) and within(numbers * 12 - np.round(numbers * 12), -0.1, 0.1):
        return "year"
    if (numbers % 1).any():
        raise data_error(
            f'column "{column}" holds fractions that are no months of a year',
            hint="Give a date, a timestamp, or a whole number that counts the periods.",
        )
    if within(numbers, 100001, 299912) and within(numbers % 100, 1, 12):
        return "yyyymm"
    if within(numbers, 10000101, 29991231) and within(numbers // 100 % 100, 1, 12) and within(numbers % 100, 1, 31):
        return "yyyymmdd"
    return "epoch" if within(numbers, 1e8, 1e10) else "count"


def zone_of(instants: Array, session: str) -> str:
    """Returns a zone in which times that are days apart all show one time of day, if the clocks' changes tell one."""
    sample = instants[:: -(-len(instants) // 400)]

    def times_of_day(zone: str) -> set[int]:
        return set((Clock("instant", zone).to_local(sample) % DAY).tolist())

    if len(times_of_day(session)) == 1 or len(in_utc := times_of_day("UTC")) > 2:
        return session
    if len(in_utc) == 1:
        return "UTC"
    zones = (*_COMMON_ZONES, *sorted(name for name in zoneinfo.available_timezones() if "/" in name))
    steady = {zone: min(times) for zone in zones if len(times := times_of_day(zone)) == 1}
    # Midnight is the likeliest time of day.
    return min(steady, key=steady.__getitem__, default=session)
