"""How often the error that `fit` reports is within two of its standard errors of the error on fresh rows."""

import io
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from .harness import Bench, Connection

_FRESH_ROWS = 10_000
_TABLES_PER_REPEAT = 2
# The standard errors were set on the tables of seeds below 12, and from 1000 on.
_FIRST_SEED = 100
Random = np.random.Generator
# The rows to fit, and fresh ones. Their column "y" has no noise yet.
Tables = tuple[pd.DataFrame, pd.DataFrame]


def _rows(random: Random, count: int) -> pd.DataFrame:
    rows = pd.DataFrame(random.normal(size=(count, 4)), columns=list("abcd"))
    return rows.assign(y=rows.a + np.sin(2 * rows.b) + rows.a * rows.c / 2)


def _independent(random: Random, count: int) -> Tables:
    return _rows(random, count), _rows(random, _FRESH_ROWS)


def _snapshots(random: Random, count: int) -> Tables:
    """Each customer has an effect of their own, and 2 to 8 rows that differ in one feature."""

    def customers(number: int, first: int) -> pd.DataFrame:
        own = _rows(random, number).assign(customer_id=first + np.arange(number))
        own["y"] += random.normal(size=number)
        rows = own.loc[own.index.repeat(random.integers(2, 9, number))]
        return rows.assign(d=random.normal(size=len(rows)))

    return customers(count // 5, 0), customers(_FRESH_ROWS // 5, count)


def _dated(level: Callable[[Random, int], np.ndarray]) -> Callable[[Random, int], Tables]:
    """The fresh rows are those of the next fifth of the table's time."""

    def tables(random: Random, count: int) -> Tables:
        days = np.append(np.arange(count), np.sort(random.integers(count, count * 6 // 5, _FRESH_ROWS))) // 2
        rows = _rows(random, len(days)).assign(day=np.datetime64("2022-01-01") + days)
        rows["y"] += level(random, days[-1] + 1)[days]
        return rows[:count], rows[count:]

    return tables


_KINDS: dict[str, Callable[[Random, int], Tables]] = {
    "independent rows": _independent,
    "copies": _independent,
    "snapshots": _snapshots,
    "a date that says nothing": _dated(lambda random, days: np.zeros(days)),
    "a trend": _dated(lambda random, days: np.linspace(-2, 2, days)),
    "a wandering level": _dated(lambda random, days: random.normal(size=days).cumsum() * 1.5 / days**0.5),
}


def run(bench: Bench) -> Iterator[str]:
    covered: list[bool] = []
    with bench.connect() as connection:
        for number, kind in enumerate(_KINDS):
            seeds = range(_FIRST_SEED, _FIRST_SEED + _TABLES_PER_REPEAT * bench.repeats)
            gaps = np.array([_gap(connection, kind, np.random.default_rng([number, s]), s % 2 == 1) for s in seeds])
            covered += list(abs(gaps) <= 2)
            yield (
                f"{kind}: {(abs(gaps) <= 2).sum()} of {len(gaps)}; the fresh error is higher by {gaps.mean():.2f} "
                f"standard errors, with a deviation of {gaps.std():.2f}"
            )
    share = np.mean(covered)
    yield f"all: {sum(covered)} of {len(covered)}, {share:.0%} (target 90%: {'met' if share >= 0.9 else 'MISSED'})"


def _gap(connection: Connection, kind: str, random: Random, classes: bool) -> float:
    """Returns the fresh error less the reported one, in standard errors."""
    count = int(random.integers(600, 1500))
    rows, fresh = (own.assign(y=own.y + random.normal(size=len(own)) * 0.7) for own in _KINDS[kind](random, count))
    if kind == "copies":
        rows = rows[: count // 4].loc[np.repeat(np.arange(count // 4), random.integers(2, 7, count // 4))]
    for name, own in ("simulated", rows), ("fresh", fresh):
        _store(connection, name, own.assign(y=own.y > 0) if classes else own)
    metric = "log_loss" if classes else "rmse"
    reported = connection.fit("simulated", "simulated", "y", {})["metrics"]
    actual = connection.value("SELECT value FROM madlib.evaluate('simulated', 'fresh') WHERE metric = %s", metric)
    connection.rows("SELECT madlib.drop_model('simulated')")
    return float((actual - reported[metric]) / reported[f"{metric}_se"])


def _store(connection: Connection, name: str, rows: pd.DataFrame) -> None:
    types = {"f": "float8", "i": "int", "b": "boolean", "M": "date"}
    columns = ", ".join(f"{column} {types[rows[column].dtype.kind]}" for column in rows)
    connection.rows(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
    connection.copy(f"COPY {name} FROM STDIN (FORMAT csv)", io.StringIO(rows.to_csv(index=False, header=False)))
