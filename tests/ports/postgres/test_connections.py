"""Scoring from several connections, through a pool, and beside other PL/Python."""

import psycopg2
import pytest

from support.client import Client
from support.pgbouncer import pgbouncer
from support.sql import Background, fit, refused, wait_until
from support.stored import POINTS, SCORE, store


@pytest.fixture
def model(admin, request):
    """Has two versions that score differently, and the second is deployed."""
    name = request.node.name[:60]
    return store(admin, store(admin, name), file="mixed")


@pytest.fixture
def pool(server):
    """PgBouncer in transaction mode, with two connections to the server, which it hands out in turn."""
    with pgbouncer(server, "transaction") as dsn:
        yield lambda: Client(dsn)


def test_a_deploy_is_seen_at_the_next_statement_and_a_rolled_back_one_never(server, analyst, model):
    first, second = (analyst.value(SCORE, f"{model}@{number}") for number in (1, 2))
    with server.connect() as other:
        other.run("PREPARE score AS " + SCORE, model)

        def seen():
            # The sixth run takes the generic plan.
            return {other.value("EXECUTE score") for _ in range(7)}

        other.run("BEGIN")
        analyst.run("BEGIN; SELECT madlib.deploy(%s, 1)", model)
        assert (analyst.value(SCORE, model), seen()) == (first, {second})
        analyst.run("ROLLBACK")
        assert (analyst.value(SCORE, model), seen()) == (second, {second})
        analyst.run("SELECT madlib.deploy(%s, 1)", model)
        assert seen() == {first} != {second}

        other.run("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT 1")
        analyst.run("SELECT madlib.deploy(%s, 2), madlib.drop_version(%s, 1)", model, model)
        assert seen() == {first}


def test_clients_that_share_a_pools_connections_score_deploy_and_search(pool, analyst, model):
    first, second = (analyst.value(SCORE, f"{model}@{number}") for number in (1, 2))
    analyst.run("CREATE FUNCTION pooled_cost(c jsonb) RETURNS int LANGUAGE sql RETURN (c ->> 'x')::int")
    with pool() as one, pool() as two, pool() as three:

        def seen():
            found = [client.one(SCORE + " AS score, pg_backend_pid()", model) for client in (one, two, three) * 2]
            assert len({row["pg_backend_pid"] for row in found}) == 2
            return {row["score"] for row in found}

        one.run("BEGIN; SELECT madlib.deploy(%s, 1)", model)
        assert two.value(SCORE, model) == second
        one.run("ROLLBACK")
        assert seen() == {second}
        with refused("22P02", "neither JSON"):
            two.run("SELECT madlib.predict(%s, 'nonsense')", model)
        three.run("DISCARD ALL")
        one.run("SELECT madlib.deploy(%s, 1)", model)
        assert seen() == {first}

        one.run("""SELECT madlib.create_study('pooled', '{"x": [3, 1, 2]}', 'grid')""")
        two.run("""CALL madlib.optimize('pooled', 'pooled_cost', 3, '{"batch_size": 1}')""")
        assert three.value("SELECT best_value FROM madlib.studies WHERE study = 'pooled'") == 1


def test_scoring_works_around_and_inside_other_python_functions(server, admin, analyst, model):
    admin.run(
        """CREATE FUNCTION analyst.counted(x float8) RETURNS float8 LANGUAGE plpython3u AS $$
               GD["calls"] = GD.get("calls", 0) + 1
               return plpy.execute(plpy.prepare("SELECT $1 AS x", ["float8"]), [x])[0]["x"]
           $$;
           CREATE FUNCTION analyst.inside(query text) RETURNS float8[] LANGUAGE plpython3u AS $$
               import sys
               try:
                   with plpy.subtransaction():
                       plpy.execute("SELECT madlib.predict('no such model', '{}')")
               except plpy.spiexceptions.UndefinedObject:
                   score = plpy.execute(query + " AS score")[0]["score"]
               return [score, GD["calls"], len({"numpy", "onnxruntime", "pgfit", "tensorflow"} & set(sys.modules))]
           $$;
           CREATE FUNCTION analyst.modules() RETURNS text[] LANGUAGE plpython3u AS $$
               import sys
               return list(sys.modules)
           $$"""
    )
    with server.connect() as client:
        before = client.value("SELECT modules()")
        client.value(SCORE, model)
        assert not {"json", "pickle", "re", "socket"} & {*client.value("SELECT modules()")} - {*before}
    measure = "SELECT * FROM madlib.evaluate(%s || '@1', %s)"
    with server.connect() as client:
        assert client.rows(measure, model, f"(SELECT counted(x) AS x, k, y FROM {POINTS} p)") == (
            analyst.rows(measure, model, POINTS)
        )
        assert client.value("SELECT inside(%s)", SCORE % f"'{model}'") == [analyst.value(SCORE, model), 300, 0]


@pytest.mark.slow
def test_simultaneous_fits_of_a_model_get_distinct_versions(server, admin, analyst, model):
    def add(client):
        return fit(client, model, POINTS, "y", features=["x", "k"], architecture="[4]", options={"epochs": 1})[
            "version"
        ]

    with server.connect() as other:
        analyst.run("BEGIN")
        try:
            first, second = add(analyst), Background(lambda: add(other))
            wait_until(lambda: admin.value("SELECT pg_blocking_pids(%s)", other.pid))
        finally:
            analyst.run("COMMIT")
        assert (first, second.result()) == (3, 4)

        other.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        assert add(analyst) == 5
        with pytest.raises(psycopg2.errors.SerializationFailure):
            add(other)
