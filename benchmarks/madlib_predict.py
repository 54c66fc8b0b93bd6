"""`madlib_keras_predict`, beside MADlib's method of one Keras call per row."""

from collections.abc import Iterator
from statistics import median

from . import tables, workloads
from .harness import Bench, baseline, verdict, watching

_TARGET = 100


def run(bench: Bench) -> Iterator[str]:
    rows = bench.rows(200_000)
    array = "ARRAY[" + ", ".join(f"x{i}" for i in range(32)) + "]"
    ours: dict[str, list[float]] = {"response": [], "prob": []}
    theirs = []
    with bench.connect() as connection:
        table = tables.ten_classes(connection, rows)
        connection.rows(f"CREATE TABLE arrays AS SELECT row_number() OVER () AS id, {array} AS x, y FROM {table}")
        connection.rows("SELECT madlib.training_preprocessor_dl('arrays', 'packed', 'y', 'x')")
        connection.fit("mlp", table, "y", {"epochs": 1}, architecture=workloads.MLP)
        folder = connection.save(bench.folder, "mlp")
        (folder / "architecture").write_text(workloads.MLP)
        for _ in range(bench.repeats):
            theirs.append(baseline("keras_per_row", folder))
            connection.rows(
                "DROP TABLE IF EXISTS architectures, trained, trained_summary, response, prob; "
                "SELECT madlib.load_keras_model('architectures', %s); "
                "SELECT madlib.madlib_keras_fit('packed', 'trained', 'architectures', 1, "
                "'loss=categorical_crossentropy, optimizer=adam', 'batch_size=256', 1)",
                workloads.MLP,
            )
            for kind, rates in ours.items():
                with watching(connection) as usage:
                    connection.rows(
                        "SELECT madlib.madlib_keras_predict('trained', 'arrays', 'id', 'x', %s, %s)", kind, kind
                    )
                rates.append(rows / usage.seconds)
    per_call, quickest = (1 / median(result[method] for result in theirs) for method in ("predict", "predict_on_batch"))
    yield f"one Keras call per row: predict {per_call:,.0f} rows/s, predict_on_batch {quickest:,.0f} rows/s"
    for kind, rates in ours.items():
        rate = median(rates)
        yield (
            f"{rows:,} rows, '{kind}': {rate:,.0f} rows/s; against predict {verdict(rate / per_call, _TARGET)}, "
            f"against predict_on_batch {rate / quickest:.0f}x"
        )
