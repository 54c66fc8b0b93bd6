"""Time per row and peak memory at 10,000,000 rows, against those at 1,000,000."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from . import tables
from .harness import Bench, Usage, ceiling, watching
from .large_table import fit


def run(bench: Bench) -> Iterator[str]:
    few, many = bench.rows(1_000_000), bench.rows(10_000_000)
    with bench.connect() as connection:
        sources = {rows: tables.mixed(connection, rows) for rows in (few, many)}
    runs: dict[tuple[str, int], list[Usage]] = defaultdict(list)
    for _ in range(bench.repeats):
        for rows, table in sources.items():
            with bench.connect() as connection:
                # Loading TensorFlow would flatter the larger table.
                fit(connection, "growth", f"(SELECT * FROM {table} WHERE id <= 1000)", epochs=1, segments=2)
                with watching(connection) as usage:
                    fit(connection, "growth", table, epochs=1, segments=2)
                runs["fit, 1 epoch", rows].append(usage)
            with bench.connect() as connection:
                with watching(connection) as usage:
                    connection.rows("SELECT madlib.predict_table('growth', %s, 'grown')", table)
                runs["predict_table", rows].append(usage)
                connection.rows("DROP TABLE grown")
    for call in ("fit, 1 epoch", "predict_table"):
        times = [median(usage.seconds for usage in runs[call, rows]) / rows * 1e6 for rows in (few, many)]
        peaks = [median(usage.peaks["together"] for usage in runs[call, rows]) / 2**20 for rows in (few, many)]
        yield (
            f"{call}: {times[0]:.2f} and {times[1]:.2f} µs per row, {ceiling(times[1] / times[0], 1.2)}; "
            f"{peaks[0]:.0f} and {peaks[1]:.0f} MB, {ceiling(peaks[1] / peaks[0], 1.2)}"
        )
