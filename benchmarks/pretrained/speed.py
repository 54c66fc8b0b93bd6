"""Embedding a table of sentences, beside exporting it to sentence-transformers and copying the vectors back."""

import statistics
import time
from collections.abc import Iterator

import pandas as pd

from ..accuracy import store
from ..harness import Bench, verdict
from .common import TEXT_ENCODER, films, pull, reference


def run(bench: Bench) -> Iterator[str]:
    encoder, rows, runs = pull(bench, TEXT_ENCODER), bench.rows(10_000), []
    openings = films("imdb")["body"].str.extract(r"^([^.!?<]{20,300}[.!?])")[0].dropna()
    sentences = pd.concat([films()["body"], openings]).drop_duplicates()[:rows].to_frame("body")
    with bench.connect() as connection:
        connection.rows("CREATE EXTENSION IF NOT EXISTS vector")
        connection.rows(f"ALTER TABLE {store(connection, 'sentences', sentences)} ADD id serial PRIMARY KEY")
    for _ in range(bench.repeats):
        with bench.connect() as connection:
            connection.rows("DROP TABLE IF EXISTS ours, theirs")
            began = time.perf_counter()
            connection.rows("SELECT madlib.predict_table(%s, 'sentences', 'ours')", encoder)
            ours = time.perf_counter() - began
            theirs = reference({"name": TEXT_ENCODER, "dsn": bench.dsn, "source": "sentences", "output": "theirs"})
            gap = connection.value("SELECT max(a.embedding <=> b.embedding) FROM ours a JOIN theirs b USING (id)")
        runs.append((ours, theirs["loading"] + theirs["working"], theirs["working"]))
    ours, whole, working = map(statistics.median, zip(*runs, strict=True))
    yield (
        f"{rows:,} sentences in a new connection: {ours:.1f} s; a script with sentence-transformers {whole:.1f} s: "
        f"{verdict(whole / ours, 1.5)}; without its imports and loading {working:.1f} s: "
        f"{verdict(working / ours, None)}; cosines from {1 - gap:.6f}"
    )
