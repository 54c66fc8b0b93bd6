"""The time to fit and forecast 10,000 daily series of two years, beside AutoETS, and the memory that it takes."""

from collections.abc import Iterator

import numpy as np

from ..harness import Bench, Connection, Usage, verdict, watching
from . import statsforecast

_SERIES, _DAYS, _HORIZON = 10_000, 730, 14
# AutoETS fits each series by itself, so its time is that of a sample, multiplied.
_SAMPLE = 200
_TABLE = """
    SELECT setseed(0.5);
    CREATE TABLE daily AS
    SELECT store, item, date '2022-01-01' + i AS day,
           round(greatest(level * (1 + growth * i / 730) * (1 + weekly * sin(2 * pi() * (i + shift) / 7))
                          * (1 + 0.2 * sin(2 * pi() * (i + 50 * shift) / 365))
                          * (0.7 + 0.3 * (random() + random())), 0))::int AS units
    FROM (SELECT n / 100 AS store, n %% 100 AS item, exp(2 + 3 * random()) AS level, random() - 0.3 AS growth,
                 0.4 * random() AS weekly, floor(7 * random()) AS shift FROM generate_series(0, %s - 1) n) series,
         generate_series(0, %s - 1) i;
    ANALYZE daily"""


def run(bench: Bench) -> Iterator[str]:
    count = max(int(_SERIES * bench.scale), 20)
    with bench.connect() as connection:
        connection.rows(_TABLE, count, _DAYS + _HORIZON)
        usage = _measured(connection, count)
        where = f"store * 100 + item < {min(_SAMPLE, count)} GROUP BY store, item ORDER BY store, item"
        values = np.array(connection.rows(f"SELECT array_agg(units ORDER BY day) FROM daily WHERE {where}"))[:, 0]
        ours = np.array(connection.rows(f"SELECT array_agg(forecast ORDER BY day) FROM coming WHERE {where}"))[:, 0]
    theirs = statsforecast(values[:, :_DAYS], 7, _HORIZON, ["AutoETS"])["AutoETS"]
    seconds, actual = theirs["seconds"] * count / len(values), values[:, _DAYS:]
    errors = (abs(own - actual).sum() / actual.sum() for own in (ours, np.array(theirs["forecasts"])))
    yield (
        f"{count} series in {usage.seconds:.0f} s, AutoETS {seconds:.0f} s (from {len(values)} series): "
        f"{verdict(seconds / usage.seconds, 5)}; WAPE on those {' and '.join(f'{own:.4f}' for own in errors)}"
    )
    yield f"MB at {count} series: {usage.memory()}"
    if bench.repeats > 1:
        with bench.connect() as connection:
            yield f"MB at {count // 4} series: {_measured(connection, count // 4).memory()}"


def _measured(connection: Connection, count: int) -> Usage:
    history = f"(SELECT * FROM daily WHERE day < date '2022-01-01' + {_DAYS} AND store * 100 + item < {count})"
    connection.rows("DROP TABLE IF EXISTS coming")
    with watching(connection) as usage:
        connection.rows(
            "SELECT madlib.fit_forecast('daily', %s, 'units', 'day', %s, '{store,item}')", history, _HORIZON
        )
        connection.rows("SELECT madlib.predict_table('daily', %s, 'coming')", history)
    return usage
