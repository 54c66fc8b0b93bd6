"""`forecast`, and `predict_table` for a forecaster."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...errors import UserError, listing, program_limit_exceeded
from ...modules.forecasting.model.forecaster import DEFAULT_LEVEL, Forecaster
from ...modules.forecasting.series.layout import CHANNELS, Series
from ...ports.postgres.catalog import versions
from ...ports.postgres.forecasting.writing import ForecastTable
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.relations import Relation
from ...values import choice, invalid, text
from ..common import Call, Reader, arguments, required
from .loading import load, read_history

# The result of `forecast` is one value in the backend's memory.
MOST_ROWS = 2_000_000
_PAGE_ROWS = 20_000


def _level(what: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1 - 1e-9:
        raise invalid(what, value, "a number between 0 and 1, such as 0.9")
    return float(value)


_TABLE_OPTIONS: dict[str, Reader] = {
    "future": text,
    "if_exists": partial(choice, choices=("error", "replace", "append")),
    "level": _level,
}


def forecast(
    call: Call, *, model: str | None, source: str | None, future: str | None, level: float | None
) -> list[dict[str, Any]]:
    level = DEFAULT_LEVEL if level is None else _level('argument "level"', level)
    forecaster = load(call, versions.find(call.db, required("model", model)))
    forecasts = _Forecasts(call, forecaster, relations.resolve(call.db, required("source", source)), future)
    if (count := forecasts.history.count * forecaster.config.design.horizon) > MOST_ROWS:
        raise program_limit_exceeded(
            f"the forecasts would be {count} rows, and forecast returns up to {MOST_ROWS}",
            hint="Use predict_table, which writes any number.",
        )
    return [{"series": series.key, **row} for series, rows in forecasts.by_series(level) for row in rows]


def predict_table(
    call: Call,
    stored: versions.StoredVersion,
    *,
    source: str | None,
    output: str | None,
    keep: list[str] | None,
    options: Any,
) -> int:
    source, output = required("source", source), required("output", output)
    chosen, forecaster = arguments.options(options, _TABLE_OPTIONS), load(call, stored)
    layout = forecaster.config.layout
    table = ForecastTable(call.db, layout, source, output, chosen.get("if_exists", "error"))
    kept = {table.source.column(name).name for name in (*layout.keys, layout.time)}
    if others := [name for name in arguments.names("keep", keep) or () if table.source.column(name).name not in kept]:
        raise UserError(
            f"a forecast has no row of the source to keep {listing(others)} from",
            hint='Leave "keep" out. The output has the columns of the series and of the time.',
        )
    forecasts = _Forecasts(call, forecaster, table.source, chosen.get("future"))
    rows = (
        {**{f"key_{place}": own for place, own in enumerate(series.texts)}, **row}
        for series, steps in forecasts.by_series(chosen.get("level", DEFAULT_LEVEL), typed=True)
        for row in steps
    )
    # Each statement that writes is a subtransaction, and a transaction with more than 64 slows the whole server.
    size = min(max(_PAGE_ROWS, forecasts.history.count * forecaster.config.design.horizon // 50), 10 * _PAGE_ROWS)
    return table.write(iter(lambda: list(itertools.islice(rows, size)), []), stored.version)


class _Forecasts:
    """The forecasts of a source's series. Making one reads the source and the future."""

    def __init__(self, call: Call, forecaster: Forecaster, source: Relation, future: str | None) -> None:
        db, layout = call.db, forecaster.config.layout
        coming = None if future is None else relations.resolve(db, future)
        self._forecaster, self.history = read_history(call, forecaster, source, coming)
        names = [own.field.name for own in layout.varying]
        given = [name for name in names if name in self.history.ahead or (coming and coming.find(name))]
        self._shown, self._db = forecaster.config.shown(given), db
        if layout.known_ahead and (missing := [name for name in names if name not in given]) and self.history.count:
            raise UserError(
                f"the forecaster needs the coming values of {listing(missing)}",
                detail='It was fitted with them in the option "known_ahead".',
                hint='Give "future": a table or a query with those columns, the time and the key of the series.',
            )
        if coming and not given:
            db.say(f"{coming.shown} has none of the columns that the forecaster can read ahead", "warning")

    def by_series(self, level: float, *, typed: bool = False) -> Iterator[tuple[Series, list[dict[str, Any]]]]:
        """Yields the rows of each series. If `typed`, they have a `time` in the notation of the source's column."""
        forecaster, config, lacking = self._forecaster, self._forecaster.config, 0
        frequency, clock = config.layout.frequency, config.layout.frequency.clock
        for batch in forecaster.batches(config.layout.series(self.history, config.design.horizon)):
            forecasts = forecaster.forecast(batch, [[own.length] for own in batch], self._shown, level)
            for series, steps in zip(batch, forecasts.tolist(), strict=True):
                lacking += bool(
                    self._shown.any() and np.isnan(series.points[series.length :, CHANNELS]).all(axis=1).any()
                )
                starts = frequency.starts(series.ticks[series.length :])
                times = clock.texts(starts)
                rows = [
                    {"step": step, "forecast_time": time, "forecast": value, "low": low, "high": high}
                    for step, (time, (value, low, high)) in enumerate(zip(times, steps, strict=True), 1)
                ]
                if typed:
                    for row, time in zip(
                        rows, clock.numbers(starts).tolist() if clock.is_number else times, strict=True
                    ):
                        row["time"] = time
                yield series, rows
        if lacking:
            self._db.say(
                f"{lacking} series lack rows for some of the coming periods, which count as usual ones", "warning"
            )
