"""How a table holds series, and the regular series that it therefore stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...data import Array, Categorical, Field
from .covariates import Covariate, key_columns
from .frequency import Frequency
from .history import History, RawSeries
from .rules import Rules
from .spacing import complete_until

# Of a longer series, the latest are read.
MOST_PERIODS = 100_000
# The columns of `Series.points`: the value, those of `Frequency.calendar`, and the channels of the columns that vary.
CALENDAR, CHANNELS = slice(1, 4), slice(4, None)


@dataclass(frozen=True, kw_only=True)
class Series:
    """A series with a row of `points` for each period of its history, and then of the horizon. NaN is unknown.

    `key` is a JSON object, `texts` are its values, and `fixed` are the channels of the columns that never vary.
    """

    key: str
    texts: Sequence[str | None]
    ticks: Array
    points: Array
    length: int
    fixed: Array

    @property
    def values(self) -> Array:
        return self.points[: self.length, 0]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The columns of a table of series, and how its rows become periods.

    The `varying` columns are `known_ahead` if the user said so. Otherwise a forecast uses those that it is given.
    """

    keys: tuple[str, ...]
    time: str
    target: Field
    frequency: Frequency
    rules: Rules
    fixed: tuple[Covariate, ...]
    varying: tuple[Covariate, ...]
    known_ahead: bool

    @property
    def fields(self) -> list[Field]:
        """The columns to read besides the key, the time and the target."""
        return [own.field for own in (*self.fixed, *self.varying) if own.field.name not in self.keys]

    def series(self, history: History, horizon: int) -> Iterator[Series]:
        end = complete_until(history.summary, self.frequency) if history.count else 0
        return filter(None, (self._regular(raw, history.fields, end, horizon) for raw in history))

    def _regular(self, raw: RawSeries, fields: Sequence[Field], end: int, horizon: int) -> Series | None:
        frequency, is_zero = self.frequency, self.rules.absent == "zero"
        ticks = frequency.ticks(raw.times)
        if not (known := ~np.isnan(raw.values) & (ticks <= end)).any():
            return None
        phase = frequency.phase(ticks[known][-1])
        positions = frequency.positions(ticks, phase)
        # Where no row means zero, a series that has had no row of late goes on to the table's end.
        last = frequency.positions(np.array(end), phase) if is_zero else positions[known][-1]
        first = max(positions[known][0], last + 1 - MOST_PERIODS)
        length = int(last - first + 1)
        size, places = length + horizon, positions - first
        inside = (places >= 0) & (places < size)
        places, values = places[inside], np.where(known, raw.values, np.nan)[inside]
        absent, bare = (
            np.bincount(own, minlength=size)[:length] == 0 for own in (places[~raw.planned[inside]], places)
        )
        values = _by_period(places, values, size, summed=self.rules.duplicates == "sum")
        if is_zero:
            values[:length][absent] = 0
        names = (*(field.name for field in fields), *self.keys)
        columns = dict(zip(names, [*raw.columns, *key_columns(raw)], strict=True))
        channels = []
        for covariate in self.varying:
            for channel in covariate.encode(columns[covariate.field.name][inside]).T:
                channels.append(own := _by_period(places, channel, size))
                if is_zero:
                    _fill(own[:length], bare, is_flag=covariate.is_flag)
        ticks = (first + np.arange(size)) * frequency.period.every + phase
        fixed = [own.encode(_latest(columns[own.field.name]))[0] for own in self.fixed]
        return Series(
            key=raw.key_object(self.keys),
            texts=raw.texts,
            ticks=ticks,
            points=np.column_stack([values, frequency.calendar(ticks), *channels]),
            length=length,
            fixed=np.nan_to_num(np.concatenate([np.zeros(0), *fixed])),
        )


def _by_period(places: Array, values: Array, size: int, *, summed: bool = False) -> Array:
    known = ~np.isnan(values)
    counts, sums = np.bincount(places[known], minlength=size), np.bincount(places[known], values[known], size)
    return np.where(counts, sums if summed else sums / np.maximum(counts, 1), np.nan)


def _fill(channel: Array, absent: Array, *, is_flag: bool) -> None:
    """Gives the periods without a row the usual flag or the latest number. A gap would tell that the value is zero."""
    if not is_flag:
        channel[:] = channel[np.maximum.accumulate(np.where(absent, 0, np.arange(len(channel))))]
    elif len(known := channel[~np.isnan(channel)]):
        channel[absent] = np.median(known)


def _latest(column: Array | Categorical) -> Array | Categorical:
    if isinstance(column, Categorical):
        known = np.array([value is not None for value in column.values])[column.codes]
    else:
        known = ~np.isnan(column)
    return column[np.flatnonzero(known)[-1:] if known.any() else slice(1)]
