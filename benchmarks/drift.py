"""How often the warning of drift is a false alarm, and how many rows it takes to catch a change."""

from collections.abc import Iterator

import pgfit

from . import large_table, tables
from .harness import Bench, Connection
from .public_tables import PublicTable

_CALLS = 50
_REAL = (
    PublicTable("modeldata", "lending_club", "Class", "classification"),
    PublicTable("modeldata", "ames", "Sale_Price", "regression"),
    PublicTable("modeldata", "training_data", "score", "classification"),
    PublicTable("nycflights13", "flights", "arr_delay", "regression", ("arr_time", "air_time", "dep_delay")),
)
# Each changes a column of the mixed table that its target depends on.
_CHANGES = {
    "divided by 100": ("f0", "f0 / 100"),
    "shifted by one deviation": ("f0", "f0 + 1"),
    "shifted by half a deviation": ("f0", "f0 + 0.5"),
    "NULL in a third of the rows": ("f0", "CASE WHEN mod(id, 3) > 0 THEN f0 END"),
    "categories renamed": ("t1", "replace(t1, 'kind', 'sort')"),
}


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        yield from _made_up(connection, bench.rows(1_000_000))
        with pgfit.connect(bench.dsn, progress=False) as db:
            for table in _REAL:
                frame = table.load()[:40_000]
                db.load(frame[: len(frame) // 2], f"{table.name}_fitted")
                db.load(frame[len(frame) // 2 :], f"{table.name}_fresh")
                large_table.fit(connection, table.name, f"{table.name}_fitted", epochs=5)
                for rows in (50, 500):
                    source = f"(SELECT * FROM {table.name}_fresh ORDER BY random() LIMIT {rows})"
                    yield f"{table.name}, {rows} fresh rows: {_warned(connection, table.name, [source] * _CALLS)}"
                yield f"{table.name}, all fresh rows: {_warned(connection, table.name, [f'{table.name}_fresh'])}"


def _made_up(connection: Connection, most: int) -> Iterator[str]:
    """The fresh rows are five years later than those of the fit."""
    table, trained = tables.mixed(connection, most + 5000), 5000
    large_table.fit(connection, "mixed", f"(SELECT * FROM {table} WHERE id <= {trained})", epochs=20)
    names = [name for (name,) in connection.rows(f"SELECT json_object_keys(to_json(t)) FROM (TABLE {table} LIMIT 1) t")]

    def sources(rows: int, calls: int, **changed: str) -> list[str]:
        columns = ", ".join(f"{({'day': 'day + 1826'} | changed).get(name, name)} AS {name}" for name in names)
        starts = range(trained, trained + most - rows + 1, rows)[:calls]
        return [f"(SELECT {columns} FROM {table} WHERE id > {start} AND id <= {start + rows})" for start in starts]

    for rows, calls in (50, 4 * _CALLS), (500, 2 * _CALLS), (5000, _CALLS), (most // 10, 10), (most, 1):
        yield f"mixed, {rows} fresh rows: {_warned(connection, 'mixed', sources(rows, calls))}"
    for title, (name, change) in _CHANGES.items():
        found = (
            f"{rows} rows {_warned(connection, 'mixed', sources(rows, 20, **{name: change}))}" for rows in (50, 500)
        )
        yield f"mixed, {title}: {', '.join(found)}"


def _warned(connection: Connection, model: str, sources: list[str]) -> str:
    connection.notices.clear()
    for source in sources:
        connection.rows("SELECT madlib.evaluate(%s, %s)", model, source)
    return f"{sum('drifted' in notice for notice in connection.notices)} of {len(sources)} calls warn"
