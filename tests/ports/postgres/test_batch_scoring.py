"""`predict_table` reads a plain table in batches from two scans, and any other in one. Both give the same table."""

import pytest

from support.sql import Background, columns, wait_until
from support.stored import store

# Wide rows make several batches of few of them. Many pages are then empty, and updated rows lie out of order.
HOLED = """
    CREATE TABLE holed WITH (fillfactor = 10, autovacuum_enabled = off) AS
    SELECT g AS id, nullif(sin(g), sin(7)) AS x, (ARRAY['a', 'b', 'c', '', 'ü', NULL])[1 + mod(g, 6)] AS k,
        (g / 7.0)::numeric(9, 2) AS page, array_fill(g, ARRAY[mod(g, 3)]) AS scores, g::varchar(9) AS place
    FROM generate_series(1, 12000) g;
    DELETE FROM holed WHERE id BETWEEN 3000 AND 8000 OR mod(id, 11) = 0;
    UPDATE holed SET x = -x WHERE mod(id, 5) = 0"""
SCANS = "SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relid = %s::regclass"


@pytest.fixture(scope="module")
def paged(admin, analyst):
    analyst.run(HOLED)
    assert analyst.value("SELECT pg_relation_size('holed')") > 4 * 2**21
    return store(admin, "paged")


@pytest.fixture
def rolled_back(analyst):
    analyst.run("BEGIN")
    yield
    analyst.run("ROLLBACK")


def scans_to_score(client, model, table):
    """Scores the table by its name and through a query, and returns how often the former scanned all of it."""
    before = client.value(SCANS, table)
    count = client.value("SELECT madlib.predict_table(%s, %s, 'by_name')", model, table)
    scans = client.value(SCANS, table) - before
    client.run("SELECT madlib.predict_table(%s, %s, 'by_query')", model, f"(TABLE {table})")

    by_name, by_query = (client.rows(f"TABLE {output} ORDER BY id") for output in ("by_name", "by_query"))
    assert len(by_name) == count == client.value(f"SELECT count(*) FROM {table}")
    assert [row[:-3] for row in by_name] == [row[:-3] for row in by_query]
    assert [row[-2] for row in by_name] == pytest.approx([row[-2] for row in by_query], abs=1e-6)
    assert columns(client, "by_name") == columns(client, "by_query")
    return scans


@pytest.mark.parametrize(
    ("table", "setup"),
    [
        ("holed", "SELECT 1"),
        ("shown", "CREATE MATERIALIZED VIEW shown AS TABLE holed"),
        ("runs", "CREATE TEMPORARY TABLE runs AS TABLE holed"),
        ("holed", "ANALYZE holed; SET LOCAL work_mem = '64kB'; SET LOCAL quote_all_identifiers = on"),
        ("holed", "ALTER TABLE holed DROP k, ADD k text DEFAULT repeat('b', 300), ADD ordinality int, ADD first int"),
        (
            "holed",
            "ALTER TABLE holed ALTER k SET STORAGE EXTERNAL; UPDATE holed SET k = repeat('a', 9000) WHERE id = 1",
        ),
        # Wide rows among narrow ones, and batches of only wide rows.
        ("holed", "UPDATE holed SET k = repeat('ab', 40000) WHERE mod(id, 70) = 1"),
        ("broad", "CREATE TABLE broad AS SELECT id, x, repeat('ab', 40000) AS k FROM holed LIMIT 300"),
    ],
)
def test_a_plain_table_is_scored_in_batches(analyst, paged, rolled_back, table, setup):
    analyst.run(setup)

    assert scans_to_score(analyst, paged, table) >= 2
    assert analyst.rows("SELECT * FROM pg_cursors") == []


