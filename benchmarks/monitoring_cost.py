"""What the check for drift adds to `predict_table` and `evaluate`, and the speed of reasons beside `explain_row`."""

import time
from collections.abc import Callable, Iterator
from statistics import median

from pgfit.modules.evaluation.drift.comparison import DriftCheck
from pgfit.modules.evaluation.profile import Profile
from pgfit.modules.evaluation.sampling import Reservoir
from pgfit.modules.exchange.bundle import Bundle
from pgfit.modules.features.raw_rows import rows_of
from pgfit.modules.model import Predictor

from . import tables
from .harness import Bench, Connection, ceiling, verdict

_CHUNK_ROWS = 8192
_SCORING = "DROP TABLE IF EXISTS costed; SELECT madlib.predict_table('costed', %s, 'costed', '{id}', %s)"


def run(bench: Bench) -> Iterator[str]:
    with bench.connect() as connection:
        table = tables.mixed(connection, most := bench.rows(100_000))
        connection.fit("costed", f"(SELECT * FROM {table} LIMIT 3000)", "y", {"epochs": 3})

        def seconds(work: Callable[[], object]) -> float:
            """The first run warms the connection."""
            return median([_timed(work) for _ in range(bench.repeats + 1)][1:])

        for rows in most // 10, most:
            connection.rows(f"CREATE TABLE {(source := f'first_{rows}')} AS SELECT * FROM {table} LIMIT {rows}")
            check = seconds(_check(connection, source, rows))
            for name, call in {
                "predict_table": lambda source=source: connection.rows(_SCORING, source, "{}"),
                "evaluate": lambda source=source: connection.rows("SELECT madlib.evaluate('costed', %s)", source),
            }.items():
                whole = seconds(call)
                yield f"{name} of {rows} rows: {whole:.3f} s, the check {check:.4f} s: {ceiling(check / whole, 0.05)}"
        rows, few = most // 20, 10
        explaining = f"SELECT count(*) FROM (TABLE {table} LIMIT {few}) t, madlib.explain_row('costed', t)"
        theirs = few / seconds(lambda: connection.rows(explaining))
        ours = rows / seconds(lambda: connection.rows(_SCORING, f"(TABLE {table} LIMIT {rows})", '{"reasons": 3}'))
        yield f"reasons {ours:,.0f} rows/s, explain_row {theirs:.1f} rows/s: {verdict(ours / theirs, 50)}"


def _check(connection: Connection, source: str, count: int) -> Callable[[], object]:
    """The check cannot be switched off, so this repeats its work here: sampling the chunks, and comparing."""
    version = Bundle.unpack(bytes(connection.value("SELECT madlib.export_model('costed')"))).version
    fields, profile = version.encoding.fields, Profile.of(version)
    assert profile
    found = connection.rows(f"SELECT {', '.join(field.name for field in fields)} FROM {source}")
    rows = rows_of(dict(zip(fields, zip(*found, strict=True), strict=True)))
    check = DriftCheck(version.encoding, profile.background, profile.reference)

    def work() -> object:
        reservoir = Reservoir.in_passing(version)
        for chunk in rows.pieces(_CHUNK_ROWS):
            reservoir.add(chunk)
        return check.warning(reservoir.sample(), count, lambda: Predictor(version), None)

    return work


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
