import json

import pytest

pytestmark = pytest.mark.greenplum


def test_a_study_is_asked_told_and_dropped(analyst, stranger):
    analyst.run("CREATE FUNCTION above_one(c jsonb) RETURNS boolean LANGUAGE sql AS $$ SELECT (c ->> 'x')::int > 1 $$")
    analyst.run("""SELECT madlib.create_study('s', '{"x": [1, 2, 3, 4]}', 'grid', NULL, '{"valid": "above_one"}')""")

    asked = analyst.rows("SELECT * FROM madlib.ask('s', 2)")
    analyst.run("SELECT madlib.tell('s', 1, 0.5); SELECT madlib.tell('s', 2, error := 'crashed')")
    analyst.run("""SELECT madlib.add_trial('s', '{"x": 9}', 2)""")

    assert asked == [(1, {"x": 2}), (2, {"x": 3})]
    assert analyst.rows("SELECT best_config, best_value FROM madlib.studies WHERE study = 's'") == [({"x": 2}, 0.5)]
    assert analyst.rows("SELECT value FROM madlib.trials WHERE study = 's' ORDER BY trial") == [(0.5,), (None,), (2,)]
    assert stranger.rows("SELECT * FROM madlib.trials") == []
    analyst.run("SELECT madlib.drop_study('s')")
    assert analyst.rows("SELECT * FROM madlib.trials WHERE study = 's'") == []


def test_dropping_a_model_takes_its_tuning_and_spares_other_studies(analyst):
    analyst.run("""SELECT madlib.create_study('kept', '{"x": [1]}'); SELECT madlib.add_trial('kept', '{"x": 1}', 2)""")
    space, options = json.dumps({"learning_rate": [1e-7, 0.01], "widths": [32]}), json.dumps({"epochs": 12})

    tuned = analyst.one(
        "SELECT * FROM madlib.tune('tuned', 'customers', 'churned', %s, 'grid', options := %s)", space, options
    )

    rates = analyst.rows("SELECT config -> 'learning_rate' FROM madlib.trials WHERE model = 'tuned' ORDER BY value")
    assert rates == [(0.01,), (1e-7,)]
    assert tuned["metrics"]["accuracy"] > 0.85
    analyst.run("SELECT madlib.drop_model('tuned')")
    assert analyst.rows("SELECT study FROM madlib.trials") == [("kept",)]


def test_best_candidate_measures_the_rows_that_a_model_predicts_best(analyst):
    analyst.run(
        """CREATE TABLE tilings AS SELECT tile FROM generate_series(1, 200) tile DISTRIBUTED BY (tile);
           CREATE TABLE timings AS SELECT tile, n, tile + n::float8 AS seconds FROM tilings, generate_series(1, 3) n
           DISTRIBUTED RANDOMLY;
           CREATE FUNCTION timed(c jsonb) RETURNS float8 LANGUAGE sql AS $$ SELECT abs((c ->> 'tile')::float8 - 5) $$;
           SELECT madlib.fit('kernel', 'timings', 'seconds', architecture := '[16]', options := '{"epochs": 30}')"""
    )

    best = analyst.one("""SELECT * FROM madlib.best_candidate('kernel', 'tilings', 'timed', '{"n": 2}', top_k := 30)""")

    assert (best["config"]["tile"], best["value"], best["measured"]) == (5, 0, 30)