@pytest.mark.parametrize("rows", [0, 1])
def test_a_table_of_less_than_a_page_is_scored(analyst, paged, rolled_back, rows):
    analyst.run(f"CREATE TABLE tiny AS TABLE holed LIMIT {rows}")

    scans_to_score(analyst, paged, "tiny")


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TABLE heir () INHERITS (holed); INSERT INTO heir (id, x) VALUES (0, 1)",
        "ALTER TABLE holed ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY p ON holed USING (x > 0)",
        "REVOKE SELECT ON holed FROM analyst; GRANT SELECT (id, x, k, page, scores, place) ON holed TO analyst",
    ],
)
def test_any_other_table_is_scored_in_one_scan(analyst, paged, rolled_back, change):
    analyst.run(change)

    assert scans_to_score(analyst, paged, "holed") == 1


def test_a_version_that_scores_in_a_worker_is_scored_in_batches_too(admin, analyst, paged):
    store(admin, "unexported")
    own = "model_id = (SELECT id FROM pgfit_models.models WHERE name = 'unexported')"
    admin.run(f"UPDATE pgfit_models.versions SET scorer = 'keras' WHERE {own}")
    admin.run(f"DELETE FROM pgfit_models.parts WHERE name = 'onnx' AND {own}")

    for model in (paged, "unexported"):
        analyst.run("SELECT madlib.predict_table(%s, 'holed', %s, '{id}')", model, f"by_{model}")

    gaps = analyst.rows("SELECT abs(a.probability - b.probability) FROM by_paged a JOIN by_unexported b USING (id)")
    assert len(gaps) == analyst.value("SELECT count(*) FROM holed")
    assert max(gaps)[0] < 1e-5


def test_rows_that_change_between_the_two_readings_of_a_batch_keep_their_scores(server, analyst, admin, paged):
    analyst.run(
        """CREATE TABLE moving WITH (fillfactor = 10) AS TABLE holed;
        ANALYZE moving;
        SELECT madlib.predict_table('paged', 'moving', 'still', '{id}');
        CREATE TABLE moved (LIKE still);
        CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NEW; END';
        CREATE TRIGGER pause BEFORE INSERT ON moved FOR EACH ROW EXECUTE FUNCTION pause()"""
    )
    with server.connect() as writer:
        writer.run("SELECT pg_advisory_lock(7)")
        query = """SELECT madlib.predict_table('paged', 'moving', 'moved', '{id}', '{"if_exists": "append"}')"""
        scoring = Background(lambda: analyst.run(query))
        wait_until(lambda: admin.value("SELECT pg_blocking_pids(%s)", analyst.pid))
        writer.run("DELETE FROM moving WHERE mod(id, 3) = 0; UPDATE moving SET x = -x; INSERT INTO moving TABLE holed")
        writer.run("VACUUM moving")
    scoring.result()

    assert analyst.rows("TABLE moved ORDER BY id") == analyst.rows("TABLE still ORDER BY id")


def test_a_large_table_takes_no_more_of_the_shared_buffers_than_two_scans_do(admin, analyst, paged):
    admin.run("CREATE EXTENSION IF NOT EXISTS pg_buffercache")
    buffers = admin.value("SELECT count(*) FROM pg_buffercache")
    # A scan uses a ring for a table of more than a quarter of the buffers. Rows of 500 bytes fill a page with 15.
    analyst.run(
        """CREATE UNLOGGED TABLE large WITH (autovacuum_enabled = off) AS
        SELECT g AS id, sin(g) AS x, 'a' AS k, repeat('-', 470) AS filling FROM generate_series(1, %s) g""",
        15 * buffers // 2,
    )

    def buffers_taken(query):
        # The rewritten table has none of its pages in the buffers.
        analyst.run("VACUUM (FULL, ANALYZE) large")
        cached = "SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('analyst.large')"
        before = admin.value(cached)
        analyst.run("SET max_parallel_workers_per_gather = 0; " + query + "; RESET max_parallel_workers_per_gather")
        return admin.value(cached) - before

    scanned = buffers_taken("SELECT count(*) FROM large")
    scored = buffers_taken("SELECT madlib.predict_table('paged', 'large', 'pg_temp.large_scored', '{id}')")
    analyst.run("DROP TABLE large, large_scored")

    assert 0 < scanned < buffers / 16
    assert scored <= 2 * scanned + 32
