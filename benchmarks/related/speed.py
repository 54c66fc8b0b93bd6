"""Times `fit_future` on the grocer's purchases and on a tenth of them, and the scoring of one household."""

import statistics
import time
from collections.abc import Iterator

from ..harness import Bench, Connection, ceiling, watching
from .databases import GROCER

_FIT = (
    "SELECT madlib.fit_future('lapse', 'households', 'transactions', 'count(*) = 0', '14 days', '{\"deploy\": true}')"
)
_GOAL_SECONDS, _CALLS = 180, 300


def run(bench: Bench) -> Iterator[str]:
    seconds = []
    for share in (bench.scale / 10, bench.scale):
        with bench.connect() as connection:
            duck = GROCER.open()
            for table in ("transactions", "households", "campaigns", "redemptions"):
                duck.execute(f"DELETE FROM {table} WHERE hash(household_id) % 1000 >= {1000 * share}")
            connection.rows(f'DROP SCHEMA IF EXISTS "{GROCER.package}" CASCADE')
            GROCER.load(duck, connection, bench.folder)
            connection.rows("SELECT madlib.drop_model('lapse', true)")
            with watching(connection) as usage:
                connection.rows(_FIT)
            seconds.append(usage.seconds)
            events = connection.value("SELECT count(*) FROM transactions")
            yield f"{events} purchases: {usage.seconds:.1f} s from the statement to a model; peak MB: {usage.memory()}"
            if len(seconds) == 2:
                yield f"over {_GOAL_SECONDS} s: {ceiling(seconds[1] / _GOAL_SECONDS, 1)}"
                yield f"ten times the events take {ceiling(seconds[1] / seconds[0], 12)}"
                yield _one_row(connection)


def _one_row(connection: Connection) -> str:
    """Scores as of the end of the data, where every window has rows. The plain model reads the households alone."""
    connection.rows(
        "CREATE TABLE plain AS SELECT *, household_id % 2 = 0 AS y, date '2018-01-01' AS as_of FROM households"
    )
    connection.rows("ALTER TABLE plain ADD PRIMARY KEY (household_id)")
    connection.fit("plain", "plain", "y", {"epochs": 1})
    keys = [key for (key,) in connection.rows("SELECT household_id FROM plain ORDER BY 1 LIMIT %s", _CALLS)]
    medians = {}
    for model in ("plain", "lapse") * 2:
        times = []
        for key in keys:
            started = time.perf_counter()
            connection.rows("SELECT madlib.predict(%s, p) FROM plain p WHERE household_id = %s", model, key)
            times.append(time.perf_counter() - started)
        medians[model] = 1000 * statistics.median(times)
    ratio = ceiling(medians["lapse"] / medians["plain"], 10)
    return f"one household: {medians['lapse']:.2f} ms, and {medians['plain']:.2f} ms for a plain model: {ratio}"
