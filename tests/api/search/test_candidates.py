import json

import psycopg2
import pytest

from support.sql import fit, refused

# The best tile for n is as wide as n / 8 and 4 high. `seconds` logs each call, and fails for what is listed as broken.
SETUP = """
    CREATE TABLE kernels.tiles AS
    SELECT 1 << i AS x, 1 << j AS "Y" FROM generate_series(0, 7) i, generate_series(0, 5) j;
    CREATE FUNCTION kernels.truth(n float8, x float8, y float8) RETURNS float8 LANGUAGE sql
        RETURN 1 + abs(ln(8 * x / n)) + abs(ln(y / 4));
    CREATE TABLE kernels.timings AS
    SELECT n, tiles.*, kernels.truth(n, x, "Y") AS seconds
    FROM kernels.tiles, unnest('{32, 48, 64, 96, 128, 192, 256, 384, 512}'::int[]) n;
    CREATE TABLE kernels.calls (id serial, config jsonb, best float8);
    CREATE TABLE kernels.broken (config jsonb, code text DEFAULT 'P0001');
    CREATE FUNCTION kernels.seconds(c jsonb, best float8) RETURNS float8 LANGUAGE plpgsql AS $$
    DECLARE
        code text := (SELECT min(code) FROM kernels.broken WHERE c @> config);
    BEGIN
        INSERT INTO kernels.calls (config, best) VALUES (c, best);
        IF code IS NOT NULL THEN
            RAISE 'it does not compile' USING ERRCODE = code;
        END IF;
        RETURN kernels.truth((c ->> 'n')::int, (c ->> 'x')::int, (c ->> 'Y')::int);
    END $$;
    CREATE FUNCTION kernels.narrow(c jsonb) RETURNS boolean LANGUAGE sql
        RETURN (c ->> 'x')::int * 16 <= (c ->> 'n')::int
"""
SHAPES = "(SELECT n, 'it''s ' || n AS name FROM unnest('{64, 128, 256}'::int[]) n)"


@pytest.fixture(scope="module", autouse=True)
def cost_model(analyst, kernels):
    analyst.run(SETUP)
    options = {"columns": dict.fromkeys(("n", "x", "Y"), "log2"), "epochs": 60}
    fit(analyst, "tile cost", "kernels.timings", "seconds", architecture="[128, 64, 32, 16, 8]", options=options)


@pytest.fixture(autouse=True)
def _nothing_measured(analyst, cost_model):
    analyst.run("TRUNCATE kernels.calls, kernels.broken")


def best(client, shape, candidates="kernels.tiles", **named):
    arguments = "".join(f", {key} => %s" for key in named)
    query = f"SELECT * FROM madlib.best_candidate('tile cost', %s, 'kernels.seconds', %s{arguments})"
    return client.one(query, candidates, json.dumps(shape), *named.values())


def all_best(client, output, shapes=SHAPES):
    call = "CALL madlib.best_candidates('tile cost', 'kernels.tiles', %s, 'kernels.seconds', %s, top_k => 5)"
    client.run(call, shapes, output)


def measured(client):
    return [config for (config,) in client.rows("SELECT config FROM kernels.calls ORDER BY id")]


def break_(client, config, code="P0001"):
    client.run("INSERT INTO kernels.broken VALUES (%s, %s)", json.dumps(config), code)


def test_a_few_measurements_in_predicted_order_find_the_best(analyst):
    row = best(analyst, {"n": 128}, top_k=5)

    assert (row["config"], row["value"], row["measured"]) == ({"x": 16, "Y": 4}, 1, 5)
    predicted = (
        "SELECT c, madlib.predict_value('tile cost', c) FROM kernels.tiles t, jsonb_set(to_jsonb(t), '{n}', '128') c"
    )
    ranking = analyst.rows(predicted + " ORDER BY 2 LIMIT 5")
    assert measured(analyst) == [config for config, _ in ranking]
    assert row["predicted"] == pytest.approx(next(p for c, p in ranking if c == {"n": 128, **row["config"]}), abs=1e-5)
    assert analyst.value("SELECT array_agg(best ORDER BY id) FROM kernels.calls")[0::4] == [None, 1]


def test_failures_do_not_count_and_the_winner_keeps_its_own_configuration(analyst):
    break_(analyst, {"x": 16})
    break_(analyst, {"x": 8})

    row = best(analyst, {"n": 128}, top_k=6)

    assert (row["config"], row["measured"]) == ({"x": 32, "Y": 4}, 6)
    assert row["value"] == analyst.value("SELECT kernels.truth(128, 32, 4)")
    assert len(measured(analyst)) == 6
    assert "failed on the way" in analyst.notices[-1]


def test_only_valid_candidates_are_measured_and_each_only_once(analyst):
    row = best(analyst, {"n": 128}, '(SELECT n, x, "Y" FROM kernels.timings)', valid="kernels.narrow")

    assert (row["config"], row["measured"]) == ({"x": 8, "Y": 4}, 24)
    assert {(config["n"], config["x"]) for config in measured(analyst)} == {(128, 1), (128, 2), (128, 4), (128, 8)}


def test_the_highest_can_be_sought(analyst):
    assert best(analyst, {"n": 512}, top_k=3, direction="maximize")["config"] == {"x": 1, "Y": 32}


def test_what_can_have_no_winner_is_refused(analyst):
    with refused("42703", "the shape lacks it"):
        best(analyst, {"m": 128})
    with refused("22023", "no candidate is valid"):
        best(analyst, {"n": 8}, valid="kernels.narrow")
    with refused("22000", "has no rows"):
        best(analyst, {"n": 8}, "(SELECT * FROM kernels.tiles WHERE false)")
    with refused("22023", '"top_k"'):
        best(analyst, {"n": 8}, top_k=0)
    with refused("42P07", "is no output of best_candidates"):
        all_best(analyst, "kernels.tiles")
    break_(analyst, {})
    with refused("38000", "all 48 candidates have failed The last error was: it does not compile"):
        best(analyst, {"n": 128})


def test_an_interrupted_run_over_shapes_goes_on_with_the_unfinished_ones(analyst):
    break_(analyst, {"n": 64})
    break_(analyst, {"n": 256}, "57014")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        all_best(analyst, "kernels.winners")
    assert "no winner for the shape" in analyst.notices[-1]
    analyst.run("TRUNCATE kernels.calls, kernels.broken")

    all_best(analyst, "kernels.winners")

    assert [config["n"] for config in measured(analyst)] == [64] * 5 + [256] * 5
    assert analyst.rows("SELECT * FROM kernels.winners ORDER BY shape -> 'n'") == [
        ({"n": n, "name": f"it's {n}"}, {"x": n // 8, "Y": 4}, 1) for n in (64, 128, 256)
    ]
