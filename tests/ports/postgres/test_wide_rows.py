"""The memory that a call takes does not grow with the widths of the rows, their order or their compression."""

import re
from pathlib import Path

import pytest

from support.sql import descendants, fit
from support.stored import store

MOST_MB = 150
# 1,100 rows let the chunks grow to their full count. Compression keeps the 250 MB that follow in the table's pages.
TEXTS = """
    CREATE TABLE swelling (id int, x float8, k text COMPRESSION lz4, y bool);
    INSERT INTO swelling SELECT g, sin(g), CASE WHEN g > 1100 THEN repeat('a', 250000) END, sin(g) > 0
    FROM generate_series(1, 2100) g"""
ARRAYS = """(SELECT g AS id, CASE WHEN g IN (1, 6000) THEN array_fill(g, '{10000}') END AS v, sin(g) AS y
    FROM generate_series(1, 6000) g)"""


def peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


def growth_mb(client, query):
    """Returns by how much a query raises the peak memory of the backend or the coordinator, whichever is more."""
    client.run("SELECT madlib._ping()")
    pids = client.pid, descendants(client)[0].pid
    for pid in pids:
        # This sets the peak to the present size.
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = list(map(peak_mb, pids))
    client.run(query)
    return max(peak_mb(pid) - own for pid, own in zip(pids, before, strict=True))


@pytest.fixture(scope="module")
def swelling(admin, analyst):
    analyst.run(TEXTS)
    return store(admin, "swelling")


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        """fit('swollen', 'swelling', 'y', '{x, k}', architecture => '[8]', options => '{"epochs": 1}')""",
        "evaluate('swelling', 'swelling')",
        "evaluate('swelling', '(SELECT x, y, to_jsonb(k) AS k FROM swelling)')",
        "predict_table('swelling', 'swelling', 'pg_temp.swelling_by_name')",
        "predict_table('swelling', '(TABLE swelling)', 'pg_temp.swelling_by_query', '{id}')",
    ],
)
def test_long_texts_after_many_nulls(analyst, swelling, call):
    assert growth_mb(analyst, f"SELECT madlib.{call}") < MOST_MB


@pytest.mark.slow
def test_long_arrays_among_many_nulls(analyst):
    fit(analyst, "sparse", f"({ARRAYS} LIMIT 20)", "y", features=["v"], architecture="[2]", options={"epochs": 1})

    for call in ("evaluate('sparse', $${}$$)", "predict_table('sparse', $${}$$, 'pg_temp.sparse_scored', '{{id}}')"):
        assert growth_mb(analyst, "SELECT madlib." + call.format(ARRAYS)) < MOST_MB
    assert analyst.value("SELECT count(prediction) FROM sparse_scored") == 6000


def test_narrow_rows_come_in_the_chunks_that_seeds_and_checkpoints_depend_on(analyst):
    """Equal rows are numbered within their chunk, so the chunks decide which validate. The count is 0.1.0's."""
    source = "(SELECT mod(g, 2)::float8 AS x, mod(g, 3)::float8 AS y FROM generate_series(1, 40000) g)"
    named = {"architecture": "[2]", "options": {"epochs": 1, "validation_fraction": 0.2}}

    assert fit(analyst, "chunked", source, "y", **named)["training_rows"] == 31860
